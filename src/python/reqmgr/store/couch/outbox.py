"""The outbox holds committed documents on their way from the head to their own ids."""

import threading
from contextlib import suppress

import msgspec

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import Database, Unconfirmed

# A call to CouchDB costs more than several documents do, so they are gathered up to this time or size.
_GATHER_S = 0.25
_GATHER_BYTES = 2**16


class Outbox(threading.Thread):
    """This thread stores documents under their own ids. Until it has, every new head must carry them."""

    def __init__(self, database: Database) -> None:
        super().__init__(name="couch-outbox", daemon=True)
        self.is_open = True
        # These are JSON. The writer adds at the end, and `flush` takes from the start.
        self.documents: list[bytes] = []
        self._database = database
        self._sending = threading.Lock()
        self._is_full = threading.Event()

    def add(self, documents: list[bytes]) -> None:
        """Take the documents of a commit."""
        self.documents.extend(documents)
        if sum(map(len, self.documents)) > _GATHER_BYTES:
            self._is_full.set()

    def flush(self) -> None:
        """Store all the documents now, or raise `Unavailable`. Storing one twice changes nothing."""
        with self._sending:
            documents = [msgspec.Raw(document) for document in self.documents.copy()]
            if not documents:
                return
            try:
                refused = self._database.write("POST", "_bulk_docs", body={"docs": documents, "new_edits": False}).body
            except Unconfirmed as failure:
                raise Unavailable(*failure.problems) from None  # No commit depends on whether these were stored.
            if refused != []:
                raise Unavailable(Problem("", "store-failed", "CouchDB refused a part of a write; its log has more"))
            del self.documents[: len(documents)]

    def run(self) -> None:
        """Send what has gathered, for as long as the outbox is open. The next writer finds the rest in the head."""
        while self.is_open:
            with suppress(Unavailable):
                self.flush()
            self._is_full.clear()
            self._is_full.wait(_GATHER_S)
