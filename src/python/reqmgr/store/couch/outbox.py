"""The outbox holds committed documents on their way from the head to their own ids."""

import threading

import orjson

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import Database, Unconfirmed

# A call to CouchDB costs more than several documents do, so they are gathered up to this time or size.
_GATHER_S = 0.25
_GATHER_BYTES = 2**16
_RETRY_S = 1.0


class Outbox:
    """The outbox stores documents under their own ids in the background.

    Until it has, every new head must carry them.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._documents: list[bytes] = []
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def documents(self) -> list[bytes]:
        """Return, as JSON, the documents that may not be under their own ids yet."""
        with self._changed:
            return list(self._documents)

    def add(self, documents: list[bytes]) -> None:
        """Take the documents of a commit."""
        with self._changed:
            self._documents += documents
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="couch-outbox", daemon=True)
                self._thread.start()

    def flush(self) -> None:
        """Store all the documents now, or raise `Unavailable`. Storing one twice changes nothing."""
        with self._sending:
            documents = self.documents
            if not documents:
                return
            body = {"docs": [orjson.Fragment(document) for document in documents], "new_edits": False}
            try:
                refused = self._database.write("POST", "_bulk_docs", body=body).body
            except Unconfirmed as failure:
                raise Unavailable(*failure.problems) from None
            if refused != []:
                raise Unavailable(Problem("", "store-failed", "CouchDB refused a part of a write; its log has more"))
            with self._changed:
                del self._documents[: len(documents)]

    def close(self) -> None:
        """Stop sending. Whatever is left is in the head, from where the next writer takes it."""
        with self._changed:
            self._closed.set()
            self._changed.notify()

    def _is_full(self) -> bool:
        return sum(map(len, self._documents)) > _GATHER_BYTES

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._documents or self._closed.is_set())
                self._changed.wait_for(lambda: self._is_full() or self._closed.is_set(), _GATHER_S)
            if self._closed.is_set():
                return
            try:
                self.flush()
            except Unavailable:
                self._closed.wait(_RETRY_S)
