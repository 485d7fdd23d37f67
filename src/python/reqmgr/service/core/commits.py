"""This module commits transactions. Those that have waited for the write lock together go to the store in one write."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from reqmgr.service.core.turns import Turns
from reqmgr.store.interface import MAY_HAVE_WRITTEN, Conflict, Deletion, DocumentEdit, Receipt, Row, Store

_LARGEST_GROUP_BYTES = 2**20


@dataclass(eq=False)
class Transaction:
    """This is everything that one write stores, and what its decision rests on."""

    rows: Sequence[Row]
    receipts: Sequence[Receipt]
    documents: Sequence[DocumentEdit]
    deletions: Sequence[Deletion]
    check: Callable[[], None]  # This is called under the write lock, and raises if the write must not be stored.
    reads: set[Hashable] | None  # This is what `check` looks at, or None if it may look at anything.
    writes: set[Hashable]  # This is what the transaction changes, in the same terms as `reads`.
    is_done: bool = field(default=False, init=False)
    error: BaseException | None = field(default=None, init=False)

    @property
    def size_bytes(self) -> int:
        """Return about how many bytes the transaction stores."""
        requests = sum(len(row.record) + len(row.document) for row in self.rows)
        documents = sum(len(edit.body or b"") for edit in self.documents)
        return requests + documents + sum(len(receipt.reply) for receipt in self.receipts)

    def is_affected_by(self, written: set[Hashable]) -> bool:
        """Return whether its check would have to see these writes in the store."""
        return self.reads is None or not written.isdisjoint(self.reads | self.writes)


class Committer:
    """This class checks and stores transactions under the write lock.

    While one is being stored, others queue. One of their threads then commits them as a group, which costs about as
    much as one. A transaction that touches anything which an earlier member changes is left for the next group.
    """

    def __init__(self, store: Store, write_lock: threading.RLock) -> None:
        self.turns = Turns()
        self._store = store
        self._write_lock = write_lock
        self._queue_changed = threading.Condition()
        self._queue: list[Transaction] = []
        self._has_leader = False

    def commit(self, transaction: Transaction) -> None:
        """Store the transaction, or raise whatever its check or the store has raised."""
        self.turns.end_early()
        # This succeeds if nobody is writing, and also if this very thread has been deciding under the lock.
        if self._write_lock.acquire(blocking=False):
            try:
                self._commit_group([transaction])
            finally:
                self._write_lock.release()
        else:
            self._wait_or_lead(transaction)
        if transaction.error:
            raise transaction.error
        MAY_HAVE_WRITTEN.set(True)

    def _wait_or_lead(self, own: Transaction) -> None:
        with self._queue_changed:
            self._queue.append(own)
        while True:
            with self._queue_changed:
                self._queue_changed.wait_for(lambda: own.is_done or not self._has_leader)
                if own.is_done:
                    return
                self._has_leader = True
            self._commit_queue()

    def _commit_queue(self) -> None:
        """Commit one group of the queued transactions, and then let any thread that still waits lead the next."""
        had_written = MAY_HAVE_WRITTEN.get()
        try:
            self.turns.let_others_decide()  # They will join this group, which saves a commit.
            with self._write_lock:
                self._commit_group(self._queue.copy())
        finally:
            MAY_HAVE_WRITTEN.set(had_written)  # What this thread has stored for others is no part of its own call.
            with self._queue_changed:
                self._queue = [transaction for transaction in self._queue if not transaction.is_done]
                self._has_leader = False
                self._queue_changed.notify_all()

    def _commit_group(self, waiting: Sequence[Transaction]) -> None:
        """Store as many of the transactions as can go together, which always includes the first that passes."""
        group = self._admit(waiting)
        if not group:
            return
        error = None
        try:
            self._store.commit(
                [row for member in group for row in member.rows],
                *(receipt for member in group for receipt in member.receipts),
                documents=[edit for member in group for edit in member.documents],
                deletions=[deletion for member in group for deletion in member.deletions],
            )
        except Exception as failure:
            error = failure
        for member in group:
            member.error = error
            member.is_done = True

    def _admit(self, waiting: Sequence[Transaction]) -> list[Transaction]:
        """Return the transactions that pass their checks and can go together. One that fails its check is done."""
        group: list[Transaction] = []
        written: set[Hashable] = set()
        size_bytes = 0
        for transaction in waiting:
            is_too_large = size_bytes + transaction.size_bytes > _LARGEST_GROUP_BYTES
            if group and (is_too_large or transaction.is_affected_by(written)):
                continue
            try:
                if any(self._store.receipt(receipt.key) for receipt in transaction.receipts):
                    raise Conflict
                transaction.check()
            except Exception as refusal:
                transaction.error = refusal
                transaction.is_done = True
            else:
                group.append(transaction)
                written |= transaction.writes
                size_bytes += transaction.size_bytes
        return group
