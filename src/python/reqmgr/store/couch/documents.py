"""This module turns entries into CouchDB documents, and the revisions of one document into one entry."""

import base64
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from isal import isal_zlib
from msgspec.structs import replace

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.pages import Pages
from reqmgr.store.entries import REQUEST, Entry, render_again
from reqmgr.store.interface import Render

Json = dict[str, Any]

# CouchDB refuses a document past 8 MB, but does not count its attachments.
_LARGEST_INLINE = 2**20
_MOST_READ_BY_ID = 100
_COMPRESSED = "application/zlib"


def to_document(entry: Entry) -> Json:
    """Return the document that stores an entry, as the child of the entry's first leaf.

    It names its own revision, for `new_edits=false`: CouchDB cannot refuse that, and a repeat changes nothing. JSON
    goes in as text, since CouchDB would round some numbers and refuse some keys.
    """
    ancestry = [uuid.uuid4().hex]
    generation = 1
    if entry.leaves:
        parent_generation, parent = entry.leaves[0].split("-")
        ancestry.append(parent)
        generation += int(parent_generation)
    document: Json = {
        "_id": entry.key,
        "_rev": f"{generation}-{ancestry[0]}",
        "_revisions": {"start": generation, "ids": ancestry},
        "version": entry.version,
        "sequence": entry.sequence,
        "written": entry.written,
        "outline": entry.outline.decode(),
    }
    if entry.body is None:
        return document | {"_deleted": True}
    if len(entry.body) + len(entry.document) > _LARGEST_INLINE:
        return document | {"_attachments": {"body": _compressed(entry.body), "document": _compressed(entry.document)}}
    return document | {"body": entry.body.decode(), "document": entry.document.decode()}


def _compressed(content: bytes) -> Json:
    return {"content_type": _COMPRESSED, "data": isal_zlib.compress(content)}


def leaves_of(document: Json) -> tuple[str, ...]:
    """Return the live revisions that an entry has if this is its only document."""
    return () if document.get("_deleted") else (document["_rev"],)


def to_entry(document: Json) -> Entry:
    """Return the entry that a document stores."""
    return Entry(
        key=document["_id"],
        version=document["version"],
        outline=document["outline"].encode(),
        body=_content(document, "body"),
        document=_content(document, "document") or b"",
        written=document["written"],
        sequence=document["sequence"],
        leaves=leaves_of(document),
    )


def _content(document: Json, name: str) -> bytes | None:
    if "_attachments" in document:
        attached = document["_attachments"][name]
        content = base64.b64decode(attached["data"])
        return isal_zlib.decompress(content) if attached["content_type"] == _COMPRESSED else content
    return document[name].encode() if name in document else None


def read_leaves(
    database: Database, keys: Sequence[str], *, attachments: bool = False, most_bytes: int | None = None
) -> dict[str, list[Json]]:
    """Return the last revision of every branch of each document, deleted or not, as a quorum of the nodes has them."""
    asked = {"docs": [{"id": key} for key in keys]}
    answer = database.read("_bulk_get", body=asked, attachments=attachments, patient=attachments, most_bytes=most_bytes)
    leaves: dict[str, list[Json]] = {key: [] for key in keys}
    for result in answer.required()["results"]:
        for leaf in result["docs"]:
            if "ok" in leaf:
                leaves[result["id"]].append(leaf["ok"])
            elif leaf["error"]["error"] != "not_found":
                raise Unavailable(Problem("", "store-failed", f"CouchDB answered {leaf['error']['error']}"))
    return leaves


def leaves_in_pages(database: Database, keys: Sequence[str]) -> Iterator[dict[str, list[Json]]]:
    """Yield what `read_leaves` gives for the keys, a few megabytes at a time."""
    pages = Pages(_MOST_READ_BY_ID)
    start = 0

    def ask(rows: int, most_bytes: int | None) -> dict[str, list[Json]]:
        return read_leaves(database, keys[start : start + rows], most_bytes=most_bytes)

    while start < len(keys):
        leaves, rows = pages.read(ask)
        yield leaves
        start += rows


def merge_leaves(leaves: Sequence[Json], render: Render) -> Entry | None:
    """Return the one entry that a document's leaves stand for, or None if there is no such document.

    Conflicting revisions of a request are merged. Of anything else, and against a deletion, the latest write counts.
    """
    # A revision that has been merged and dropped has no sequence number.
    entries = [to_entry(leaf) for leaf in leaves if "sequence" in leaf]
    if not entries:
        return None
    latest = max(entries, key=lambda entry: (entry.sequence, entry.written))
    live = tuple(sorted(revision for entry in entries for revision in entry.leaves))
    if live == latest.leaves:
        return latest
    if latest.key.startswith(REQUEST) and latest.version is not None:
        merged = render_again(latest, [entry.body for entry in entries if entry.body], render)
        if merged is None:
            return latest  # It is not marked as unsettled, so all its revisions stay in CouchDB.
        latest = merged
    return replace(latest, leaves=live, unsettled=True)
