"""This module takes in and deletes the ACDC documents that WMCore's agents upload."""

import hashlib
from typing import Any

import msgspec
import orjson

from reqmgr.model.problems import Invalid, Problem, quoted, refuse
from reqmgr.model.replies.writes import UploadRow
from reqmgr.recovery import acdc
from reqmgr.schemas.attempts import check_batch_limit
from reqmgr.schemas.structs import MOST_PROBLEMS, read_as
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.uploads import store_each
from reqmgr.service.core.writes import Write
from reqmgr.service.ledger.acdc_documents import CHANGES_KIND, CLEANED_UP_KIND, KIND

MOST_FILES_OR_RANGES = 150_000


def save(service: Service, write: Write, documents: Any) -> list[UploadRow]:
    """Add and delete documents as CouchDB's _bulk_docs does, with a row for each. One bad document refuses all."""
    if not isinstance(documents, list):
        raise Invalid(Problem("docs", "invalid", f"expected a list of documents, got {quoted(documents)}"))
    _check(documents)

    def add_or_remove(draft: Draft, sent: dict[str, Any]) -> UploadRow:
        if _is_deletion(sent):
            return _remove(draft, sent["_id"], sent.get("_rev"))
        return _add(draft, sent)

    return store_each(service, write, documents, lambda sent: len(orjson.dumps(sent)), add_or_remove)


def remove(service: Service, write: Write, key: str, revision: Any) -> UploadRow:
    """Delete one uploaded document, and return the row that says how it went."""
    return save(service, write, [{"_id": key, "_rev": revision, "_deleted": True}])[0]


def _is_deletion(sent: Any) -> bool:
    return isinstance(sent, dict) and sent.get("_deleted") is True and isinstance(sent.get("_id"), str)


def _check(documents: list[Any]) -> None:
    """Refuse an upload that has a bad document, or is past a limit."""
    problems: list[Problem] = []
    files = 0
    ranges = 0
    for position, sent in enumerate(documents):
        if _is_deletion(sent) or len(problems) >= MOST_PROBLEMS:
            continue
        try:
            read = read_as(sent, acdc.Document)
        except Invalid as refusal:
            for problem in refusal.problems:
                field = f"docs[{position}].{problem.field}".rstrip(".")
                problems.append(Problem(field, problem.code, problem.message))
            continue
        files += len(read.files)
        check_batch_limit(files, MOST_FILES_OR_RANGES, "files")
        ranges += acdc.count_ranges(read)
        check_batch_limit(ranges, MOST_FILES_OR_RANGES, "lumi ranges")
    refuse(problems)


def _add(draft: Draft, sent: dict[str, Any]) -> UploadRow:
    """Add one ACDC document to the draft. Its id comes from its content, so one that is sent twice is kept once."""
    content = {key: value for key, value in sent.items() if not key.startswith("_")}
    # Numbers may have come as text, which WMCore could not add up.
    read = msgspec.to_builtins(read_as(sent, acdc.Document), str_keys=True)
    content |= read | {"files": {name: file | read["files"][name] for name, file in sent["files"].items()}}
    digest = hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]
    collection = content["collection_name"]
    key = f"{collection}:{digest}"
    revision = f"1-{digest}"
    if draft.document(KIND, key) is None:
        draft.put(KIND, key, orjson.dumps({"_id": key, "_rev": revision, **content}))
        draft.put(CHANGES_KIND, collection, b"{}")
    return {"ok": True, "id": key, "rev": revision}


def _remove(draft: Draft, key: str, revision: Any) -> UploadRow:
    stored = draft.document(KIND, key)
    if stored is None:
        return {"id": key, "error": "not_found", "reason": "no uploaded document has this id"}
    content = orjson.loads(stored.body)
    if content["_rev"] != revision:
        return {"id": key, "error": "conflict", "reason": "Document update conflict."}
    draft.delete(KIND, key)
    draft.put(CHANGES_KIND, content["collection_name"], b"{}")
    if draft.service.find(content["collection_name"]):
        # Deleting a document does not undo the failure. Without it, the job's work would count as done.
        draft.put(CLEANED_UP_KIND, key, stored.body)
    return {"ok": True, "id": key, "rev": f"2{revision[1:]}"}
