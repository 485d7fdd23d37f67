"""This module has all that the two stores have in common.

Both read from SQLite tables, and differ in where a write goes first.
"""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson

from reqmgr.formats.search import Summary
from reqmgr.model.problems import Invalid, Problem, Unavailable, quoted
from reqmgr.store import search
from reqmgr.store.entries import (
    DOCUMENT,
    RECEIPT,
    REQUEST,
    Edit,
    Entry,
    as_document,
    as_receipt,
    document_entry,
    document_key,
    receipt_entry,
    request_entry,
)
from reqmgr.store.interface import (
    MAY_HAVE_WRITTEN,
    Change,
    Conflict,
    Deletion,
    Document,
    DocumentEdit,
    Query,
    Receipt,
    Row,
    Stored,
)
from reqmgr.store.tables import IS_RECEIPT, IS_REQUEST, Tables, json_list

RECEIPT_LIFE_S = 7 * 24 * 3600
BATCH = 100

_BYTES_AT_ONCE = 2**21
_SWEEP_EVERY_S = 600
_BODY = "SELECT body FROM entries JOIN bodies USING (id) WHERE key = ?"
_LISTED = "FROM json_each(?) AS listed CROSS JOIN entries ON entries.key = listed.value"
_STARTING = "FROM entries WHERE key >= ?1 AND key < ?1 || x'ff' AND version IS NOT NULL"
_KEYS_STARTING = f"SELECT key {_STARTING} ORDER BY key"


