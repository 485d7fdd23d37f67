"""A request has at least so many attempts, which shows whether a listing from CouchDB is complete.

A listing comes from one node for each shard, and a node that was down lists only a part until it has caught up. Reading
a document by its id asks a quorum. So every write of attempts also updates one small document for their request.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reqmgr.store.base import batches
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import Json, read_leaves


class Count(NamedTuple):
    """This is what the latest write of a request's attempts knew."""

    before: int = 0  # This many attempts were stored before that write.
    sent: Sequence[str] = ()  # These are the ids of the attempts that it sent. Any of them may have failed.
    revision: str | None = None

    @property
    def at_most(self) -> int:
        """Return the count as it is if that write succeeded in full."""
        return self.before + len(self.sent)

    def document(self, request: str) -> Json:
        """Return the CouchDB document that stores this count in place of its `revision`."""
        document: Json = {"_id": _id_of(request), "before": self.before, "sent": self.sent}
        if self.revision:
            document["_rev"] = self.revision
        return document


def read_counts(database: Database, requests: Sequence[str]) -> Iterator[tuple[str, Count]]:
    """Yield each request with its count. Of conflicting revisions, the highest counts."""
    for batch in batches(requests):
        leaves = read_leaves(database, [_id_of(request) for request in batch])
        for request in batch:
            live = [leaf for leaf in leaves[_id_of(request)] if not leaf.get("_deleted")]
            counts = [Count(leaf["before"], leaf["sent"], leaf["_rev"]) for leaf in live]
            yield request, max(counts, key=lambda count: count.at_most, default=Count())


def _id_of(request: str) -> str:
    return f"count:{request}"
