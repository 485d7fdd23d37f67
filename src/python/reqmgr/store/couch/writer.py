"""This module writes to CouchDB: from one process, all or none, and never acknowledged on an unclear answer.

Every commit replaces the head by one that carries the commit's documents, which fails if another process has put its
name there. The outbox then stores the documents under their own ids. The next writer does so again for whatever the
head carries. An entry's leaves are its current CouchDB revisions, of which there are several after a conflict.
"""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import Database, Unconfirmed
from reqmgr.store.couch.copy import Copy
from reqmgr.store.couch.documents import leaves_of, read_leaves, to_document
from reqmgr.store.couch.head import FORMAT, HEAD, LARGEST_LOG_BYTES, Head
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
        """Start as a replica, with the copy up to date."""
        self.has_role = False
        self._database = database
        self._copy = copy
        self._name = uuid.uuid4().hex
        self._head = copy.catch_up().emptied()  # The outbox has whatever the stored head carries.
        self._trusted_until = 0.0
        self._outbox = Outbox(database)
        self._outbox.start()

    def is_trusted(self) -> bool:
        """Return whether no other process can have written since the copy was last brought up to date."""
        return time.monotonic() < self._trusted_until

    def take_role(self) -> None:
        """Put this process's name in the head. The writer so far finds that out, and becomes a replica."""
        for _ in range(_TAKEOVER_TRIES):
            head = Head.read(self._database)
            with suppress(Conflict):
                self._replace_head(replace(head, writer=self._name))
                if head.writer:
                    time.sleep(TRUST_S)
                # On a cluster, a commit that raced with this write may have been stored too, and may have won.
                if self._copy.catch_up().writer == self._name:
                    self.has_role = True
                    self.refresh()
                    return
        raise Unavailable(Problem("", "store-in-use", "another process keeps the role of writer; stop it"))

    def refresh(self) -> None:
        """Bring the copy up to date. As the writer, also finish whatever has been left undone."""
        self._trusted_until = 0.0
        started = time.monotonic()
        head = self._copy.catch_up()
        if self.has_role and head.writer != self._name:
            self.has_role = False
            _log.warning("another process writes to this database now, so this one is a replica until it is restarted")
        if not self.has_role:
            return
        if head.revision != self._head.revision:
            # This head is a predecessor's commit, or one of ours whose answer never came.
            self._send_documents_of(head)
        self._head = head.emptied()
        for revision in head.conflicts:
            self._send_documents_of(Head.read(self._database, revision))
            self._drop_revision(HEAD, revision)
        with suppress(Conflict):  # The head has changed again, which the next refresh will find.
            for key in self._copy.unsettled_keys():
                self._settle(key)
            self._trusted_until = started + TRUST_S

    def commit(self, entries: Sequence[Entry]) -> None:
        """Store all the entries or none. Raise `Conflict` if the head is not the one that this process knows."""
        stored, documents = _numbered(entries, max(self._head.sequence, self._copy.notes.highest) + 1)
        try:
            if sum(map(len, self._outbox.documents + documents)) > LARGEST_LOG_BYTES:
                self._outbox.flush()
            head = self._head.after(stored, self._outbox.documents + documents, self._copy.checksum_with(stored))
            self._head = replace(head.emptied(), revision=self._replace_head(head))
            self._outbox.add(documents)
            try:
                self._copy.add_commit(stored, head)
            except Unavailable:
                # CouchDB has the commit, so it stands. Reads fail until the copy can take it too.
                self._trusted_until = 0.0
        except BaseException:
            self._trusted_until = 0.0
            raise

    def close(self) -> None:
        """Give up the role, which spares the next writer its wait."""
        self._trusted_until = 0.0
        self._outbox.is_open = False
        if self.has_role:
            self.has_role = False
            with suppress(Conflict, Unavailable):
                self._outbox.flush()
                self._replace_head(replace(self._head, writer=None))

    def _send_documents_of(self, head: Head) -> None:
        """Store the documents that a head carries under their own ids, and wait until CouchDB has them."""
        self._outbox.add([msgspec.json.encode(document) for document in head.carried_documents(self._database)])
        self._outbox.flush()

    def _settle(self, key: str) -> None:
        """Commit again, as one revision, an entry that has conflicting revisions or that no head has listed."""
        self._outbox.flush()  # Otherwise CouchDB might lack this writer's own latest revision.
        if entry := self._copy.read_whole(key):
            self.commit([entry])
            for revision in entry.leaves[1:]:
                self._outbox.flush()
                self._drop_revision(key, revision)
                _log.warning("merged the conflicting revision %s of %s", revision, key)

    def _drop_revision(self, key: str, revision: str) -> None:
        self._database.write("POST", "_bulk_docs", body={"docs": [{"_id": key, "_rev": revision, "_deleted": True}]})

    def _replace_head(self, head: Head) -> str:
        """Store the head and return its new revision. Raise `Conflict` if another write came first."""
        sent = replace(head, format=FORMAT, stamp=uuid.uuid4().hex, conflicts=[])
        may_be_stored = False
        # Sending it again is safe: of two equal writes on one revision, only one is stored.
        for _ in range(_SENDS):
            try:
                answer = self._database.write("PUT", HEAD, body=sent)
                if answer.status == 201:
                    return str(answer.body["rev"])
                may_be_stored |= answer.status != 409
            except Unconfirmed:
                may_be_stored = True
            try:
                leaves = read_leaves(self._database, [HEAD])[HEAD]
            except Unavailable:
                break
            for leaf in leaves:
                if leaf.get("stamp") == sent.stamp:
                    return str(leaf["_rev"])
            if head.revision in (leaf["_rev"] for leaf in leaves):
                continue
            if may_be_stored and self.has_role:
                break  # A successor may have taken over from this very commit, which would hide its stamp.
            raise Conflict
        raise Unconfirmed(_OUTCOME_UNKNOWN)


def _numbered(entries: Sequence[Entry], first_sequence: int) -> tuple[list[Entry], list[bytes]]:
    """Return the entries as they will be stored, numbered and with their new revisions, and their documents as JSON."""
    stored = []
    documents = []
    for sequence, entry in enumerate(entries, start=first_sequence):
        numbered = replace(entry, sequence=sequence, unsettled=False)
        document = to_document(numbered)
        stored.append(replace(numbered, leaves=leaves_of(document)))
        documents.append(msgspec.json.encode(document))
    return stored, documents