def batches(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield the keys in runs that are short enough to read at once."""
    for start in range(0, len(keys), BATCH):
        yield keys[start : start + BATCH]


class TableStore(ABC):
    """This class implements `Store`, whose methods say what each of these does."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._last_sweep = 0.0
        self._clock_at_start = time.time() - time.monotonic()  # The wall clock was this far ahead of the steady one.

    @abstractmethod
    def _write(self, edits: Sequence[Edit]) -> None:
        """Store all the edits or none. Raise `Conflict` if a replaced version is not the stored one."""

    @abstractmethod
    def _catch_up(self) -> None:
        """Bring every acknowledged write into the tables."""

    def revision(self, name: str) -> int | None:
        self._catch_up()
        return self._tables.version(REQUEST + name)

    def record(self, name: str) -> bytes | None:
        self._catch_up()
        record: bytes | None = self._tables.value(_BODY, REQUEST + name)
        return record

    def request_documents(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        self._catch_up()
        for key, document in self._with_bodies("document", [REQUEST + name for name in names]):
            yield key.removeprefix(REQUEST), document

    def summaries(self, names: Sequence[str]) -> list[Summary]:
        self._catch_up()
        keys = json_list(REQUEST + name for name in names)
        rows = self._tables.rows(f"SELECT outline {_LISTED} WHERE version IS NOT NULL", keys)
        return [Summary(**orjson.loads(outline)["summary"]) for (outline,) in rows]

    def find(self, query: Query) -> list[str]:
        self._catch_up()
        return search.find(self._tables, query)

    def spellings(self, key: str, value: str) -> list[str]:
        self._catch_up()
        return search.spellings(self._tables, key, value)

    def count_by_status(self, query: Query) -> dict[str, int]:
        self._catch_up()
        return search.count_by_status(self._tables, query)

    def commit(
        self,
        rows: Sequence[Row],
        *receipts: Receipt,
        documents: Sequence[DocumentEdit] = (),
        deletions: Sequence[Deletion] = (),
    ) -> None:
        edits = [Edit(request_entry(row), row.replaces) for row in rows]
        edits += [Edit(receipt_entry(receipt), None) for receipt in receipts]
        edits += [Edit(document_entry(edit), edit.replaces) for edit in documents]
        edits += [Edit(Entry(REQUEST + deletion.name, None), deletion.revision) for deletion in deletions]
        if edits:
            self._write(edits)
            MAY_HAVE_WRITTEN.set(True)
        if time.time() > self._last_sweep + _SWEEP_EVERY_S:
            # The commit stands whatever happens here, and the next one tries again.
            with suppress(Conflict, Unavailable):
                self._sweep()

    def receipt(self, key: str) -> Receipt | None:
        self._catch_up()
        return next((as_receipt(*row) for row in self._with_bodies("outline, body", [RECEIPT + key])), None)

    def changes(self, since: str, limit: int) -> tuple[list[Change], str]:
        self._catch_up()
        # A cursor names its store, because a restored store numbers its writes afresh.
        store_id = self._tables.note("store")
        complete_up_to = self._tables.note("sequence")
        known = f"FROM entries WHERE {IS_REQUEST} AND sequence <= ?"
        if since == "now":
            latest = self._tables.value(f"SELECT max(sequence) {known}", complete_up_to) or 0
            return [], f"{store_id}-{latest}"
        position = _position_of(since, store_id)
        sql = f"SELECT key, version, sequence {known} AND sequence > ? ORDER BY sequence LIMIT ?"
        found = []
        for key, version, sequence in self._tables.rows(sql, complete_up_to, position, limit):
            found.append(Change(key.removeprefix(REQUEST), deleted=version is None))
            position = sequence
        return found, f"{store_id}-{position}"

    def document(self, kind: str, key: str) -> Document | None:
        self._catch_up()
        return self._document(document_key(kind, key))

    def documents_with_keys(self, kind: str, keys: Sequence[str]) -> Iterator[Document]:
        self._catch_up()
        for row in self._with_bodies("version, body", [document_key(kind, key) for key in keys]):
            yield as_document(*row)

    def document_version(self, kind: str, key: str) -> int | None:
        self._catch_up()
        return self._tables.version(document_key(kind, key))

    def documents(self, kind: str | None = None, prefix: str = "") -> Iterator[Document]:
        self._catch_up()
        start = DOCUMENT if kind is None else document_key(kind, prefix)
        keys = [key for (key,) in self._tables.rows(_KEYS_STARTING, start)]
        for row in self._with_bodies("version, body", keys):
            found = as_document(*row)
            if found.key.startswith(prefix):
                yield found

    def count_documents(self, kind: str, prefix: str = "") -> int:
        self._catch_up()
        return int(self._tables.value(f"SELECT count(*) {_STARTING}", document_key(kind, prefix)))

    def put_document(self, document: Document, replaces: int | None) -> None:
        edit = DocumentEdit(document.kind, document.key, document.body, replaces, document.version)
        self.commit([], documents=[edit])

    def delete_document(self, kind: str, key: str, version: int) -> None:
        self.commit([], documents=[DocumentEdit(kind, key, None, version)])

    def size(self) -> int:
        self._catch_up()
        return int(self._tables.value("SELECT count(version) FROM entries"))

    def snapshot(self) -> Iterator[Stored]:
        sql = "SELECT key, version, outline, body FROM entries JOIN bodies USING (id) ORDER BY id"
        for key, version, outline, body in self._tables.stream(sql):
            if key.startswith(REQUEST):
                yield body
            elif key.startswith(RECEIPT):
                yield as_receipt(key, outline, body)
            else:
                yield as_document(key, version, body)

    def _document(self, key: str) -> Document | None:
        return next((as_document(*row) for row in self._with_bodies("version, body", [key])), None)

    def _with_bodies(self, columns: str, keys: Sequence[str]) -> Iterator[Any]:
        """Yield the key and `columns` of each entry that exists, in the order asked. The last column is a body.

        A body may be tens of megabytes, so they are read by the megabyte and not by their number.
        """
        sql = f"SELECT listed.key, entries.key, {columns} {_LISTED} CROSS JOIN bodies ON bodies.id = entries.id"
        start = 0
        while batch := keys[start : start + BATCH]:
            # Each row starts with the position of its key in the batch.
            rows = self._tables.first_rows(_BYTES_AT_ONCE, sql, json_list(batch))
            for row in rows:
                yield row[1:]
            start += rows[-1][0] + 1 if rows else len(batch)

    def _check_versions(self, edits: Sequence[Edit]) -> None:
        keys = json_list(edit.entry.key for edit in edits)
        stored = dict(self._tables.rows(f"SELECT entries.key, version {_LISTED}", keys))
        if any(stored.get(edit.entry.key) != edit.replaces for edit in edits):
            raise Conflict

    def _sweep(self) -> None:
        """Drop old receipts, a batch at a time, and the marks that deleted receipts and documents leave."""
        now = time.time()
        # If the wall clock has been stepped forward since the start, receipts are no older for that.
        cutoff = min(now, self._clock_at_start + time.monotonic()) - RECEIPT_LIFE_S
        expired = self._tables.rows(f"SELECT key FROM entries WHERE {IS_RECEIPT} AND written < ? LIMIT {BATCH}", cutoff)
        if expired:
            self._write([Edit(Entry(key, None), replaces=1) for (key,) in expired])
        if len(expired) < BATCH:
            with self._tables.transaction() as db:
                db.execute(f"DELETE FROM entries WHERE version IS NULL AND written < ? AND NOT {IS_REQUEST}", (cutoff,))
            self._last_sweep = now


def _position_of(cursor: str, store_id: str) -> int:
    if cursor == "0":
        return 0
    match = re.fullmatch(rf"{store_id}-([0-9]{{1,17}})", cursor)
    if match is None:
        raise Invalid(Problem("since", "invalid", f"{quoted(cursor)} is not a cursor of this service; start at 0"))
    return int(match[1])
