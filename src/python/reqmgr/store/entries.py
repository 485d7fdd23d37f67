"""An entry is the one shape in which both stores keep requests, receipts and other documents."""

import logging
import time
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

import orjson
from msgspec import Struct, field
from msgspec.structs import replace

from reqmgr.formats.version import RENDERING_VERSION
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.interface import Document, DocumentEdit, Receipt, Render, Row

# Every entry's key starts with one of these.
DOCUMENT = "document:"
RECEIPT = "receipt:"
REQUEST = "request:"

# A request's outline starts like this if this release rendered it.
CURRENT_OUTLINE = orjson.dumps({"rendered": RENDERING_VERSION}).removesuffix(b"}")

_log = logging.getLogger("reqmgr")


class Entry(Struct, frozen=True):
    """An entry is one request, receipt or document, or the mark that its deletion leaves."""

    key: str
    version: int | None  # This is None once it is deleted.
    outline: bytes = b""  # This holds a request's summary and search keys, or a receipt's fingerprint.
    body: bytes | None = None  # This is None once it is deleted.
    document: bytes = b""  # This is a request's flat document.
    written: float = field(default_factory=time.time)
    sequence: int = 0  # This is its place among all the writes to the store.
    leaves: tuple[str, ...] = ()  # These are its live revisions in CouchDB, sorted.
    unsettled: bool = False  # The writer has yet to write it again, merged and in sequence.

    @property
    def is_outdated(self) -> bool:
        """Return whether this is a request that another release rendered."""
        is_request = self.key.startswith(REQUEST) and self.version is not None
        return is_request and not self.outline.startswith(CURRENT_OUTLINE)


class Edit(NamedTuple):
    """This is an entry to store, and the version that it replaces, which is None if the entry must not exist yet."""

    entry: Entry
    replaces: int | None


def request_entry(row: Row) -> Entry:
    """Return the entry that stores a request."""
    outline = orjson.dumps({"rendered": RENDERING_VERSION, "summary": row.summary, "keys": row.keys})
    return Entry(REQUEST + row.summary.name, row.summary.revision, outline, row.record, row.document)


def render_again(entry: Entry, records: Sequence[bytes], render: Render) -> Entry | None:
    """Return a request's entry as this release renders its records, or None if they cannot be compiled."""
    try:
        fresh = request_entry(render(records))
    except Exception:
        # One such request must not stop the service. What is stored of it stays as it is.
        _log.exception("%s cannot be compiled", entry.key)
        return None
    return replace(entry, version=fresh.version, outline=fresh.outline, body=fresh.body, document=fresh.document)


def receipt_entry(receipt: Receipt) -> Entry:
    """Return the entry that stores a receipt."""
    return Entry(RECEIPT + receipt.key, 1, receipt.fingerprint.encode(), receipt.reply)


def document_entry(edit: DocumentEdit) -> Entry:
    """Return the entry that stores or deletes a document."""
    key = document_key(edit.kind, edit.key)
    if edit.body is None:
        return Entry(key, None)
    next_version = (edit.replaces or 0) + 1
    return Entry(key, edit.version or next_version, body=edit.body)


def document_key(kind: str, key: str) -> str:
    """Return the key of a document's entry."""
    return f"{DOCUMENT}{quote(kind, safe='')}:{key}"


def as_document(key: str, version: int, body: bytes) -> Document:
    """Return the document that an entry stores."""
    _, kind, own_key = key.split(":", 2)
    return Document(unquote(kind), own_key, version, body)


def as_receipt(key: str, outline: bytes, body: bytes) -> Receipt:
    """Return the receipt that an entry stores."""
    return Receipt(key.removeprefix(RECEIPT), outline.decode(), body)


def refuse_newer_format(found: int, known: int, where: str) -> None:
    """Raise `Unavailable` if a later release wrote the store."""
    if found > known:
        message = f"{where} is in format {found}, and this reqmgr reads up to {known}: upgrade it"
        raise Unavailable(Problem("", "newer-format", message))
