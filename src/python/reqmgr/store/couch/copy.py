"""Each process has its own copy of CouchDB, in SQLite tables.

It can be thrown away at any time, and is then built again.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import orjson

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import BEHIND, SPREAD_S, Database
from reqmgr.store.couch.documents import Json, leaves_in_pages, merge_leaves, read_leaves, required_body, to_entry
from reqmgr.store.couch.head import Head
from reqmgr.store.entries import DOCUMENT, RECEIPT, REQUEST, Entry, render_again
from reqmgr.store.interface import Render
from reqmgr.store.tables import Tables, json_list

DESIGN = "store"

# The feed shows what no head lists: the writes of the other side, once a network split has healed.
_FEED_EVERY_S = 1.0
_PAGE = 1000
_COPIED = """
SELECT entries.key, sequence, leaves, version IS NOT NULL
FROM json_each(?) AS listed JOIN entries ON entries.key = listed.value
"""
_log = logging.getLogger("reqmgr")


class _Copied(NamedTuple):
    """This is what the copy has of one entry."""

    sequence: int = 0
    leaves: tuple[str, ...] = ()
    is_live: bool = False


class Copy:
    """The copy keeps the tables in step with CouchDB. It is not safe between threads."""

    def __init__(self, database: Database, tables: Tables, render: Render) -> None:
        self._database = database
        self._tables = tables
        self._render = render
        self._feed_due = 0.0
        self._has_served = False
        # This is above the head's sequence number if an entry has come that no head lists.
        self.highest_sequence: int = tables.note("highest") or 0
        self._checksum: int = tables.value("SELECT sum(sequence) FROM entries WHERE version IS NOT NULL") or 0

    def catch_up(self, *, with_feed: bool = False, writer: str | None = None) -> Head:
        """Bring in every acknowledged write, and return the head that the copy is then complete up to.

        If the head names `writer`, whatever that writer did not know of is marked to be committed again.
        """
        head = self._read_head()
        if head.store != self._tables.note("store") or head.sequence < self._tables.note("sequence"):
            self._start_anew(head)
            with_feed = True
        self._has_served = True
        known = self._tables.note("sequence")
        if not head.lists_all_after(known):
            head = self._catch_up_by_feed()
        else:
            if with_feed or time.monotonic() > self._feed_due:
                self._read_feed(mark_unsettled=head.writer == writer and head.sequence == known)
            self._fetch_recent(head)
            if self.highest_sequence > head.sequence:
                # What came in may be a part of a later commit, whose head lists the rest.
                self._fetch_recent(Head.read(self._database))
        if head.sequence != known:
            self._tables.save((), sequence=head.sequence)
        return head

    def fetch(self, keys: Sequence[str], *, large_too: bool = False, mark_unsettled: bool = False) -> None:
        """Read entries by their ids, which does not lag. A large body is left out until it is needed."""
        for page in leaves_in_pages(self._database, keys):
            small = []
            for key, leaves in page.items():
                is_large = any("_attachments" in leaf for leaf in leaves)
                if is_large and (large_too or _needs_body(leaves)):
                    self._keep([self.read_whole(key)], mark_unsettled)
                else:
                    small.append(merge_leaves(leaves, self._render))
            self._keep(small, mark_unsettled)

    def read_whole(self, key: str) -> Entry | None:
        """Return an entry as CouchDB has it, with its body however large, or None if CouchDB never had it."""
        return merge_leaves(read_leaves(self._database, [key], attachments=True)[key], self._render)

    def with_leaves(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the entries, each with the CouchDB revisions that it is going to replace."""
        copied = self._copied(entry.key for entry in entries)
        return [replace(entry, leaves=copied.get(entry.key, _Copied()).leaves) for entry in entries]

    def checksum_with(self, entries: Sequence[Entry]) -> int:
        """Return the sum of the sequence numbers of all live entries, as it will be once these are stored."""
        replaced = self._copied(entry.key for entry in entries).values()
        removed = sum(copied.sequence for copied in replaced if copied.is_live)
        added = sum(entry.sequence for entry in entries if entry.version is not None)
        return self._checksum - removed + added

    def add_commit(self, entries: Sequence[Entry]) -> None:
        """Store the entries of this process's own commit."""
        self._save(entries, sequence=entries[-1].sequence)

    def unsettled_keys(self, head_sequence: int) -> list[str]:
        """Return the keys that have conflicting revisions, or whose latest write the head does not know of."""
        sql = "SELECT key FROM entries WHERE unsettled"
        if self.highest_sequence > head_sequence:
            sql += f" OR sequence > {head_sequence}"
        return [key for (key,) in self._tables.rows(sql)]

    def _read_head(self) -> Head:
        """Read the head. While a write spreads over the nodes, one read may see it and the next not, so wait for it."""
        deadline = time.monotonic() + SPREAD_S
        while True:
            head = Head.read(self._database)
            went_back = head.store == self._tables.note("store") and head.sequence < self._tables.note("sequence")
            if not went_back or time.monotonic() > deadline:
                return head
            time.sleep(0.02)

    def _catch_up_by_feed(self) -> Head:
        """Catch up through the changes feed, until the head's checksum shows that the feed has left nothing out."""
        self._read_feed()
        deadline = time.monotonic() + SPREAD_S
        previous_sequence = None
        while True:
            head = Head.read(self._database)
            self._fetch_recent(head)
            # If the copy has run ahead of this head, only a later head can tell whether it is complete.
            is_comparable = self.highest_sequence <= head.sequence or head.sequence == previous_sequence
            if is_comparable and self._checksum == head.checksum:
                return head
            if head.checksum is None:
                return head
            if time.monotonic() > deadline:
                if is_comparable and self._has_only_extra_writes(head.checksum):
                    return head
                raise Unavailable(BEHIND)
            previous_sequence = head.sequence
            time.sleep(0.02)
            self._read_feed()

    def _has_only_extra_writes(self, checksum: int) -> bool:
        """Return whether the copy differs from a head by writes that the head's writer never saw, as after a split.

        A deletion that the feed left out would raise the sum too, so every live entry is read by its id first.
        """
        if self._checksum > checksum:
            self.fetch([key for (key,) in self._tables.rows("SELECT key FROM entries WHERE version IS NOT NULL")])
        return self._checksum >= checksum

    def _fetch_recent(self, head: Head) -> None:
        """Bring in the entries that the head lists. Those that it carries may not be under their own ids yet."""
        if not self._behind(head) and head.sequence == self._tables.note("sequence"):
            return
        carried = {document["_id"]: document for document in head.carried_documents(self._database)}
        copied = self._copied(carried)
        newer = [each for key, each in carried.items() if each["sequence"] > copied.get(key, _Copied()).sequence]
        self._keep([to_entry(document) for document in newer])
        self.fetch(self._behind(head))

    def _behind(self, head: Head) -> list[str]:
        latest = {key: sequence for sequence, key in head.recent}
        copied = self._copied(latest)
        return [key for key, sequence in latest.items() if copied.get(key, _Copied()).sequence < sequence]

    def _read_feed(self, *, mark_unsettled: bool = False) -> None:
        while True:
            answer = self._database.read("_changes", since=self._tables.note("feed"), style="all_docs", limit=_PAGE)
            page = required_body(answer)
            self.fetch(list(self._changed_keys(page["results"])), mark_unsettled=mark_unsettled)
            if page["results"]:
                self._tables.save((), feed=page["last_seq"])
            if len(page["results"]) < _PAGE:
                self._feed_due = time.monotonic() + _FEED_EVERY_S
                return

    def _changed_keys(self, feed_rows: Sequence[Json]) -> Iterator[str]:
        """Yield the keys for which the feed has other revisions than the tables."""
        copied = self._copied(row["id"] for row in feed_rows)
        for row in feed_rows:
            key = row["id"]
            if not key.startswith((DOCUMENT, RECEIPT, REQUEST)):
                continue
            if row.get("deleted") and key not in copied and not key.startswith(REQUEST):
                continue  # Only a request's deletion matters to a copy that never had it, since `changes` reports it.
            revisions = tuple(sorted(change["rev"] for change in row["changes"]))
            if copied.get(key, _Copied()).leaves != revisions:
                yield key

    def _start_anew(self, head: Head) -> None:
        """Fill the tables from a view of the outlines, which is quicker than the documents. The feed adds the rest."""
        if self._has_served and head.store != self._tables.note("store"):
            # This process holds more than the copy that came from the old one: specs, attempts, a replica's pass.
            raise Unavailable(Problem("", "store-replaced", "the CouchDB database has been replaced; restart reqmgr"))
        self._tables.clear()
        self._tables.save((), store=head.store, sequence=0, feed="0")
        self.highest_sequence = 0
        self._checksum = 0
        start_key = ""
        while True:
            query: Json = {"start_key": orjson.dumps(start_key).decode(), "limit": _PAGE, "update": False}
            view = required_body(self._database.read("_design", DESIGN, "_view", "outlines", **query))
            outlines = [to_entry(row["value"]) for row in view["rows"]]
            self._keep([entry for entry in outlines if not entry.is_outdated])
            if len(outlines) < _PAGE:
                return
            start_key = outlines[-1].key
            _log.info("building the copy of CouchDB: %d of %d", view["offset"] + len(outlines), view["total_rows"])

    def _keep(self, found: Sequence[Entry | None], mark_unsettled: bool = False) -> None:
        """Store those of the entries that are not older than what the copy has, as this release renders them."""
        entries = [entry for entry in found if entry]
        copied = self._copied(entry.key for entry in entries)
        kept = []
        for entry in entries:
            before = copied.get(entry.key, _Copied())
            if entry.sequence < before.sequence:
                continue
            fresh = entry
            if entry.is_outdated and entry.body:
                fresh = render_again(entry, [entry.body], self._render) or entry
            if mark_unsettled and entry.leaves != before.leaves:
                fresh = replace(fresh, unsettled=True)
            kept.append(fresh)
        if kept:
            self._save(kept)

    def _save(self, entries: Sequence[Entry], **notes: int) -> None:
        checksum = self.checksum_with(entries)
        highest = max(self.highest_sequence, *(entry.sequence for entry in entries))
        self._tables.save(entries, highest=highest, **notes)
        self._checksum = checksum
        self.highest_sequence = highest

    def _copied(self, keys: Iterable[str]) -> dict[str, _Copied]:
        rows = self._tables.rows(_COPIED, json_list(keys))
        return {key: _Copied(sequence, tuple(leaves.split()), is_live) for key, sequence, leaves, is_live in rows}


def _needs_body(leaves: Sequence[Json]) -> bool:
    """Return whether a document's revisions have to be merged or rendered again, which its outline cannot do."""
    return len(leaves) > 1 or to_entry(leaves[0]).is_outdated
