"""The configuration cache has documents with revisions and attachments, as CouchDB keeps them."""

import base64
import binascii
import hashlib
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from reqmgr.formats.couch_rows import Row, Selection, couch_revision
from reqmgr.model import names
from reqmgr.model.caller import Role
from reqmgr.model.problems import Clash, Invalid, NotFound, Problem, TooLarge, quoted, suggestion
from reqmgr.model.replies.writes import UploadRow
from reqmgr.schemas.request import as_object
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.uploads import store_each
from reqmgr.service.core.writes import Outcome, Write, transact

CONFIGS = "config"
MOST_IN_AN_UPLOAD = 10_000

_ATTACHMENTS = "config-attachment"
_PART_BYTES = 2**19  # A file is stored in parts of this size, so that other writes can go between them.
_CONFLICT = "Document update conflict."


class Attachment(NamedTuple):
    """This is a file that is attached to a configuration, such as its configFile."""

    content_type: str
    content: bytes

    @property
    def md5(self) -> str:
        """Return the digest of the content in base64, as Content-MD5 and CouchDB have it."""
        return base64.b64encode(hashlib.md5(self.content, usedforsecurity=False).digest()).decode()


class _Upload(NamedTuple):
    """This is a configuration as it was sent, with its id, and the files that come with it."""

    document: dict[str, Any]
    attachments: Mapping[str, Attachment]

    @property
    def size_bytes(self) -> int:
        """Return about how many bytes were sent."""
        return len(orjson.dumps(self.document))


def save_configs(service: Service, write: Write, documents: Sequence[dict[str, Any]]) -> list[UploadRow]:
    """Save documents as CouchDB's `_bulk_docs` does: each gets a row, and one conflict does not stop the others."""
    if len(documents) > MOST_IN_AN_UPLOAD:
        raise TooLarge(Problem("docs", "too-many", f"one call can save at most {MOST_IN_AN_UPLOAD:,} configurations"))
    uploads = [_checked(document, f"docs[{position}]") for position, document in enumerate(documents)]
    for upload in uploads:
        _store_later_parts(service, write, upload)

    def put(draft: Draft, upload: _Upload) -> UploadRow:
        try:
            return _put_config(draft, write, upload)
        except Clash:
            return UploadRow(id=upload.document["_id"], error="conflict", reason=_CONFLICT)

    return store_each(service, write, uploads, lambda upload: upload.size_bytes, put)


def save_config(service: Service, write: Write, document: Any) -> UploadRow:
    """Save one document. It is refused unless its `_rev` is the stored one."""
    upload = _checked(document, "document")
    return _save_one(service, write, lambda: upload)


def attach(service: Service, write: Write, config_id: str, revision: str, name: str, file: Attachment) -> UploadRow:
    """Attach a file to a configuration that is at the given revision."""
    attachments = {_identifier(name, "name"): file}

    def upload() -> _Upload:
        stored = orjson.loads(config_document(service, config_id))
        return _Upload({**stored, "_rev": revision}, attachments)

    return _save_one(service, write, upload)


def config_document(service: Service, config_id: str) -> bytes:
    """Return a configuration as JSON, or raise `NotFound`."""
    stored = service.store.document(CONFIGS, config_id)
    if stored is None:
        raise NotFound(Problem("", "not-found", f"the configuration cache has no document {quoted(config_id)}"))
    return stored.body


