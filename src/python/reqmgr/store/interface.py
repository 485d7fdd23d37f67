"""What the service asks of a store.

An acknowledged write survives a crash and is seen by the very next read or query. A store that cannot be reached
raises `Unavailable`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, Protocol

from reqmgr.formats.search import Summary

SortKey = Literal["created", "updated", "name", "priority", "status"]

# Only the writer writes, but for documents of these kinds. Their keys are random, so no two processes race for one.
ANY_PROCESS_KINDS = frozenset({"session", "replica-pass"})
# Set by a store once the present call may have changed something, since some calls make several writes.
MAY_HAVE_WRITTEN = ContextVar("may_have_written", default=False)


class Conflict(Exception):
    """What was read has changed since. Nothing was written."""


@dataclass(frozen=True, slots=True)
class Row:
    """A request's record, and the renderings that are written with it so that reads need not compile."""

    summary: Summary
    record: bytes
    document: bytes
    keys: Mapping[str, Sequence[str]]
    replaces: int | None  # The revision that was read, or None if the request must not exist yet.


@dataclass(frozen=True, slots=True)
class Receipt:
    """The reply to a call that carried an Idempotency-Key."""

    key: str
    fingerprint: str
    reply: bytes


@dataclass(frozen=True, slots=True)
class DocumentEdit:
    """A document to store or delete as a part of a commit."""

    kind: str
    key: str
    body: bytes | None  # None deletes the document.
    replaces: int | None  # The version that was read, or None if the document must not exist yet.


@dataclass(frozen=True, slots=True)
class Deletion:
    """A request to delete as a part of a commit, with the revision that was read."""

    name: str
    revision: int


@dataclass(frozen=True, slots=True)
class Query:
    """Requests that have, for every search key, one of the values. With no filter, all of them."""

    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    text: str = ""  # A part of `Summary.text`, in any letter case.
    sort: SortKey = "created"
    descending: bool = False
    offset: int = 0
    limit: int | None = None
    ties: Literal["name", "created"] = "name"  # Equal values are put in this order, always ascending.


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    deleted: bool


@dataclass(frozen=True, slots=True)
class Document:
    """Anything kept beside the requests: a configuration, a campaign, a token, a lease."""

    kind: str
    key: str
    version: int  # Counts from 1.
    body: bytes  # JSON, up to 48 MB.


Stored = bytes | Receipt | Document  # The first is a request's record.


class Store(Protocol):
    def revision(self, name: str) -> int | None: ...

    def record(self, name: str) -> bytes | None: ...

    def request_documents(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """In the order asked, without those that do not exist, and never all in memory at once."""

    def summaries(self, names: Sequence[str]) -> list[Summary]:
        """In the order asked, without those that do not exist."""

    def find(self, query: Query) -> list[str]: ...

    def count_by_status(self, query: Query) -> dict[str, int]:
        """Of all that match, whatever the query's offset and limit."""

    def commit(
        self,
        rows: Sequence[Row],
        *receipts: Receipt,
        documents: Sequence[DocumentEdit] = (),
        deletions: Sequence[Deletion] = (),
    ) -> None:
        """Write all of it or none. Raise `Conflict` if anything replaced is out of date or a receipt's key is taken."""

    def delete(self, name: str, revision: int) -> None: ...

    def receipt(self, key: str) -> Receipt | None:
        """Receipts are kept for at least seven days."""

    def changes(self, since: str, limit: int) -> tuple[list[Change], str]:
        """Requests written after the cursor, each once, and the next cursor.

        "0" is the beginning and "now" the end. A cursor that this store did not give is `Invalid`.
        """

    def document(self, kind: str, key: str) -> Document | None: ...

    def documents_with_keys(self, kind: str, keys: Sequence[str]) -> Iterator[Document]:
        """Yield those of the documents that exist, in the order asked. This is meant for many small documents."""

    def document_version(self, kind: str, key: str) -> int | None:
        """Return a document's version without reading its body, or None if it does not exist."""

    def documents(self, kind: str | None = None, prefix: str = "") -> Iterator[Document]:
        """By kind, then key. Those of `ANY_PROCESS_KINDS` may be left out unless their kind is asked for."""

    def put_document(self, document: Document, replaces: int | None) -> None:
        """`Conflict` unless `replaces` is the stored version, or None where there is none."""

    def delete_document(self, kind: str, key: str, version: int) -> None: ...

    def size(self) -> int:
        """How many things a snapshot would give."""

    def snapshot(self) -> Iterator[Stored]:
        """Everything, as it was at one moment. For a process that does nothing else with this store meanwhile."""

    def check(self) -> None:
        """Raise `Unavailable` unless a write could succeed now."""

    def close(self) -> None: ...
