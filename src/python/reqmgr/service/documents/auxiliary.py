"""Other services keep free-form documents here: campaigns, agents' settings, transfers, locks and releases."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from jsonschema import Draft202012Validator

from reqmgr.formats.couch_rows import couch_revision
from reqmgr.model.auxiliary import CAMPAIGNS, CONFIG_TYPES, PARENT_LOCKS
from reqmgr.model.caller import Role
from reqmgr.model.names import Form
from reqmgr.model.problems import Clash, Invalid, NotFound, Problem, Stale, quoted, refuse
from reqmgr.schemas.campaign import read_campaign
from reqmgr.schemas.request import as_object
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holds import hold_in_campaign_document
from reqmgr.service.core.past_holds import note_release
from reqmgr.service.core.writes import Outcome, Write, WriteReply, transact
from reqmgr.service.documents.parent_locks import current_locks, note_deleted_locks, note_stored_locks
from reqmgr.store.interface import Document, Store

ALL_DOCUMENTS = "all_docs"

_NAME = Form(r"[a-zA-Z0-9_-][a-zA-Z0-9._-]{0,249}", "up to 250 letters, digits, ., _ or -")
_UNNAMED = "."  # This is the key of a kind's one document without a name. No name has this form.
_SET_BY_THE_SERVICE = ("_id", "_rev", "ConfigType")
_TIER_LISTS = ("tiers_to_DDM", "tiers_no_DDM", "tiers_with_no_custodial")
_TIER_LIST = {
    "type": "object",
    "properties": {"value": {"type": "array"}, "description": {"type": "string"}},
    "required": ["value", "description"],
    "additionalProperties": False,
}
_UNIFIED = Draft202012Validator(
    {"properties": dict.fromkeys(_TIER_LISTS, _TIER_LIST), "required": _TIER_LISTS, "additionalProperties": False}
)


def read(service: Service, kind: str, name: str | None) -> tuple[dict[str, Any], int]:
    """Return a document and its version."""
    if kind == PARENT_LOCKS and name is None:
        locks = _parent_locks(service)
        return _shown(locks), locks.version
    stored = _existing(service.store, kind, name)
    return _shown(stored), stored.version


def read_all(service: Service, kind: str) -> Iterator[dict[str, Any]]:
    """Return every document of a kind, each with its id."""
    documents = service.store.documents(kind)
    if kind == PARENT_LOCKS:
        documents = iter([_parent_locks(service), *(each for each in documents if each.key != _UNNAMED)])
    return ({"_id": _id_of(stored), **_shown(stored)} for stored in documents)


def save(service: Service, write: Write, kind: str, name: str | None, body: Any, *, replace: bool) -> WriteReply:
    """Store a document. One that exists is refused unless `replace` is set."""
    write.caller.require(Role.OPS, f"writing a {kind} document")
    key = _key(name)
    document = _checked(kind, body)
    warnings: list[Problem] = []
    if kind == CAMPAIGNS:
        document, warnings = read_campaign(document)
    content = orjson.dumps(document)

    def decide() -> Outcome:
        draft = Draft(service)
        stored = draft.document(kind, key)
        if stored and not replace:
            raise Clash(Problem("", "exists", f"{_id_of(stored)} exists already; replace it with PUT"))
        _check_version(write, stored)
        if kind == PARENT_LOCKS and name is None:
            note_stored_locks(draft)
        saved = draft.put(kind, key, content)
        if kind == CAMPAIGNS:
            _note_if_go_is_given(draft, stored, saved)
        return _outcome(draft, saved, warnings)

    return transact(service, write, decide)


def delete(service: Service, write: Write, kind: str, name: str | None) -> WriteReply:
    """Delete a document."""
    write.caller.require(Role.OPS, f"deleting a {kind} document")

    def decide() -> Outcome:
        draft = Draft(service)
        stored = _existing(draft, kind, name)
        _check_version(write, stored)
        draft.delete(kind, stored.key)
        if kind == PARENT_LOCKS and name is None:
            note_deleted_locks(draft)
        if kind == CAMPAIGNS:
            _note_if_go_is_given(draft, stored, None)
        return _outcome(draft, stored)

    return transact(service, write, decide)


def _note_if_go_is_given(draft: Draft, before: Document | None, after: Document | None) -> None:
    hold = hold_in_campaign_document(before)
    if hold and not hold_in_campaign_document(after):
        note_release(draft, hold)


def _parent_locks(service: Service) -> Document:
    """Return the locks as they are now. There are always some, if only an empty list, and then of version 0."""
    stored = service.store.document(PARENT_LOCKS, _UNNAMED)
    content = orjson.loads(stored.body) if stored else {}
    content[PARENT_LOCKS] = current_locks(service, content.get(PARENT_LOCKS, []))
    return Document(PARENT_LOCKS, _UNNAMED, stored.version if stored else 0, orjson.dumps(content))


def _checked(kind: str, body: Any) -> dict[str, Any]:
    """Return the document to store, having refused one that the services which read its kind could not use."""
    document = {key: value for key, value in as_object(body).items() if key not in _SET_BY_THE_SERVICE}
    if not document:
        raise Invalid(Problem("", "required", "the document is empty; to remove it, use DELETE"))
    locks = document.get(PARENT_LOCKS)
    if kind == PARENT_LOCKS and not (isinstance(locks, list) and all(isinstance(each, str) for each in locks)):
        raise Invalid(Problem(PARENT_LOCKS, "invalid", f"expected a list of datasets, got {quoted(locks)}"))
    if kind == "unifiedconfig":
        errors = _UNIFIED.iter_errors(document)
        refuse(Problem(".".join(map(str, error.absolute_path)), "invalid", error.message[:300]) for error in errors)
    return document


def _key(name: str | None) -> str:
    if name is None:
        return _UNNAMED
    if not _NAME.matches(name):
        raise Invalid(Problem("name", "invalid", f"expected {_NAME.expected}, got {quoted(name)}"))
    if name.lower() == ALL_DOCUMENTS:
        raise Invalid(Problem("name", "invalid", f"{name} stands for every document, and can only be read"))
    return name


def _existing(source: Store | Draft, kind: str, name: str | None) -> Document:
    if stored := source.document(kind, _key(name)):
        return stored
    which = f"named {quoted(name)}" if name else f"without a name; {kind}/ALL_DOCS lists those that have one"
    raise NotFound(Problem("", "not-found", f"there is no {kind} document {which}"))


def _check_version(write: Write, stored: Document | None) -> None:
    if write.if_match is not None and (stored is None or stored.version != write.if_match):
        raise Stale(Problem("If-Match", "stale", "the document has changed since it was read"))


def _shown(stored: Document) -> dict[str, Any]:
    return {**orjson.loads(stored.body), "ConfigType": CONFIG_TYPES[stored.kind]}


def _id_of(document: Document) -> str:
    config_type = CONFIG_TYPES[document.kind]
    return config_type if document.key == _UNNAMED else f"{config_type}_{document.key}"


def _outcome(draft: Draft, document: Document, warnings: Sequence[Problem] = ()) -> Outcome:
    row = {"ok": True, "id": _id_of(document), "rev": couch_revision(document.version, document.body)}
    return Outcome([row], draft=draft, warnings=warnings)
