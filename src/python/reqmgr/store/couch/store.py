"""This is the store on CouchDB.

Reads are answered from the process's own copy, once the head shows that it is current.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.base import TableStore
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.copy import Copy
from reqmgr.store.couch.copy_file import open_copy
from reqmgr.store.couch.direct import DirectDocuments
from reqmgr.store.couch.head import FORMAT, HEAD, Head
from reqmgr.store.couch.writer import Writer
from reqmgr.store.entries import Edit
from reqmgr.store.interface import ANY_PROCESS_KINDS, NOT_THE_WRITER, Conflict, Document, Render, Stored

_LONGEST_QUEUE_S = 15
_PROBE = ("_local", "probe")
_log = logging.getLogger("reqmgr")


class CouchStore(TableStore):
    """This is a store that several processes share. Each starts as a replica, and one of them becomes the writer."""

    def __init__(self, url: str, folder: Path, render: Render, *, create: bool = True) -> None:
        """Open the database, and bring the copy in `folder` up to date."""
        database = Database(url)
        _prepare(database, create)
        with ExitStack() as resources:
            super().__init__(resources.enter_context(open_copy(folder, database.name)))
            self._lock = threading.RLock()
            self._caught_up = 0.0
            self._database = database
            self._direct = DirectDocuments(database)
            self._copy = Copy(database, self._tables, render)
            self._writer = Writer(database, self._copy)
            resources.callback(self._writer.close)
            self._resources = resources.pop_all()

    @property
    def is_writer(self) -> bool:
        return self._writer.has_role

    def become_writer(self) -> None:
        with self._exclusive():
            self._writer.take_role()
        with suppress(Unavailable):  # A CouchDB whose disk is full still serves reads.
            _report_garbling(self._database)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Hold the copy and the writer. A large write may wait minutes for a frozen CouchDB; those behind it do not."""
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
        with self._exclusive():
            # Callers that queued here share one round trip, provided that it began after they came.
            if self._caught_up < arrived and not self._writer.is_trusted():
                started = time.monotonic()
                self._writer.refresh()
                self._caught_up = started

    def _write(self, edits: Sequence[Edit]) -> None:
        with self._exclusive():
            self._refuse_unless_writer()
            self._check_versions(edits)
            try:
                self._writer.commit(self._copy.with_leaves([edit.entry for edit in edits]))
            except Conflict:
                self._refuse_unless_writer()
                raise

    def _refuse_unless_writer(self) -> None:
        self._catch_up()
        if not self.is_writer:
            raise Unavailable(Problem("", NOT_THE_WRITER, "this replica only reads; send writes to the writer"))

    def document(self, kind: str, key: str) -> Document | None:
        if kind in ANY_PROCESS_KINDS:
            return self._direct.get(kind, key)
        return super().document(kind, key)

    def documents(self, kind: str | None = None, prefix: str = "") -> Iterator[Document]:
        if kind in ANY_PROCESS_KINDS:
            return self._direct.with_prefix(kind, prefix)
        return super().documents(kind, prefix)

    def put_document(self, document: Document, replaces: int | None) -> None:
        if document.kind in ANY_PROCESS_KINDS:
            self._direct.put(document, replaces)
        else:
            super().put_document(document, replaces)

    def delete_document(self, kind: str, key: str, version: int) -> None:
        if kind in ANY_PROCESS_KINDS:
            self._direct.delete(kind, key, version)
        else:
            super().delete_document(kind, key, version)

    def snapshot(self) -> Iterator[Stored]:
        with self._exclusive():
            self._writer.refresh()
            yield from super().snapshot()

    def check(self) -> None:
        self._catch_up()

    def close(self) -> None:
        with self._lock:
            self._resources.close()


def _prepare(database: Database, create: bool) -> None:
    """Make the database and its head if they are new, and bring its design document up to date."""
    is_new = database.read(HEAD).status == 404
    if is_new and not create:
        raise Unavailable(Problem("", "store-missing", f"CouchDB has no store named {database.name}"))
    if not is_new:
        Head.read(database)  # This refuses a newer format before anything is changed.
    # Its one index is for operators, but also saves a millisecond a write: with none, CouchDB looks for one each time.
    database.prepare("store")
    if is_new:
        first = Head(FORMAT, store=secrets.token_hex(4), writer=None, sequence=0, recent=[], checksum=0)
        database.write("PUT", HEAD, body=first)


def _report_garbling(database: Database) -> None:
    """Log an error if CouchDB changes a text that has short repeats. A build with a faulty snappy does so."""
    text = "".join("0123456789abcdef"[:length] * 30 for length in range(1, 17))
    earlier = database.read(*_PROBE).body or {}
    database.write("PUT", *_PROBE, body=earlier | {"text": text})
    stored = database.read(*_PROBE).body
    if stored and stored["text"] != text:
        _log.error("this CouchDB garbles some texts; set file_compression = none under [couchdb], and restart it")
