"""The ACDC documents that WMCore's agents upload.

A document's id starts with its collection's name, so that one request's documents can be read without the others.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec
import orjson

from reqmgr.model.problems import Invalid, Problem, quoted, refuse
from reqmgr.recovery import acdc
from reqmgr.schemas.structs import MOST_PROBLEMS, read_as
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, Write, transact

KIND = "acdc"
Row = dict[str, Any]


def save(service: Service, write: Write, documents: Any) -> list[Row]:
    """As CouchDB's _bulk_docs: new documents and deletions, with a row for each. One bad document refuses all."""
    if not isinstance(documents, list):
        raise Invalid(Problem("docs", "invalid", f"expected a list of documents, got {quoted(documents)}"))
    refuse(_problems(documents))

    def decide() -> Outcome:
        draft = Draft(service)
        rows = []
        for sent in documents:
            if _is_deletion(sent):
                rows.append(_remove(draft, sent["_id"], sent.get("_rev")))
            else:
                rows.append(_add(draft, sent))
        return Outcome(rows, draft=draft)

    return transact(service, write, decide)["result"]


def _is_deletion(document: Any) -> bool:
    return isinstance(document, dict) and document.get("_deleted") is True and isinstance(document.get("_id"), str)


def _problems(documents: list[Any]) -> list[Problem]:
    problems: list[Problem] = []
    for position, document in enumerate(documents):
        try:
            if not _is_deletion(document) and len(problems) < MOST_PROBLEMS:
                read_as(document, acdc.Document)
        except Invalid as refusal:
            problems += (
                Problem(f"docs[{position}].{p.field}".rstrip("."), p.code, p.message) for p in refusal.problems
            )
    return problems


def _add(draft: Draft, sent: dict[str, Any]) -> Row:
    """Its id comes from what it says, so a document that is sent twice is kept once."""
    content = {key: value for key, value in sent.items() if not key.startswith("_")}
    # Numbers may have come as text, which WMCore could not add up.
    read = msgspec.to_builtins(read_as(sent, acdc.Document), str_keys=True)
    content |= read | {"files": {name: file | read["files"][name] for name, file in sent["files"].items()}}
    digest = hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]
    key, revision = f"{content['collection_name']}:{digest}", f"1-{digest}"
    if draft.document(KIND, key) is None:
        draft.put(KIND, key, orjson.dumps({"_id": key, "_rev": revision, **content}))
    return {"ok": True, "id": key, "rev": revision}


def remove(service: Service, write: Write, key: str, revision: Any) -> Row:
    """Delete one uploaded document, and return the row that says how it went."""
    return save(service, write, [{"_id": key, "_rev": revision, "_deleted": True}])[0]


def _remove(draft: Draft, key: str, revision: Any) -> Row:
    stored = draft.document(KIND, key)
    if stored is None:
        return {"id": key, "error": "not_found", "reason": "no uploaded document has this id"}
    if orjson.loads(stored.body)["_rev"] != revision:
        return {"id": key, "error": "conflict", "reason": "Document update conflict."}
    draft.delete(KIND, key)
    return {"ok": True, "id": key, "rev": f"2{revision[1:]}"}


def document(service: Service, key: str) -> dict[str, Any] | None:
    stored = service.store.document(KIND, key)
    return orjson.loads(stored.body) if stored else None


def uploaded(service: Service, collection: str | None) -> Iterator[dict[str, Any]]:
    """Of one collection, or of all."""
    prefix = "" if collection is None else f"{collection}:"
    return (orjson.loads(stored.body) for stored in service.store.documents(KIND, prefix))


def by_task(service: Service, collection: str) -> dict[str, list[acdc.Document]]:
    found: dict[str, list[acdc.Document]] = {}
    for each in uploaded(service, collection):
        read = read_as(each, acdc.Document)
        found.setdefault(read.task, []).append(read)
    return found
