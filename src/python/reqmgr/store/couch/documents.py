"""Entries as CouchDB documents, and the revisions of one document as one entry."""

import base64
import logging
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import Answer, Database
from reqmgr.store.entries import REQUEST, Entry, request_entry
from reqmgr.store.interface import Row

Json = dict[str, Any]
Merge = Callable[[Sequence[bytes]], Row]  # From the records of one request's twin revisions.

# CouchDB refuses a document past 8 MB, but does not count attachments.
_LARGEST_INLINE = 2**20
_log = logging.getLogger("reqmgr")


def to_document(entry: Entry) -> Json:
    """JSON goes in as text, since CouchDB would round some numbers and refuse some keys."""
    document: Json = {
        "_id": entry.key,
        "stamp": uuid.uuid4().hex,  # To recognise this very write when its answer is lost.
        "version": entry.version,
        "sequence": entry.sequence,
        "written": entry.written,
        "outline": entry.outline.decode(),
    }
    if entry.leaves:
        document["_rev"] = entry.leaves[0]
    if entry.body is None:
        return document | {"_deleted": True}
    if len(entry.body) + len(entry.document) > _LARGEST_INLINE:
        return document | {"_attachments": {"body": attachment(entry.body), "document": attachment(entry.document)}}
    return document | {"body": entry.body.decode(), "document": entry.document.decode()}


def attachment(content: bytes) -> Json:
    return {"content_type": "application/octet-stream", "data": base64.b64encode(content).decode()}


def with_own_revision(document: Json) -> Json:
    """For `new_edits=false`. Such a write cannot be refused, and doing it twice changes nothing."""
    generation, _, parent = document.get("_rev", "0-").partition("-")
    start, stamp = int(generation) + 1, document["stamp"]
    ancestry = {"start": start, "ids": [stamp, parent] if parent else [stamp]}
    return document | {"_rev": f"{start}-{stamp}", "_revisions": ancestry}


def to_entry(document: Json) -> Entry:
    return Entry(
        key=document["_id"],
        version=document["version"],
        outline=document["outline"].encode(),
        body=_content(document, "body"),
        document=_content(document, "document") or b"",
        written=document["written"],
        sequence=document["sequence"],
        leaves=() if document.get("_deleted") else (document["_rev"],),
    )


def _content(document: Json, name: str) -> bytes | None:
    if "_attachments" in document:
        attached = document["_attachments"][name]
        return None if attached.get("stub") else base64.b64decode(attached["data"])
    return document[name].encode() if name in document else None


def found(answer: Answer) -> Any:
    """The body of an answer about something that we made ourselves."""
    if answer.body is None:
        raise Unavailable(Problem("", "store-missing", "the CouchDB database is gone; restore it, then restart reqmgr"))
    return answer.body


def read_leaves(database: Database, keys: Sequence[str], *, attachments: bool = False) -> dict[str, list[Json]]:
    """Every branch's last revision, deleted or not, as a quorum of the nodes has them."""
    asked = {"docs": [{"id": key} for key in keys]}
    results = found(database.read("_bulk_get", body=asked, attachments=attachments, patient=attachments))["results"]
    leaves: dict[str, list[Json]] = {key: [] for key in keys}
    for result in results:
        for leaf in result["docs"]:
            if "ok" in leaf:
                leaves[result["id"]].append(leaf["ok"])
            elif leaf["error"]["error"] != "not_found":
                raise Unavailable(Problem("", "store-failed", f"CouchDB answered {leaf['error']['error']}"))
    return leaves


def one_entry(leaves: Sequence[Json], merge: Merge) -> Entry | None:
    """Twins of a request merge. Of anything else, and against a deletion, the latest write counts."""
    # A twin that has been merged and dropped has no sequence.
    entries = [to_entry(leaf) for leaf in leaves if "sequence" in leaf]
    if not entries:
        return None
    latest = max(entries, key=lambda entry: (entry.sequence, entry.written))
    live = tuple(sorted(revision for entry in entries for revision in entry.leaves))
    if live == latest.leaves:
        return latest
    if latest.key.startswith(REQUEST) and latest.version is not None:
        try:
            merged = request_entry(merge([entry.body for entry in entries if entry.body]))
        except Exception:
            # One such request must not stop the service. Its twins all stay in CouchDB.
            _log.exception("the revisions of %s cannot be merged", latest.key)
            return latest
        latest = replace(merged, sequence=latest.sequence)
    return replace(latest, leaves=live, unsettled=True)
