"""Writes to CouchDB: one process at a time, all or none, and never acknowledged on an unclear answer."""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import Database, Unconfirmed
from reqmgr.store.couch.copy import Copy
from reqmgr.store.couch.documents import Json, found, read_leaves, to_document, with_own_revision
from reqmgr.store.couch.head import HEAD, Head
from reqmgr.store.entries import Entry
from reqmgr.store.interface import Conflict
from reqmgr.store.tables import Tables

# Having read its own name in the head, the writer trusts its copy for this long. A successor waits as long.
LEASE_S = 0.3

_SENDS = 3
_TAKEOVER_TRIES = 100
_UNKNOWN = Problem(
    "",
    "outcome-unknown",
    "CouchDB stopped answering during this write, which may or may not be stored; "
    "read it again, or repeat the call with the same Idempotency-Key",
)
_log = logging.getLogger("reqmgr")


class Writer:
    """Not safe between threads, but for `is_trusted`."""

    def __init__(self, database: Database, tables: Tables, copy: Copy) -> None:
        self._database, self._tables, self._copy = database, tables, copy
        self._name = uuid.uuid4().hex
        self._head = Head.first()
        self._trusted_until = 0.0

    def is_trusted(self) -> bool:
        """Whether no other process can have written since the copy was last brought up to date."""
        return time.monotonic() < self._trusted_until

    def has_role(self) -> bool:
        return self._head.writer == self._name

    def renew(self, *, taking_over: bool = False) -> None:
        """Brings the copy up to date and, if this is still the writer, finishes whatever was left undone."""
        self._trusted_until, started = 0.0, time.monotonic()
        head = self._copy.catch_up(with_feed=taking_over, writer=None if taking_over else self._name)
        if head.writer == self._name and head.batch and (taking_over or head.revision != self._head.revision):
            self._place(found(head.read_batch(self._database)))
        self._head = head
        if self.has_role():
            self._drop(HEAD, head.twins)
            self._settle_all()
        if self.has_role():
            self._trusted_until = started + LEASE_S

    def take_role(self, *, at_once: bool = False) -> None:
        if not at_once and self._head.writer is not None:
            _log.warning("another process writes to this database too; give all but one the setting writer_url")
            # So that each of two rivals gets some writes done between takeovers.
            time.sleep(2 * LEASE_S)
        for _ in range(_TAKEOVER_TRIES):
            head = Head.read(self._database)
            if self._put([replace(head, writer=self._name).document()])[0]:
                time.sleep(LEASE_S if head.writer else 0)
                self.renew(taking_over=True)
                if self.has_role():
                    return
        raise Unavailable(Problem("", "store-in-use", "another process keeps the role of writer; stop it"))

    def give_up_role(self) -> None:
        """Spares the next writer its wait, and placing the last batch again."""
        if self.has_role():
            self._trusted_until = 0.0
            with suppress(Unavailable):
                self._put([replace(self._head, writer=None, batch=None).document()])

    def write(self, entries: Sequence[Entry]) -> None:
        """The caller has made sure of `has_role`."""
        entries = [replace(entry, leaves=self._copy.leaves(entry.key)) for entry in entries]
        try:
            if len(entries) > 1:
                self._write_batch(self._numbered(entries))
            elif not self._write_one(self._numbered(entries)[0]):
                self._list_after_all(entries[0].key)
        except BaseException:
            self._trusted_until = 0.0
            raise

    def _numbered(self, entries: Sequence[Entry]) -> list[Entry]:
        first = max(self._head.sequence, self._copy.highest_sequence) + 1
        return [replace(entry, sequence=number, unsettled=False) for number, entry in enumerate(entries, first)]

    def _write_one(self, entry: Entry) -> bool:
        """The document and the head go in one round trip. False if it is stored but the head is another's by now."""
        head = self._head.after([entry])
        revision, head_revision = self._put([to_document(entry), head.document()])
        self._head = replace(head, revision=head_revision) if head_revision else replace(head, writer="another")
        if revision is None:
            self._copy.fetch([entry.key])
            raise Conflict
        if head_revision:
            self._remember([replace(entry, leaves=() if entry.version is None else (revision,))])
        return head_revision is not None

    def _list_after_all(self, key: str) -> None:
        """No write is acknowledged before a head lists it, or other processes could miss it."""
        try:
            self._trusted_until = 0.0
            self._copy.fetch([key], strays=True)
            self.take_role()
        except Unavailable:
            raise Unconfirmed(_UNKNOWN) from None

    def _write_batch(self, entries: Sequence[Entry]) -> None:
        """CouchDB has no transactions, so the documents first go inside the head: that write is the commit."""
        documents = [with_own_revision(to_document(entry)) for entry in entries]
        head = self._head.after(entries, documents)
        (head_revision,) = self._put([head.document()])
        if head_revision is None:
            raise Conflict
        self._remember(
            [
                replace(entry, leaves=() if entry.version is None else (document["_rev"],))
                for entry, document in zip(entries, documents, strict=True)
            ]
        )
        try:
            self._place(documents)
            self._head = replace(head, revision=head_revision, batch=None)
        except Unavailable:
            # It is committed all the same. The next renewal places it, here or in a successor.
            self._trusted_until = 0.0

    def _place(self, documents: Sequence[Json]) -> None:
        answer = self._database.write("POST", "_bulk_docs", body={"docs": documents, "new_edits": False})
        if answer.body != []:
            raise Unavailable(Problem("", "store-failed", "CouchDB refused a part of a write; its log has more"))

    def _remember(self, entries: Sequence[Entry]) -> None:
        try:
            self._tables.save(entries, sequence=entries[-1].sequence)
        except Unavailable:
            # CouchDB has it, so the write stands. Reads fail until the copy can take it too.
            self._trusted_until = 0.0

    def _settle_all(self) -> None:
        """Writes again what has twins, and what landed without a head to list it."""
        unlisted = f" OR sequence > {self._head.sequence}" if self._copy.highest_sequence > self._head.sequence else ""
        for (key,) in self._tables.rows(f"SELECT key FROM entries WHERE unsettled{unlisted}"):
            for entry in self._copy.read_whole(key):
                # A conflict means yet another twin, which the next renewal meets.
                with suppress(Conflict):
                    if self.has_role() and self._write_one(self._numbered([entry])[0]) and entry.leaves[1:]:
                        self._drop(key, entry.leaves[1:])
                        _log.warning("merged %d revisions of %s", len(entry.leaves), key)

    def _drop(self, key: str, revisions: Sequence[str]) -> None:
        if revisions:
            twins = [{"_id": key, "_rev": revision, "_deleted": True} for revision in revisions]
            self._database.write("POST", "_bulk_docs", body={"docs": twins})

    def _put(self, documents: Sequence[Json]) -> list[str | None]:
        """Each document's new revision, or None where another write came first."""
        revisions: dict[str, str | None] = {}
        waiting = list(documents)
        for attempt in range(_SENDS):
            try:
                answer = self._database.write("POST", "_bulk_docs", body={"docs": waiting})
                if attempt == 0 and answer.status == 201 and all("rev" in row for row in answer.body):
                    return [row["rev"] for row in answer.body]
            except Unconfirmed:
                pass
            revisions |= self._outcomes(waiting)
            # Sending it again is safe: of two equal writes on one revision, one is stored.
            if not (waiting := [document for document in waiting if document["_id"] not in revisions]):
                return [revisions[document["_id"]] for document in documents]
        raise Unconfirmed(_UNKNOWN)

    def _outcomes(self, documents: Sequence[Json]) -> dict[str, str | None]:
        """As `_put`, by id, without those that are not stored and still could be."""
        try:
            stored = read_leaves(self._database, [document["_id"] for document in documents])
        except Unavailable:
            raise Unconfirmed(_UNKNOWN) from None
        outcomes: dict[str, str | None] = {}
        for document in documents:
            leaves = stored[document["_id"]]
            ours = [leaf["_rev"] for leaf in leaves if leaf.get("stamp") == document["stamp"]]
            live = [leaf["_rev"] for leaf in leaves if not leaf.get("_deleted")] or [None]
            if ours or document.get("_rev") not in live:
                outcomes[document["_id"]] = ours[0] if ours else None
        return outcomes
