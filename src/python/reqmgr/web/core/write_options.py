"""The options that every write takes. Each is declared and read here, and nowhere else."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import cherrypy

from reqmgr.model.caller import Caller
from reqmgr.schemas.calls import Flag, Value
from reqmgr.service.core.writes import Write

WRITE_QUERY: dict[str, Value] = {
    "dry_run": Flag("Give the same reply, and store nothing."),
    "exact": Flag("Count every value as typed, even one that only repeats what a resubmission inherits."),
}
WRITE_HEADERS = {
    "If-Match": "The revision that was read. If there has been a change since, the reply is 412.",
    "Idempotency-Key": "A write that repeats a key gets the first reply, and stores nothing.",
}

# A spec's ETag is the revision, a dash, and the version of the rendering.
_REVISION = re.compile(r'(?:W/)?"?([0-9]{1,15})(?:-[0-9a-z.-]+)?"?')
_NO_SUCH_REVISION = 0


def read_write_options(caller: Caller, query: Mapping[str, Any], body: bytes) -> Write:
    """Return the options of the write that this thread is serving."""
    request = cherrypy.serving.request
    key = request.headers.get("Idempotency-Key")
    fingerprint = ""
    if key:
        fingerprint = hashlib.sha256(f"{request.method} {request.target} ".encode() + body).hexdigest()
    return Write(
        caller,
        dry_run=query["dry_run"],
        exact=query["exact"],
        if_match=_revision_in(request.headers.get("If-Match", "*")),
        idempotency_key=key,
        fingerprint=fingerprint,
    )


def _revision_in(if_match: str) -> int | None:
    if if_match == "*":
        return None
    match = _REVISION.fullmatch(if_match)
    return int(match[1]) if match else _NO_SUCH_REVISION
