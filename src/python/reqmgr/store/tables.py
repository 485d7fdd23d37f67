"""One SQLite file holds entries, indexed for search: the embedded store itself, or a server's copy of CouchDB."""

import queue
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.entries import RECEIPT, REQUEST, Entry, refuse_newer_format

LAYOUT = 1  # This is the format of the tables. Records and CouchDB's head carry formats of their own.

# A query must spell these just so to use the indexes that are made with them.
IS_REQUEST = f"key GLOB '{REQUEST}*'"
IS_RECEIPT = f"key GLOB '{RECEIPT}*' AND version IS NOT NULL"

_READERS = 4
_FILLER_BYTES = 6 * 2**20  # SQLite keeps 2 MB of a write in memory, and starts its log anew after 4 MB.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, version INTEGER, sequence INTEGER NOT NULL,
    written REAL NOT NULL, leaves TEXT NOT NULL, unsettled INTEGER NOT NULL, outline BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS changes ON entries (sequence) WHERE {IS_REQUEST};
CREATE INDEX IF NOT EXISTS receipts ON entries (written) WHERE {IS_RECEIPT};
CREATE INDEX IF NOT EXISTS deleted ON entries (written) WHERE version IS NULL;
CREATE INDEX IF NOT EXISTS unsettled ON entries (id) WHERE unsettled;
CREATE TABLE IF NOT EXISTS bodies (id INTEGER PRIMARY KEY, document BLOB NOT NULL, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, status TEXT NOT NULL, priority INTEGER NOT NULL,
    created REAL NOT NULL, updated REAL NOT NULL, text TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS by_created ON requests (created);
CREATE INDEX IF NOT EXISTS by_status ON requests (status);
CREATE TABLE IF NOT EXISTS keys (key TEXT, value TEXT, id INTEGER, PRIMARY KEY (key, value, id)) WITHOUT ROWID;
PRAGMA user_version = {LAYOUT};
COMMIT;
"""
_SAVE_ENTRY = """
INSERT INTO entries VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (key)
DO UPDATE SET version = ?2, sequence = ?3, written = ?4, leaves = ?5, unsettled = ?6, outline = ?7
"""
# These take all of a request's search keys at once, since each statement hands the interpreter to another thread.
_LISTED_KEYS = "SELECT listed.key, each.value, ?1 FROM json_each(?2) AS listed, json_each(listed.value) AS each"
_INSERT_KEYS = f"INSERT OR IGNORE INTO keys {_LISTED_KEYS}"
_DELETE_KEYS = f"DELETE FROM keys WHERE (key, value, id) IN ({_LISTED_KEYS})"
_SAVE_REQUEST = "REPLACE INTO requests VALUES (:id, :name, :status, :priority, :created, :updated, :text)"


def json_list(values: Iterable[Any]) -> str:
    """Return the values for `json_each(?)`, which takes any number of them as one parameter."""
    return orjson.dumps(list(values)).decode()


class Tables:
    """These are the connections to one file. Reads go side by side, and never wait for a write."""

    def __init__(self, path: Path, *, durable: bool) -> None:
        """Open or create the file. Unless `durable`, a power cut may undo the latest writes, each as a whole."""
        self.path = path
        self.has_shown_damage = False
        self._remedy = "restore a backup" if durable else "restart reqmgr, which builds it again from CouchDB"
        self._write_lock = threading.Lock()
        self._readers: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        try:
            path.touch(mode=0o600)
            self._writer = self._connect()
            (layout,) = self._writer.execute("PRAGMA user_version").fetchone()
            refuse_newer_format(layout, LAYOUT, str(path))
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._writer.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
            if not layout:
                self._writer.executescript(_SCHEMA)
            for _ in range(_READERS):
                self._readers.put(self._connect())
        except sqlite3.DatabaseError as error:
            raise Unavailable(Problem("", "store-failed", f"{path} cannot be opened: {error}")) from None

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, isolation_level=None, check_same_thread=False, timeout=4)

    def _failure(self, action: str, error: sqlite3.DatabaseError) -> Exception:
        if isinstance(error, sqlite3.OperationalError):
            return Unavailable(Problem("", "store-failed", f"the store cannot be {action}: {error}"))
        if _is_damage(error):
            self.has_shown_damage = True
            return Unavailable(Problem("", "store-failed", f"{self.path.name} is damaged; {self._remedy}"))
        return error

    def rows(self, sql: str, *values: Any) -> list[Any]:
        """Return all the rows of a query."""
        with self._reader() as reader:
            return reader.execute(sql, values).fetchall()

    def first_rows(self, most_bytes: int, sql: str, *values: Any) -> list[Any]:
        """Return a query's rows, up to the one with which the blobs in their last column pass `most_bytes`."""
        rows = []
        size = 0
        with self._reader() as reader, closing(reader.execute(sql, values)) as cursor:
            for row in cursor:
                rows.append(row)
                size += len(row[-1] or b"")
                if size > most_bytes:
                    break
        return rows

    @contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        reader = self._readers.get()
        try:
            yield reader
        except sqlite3.DatabaseError as error:
            raise self._failure("read", error) from None
        finally:
            self._readers.put(reader)

    def value(self, sql: str, *values: Any) -> Any:
        """Return the first column of a query's first row, or None if it has no row."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def stream(self, sql: str) -> Iterator[Any]:
        """Yield the rows as they were at one moment, however long they take to read."""
        try:
            with closing(self._connect()) as reader:
                yield from reader.execute(sql)
        except sqlite3.DatabaseError as error:
            raise self._failure("read", error) from None

    def note(self, name: str) -> Any:
        """Return a value that `save` has kept beside the entries, or None."""
        return self.value("SELECT value FROM notes WHERE name = ?", name)

    def version(self, key: str) -> int | None:
        """Return an entry's version, or None if it does not exist."""
        version: int | None = self.value("SELECT version FROM entries WHERE key = ?", key)
        return version

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Lend the connection that writes, and commit at the end unless there is an error."""
        try:
            with self._write_lock, self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
        except sqlite3.DatabaseError as error:
            raise self._failure("written", error) from None

    def save(self, entries: Iterable[Entry], **notes: Any) -> None:
        """Store the entries and the notes in one transaction."""
        with self.transaction() as db:
            for entry in entries:
                _save(db, entry)
            db.executemany("REPLACE INTO notes VALUES (?, ?)", notes.items())

    def grow_log(self) -> None:
        """Lengthen the write-ahead log to its working size, by a large write that is rolled back.

        SQLite starts with an empty log, and a commit that lengthens the file waits longer for the disk.
        """
        with self.transaction() as db:
            db.execute("REPLACE INTO notes VALUES ('filler', zeroblob(?))", (_FILLER_BYTES,))
            db.rollback()

    def clear(self) -> None:
        """Delete everything."""
        with self.transaction() as db:
            for table in ("notes", "entries", "bodies", "requests", "keys"):
                db.execute(f"DELETE FROM {table}")

    def close(self) -> None:
        """Close every connection, once the calls that use it have ended."""
        for _ in range(_READERS):
            reader = self._readers.get()
            reader.close()
            self._readers.put(reader)
        with self._write_lock:
            self._writer.close()


def is_damaged(path: Path) -> bool:
    """Return whether SQLite finds a file broken. This reads all of it."""
    try:
        with closing(sqlite3.connect(path)) as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        return _is_damage(error)
    return bool(verdict != "ok")


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _save(db: sqlite3.Connection, entry: Entry) -> None:
    before = db.execute("SELECT id, outline FROM entries WHERE key = ?", (entry.key,)).fetchone()
    columns = (entry.key, entry.version, entry.sequence, entry.written, " ".join(entry.leaves), entry.unsettled)
    saved = db.execute(_SAVE_ENTRY, (*columns, entry.outline))
    row_id, outline_before = before or (saved.lastrowid or 0, b"")
    if entry.body is not None:
        db.execute("REPLACE INTO bodies VALUES (?, ?, ?)", (row_id, entry.document, entry.body))
    elif before:
        db.execute("DELETE FROM bodies WHERE id = ?", (row_id,))
    if entry.key.startswith(REQUEST) and entry.outline != outline_before:
        _index(db, row_id, orjson.loads(outline_before or b"{}"), orjson.loads(entry.outline or b"{}"))


def _index(db: sqlite3.Connection, row_id: int, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Index a request by its new outline. Only keys that changed are touched, since each lies on its own page."""
    old = before.get("keys", {})
    new = after.get("keys", {})
    if lost := _values_only_in(old, new):
        db.execute(_DELETE_KEYS, (row_id, orjson.dumps(lost).decode()))
    if gained := _values_only_in(new, old):
        db.execute(_INSERT_KEYS, (row_id, orjson.dumps(gained).decode()))
    if after:
        db.execute(_SAVE_REQUEST, {**after["summary"], "id": row_id})
    else:
        db.execute("DELETE FROM requests WHERE id = ?", (row_id,))


def _values_only_in(keys: Mapping[str, list[str]], other: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return the values of each search key that `other` lacks."""
    only = {}
    for key, values in keys.items():
        if lacking := set(values).difference(other.get(key, ())):
            only[key] = list(lacking)
    return only
