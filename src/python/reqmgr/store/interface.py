"""This is what the service asks of a store.

An acknowledged write survives a crash, and the very next read or query sees it. A store that cannot be reached raises
`Unavailable`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, Protocol

from reqmgr.formats.search import Summary

SortKey = Literal["created", "updated", "name", "priority", "status"]

# Any process may write documents of these kinds. Their keys are random, so no two processes race for one.
ANY_PROCESS_KINDS = frozenset({"session", "replica-pass", "token-use"})
# A store sets this once the present call may have changed something, since some calls make several writes.
MAY_HAVE_WRITTEN = ContextVar("may_have_written", default=False)
# This is the code of the problem with which a replica refuses a write. Nothing of that write is stored.
NOT_THE_WRITER = "not-the-writer"


class Conflict(Exception):
    """Something that a write had read has changed since, so nothing was written."""


@dataclass(frozen=True, slots=True)
class Row:
    """This is a request's record, and the renderings that are stored with it so that reads need not compile."""

    summary: Summary
    record: bytes
    document: bytes
    keys: Mapping[str, Sequence[str]]
    replaces: int | None  # The revision that was read, or None if the request must not exist yet.


# This renders a stored record afresh. Given the records of conflicting revisions of one request, it merges them first.
Render = Callable[[Sequence[bytes]], Row]


@dataclass(frozen=True, slots=True)
class Receipt:
    """A receipt is the reply to a call that carried an Idempotency-Key."""

    key: str
    fingerprint: str
    reply: bytes


@dataclass(frozen=True, slots=True)
class Document:
    """A document is anything kept beside the requests, such as a configuration, a campaign, a token or a lease."""

    kind: str
    key: str
    version: int  # It counts from 1.
    body: bytes  # This is JSON, of up to 48 MB.


@dataclass(frozen=True, slots=True)
class DocumentEdit:
    """This is a document to store or delete as a part of a commit."""

    kind: str
    key: str
    body: bytes | None  # None deletes the document.
    replaces: int | None  # The version that was read, or None if the document must not exist yet.
    version: int | None = None  # A restore gives the version to store. Otherwise it is the next one.


@dataclass(frozen=True, slots=True)
class Deletion:
    """This is a request to delete as a part of a commit, with the revision that was read."""

    name: str
    revision: int


@dataclass(frozen=True, slots=True)
class Query:
    """A query is a search for the requests that have, for every search key, one of the values.

    With no filter it finds all.
    """

    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    text: str = ""  # This must be a part of `Summary.text`, in any letter case.
    sort: SortKey = "created"
    descending: bool = False
    offset: int = 0
    limit: int | None = None
    ties: Literal["name", "created"] = "name"  # Equal values are put in this order, always ascending.


@dataclass(frozen=True, slots=True)
class Change:
    """This is a request that was written or deleted."""

    name: str
    deleted: bool


Stored = bytes | Receipt | Document  # The bytes are a request's record.


class Store(Protocol):
    """A store keeps requests, the documents beside them, and receipts."""

    @property
    def is_writer(self) -> bool:
        """Return whether this process may write, as far as it knows. Once that has ended, it stays False."""

    def become_writer(self) -> None:
        """Make this process the one that writes. On CouchDB, the process that wrote so far becomes a replica."""

    def revision(self, name: str) -> int | None:
        """Return a request's revision, or None if it does not exist."""

    def record(self, name: str) -> bytes | None:
        """Return a request's record as JSON, or None if it does not exist."""

    def request_documents(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the name and flat document of each request that exists, in the order asked, a batch at a time."""

    def summaries(self, names: Sequence[str]) -> list[Summary]:
        """Return the summary of each request that exists, in the order asked."""

    def find(self, query: Query) -> list[str]:
        """Return the names of the requests that match."""

    def spellings(self, key: str, value: str) -> list[str]:
        """Return the values of a search key that equal this one but for letter case."""

    def count_by_status(self, query: Query) -> dict[str, int]:
        """Count all the requests that match, whatever the query's offset and limit."""

    def commit(
        self,
        rows: Sequence[Row],
        *receipts: Receipt,
        documents: Sequence[DocumentEdit] = (),
        deletions: Sequence[Deletion] = (),
    ) -> None:
        """Write all of it or none. Raise `Conflict` if anything replaced is out of date or a receipt's key is taken."""

    def receipt(self, key: str) -> Receipt | None:
        """Return the receipt with this key, if there is one. Receipts are kept for at least seven days."""

    def changes(self, since: str, limit: int) -> tuple[list[Change], str]:
        """Return the requests that were written after the cursor, each once, and the next cursor.

        "0" is the beginning and "now" is the end. A cursor that this store did not give is `Invalid`.
        """

    def document(self, kind: str, key: str) -> Document | None:
        """Return one document, or None if it does not exist."""

    def documents_with_keys(self, kind: str, keys: Sequence[str]) -> Iterator[Document]:
        """Yield those of the documents that exist, in the order asked. This is meant for many small documents."""

    def document_version(self, kind: str, key: str) -> int | None:
        """Return a document's version without reading its body, or None if it does not exist."""

    def documents(self, kind: str | None = None, prefix: str = "") -> Iterator[Document]:
        """Yield documents by kind and then by key. Those of `ANY_PROCESS_KINDS` come only if their kind is asked."""

    def count_documents(self, kind: str, prefix: str = "") -> int:
        """Count the documents of a kind whose keys start so, without reading them."""

    def put_document(self, document: Document, replaces: int | None) -> None:
        """Store one document by itself. Raise `Conflict` unless `replaces` is the stored version, or None for none."""

    def delete_document(self, kind: str, key: str, version: int) -> None:
        """Delete one document by itself. Raise `Conflict` unless it is stored at this version."""

    def size(self) -> int:
        """Return how many things a snapshot would yield."""

    def snapshot(self) -> Iterator[Stored]:
        """Yield everything as it was at one moment. The process must do nothing else with this store meanwhile."""

    def check(self) -> None:
        """Raise `Unavailable` unless the store can be used now."""

    def close(self) -> None:
        """Give back the store's files and connections."""
