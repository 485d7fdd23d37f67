"""The head: the one document through which every write goes.

CouchDB has no transactions, and on a cluster its views and its changes feed lag behind acknowledged writes. Reading one
document by its id does not lag. So a commit is a write of the head, and one read of the head tells any process who the
writer is and what was written last.
"""

import secrets
import uuid
from dataclasses import dataclass, field, replace

from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import Json, attachment, required_body
from reqmgr.store.entries import LAYOUT, Entry, refuse_newer_layout

HEAD = "head"
_RECENT = 64  # A replica that is behind by no more than this many entries needs no changes feed.


@dataclass(frozen=True, slots=True)
class Head:
    """One revision of the head."""

    store: str  # This tells the database from an earlier one of the same name.
    writer: str | None = None
    sequence: int = 0  # This is the sequence number of the latest entry.
    recent: list[tuple[int, str]] = field(default_factory=list)  # These are the latest entries' numbers and keys.
    checksum: int | None = 0  # This adds up the sequence numbers of all live entries. Older releases left it out.
    batch: Json | None = None  # This attachment holds the documents of the latest commit.
    revision: str | None = None
    conflicts: list[str] = field(default_factory=list)  # These revisions of the head lost to this one.

    @classmethod
    def first(cls) -> "Head":
        """Return the head of a new database."""
        return cls(store=secrets.token_hex(4))

    @classmethod
    def read(cls, database: Database) -> "Head":
        """Return the head as a quorum of the nodes has it."""
        stored = required_body(database.read(HEAD, conflicts=True))
        refuse_newer_layout(stored["format"], f"the CouchDB database {database.name}")
        return cls(
            store=stored["store"],
            writer=stored["writer"],
            sequence=stored["sequence"],
            recent=stored["recent"],
            checksum=stored.get("checksum"),
            batch=stored.get("_attachments", {}).get("batch"),
            revision=stored["_rev"],
            conflicts=stored.get("_conflicts", []),
        )

    def after(self, entries: list[Entry], batch: bytes, checksum: int) -> "Head":
        """Return the head that commits the entries. `batch` is the JSON list of their documents."""
        recent = self.recent + [(entry.sequence, entry.key) for entry in entries]
        kept = max(_RECENT, len(entries))
        sequence = entries[-1].sequence
        return replace(self, sequence=sequence, recent=recent[-kept:], checksum=checksum, batch=attachment(batch))

    def lists_all_after(self, sequence: int) -> bool:
        """Return whether the head names every entry that was written after this sequence number."""
        listed = sum(number > sequence for number, _ in self.recent)
        return listed == self.sequence - sequence

    def document(self) -> Json:
        """Return the CouchDB document that stores this head in place of its `revision`."""
        document: Json = {
            "_id": HEAD,
            "stamp": uuid.uuid4().hex,  # By this the writer recognises its write when the answer is lost.
            "format": LAYOUT,
            "store": self.store,
            "writer": self.writer,
            "sequence": self.sequence,
            "recent": self.recent,
            "checksum": self.checksum,
        }
        if self.revision:
            document["_rev"] = self.revision
        if self.batch:
            document["_attachments"] = {"batch": self.batch}
        return document


def read_batch(database: Database, revision: str | None) -> list[Json]:
    """Return the documents that a revision of the head committed. Once it is compacted away, there are none."""
    documents: list[Json] | None = database.read(HEAD, "batch", rev=revision).body
    return documents or []
