"""This module writes to CouchDB: from one process, all or none, and never acknowledged on an unclear answer.

The head is one document that names the writer (see `head`). Every commit replaces it by a head that carries the
commit's documents, which fails if another process has taken the head. The outbox then stores the documents under their
own ids. The next writer does so again for whatever the head carries.

The copy is this process's own SQLite index of the database. An entry is one request, receipt or document, and its
leaves are its current CouchDB revisions, of which there are several after a conflict.
"""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import orjson

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import Database, Unconfirmed
from reqmgr.store.couch.copy import Copy
from reqmgr.store.couch.documents import Json, leaves_of, read_leaves, to_document
from reqmgr.store.couch.head import HEAD, LARGEST_LOG_BYTES, Head
from reqmgr.store.couch.outbox import Outbox
from reqmgr.store.entries import Entry
from reqmgr.store.interface import Conflict

# Having read its own name in the head, the writer trusts its copy for this long. A successor waits as long.
TRUST_S = 0.3

_SENDS = 3  # A head is sent at most this many times while CouchDB's answer is unclear.
_TAKEOVER_TRIES = 100
_OUTCOME_UNKNOWN = Problem(
    "",
    "outcome-unknown",
    "CouchDB stopped answering during this write, which may or may not be stored; "
    "read it again, or repeat the call with the same Idempotency-Key",
)
_log = logging.getLogger("reqmgr")


class Writer:
    """A `Writer` commits while this process has the role. Only `has_role` and `is_trusted` are thread-safe."""

    def __init__(self, database: Database, copy: Copy) -> None:
        self.has_role = False
        self._database = database
        self._copy = copy
        self._name = uuid.uuid4().hex
        self._head = Head.first()
        self._trusted_until = 0.0
        self._outbox = Outbox(database)

    def is_trusted(self) -> bool:
        """Return whether no other process can have written since the copy was last brought up to date."""
        return time.monotonic() < self._trusted_until

    def take_role(self) -> None:
        """Put this process's name in the head. The writer so far finds that out, and becomes a replica."""
        for _ in range(_TAKEOVER_TRIES):
            head = Head.read(self._database)
            if self._replace_head(replace(head, writer=self._name)) is None:
                continue
            if head.writer:
                time.sleep(TRUST_S)
            # On a cluster, a commit that raced with this write may have been stored too, and may have won.
            if self._copy.catch_up(with_feed=True).writer == self._name:
                self.has_role = True
                self.refresh()
                return
        raise Unavailable(Problem("", "store-in-use", "another process keeps the role of writer; stop it"))

    def refresh(self) -> None:
        """Bring the copy up to date. As the writer, also finish whatever has been left undone."""
        self._trusted_until = 0.0
        started = time.monotonic()
        head = self._copy.catch_up(writer=self._name)
        if self.has_role and head.writer != self._name:
            self.has_role = False
            _log.warning("another process writes to this database now, so this one is a replica until it is restarted")
        if not self.has_role:
            return
        if head.revision != self._head.revision:
            # This head is a predecessor's commit, or one of ours whose answer never came.
            self._send_documents_of(head)
        self._head = replace(head.emptied(), conflicts=[])
        for revision in head.conflicts:
            self._send_documents_of(Head.read(self._database, revision))
        self._drop_revisions(HEAD, head.conflicts)
        with suppress(Conflict):  # The head has changed again, which the next refresh will find.
            self._recommit_unsettled_entries()
            self._trusted_until = started + TRUST_S

    def commit(self, entries: Sequence[Entry]) -> None:
        """Store all the entries or none. Raise `Conflict` if the head is not the one that this process knows."""
        try:
            self._commit(self._copy.with_leaves(entries))
        except BaseException:
            self._trusted_until = 0.0
            raise

    def close(self) -> None:
        """Give up the role, which spares the next writer its wait."""
        self._trusted_until = 0.0
        if self.has_role:
            self.has_role = False
            with suppress(Unavailable):
                self._outbox.flush()
                self._replace_head(replace(self._head, writer=None))
        self._outbox.close()

    def _commit(self, entries: Sequence[Entry]) -> None:
        first = max(self._head.sequence, self._copy.highest_sequence) + 1
        stored, documents = _numbered(entries, first)
        if sum(map(len, [*self._outbox.documents, *documents])) > LARGEST_LOG_BYTES:
            self._outbox.flush()
        head = self._head.after(stored, self._outbox.documents + documents, self._copy.checksum_with(stored))
        revision = self._replace_head(head)
        if revision is None:
            raise Conflict
        head = replace(head.emptied(), revision=revision)
        self._head = head
        self._outbox.add(documents)
        try:
            self._copy.add_commit(stored)
        except Unavailable:
            # CouchDB has the commit, so it stands. Reads fail until the copy can take it too.
            self._trusted_until = 0.0

    def _send_documents_of(self, head: Head) -> None:
        """Store the documents that a head carries under their own ids, and wait until CouchDB has them."""
        self._outbox.add([orjson.dumps(document) for document in head.carried_documents(self._database)])
        self._outbox.flush()

    def _recommit_unsettled_entries(self) -> None:
        """Commit again each entry that has conflicting revisions, or that no head of this writer's has listed."""
        for key in self._copy.unsettled_keys(self._head.sequence):
            self._outbox.flush()  # Otherwise CouchDB might lack this writer's own latest revision.
            entry = self._copy.read_whole(key)
            if entry is None:
                continue
            self._commit([entry])
            if len(entry.leaves) > 1:
                self._outbox.flush()
                self._drop_revisions(key, entry.leaves[1:])
                _log.warning("merged %d revisions of %s", len(entry.leaves), key)

    def _drop_revisions(self, key: str, revisions: Sequence[str]) -> None:
        if revisions:
            deletions = [{"_id": key, "_rev": revision, "_deleted": True} for revision in revisions]
            self._database.write("POST", "_bulk_docs", body={"docs": deletions})

    def _replace_head(self, head: Head) -> str | None:
        """Store the head and return its new revision, or return None if another write came first."""
        document = head.document()
        may_be_stored = False
        # Sending it again is safe: of two equal writes on one revision, only one is stored.
        for _ in range(_SENDS):
            try:
                answer = self._database.write("PUT", HEAD, body=document)
                if answer.status == 201:
                    return str(answer.body["rev"])
                may_be_stored |= answer.status != 409
            except Unconfirmed:
                may_be_stored = True
            leaves = self._read_head_leaves()
            for leaf in leaves:
                if leaf.get("stamp") == document["stamp"]:
                    return str(leaf["_rev"])
            if head.revision in (leaf["_rev"] for leaf in leaves):
                continue
            if may_be_stored and self.has_role:
                break  # A successor may have taken over from this very commit, which would hide its stamp.
            return None
        raise Unconfirmed(_OUTCOME_UNKNOWN)

    def _read_head_leaves(self) -> list[Json]:
        """Return the head's current revisions. If they cannot be read, the outcome of the write is unknown."""
        try:
            return read_leaves(self._database, [HEAD])[HEAD]
        except Unavailable:
            raise Unconfirmed(_OUTCOME_UNKNOWN) from None


def _numbered(entries: Sequence[Entry], first_sequence: int) -> tuple[list[Entry], list[bytes]]:
    """Return the entries as they will be stored, numbered and with their new revisions, and their documents as JSON."""
    stored = []
    documents = []
    for sequence, entry in enumerate(entries, start=first_sequence):
        numbered = replace(entry, sequence=sequence, unsettled=False)
        document = to_document(numbered)
        stored.append(replace(numbered, leaves=leaves_of(document)))
        documents.append(orjson.dumps(document))
    return stored, documents
