"""All that the two stores have in common. Both read from tables; they differ in where a write goes first."""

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

_SWEEP_EVERY_S = 600
_LISTED = "FROM json_each(?) AS listed CROSS JOIN entries ON entries.key = listed.value"
_KEYS_STARTING = "SELECT key FROM entries WHERE key >= ?1 AND key < ?1 || x'ff' AND version IS NOT NULL ORDER BY key"


class TableStore(ABC):
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._swept = 0.0

    @abstractmethod
    def _write(self, edits: Sequence[Edit]) -> None:
        """All or none. `Conflict` if a replaced version is not the stored one."""

    @abstractmethod
    def _catch_up(self) -> None:
        """Bring every acknowledged write into the tables."""

    @abstractmethod
    def _fetch_bodies(self, keys: Sequence[str]) -> None:
        """Bring in the bodies of entries that have only their outlines."""

    def revision(self, name: str) -> int | None:
        self._catch_up()
        return self._tables.version(REQUEST + name)

    def record(self, name: str) -> bytes | None:
        self._catch_up()
        return next((body for _, body in self._with_bodies("body", [REQUEST + name])), None)

    def request_documents(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        self._catch_up()
        for start in range(0, len(names), BATCH):
            keys = [REQUEST + name for name in names[start : start + BATCH]]
            for key, document in self._with_bodies("document", keys):
                yield key.removeprefix(REQUEST), document

    def summaries(self, names: Sequence[str]) -> list[Summary]:
        self._catch_up()
        keys = json_list(REQUEST + name for name in names)
        rows = self._tables.rows(f"SELECT outline {_LISTED} WHERE version IS NOT NULL", keys)
        return [Summary(**orjson.loads(outline)["summary"]) for (outline,) in rows]

    def find(self, query: Query) -> list[str]:
        self._catch_up()
        return search.find(self._tables, query)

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
        edits: list[Edit] = [(request_entry(row), row.replaces) for row in rows]
        edits += [(receipt_entry(receipt), None) for receipt in receipts]
        edits += [(Entry(REQUEST + deletion.name, None), deletion.revision) for deletion in deletions]
        for edit in documents:
            version = None if edit.body is None else (edit.replaces or 0) + 1
            edits.append((Entry(document_key(edit.kind, edit.key), version, body=edit.body), edit.replaces))
        if edits:
            self._store(edits)
        if time.time() > self._swept + _SWEEP_EVERY_S:
            # The commit stands whatever happens here, and the next one tries again.
            with suppress(Conflict, Unavailable):
                self._sweep()

    def delete(self, name: str, revision: int) -> None:
        self._store([(Entry(REQUEST + name, None), revision)])

    def receipt(self, key: str) -> Receipt | None:
        self._catch_up()
        return next((as_receipt(*row) for row in self._with_bodies("outline, body", [RECEIPT + key])), None)

    def changes(self, since: str, limit: int) -> tuple[list[Change], str]:
        self._catch_up()
        # A cursor names its store, because a restored store numbers its writes afresh.
        store, complete = self._tables.note("store"), self._tables.note("sequence")
        known = f"FROM entries WHERE {IS_REQUEST} AND sequence <= ?"
        if since == "now":
            return [], f"{store}-{self._tables.value(f'SELECT max(sequence) {known}', complete) or 0}"
        after = since.removeprefix(f"{store}-")
        if since != "0" and not (after != since and after.isascii() and after.isdigit() and len(after) < 18):
            raise Invalid(Problem("since", "invalid", f"{quoted(since)} is not a cursor of this service; start at 0"))
        sql = f"SELECT key, version, sequence {known} AND sequence > ? ORDER BY sequence LIMIT ?"
        rows = self._tables.rows(sql, complete, int(after), limit)
        found = [Change(key.removeprefix(REQUEST), version is None) for key, version, _ in rows]
        return found, f"{store}-{rows[-1][2] if rows else after}"

    def document(self, kind: str, key: str) -> Document | None:
        self._catch_up()
        return self._document(document_key(kind, key))

    def documents_with_keys(self, kind: str, keys: Sequence[str]) -> Iterator[Document]:
        self._catch_up()
        for start in range(0, len(keys), BATCH):
            batch = [document_key(kind, key) for key in keys[start : start + BATCH]]
            for row in self._with_bodies("version, body", batch):
                yield as_document(*row)

    def document_version(self, kind: str, key: str) -> int | None:
        self._catch_up()
        return self._tables.version(document_key(kind, key))

    def documents(self, kind: str | None = None, prefix: str = "") -> Iterator[Document]:
        self._catch_up()
        start = DOCUMENT if kind is None else document_key(kind, prefix)
        # One at a time, since each may be tens of megabytes.
        for (key,) in self._tables.rows(_KEYS_STARTING, start):
            if (found := self._document(key)) and found.key.startswith(prefix):
                yield found

    def put_document(self, document: Document, replaces: int | None) -> None:
        entry = Entry(document_key(document.kind, document.key), document.version, body=document.body)
        self._store([(entry, replaces)])

    def delete_document(self, kind: str, key: str, version: int) -> None:
        self._store([(Entry(document_key(kind, key), None), version)])

    def size(self) -> int:
        self._catch_up()
        return int(self._tables.value("SELECT count(version) FROM entries"))

    def snapshot(self) -> Iterator[Stored]:
        sql = "SELECT key, version, outline, body FROM entries JOIN bodies USING (id) ORDER BY id"
        for key, version, outline, body in self._tables.stream(sql):
            if key.startswith(REQUEST):
                yield body
            else:
                yield as_receipt(key, outline, body) if key.startswith(RECEIPT) else as_document(key, version, body)

    def _store(self, edits: Sequence[Edit]) -> None:
        self._write(edits)
        MAY_HAVE_WRITTEN.set(True)

    def _document(self, key: str) -> Document | None:
        return next((as_document(*row) for row in self._with_bodies("version, body", [key])), None)

    def _with_bodies(self, columns: str, keys: Sequence[str]) -> list[Any]:
        """The key and `columns` of each that exists, in the order asked. The last column is from `bodies`."""
        joined = "LEFT JOIN bodies ON bodies.id = entries.id WHERE version IS NOT NULL"
        for _ in range(3):
            rows = self._tables.rows(f"SELECT entries.key, {columns} {_LISTED} {joined}", json_list(keys))
            if not (lacking := [row[0] for row in rows if row[-1] is None]):
                return rows
            self._fetch_bodies(lacking)
        raise Unavailable(Problem("", "store-failed", f"the store has lost the body of {quoted(lacking[0])}"))

    def _check(self, edits: Sequence[Edit]) -> None:
        if any(self._tables.version(entry.key) != replaces for entry, replaces in edits):
            raise Conflict

    def _sweep(self) -> None:
        """Drops old receipts, a batch at a time, and the marks that deleted receipts and documents leave."""
        now = time.time()
        old = now - RECEIPT_LIFE_S
        expired = self._tables.rows(f"SELECT key FROM entries WHERE {IS_RECEIPT} AND written < ? LIMIT {BATCH}", old)
        if expired:
            self._write([(Entry(key, None), 1) for (key,) in expired])
        if len(expired) < BATCH:
            with self._tables.transaction() as db:
                db.execute(f"DELETE FROM entries WHERE version IS NULL AND written < ? AND NOT {IS_REQUEST}", (old,))
            self._swept = now