def documents(service: Service, ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the id and the JSON of each of these configurations that exists."""
    return ((stored.key, stored.body) for stored in service.store.documents_with_keys(CONFIGS, ids))


def attached(service: Service, config_id: str, name: str) -> bytes:
    """Return the content of a configuration's attachment, or raise `NotFound`."""
    stubs = orjson.loads(config_document(service, config_id)).get("_attachments", {})
    if name in stubs:
        parts = service.store.documents(_ATTACHMENTS, _attachment_key(config_id, stubs[name]))
        content = bytearray()
        for part in parts:
            content += base64.b64decode(orjson.loads(part.body)["data"])
            if len(content) == stubs[name]["length"]:  # An earlier release stored all of it as the first part.
                return bytes(content)
    raise NotFound(Problem("", "not-found", f"{config_id} has no attachment {quoted(name)}"))


def id_rows(service: Service, selection: Selection) -> Iterator[Row]:
    """Yield the rows of `_all_docs`: those with the selection's keys, or all if it names none."""
    if selection.keys is None:
        found = service.store.documents(CONFIGS)
    else:
        found = service.store.documents_with_keys(CONFIGS, [key for key in selection.keys if isinstance(key, str)])
    for stored in found:
        yield Row(stored.key, stored.key, {"rev": orjson.loads(stored.body)["_rev"]})


class _View(NamedTuple):
    """This says how a view makes the key and the value of a row from a configuration. One without a key has no row."""

    key: Callable[[dict[str, Any]], Any]
    value: Callable[[dict[str, Any]], Any]


def _label(config: dict[str, Any]) -> Any:
    description = config.get("description")
    return description.get("config_label") if isinstance(description, dict) else None


def _reference(config: dict[str, Any]) -> Any:
    return {"_id": config["_id"], "_rev": config["_rev"]}


_VIEWS = {
    "config_by_md5hash": _View(key=lambda config: config.get("md5_hash"), value=_reference),
    "config_by_psethash": _View(key=lambda config: config.get("pset_hash"), value=_reference),
    "config_by_label": _View(key=_label, value=lambda config: config["_id"]),
}


def view_rows(service: Service, name: str) -> Iterator[Row]:
    """Return all the rows of one of ConfigCache's views, in no particular order."""
    if name not in _VIEWS:
        raise NotFound(Problem("", "not-found", f"there is no view {quoted(name)}{suggestion(name, _VIEWS)}"))
    view = _VIEWS[name]
    configs = (orjson.loads(stored.body) for stored in service.store.documents(CONFIGS))
    return (Row(config["_id"], view.key(config), view.value(config)) for config in configs if view.key(config))


def _checked(document: Any, path: str) -> _Upload:
    """Return the document with its id, and the attachments that it holds inline."""
    config_id = _identifier(as_object(document, path).get("_id") or uuid.uuid4().hex, f"{path}._id")
    inline = {}
    for name, entry in as_object(document.get("_attachments", {}), f"{path}._attachments").items():
        _identifier(name, f"{path}._attachments")
        field = f"{path}._attachments.{name}"
        if "data" in as_object(entry, field):
            try:
                content = base64.b64decode(entry["data"], validate=True)
            except (binascii.Error, TypeError, ValueError):
                raise Invalid(Problem(f"{field}.data", "invalid", "expected text in base64")) from None
            inline[name] = Attachment(str(entry.get("content_type", "text/plain")), content)
    return _Upload({**document, "_id": config_id}, inline)


def _identifier(value: Any, field: str) -> str:
    if isinstance(value, str) and names.IDENTIFIER.matches(value):
        return value
    raise Invalid(Problem(field, "invalid", f"expected {names.IDENTIFIER.expected}, got {quoted(value)}"))


def _save_one(service: Service, write: Write, read_upload: Callable[[], _Upload]) -> UploadRow:
    _store_later_parts(service, write, read_upload())

    def decide() -> Outcome:
        draft = Draft(service)
        return Outcome([_put_config(draft, write, read_upload())], draft=draft)

    row: UploadRow = transact(service, write, decide)["result"][0]
    return row


def _store_later_parts(service: Service, write: Write, upload: _Upload) -> None:
    """Store all but the first part of each large file. Nothing reads them until the configuration names the file."""
    large_files = [file for file in upload.attachments.values() if len(file.content) > _PART_BYTES]
    if write.dry_run or not large_files:
        return
    try:
        _put_config(Draft(service), write, upload)
    except Clash:
        return  # The write itself will say so.

    def put_part(draft: Draft, part: tuple[str, bytes]) -> None:
        key, content = part
        draft.put(_ATTACHMENTS, key, _part_body(content))

    for file in large_files:
        key = _attachment_key(upload.document["_id"], _stub(file, version=0))
        starts = range(_PART_BYTES, len(file.content), _PART_BYTES)
        parts = [(f"{key}/{start:012}", file.content[start : start + _PART_BYTES]) for start in starts]
        store_each(service, Write(write.caller), parts, lambda _: _PART_BYTES, put_part)


def _part_body(content: bytes) -> bytes:
    return orjson.dumps({"data": base64.b64encode(content).decode()})


def _put_config(draft: Draft, write: Write, upload: _Upload) -> UploadRow:
    """Add a configuration and its new attachments to the draft, or their deletion if it is marked `_deleted`."""
    write.caller.require(Role.PPD, "uploading a configuration")
    sent, attachments = upload
    config_id = sent["_id"]
    stored = draft.document(CONFIGS, config_id)
    before = orjson.loads(stored.body) if stored else {}
    if sent.get("_rev") != before.get("_rev") or (sent.get("_deleted") and not stored):
        raise Clash(Problem("_rev", "conflict", _CONFLICT))

    version = stored.version + 1 if stored else 1
    # As in CouchDB, an attachment stays only if the new revision still names it.
    still_named = sent.get("_attachments", {})
    stubs = {name: stub for name, stub in before.get("_attachments", {}).items() if name in still_named}
    for name, attachment in attachments.items():
        stubs[name] = _stub(attachment, version)
    after = {key: value for key, value in sent.items() if key != "_attachments"}
    if stubs:
        after["_attachments"] = stubs
    after["_rev"] = couch_revision(version, orjson.dumps(after))

    if sent.get("_deleted"):
        draft.delete(CONFIGS, config_id)
        for file in draft.service.store.documents(_ATTACHMENTS, f"{config_id}/"):
            draft.delete(_ATTACHMENTS, file.key)
    else:
        draft.put(CONFIGS, config_id, orjson.dumps(after))
        for name, attachment in attachments.items():
            first_part = _part_body(attachment.content[:_PART_BYTES])
            draft.put(_ATTACHMENTS, _attachment_key(config_id, stubs[name]), first_part)
    return UploadRow(ok=True, id=config_id, rev=after["_rev"])


def _stub(attachment: Attachment, version: int) -> dict[str, Any]:
    return {
        "content_type": attachment.content_type,
        "revpos": version,
        "digest": f"md5-{attachment.md5}",
        "length": len(attachment.content),
        "stub": True,
    }


def _attachment_key(config_id: str, stub: dict[str, Any]) -> str:
    """Return the key of an attachment's first part, which is made from its content. Those of the others extend it."""
    digest = base64.b64decode(stub["digest"].removeprefix("md5-"))
    return f"{config_id}/{digest.hex()}"
