"""The one document that every write also changes.

Views and the changes feed lag behind acknowledged writes on a cluster, but reading a document by its id does not.
So the head tells any process, in one read, who the writer is and what was written last.
"""

import secrets
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson

from reqmgr.store.couch.connection import Answer, Database
from reqmgr.store.couch.documents import Json, attachment, found
from reqmgr.store.entries import LAYOUT, Entry, refuse_newer_layout

HEAD = "head"
_RECENT = 64  # How far the changes feed may lag without a replica missing anything.


@dataclass(frozen=True, slots=True)
class Head:
    store: str  # Tells this database from an earlier one of the same name.
    writer: str | None = None
    sequence: int = 0
    recent: Sequence[tuple[int, str]] = ()  # The sequence and key of the latest writes.
    batch: Json | None = None  # An attachment with the documents of the latest write, if it had several.
    revision: str | None = None
    twins: Sequence[str] = ()  # Revisions that lost to this one. They hold nothing that is needed.

    @classmethod
    def read(cls, database: Database) -> "Head":
        stored = found(database.read(HEAD, conflicts=True))
        refuse_newer_layout(stored["format"], f"the CouchDB database {database.name}")
        batch = stored.get("_attachments", {}).get("batch")
        said = {name: stored[name] for name in ("store", "writer", "sequence", "recent")}
        return cls(**said, batch=batch, revision=stored["_rev"], twins=stored.get("_conflicts", ()))

    @classmethod
    def first(cls) -> "Head":
        return cls(secrets.token_hex(4))

    def after(self, entries: Sequence[Entry], batch: Sequence[Json] = ()) -> "Head":
        recent = [*self.recent, *((entry.sequence, entry.key) for entry in entries)][-max(_RECENT, len(entries)) :]
        attached = attachment(orjson.dumps(batch)) if batch else None
        return replace(self, sequence=entries[-1].sequence, recent=recent, batch=attached)

    def lists_all_after(self, sequence: int) -> bool:
        return sum(number > sequence for number, _ in self.recent) == self.sequence - sequence

    def read_batch(self, database: Database) -> Answer:
        return database.read(HEAD, "batch", rev=self.revision)

    def document(self) -> Json:
        return {
            "_id": HEAD,
            **({"_rev": self.revision} if self.revision else {}),
            **({"_attachments": {"batch": self.batch}} if self.batch else {}),
            "stamp": uuid.uuid4().hex,
            "format": LAYOUT,
            "store": self.store,
            "writer": self.writer,
            "sequence": self.sequence,
            "recent": self.recent,
        }
