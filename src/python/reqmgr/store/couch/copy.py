"""Each process answers from its own copy of CouchDB, in SQLite tables. It can be thrown away and built again.

The copy is complete up to a head once it has fetched what the head lists, if that is all that was written since it was
last complete. If it is further behind, it reads the changes feed, which can leave things out on a cluster. It is then
complete once its checksum is the head's.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from reqmgr.formats.version import RENDERING_VERSION
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.couch.connection import BEHIND, SPREAD_S, Database
from reqmgr.store.couch.documents import Json, leaves_in_pages, merge_leaves, read_leaves, to_entry
from reqmgr.store.couch.head import Head
from reqmgr.store.entries import DOCUMENT, RECEIPT, REQUEST, Entry, render_again
from reqmgr.store.interface import Render
from reqmgr.store.tables import Tables, json_list

# The feed also shows what no head lists: the writes of the other side, once a network split has healed.
_FEED_EVERY_S = 1.0
_PAGE = 1000
_LIVE = "FROM entries WHERE version IS NOT NULL"
_COPIED = """
SELECT entries.key, sequence, leaves, version IS NOT NULL
FROM json_each(?) AS listed JOIN entries ON entries.key = listed.value
"""
_log = logging.getLogger("reqmgr")


class _Notes(NamedTuple):
    """These say where the copy stands. They are saved with every change to it."""

    store: str = ""
    sequence: int = 0  # The copy is complete up to this number.
    highest: int = 0  # This is the highest number of any entry.
    checksum: int = 0
    feed: str = "0"
    release: str = ""  # This version of the code has rendered all the requests.


class _Copied(NamedTuple):
    """This is what the copy has of one entry."""

    sequence: int = 0
    leaves: tuple[str, ...] = ()
    is_live: bool = False


class Copy:
    """The copy keeps the tables in step with CouchDB. It is not safe between threads."""

    def __init__(self, database: Database, tables: Tables, render: Render) -> None:
        """Take up the tables as they were left, unless another database or another release has filled them."""
        self._database = database
        self._tables = tables
        self._render = render
        self._feed_due = 0.0
        saved = dict(tables.rows("SELECT name, value FROM notes"))
        self.notes = _Notes(**{name: saved[name] for name in _Notes._fields if name in saved})
        head = Head.read(database)
        if head.store != self.notes.store:
            self._start_anew(head)
        elif self.notes.release != RENDERING_VERSION or saved.get("rendered_up_to") != self.notes.sequence:
            _log.info("reading and rendering every request again, since another release has used the copy of CouchDB")
            self._save([], release="", checksum=tables.value(f"SELECT sum(sequence) {_LIVE}") or 0)
            self._keep(map(to_entry, head.carried_documents(database)))
            self._fetch_all_again()
            self._save([], release=RENDERING_VERSION)

    def catch_up(self) -> Head:
        """Bring in every acknowledged write, and return the head that the copy is then complete up to."""
        head = self._follow_head()
        if head.sequence == self.notes.sequence and time.monotonic() < self._feed_due:
            return head
        self._read_feed()
        deadline = time.monotonic() + SPREAD_S
        while True:
            head = self._follow_head()
            if head.sequence == self.notes.sequence:
                return head
            if head.checksum in (None, self.notes.checksum):
                break
            if time.monotonic() > deadline:
                self._refuse_if_short_of(head)
                break
            time.sleep(0.02)
            self._read_feed()
        self._save([], sequence=head.sequence)
        return head

    def read_whole(self, key: str) -> Entry | None:
        """Return an entry as CouchDB has it, with its body however large, or None if CouchDB never had it."""
        return merge_leaves(read_leaves(self._database, [key], attachments=True)[key], self._render)

    def with_leaves(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the entries, each with the CouchDB revisions that it is going to replace."""
        copied = self._copied(entry.key for entry in entries)
        return [replace(entry, leaves=copied[entry.key].leaves) for entry in entries]

    def checksum_with(self, entries: Sequence[Entry]) -> int:
        """Return the sum of the sequence numbers of all live entries, as it will be once these are stored."""
        replaced = self._copied(entry.key for entry in entries).values()
        removed = sum(copied.sequence for copied in replaced if copied.is_live)
        added = sum(entry.sequence for entry in entries if entry.version is not None)
        return self.notes.checksum - removed + added

    def add_commit(self, entries: Sequence[Entry], head: Head) -> None:
        """Store the entries that this process has committed with this head."""
        self._save(entries, sequence=head.sequence, highest=head.sequence, checksum=head.checksum)

    def unsettled_keys(self) -> list[str]:
        """Return the keys that have conflicting revisions, or whose latest write the head does not know of."""
        sql = "SELECT key FROM entries WHERE unsettled"
        if self.notes.highest > self.notes.sequence:
            sql += f" OR sequence > {self.notes.sequence}"
        return [key for (key,) in self._tables.rows(sql)]

    def _follow_head(self) -> Head:
        """Fetch what the head lists. If a part of a later commit comes with that, follow the later head too."""
        previous_sequence = None
        while True:
            head = self._read_head()
            if head.sequence != self.notes.sequence or self._lacking(head):
                self._fetch_listed(head)
            if self.notes.highest <= head.sequence or head.sequence == previous_sequence:
                return head
            previous_sequence = head.sequence

    def _fetch_listed(self, head: Head) -> None:
        """Bring in the entries that the head lists. Those that it carries may not be under their own ids yet."""
        carried = [to_entry(document) for document in head.carried_documents(self._database)]
        copied = self._copied(entry.key for entry in carried)
        self._keep(entry for entry in carried if entry.sequence > copied[entry.key].sequence)
        self._fetch(self._lacking(head))
        if head.lists_all_after(self.notes.sequence):
            self._save([], sequence=head.sequence)

    def _read_head(self) -> Head:
        """Read the head, and empty the copy if the database has gone back to an earlier state."""
        deadline = time.monotonic() + SPREAD_S
        while True:
            head = Head.read(self._database)
            if head.store != self.notes.store:
                # This process holds more than the copy that came from the old one: specs, attempts, a replica's pass.
                message = "the CouchDB database has been replaced; restart reqmgr"
                raise Unavailable(Problem("", "store-replaced", message))
            if head.sequence >= self.notes.sequence:
                return head
            # While a write spreads over the nodes, one read may see it and the next not.
            if time.monotonic() > deadline:
                self._start_anew(head)
            time.sleep(0.02)

    def _lacking(self, head: Head) -> list[str]:
        """Return the keys that the head lists with a later write than the copy has."""
        latest = {key: sequence for sequence, key in head.recent}
        copied = self._copied(latest)
        return [key for key, sequence in latest.items() if copied[key].sequence < sequence]

    def _refuse_if_short_of(self, head: Head) -> None:
        """Raise `Unavailable` unless the copy has more than the head's writer saw, as it has after a split."""
        assert head.checksum is not None
        if self.notes.checksum > head.checksum:
            self._fetch_all_again()  # A deletion that the feed left out would raise the sum too.
        if self.notes.checksum < head.checksum:
            raise Unavailable(BEHIND)

    def _read_feed(self) -> None:
        """Read the changes feed to its end, and fetch the entries for which it has other revisions than the copy."""
        while True:
            page = self._database.read("_changes", since=self.notes.feed, style="all_docs", limit=_PAGE).required()
            rows = [row for row in page["results"] if row["id"].startswith((DOCUMENT, RECEIPT, REQUEST))]
            copied = self._copied(row["id"] for row in rows)
            self._fetch([row["id"] for row in rows if _is_news(row, copied[row["id"]])])
            if page["results"]:
                self._save([], feed=page["last_seq"])
            if len(page["results"]) < _PAGE:
                self._feed_due = time.monotonic() + _FEED_EVERY_S
                return
            _log.info("catching up with CouchDB: %s documents to go", page.get("pending"))

    def _fetch(self, keys: Sequence[str]) -> None:
        """Read entries by their ids, which does not lag. A large one is read by itself."""
        for page in leaves_in_pages(self._database, keys):
            large = [key for key, leaves in page.items() if any("_attachments" in leaf for leaf in leaves)]
            self._keep(merge_leaves(leaves, self._render) for key, leaves in page.items() if key not in large)
            for key in large:
                self._keep([self.read_whole(key)])

    def _fetch_all_again(self) -> None:
        self._fetch([key for (key,) in self._tables.rows(f"SELECT key {_LIVE}")])

    def _keep(self, found: Iterable[Entry | None]) -> None:
        """Store those of the entries that are not older than what the copy has, as this release renders them."""
        latest = {entry.key: entry for entry in found if entry}
        copied = self._copied(latest)
        kept = []
        for key, entry in latest.items():
            if entry.sequence < copied[key].sequence:
                continue
            if entry.is_outdated and entry.body:
                entry = render_again(entry, [entry.body], self._render) or entry
            # If the copy was complete up to this number without this revision, no head has listed it.
            if entry.sequence <= self.notes.sequence and entry.leaves != copied[key].leaves:
                entry = replace(entry, unsettled=True)
            kept.append(entry)
        if kept:
            highest = max(self.notes.highest, *(entry.sequence for entry in kept))
            self._save(kept, highest=highest, checksum=self.checksum_with(kept))

    def _start_anew(self, head: Head) -> None:
        self._tables.clear()
        self.notes = _Notes(store=head.store, release=RENDERING_VERSION)
        self._feed_due = 0.0
        self._save([])

    def _save(self, entries: Sequence[Entry], **changes: Any) -> None:
        notes = self.notes._replace(**changes)
        # Release 0.1.0 moves `sequence` without `rendered_up_to`, which shows that it has used the copy.
        self._tables.save(entries, **notes._asdict(), rendered_up_to=notes.sequence)
        self.notes = notes

    def _copied(self, keys: Iterable[str]) -> defaultdict[str, _Copied]:
        copied: defaultdict[str, _Copied] = defaultdict(_Copied)
        for key, sequence, leaves, is_live in self._tables.rows(_COPIED, json_list(keys)):
            copied[key] = _Copied(sequence, tuple(leaves.split()), is_live)
        return copied


def _is_news(feed_row: Json, copied: _Copied) -> bool:
    """Return whether a row of the feed has revisions that the copy needs."""
    if feed_row.get("deleted") and not copied.sequence:
        # Of what the copy never had, only a request's deletion matters, since `changes` reports it.
        return bool(feed_row["id"].startswith(REQUEST))
    return copied.leaves != tuple(sorted(change["rev"] for change in feed_row["changes"]))
