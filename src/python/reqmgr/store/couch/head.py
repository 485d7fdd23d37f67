"""The head is the one document through which every write goes.

CouchDB has no transactions, and on a cluster its views and its changes feed lag behind acknowledged writes. Reading one
document by its id does not lag. So a commit is a write of the head with the changed documents inside it, and one read
of the head tells any process who the writer is and what was written last.
"""

import hashlib

import msgspec
import orjson
from isal import isal_zlib
from msgspec.structs import replace

from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import Json
from reqmgr.store.entries import Entry, refuse_newer_format

HEAD = "head"
FORMAT = 2  # In format 1, a head had no checksum and no `log`.
LARGEST_LOG_BYTES = 2**18  # This is before compression. A larger commit is attached to the head, by itself.
_RECENT = 64  # A replica that is behind by no more than this many entries needs no changes feed.


class Head(msgspec.Struct, frozen=True, omit_defaults=True):
    """This is one revision of the head, as CouchDB stores it."""

    format: int
    store: str  # This tells the database from an earlier one of the same name.
    writer: str | None
    sequence: int  # This is the sequence number of the latest entry.
    recent: list[tuple[int, str]]  # These are the latest entries' numbers and keys.
    checksum: int | None = None  # This adds up the sequence numbers of all live entries.
    stamp: str = ""  # By this the writer recognises its write when the answer is lost.
    log: bytes | None = None  # This has the committed documents that may not be under their own ids yet, compressed.
    is_masked: bool = False  # The log has been through `_mask`.
    attachments: Json = msgspec.field(default={}, name="_attachments")  # Large ones are here instead, as `batch`.
    revision: str = msgspec.field(default="", name="_rev")
    conflicts: list[str] = msgspec.field(default=[], name="_conflicts")  # These revisions lost to this one.

    @classmethod
    def read(cls, database: Database, revision: str | None = None) -> "Head":
        """Return the head as a quorum of the nodes has it, or else one of its conflicting revisions."""
        stored = database.read(HEAD, rev=revision, conflicts=not revision).required()
        refuse_newer_format(stored["format"], FORMAT, f"the CouchDB database {database.name}")
        return msgspec.convert(stored, cls)

    def after(self, entries: list[Entry], documents: list[bytes], checksum: int) -> "Head":
        """Return the head that commits the entries. It carries `documents`, which are theirs and any earlier ones."""
        recent = self.recent + [(entry.sequence, entry.key) for entry in entries]
        kept = max(_RECENT, len(entries))
        head = replace(self.emptied(), sequence=entries[-1].sequence, recent=recent[-kept:], checksum=checksum)
        as_json = b"[%b]" % b",".join(documents)
        if sum(map(len, documents)) > LARGEST_LOG_BYTES:
            return replace(head, attachments={"batch": {"content_type": "application/octet-stream", "data": as_json}})
        return replace(head, log=_mask(isal_zlib.compress(as_json)), is_masked=True)

    def emptied(self) -> "Head":
        """Return this head without the documents that it carries."""
        return replace(self, log=None, attachments={})

    def carried_documents(self, database: Database) -> list[Json]:
        """Return the documents that this head carries, oldest first."""
        documents: list[Json] | None = None
        if self.log:
            documents = orjson.loads(isal_zlib.decompress(_mask(self.log) if self.is_masked else self.log))
        elif self.attachments:
            # The attachment is gone if a later head has replaced it, by when its documents are under their own ids.
            documents = database.read(HEAD, "batch", rev=self.revision).body
        return documents or []

    def lists_all_after(self, sequence: int) -> bool:
        """Return whether the head names every entry that was written after this sequence number."""
        listed = sum(number > sequence for number, _ in self.recent)
        return listed == self.sequence - sequence


def _mask(content: bytes) -> bytes:
    """Return the bytes combined with fixed noise, which a second call takes off again.

    Fault: some builds of CouchDB garble a short pattern that repeats many times, as it does in compressed documents.
    Test: test_the_log_in_the_head_has_no_repeating_pattern.
    """
    noise = hashlib.shake_128(b"log").digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(noise)).to_bytes(len(content))
