"""The store on CouchDB. Reads are answered from the process's own copy, once the head shows that it is current."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.base import BATCH, TableStore
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.copy import DESIGN, Copy
from reqmgr.store.couch.direct import DirectDocuments
from reqmgr.store.couch.documents import Merge
from reqmgr.store.couch.head import HEAD, Head
from reqmgr.store.couch.writer import Writer
from reqmgr.store.entries import REQUEST, Edit
from reqmgr.store.interface import ANY_PROCESS_KINDS, Conflict, Document, Stored
from reqmgr.store.locks import try_lock
from reqmgr.store.tables import Tables

# Each write rewrites the head's list of past revisions. At CouchDB's default of 1000 that doubles a write's time.
_REVISIONS_KEPT = 20
_LONGEST_QUEUE_S = 15
_WITHOUT_BODY = "SELECT key FROM entries WHERE version IS NOT NULL AND id NOT IN (SELECT id FROM bodies)"


class CouchStore(TableStore):
    def __init__(self, url: str, folder: Path, merge: Merge, *, writer: bool = True, create: bool = True) -> None:
        """`folder` holds the copy."""
        database = Database(url)
        _prepare(database, create)
        path, self._file_lock = _free_copy(folder, database.name)
        super().__init__(Tables(path, durable=False))
        self._lock = threading.RLock()
        self._may_write, self._caught_up = writer, 0.0
        self._direct = DirectDocuments(database)
        self._copy = Copy(database, self._tables, merge)
        self._writer = Writer(database, self._tables, self._copy)
        # Before taking the role, so that a long first build does not leave the service without a writer.
        self._writer.renew()
        if writer:
            self._writer.take_role(at_once=True)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A large write may wait minutes for a frozen CouchDB. Those behind it do not."""
        if not self._lock.acquire(timeout=_LONGEST_QUEUE_S):
            raise Unavailable(Problem("", "store-silent", "CouchDB is taking long over an earlier call"))
        try:
            yield
        finally:
            self._lock.release()

    def _catch_up(self) -> None:
        if self._writer.is_trusted():
            return
        arrived = time.monotonic()
        with self._turn():
            # Callers that queued here share one round trip, provided that it began after they came.
            if self._caught_up < arrived and not self._writer.is_trusted():
                started = time.monotonic()
                self._writer.renew()
                self._caught_up = started

    def _fetch_bodies(self, keys: Sequence[str]) -> None:
        with self._turn():
            self._copy.fetch(keys, large_too=True)

    def _write(self, edits: Sequence[Edit]) -> None:
        if not self._may_write:
            raise Unavailable(Problem("", "not-the-writer", "this replica only reads; send writes to the writer"))
        with self._turn():
            self._catch_up()
            if not self._writer.has_role():
                self._writer.take_role()
                if edits[0][0].key.startswith(REQUEST) and edits[0][0].version is not None:
                    # Rules across requests were checked while another process could still write.
                    raise Conflict
            self._check(edits)
            self._writer.write([entry for entry, _ in edits])

    def document(self, kind: str, key: str) -> Document | None:
        return self._direct.get(kind, key) if kind in ANY_PROCESS_KINDS else super().document(kind, key)

    def documents(self, kind: str | None = None, prefix: str = "") -> Iterator[Document]:
        return self._direct.listed(kind, prefix) if kind in ANY_PROCESS_KINDS else super().documents(kind, prefix)

    def put_document(self, document: Document, replaces: int | None) -> None:
        put = self._direct.put if document.kind in ANY_PROCESS_KINDS else super().put_document
        put(document, replaces)

    def delete_document(self, kind: str, key: str, version: int) -> None:
        delete = self._direct.delete if kind in ANY_PROCESS_KINDS else super().delete_document
        delete(kind, key, version)

    def snapshot(self) -> Iterator[Stored]:
        with self._turn():
            self._writer.renew()
            # Fetching takes a while, and what it brings may be a part of a later write: so catch up after it.
            while lacking := [key for (key,) in self._tables.rows(_WITHOUT_BODY)]:
                for start in range(0, len(lacking), BATCH):
                    self._with_bodies("length(body)", lacking[start : start + BATCH])
                self._writer.renew()
            yield from super().snapshot()

    def check(self) -> None:
        self._catch_up()

    def close(self) -> None:
        with self._lock:
            self._writer.give_up_role()
            self._tables.close()
            self._file_lock.close()


def _prepare(database: Database, create: bool) -> None:
    is_new = database.read(HEAD).status == 404
    if is_new and not create:
        raise Unavailable(Problem("", "store-missing", f"CouchDB has no store named {database.name}"))
    if not is_new:
        Head.read(database)  # Refuses a newer format before anything is changed.
    database.prepare(DESIGN)
    if is_new:
        database.write("PUT", "_revs_limit", body=_REVISIONS_KEPT)
        database.write("PUT", HEAD, body=Head.first().document())


def _free_copy(folder: Path, name: str) -> tuple[Path, IO[str]]:
    """Processes that share a folder, such as a server and a backup, each get a copy of their own."""
    paths = (folder / f"copy-of-{name}-{number}.sqlite3" for number in count(1))
    return next((path, lock) for path in paths if (lock := try_lock(path)))
