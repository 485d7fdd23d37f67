"""The embedded store: one SQLite file, in which every write is one durable transaction."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from reqmgr.formats.search import Summary
from reqmgr.model.problems import Invalid, Problem, Unavailable, quoted
from reqmgr.store.interface import Change, Conflict, Document, Query, Receipt, Row

_SCHEMA = """
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL, status TEXT NOT NULL,
    priority INTEGER NOT NULL, created REAL NOT NULL, updated REAL NOT NULL, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS bodies (id INTEGER PRIMARY KEY, summary BLOB, document BLOB, record BLOB);
CREATE TABLE IF NOT EXISTS keys (key TEXT, value TEXT, id INTEGER, PRIMARY KEY (key, value, id)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS keys_by_request ON keys (id);
CREATE TABLE IF NOT EXISTS changes (sequence INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, deleted INTEGER);
CREATE TABLE IF NOT EXISTS receipts (key TEXT PRIMARY KEY, fingerprint TEXT, reply BLOB);
CREATE TABLE IF NOT EXISTS documents (kind TEXT, key TEXT, version INTEGER, body BLOB, PRIMARY KEY (kind, key));
"""
_BATCH = 200


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=10)
        self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;" + _SCHEMA)

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except sqlite3.IntegrityError:
            raise Conflict from None
        except sqlite3.OperationalError as error:
            raise Unavailable(Problem("", "unavailable", f"the store cannot be written: {error}")) from None

    def revision(self, name: str) -> int | None:
        return next((row[0] for row in self._rows("SELECT revision FROM requests WHERE name = ?", name)), None)

    def record(self, name: str) -> bytes | None:
        return next((body for _, body in self._bodies("record", [name])), None)

    def _bodies(self, column: str, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        sql = f"SELECT name, {column} FROM json_each(?) JOIN requests ON name = value JOIN bodies ON bodies.id = requests.id ORDER BY json_each.key"
        for start in range(0, len(names), _BATCH):
            yield from self._rows(sql, orjson.dumps(names[start : start + _BATCH]).decode())

    def request_documents(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        return self._bodies("document", names)

    def summaries(self, names: Sequence[str]) -> list[Summary]:
        return [Summary(**orjson.loads(body)) for _, body in self._bodies("summary", names)]

    def _matching(self, query: Query) -> tuple[str, list[Any]]:
        clauses, values = ["instr(text, ?)" if query.text else "? = ''"], [query.text.lower()]
        for key, wanted in query.keys.items():
            clauses.append("id IN (SELECT id FROM keys WHERE key = ? AND value IN (SELECT value FROM json_each(?)))")
            values += [key, orjson.dumps(list(wanted)).decode()]
        return f"FROM requests WHERE {' AND '.join(clauses)}", values

    def find(self, query: Query) -> list[str]:
        matching, values = self._matching(query)
        order = f"ORDER BY {query.sort} {'DESC' if query.descending else 'ASC'}, name LIMIT ? OFFSET ?"
        limit = -1 if query.limit is None else query.limit
        return [name for (name,) in self._rows(f"SELECT name {matching} {order}", *values, limit, query.offset)]

    def count_by_status(self, query: Query) -> dict[str, int]:
        matching, values = self._matching(query)
        return dict(self._rows(f"SELECT status, count(*) {matching} GROUP BY status", *values))

    def commit(self, rows: Sequence[Row], receipt: Receipt | None = None) -> None:
        with self._transaction() as db:
            for row in rows:
                summary = row.summary
                if self.revision(summary.name) != row.replaces:
                    raise Conflict
                self._remove(db, summary.name, deleted=False)
                listed = (
                    summary.name,
                    summary.revision,
                    summary.status,
                    summary.priority,
                    summary.created,
                    summary.updated,
                    summary.text,
                )
                row_id = db.execute("INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", listed).lastrowid
                db.execute(
                    "INSERT INTO bodies VALUES (?, ?, ?, ?)", (row_id, orjson.dumps(summary), row.document, row.record)
                )
                db.executemany(
                    "INSERT INTO keys VALUES (?, ?, ?)",
                    [(k, v, row_id) for k, values in row.keys.items() for v in values],
                )
            if receipt:
                db.execute("INSERT INTO receipts VALUES (?, ?, ?)", (receipt.key, receipt.fingerprint, receipt.reply))

    def _remove(self, db: sqlite3.Connection, name: str, deleted: bool) -> None:
        for table in ("keys", "bodies", "requests"):
            db.execute(f"DELETE FROM {table} WHERE id = (SELECT id FROM requests WHERE name = ?)", (name,))
        db.execute("REPLACE INTO changes VALUES (NULL, ?, ?)", (name, deleted))

    def delete(self, name: str, revision: int) -> None:
        with self._transaction() as db:
            if self.revision(name) != revision:
                raise Conflict
            self._remove(db, name, deleted=True)

    def receipt(self, key: str) -> Receipt | None:
        return next((Receipt(*row) for row in self._rows("SELECT * FROM receipts WHERE key = ?", key)), None)

    def changes(self, since: str, limit: int) -> tuple[list[Change], str]:
        if since == "now":
            return [], str(self._rows("SELECT coalesce(max(sequence), 0) FROM changes")[0][0])
        if not (since.isascii() and since.isdigit() and len(since) < 18):
            raise Invalid(Problem("since", "invalid", f"{quoted(since)} is not a cursor of this service"))
        rows = self._rows("SELECT * FROM changes WHERE sequence > ? ORDER BY sequence LIMIT ?", int(since), limit)
        return [Change(name, bool(deleted)) for _, name, deleted in rows], str(rows[-1][0]) if rows else since

    def document(self, kind: str, key: str) -> Document | None:
        return next(
            (Document(*row) for row in self._rows("SELECT * FROM documents WHERE kind = ? AND key = ?", kind, key)),
            None,
        )

    def documents(self, kind: str | None = None, prefix: str = "") -> Iterator[Document]:
        sql = "SELECT kind, key FROM documents WHERE kind = coalesce(?, kind) AND substr(key, 1, ?) = ? ORDER BY kind, key"
        return (found for row in self._rows(sql, kind, len(prefix), prefix) if (found := self.document(*row)))

    def put_document(self, document: Document, replaces: int | None) -> None:
        with self._transaction() as db:
            if replaces is not None:
                self._drop_document(db, document.kind, document.key, replaces)
            db.execute(
                "INSERT INTO documents VALUES (?, ?, ?, ?)",
                (document.kind, document.key, document.version, document.body),
            )

    def delete_document(self, kind: str, key: str, version: int) -> None:
        with self._transaction() as db:
            self._drop_document(db, kind, key, version)

    def _drop_document(self, db: sqlite3.Connection, kind: str, key: str, version: int) -> None:
        if not db.execute(
            "DELETE FROM documents WHERE kind = ? AND key = ? AND version = ?", (kind, key, version)
        ).rowcount:
            raise Conflict

    def check(self) -> None:
        with self._transaction():
            pass

    def close(self) -> None:
        with self._lock:
            self._db.close()
