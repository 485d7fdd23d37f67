"""These are the options that every write takes. Each is declared and read here, and nowhere else."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cherrypy
import orjson

from reqmgr.model.caller import Caller
from reqmgr.schemas.calls import Flag, Line, Value
from reqmgr.service.core.writes import Write

WRITE_QUERY: dict[str, Value] = {
    "dry_run": Flag("Give the same reply, and store nothing."),
    "plan": Line("The `plan` of a dry run. The reply is 412 unless the write would do just what that showed."),
    "explain": Flag("Add `values`: every value of each request as the write leaves it, with its origin."),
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
    plan = query.get("plan")
    call = ""
    if plan or query["dry_run"]:
        call = hashlib.sha256(f"{request.method} {request.path_info} ".encode() + _normalised(body)).hexdigest()
    return Write(
        caller,
        dry_run=query["dry_run"],
        exact=query["exact"],
        explain=query["explain"],
        if_match=_revision_in(request.headers.get("If-Match", "*")),
        idempotency_key=key,
        fingerprint=fingerprint,
        plan=plan,
        call=call,
    )


def _normalised(body: bytes) -> bytes:
    """Return a body in one spelling, so that a plan does not depend on its spaces or on the order of its keys."""
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.dumps(orjson.loads(body or b"{}"), option=orjson.OPT_SORT_KEYS)
    return body


def _revision_in(if_match: str) -> int | None:
    if if_match == "*":
        return None
    match = _REVISION.fullmatch(if_match)
    return int(match[1]) if match else _NO_SUCH_REVISION
