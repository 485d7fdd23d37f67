"""The one shape in which both stores keep requests, receipts and side documents."""

import time
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

import orjson

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.interface import Document, Receipt, Row

LAYOUT = 1  # Of the tables and of the CouchDB documents. Records carry a format of their own.

# An entry's key starts with one of these.
DOCUMENT, RECEIPT, REQUEST = "document:", "receipt:", "request:"


@dataclass(frozen=True, slots=True)
class Entry:
    key: str
    version: int | None  # None once it is deleted.
    outline: bytes = b""  # A request's summary and search keys, or a receipt's fingerprint.
    body: bytes | None = None  # None while a copy of CouchDB has only the outline.
    document: bytes = b""  # A request's flat document.
    written: float = field(default_factory=time.time)
    sequence: int = 0  # Its place among all the writes to the store.
    leaves: tuple[str, ...] = ()  # Its live revisions in CouchDB, sorted.
    unsettled: bool = False  # The writer has yet to write it again, merged and in sequence.


Edit = tuple[Entry, int | None]  # With the version that it replaces.


def request_entry(row: Row) -> Entry:
    outline = orjson.dumps({"summary": row.summary, "keys": row.keys})
    return Entry(REQUEST + row.summary.name, row.summary.revision, outline, row.record, row.document)


def receipt_entry(receipt: Receipt) -> Entry:
    return Entry(RECEIPT + receipt.key, 1, receipt.fingerprint.encode(), receipt.reply)


def document_key(kind: str, key: str) -> str:
    return f"{DOCUMENT}{quote(kind, safe='')}:{key}"


def as_document(key: str, version: int, body: bytes) -> Document:
    _, kind, own_key = key.split(":", 2)
    return Document(unquote(kind), own_key, version, body)


def as_receipt(key: str, outline: bytes, body: bytes) -> Receipt:
    return Receipt(key.removeprefix(RECEIPT), outline.decode(), body)


def refuse_newer_layout(found: int, where: str) -> None:
    if found > LAYOUT:
        message = f"{where} is in format {found}, and this reqmgr reads up to {LAYOUT}: upgrade it"
        raise Unavailable(Problem("", "newer-format", message))
