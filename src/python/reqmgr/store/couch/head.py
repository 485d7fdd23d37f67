"""The head is the one document through which every write goes.

CouchDB has no transactions, and on a cluster its views and its changes feed lag behind acknowledged writes. Reading one
document by its id does not lag. So a commit is a write of the head, and one read of the head tells any process who the
writer is and what was written last.
"""

import base64
import secrets
import uuid
from dataclasses import dataclass, field, replace

import orjson
from isal import isal_zlib

from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import Json, attachment, required_body
from reqmgr.store.entries import Entry, refuse_newer_format

HEAD = "head"
FORMAT = 2  # In format 1, a head had no checksum and no `log`.
LARGEST_LOG_BYTES = 2**18  # This is before compression. A larger commit is attached to the head, by itself.
_RECENT = 64  # A replica that is behind by no more than this many entries needs no changes feed.


@dataclass(frozen=True, slots=True)
class Head:
    """This is one revision of the head."""

    store: str  # This tells the database from an earlier one of the same name.
    writer: str | None = None
    sequence: int = 0  # This is the sequence number of the latest entry.
    recent: list[tuple[int, str]] = field(default_factory=list)  # These are the latest entries' numbers and keys.
    checksum: int | None = 0  # This adds up the sequence numbers of all live entries. Older releases left it out.
    log: str | None = None  # This has the committed documents that may not be under their own ids yet, compressed.
    batch: Json | None = None  # This attachment has them instead, if they are large.
    revision: str | None = None
    conflicts: list[str] = field(default_factory=list)  # These revisions of the head lost to this one.

    @classmethod
    def first(cls) -> "Head":
        """Return the head of a new database."""
        return cls(store=secrets.token_hex(4))

    @classmethod
    def read(cls, database: Database, revision: str | None = None) -> "Head":
        """Return the head as a quorum of the nodes has it, or else one of its conflicting revisions."""
        answer = database.read(HEAD, rev=revision) if revision else database.read(HEAD, conflicts=True)
        stored = required_body(answer)
        refuse_newer_format(stored["format"], FORMAT, f"the CouchDB database {database.name}")
        return cls(
            store=stored["store"],
            writer=stored["writer"],
            sequence=stored["sequence"],
            recent=stored["recent"],
            checksum=stored.get("checksum"),
            log=stored.get("log"),
            batch=stored.get("_attachments", {}).get("batch"),
            revision=stored["_rev"],
            conflicts=stored.get("_conflicts", []),
        )

    def after(self, entries: list[Entry], documents: list[bytes], checksum: int) -> "Head":
        """Return the head that commits the entries. It carries `documents`, which are theirs and any earlier ones."""
        recent = self.recent + [(entry.sequence, entry.key) for entry in entries]
        kept = max(_RECENT, len(entries))
        head = replace(self.emptied(), sequence=entries[-1].sequence, recent=recent[-kept:], checksum=checksum)
        as_json = b"[%b]" % b",".join(documents)
        if sum(map(len, documents)) > LARGEST_LOG_BYTES:
            return replace(head, batch=attachment(as_json))
        return replace(head, log=base64.b64encode(isal_zlib.compress(as_json)).decode())

    def emptied(self) -> "Head":
        """Return this head without the documents that it carries."""
        return replace(self, log=None, batch=None)

    def carried_documents(self, database: Database) -> list[Json]:
        """Return the documents that this head carries, oldest first."""
        documents: list[Json] | None = None
        if self.log:
            documents = orjson.loads(isal_zlib.decompress(base64.b64decode(self.log)))
        elif self.batch:
            # The attachment is gone if a later head has replaced it, by when its documents are under their own ids.
            documents = database.read(HEAD, "batch", rev=self.revision).body
        return documents or []

    def lists_all_after(self, sequence: int) -> bool:
        """Return whether the head names every entry that was written after this sequence number."""
        listed = sum(number > sequence for number, _ in self.recent)
        return listed == self.sequence - sequence

    def document(self) -> Json:
        """Return the CouchDB document that stores this head in place of its `revision`."""
        document: Json = {
            "_id": HEAD,
            "stamp": uuid.uuid4().hex,  # By this the writer recognises its write when the answer is lost.
            "format": FORMAT,
            "store": self.store,
            "writer": self.writer,
            "sequence": self.sequence,
            "recent": self.recent,
            "checksum": self.checksum,
            "log": self.log,
        }
        if self.revision:
            document["_rev"] = self.revision
        if self.batch:
            document["_attachments"] = {"batch": self.batch}
        return document
