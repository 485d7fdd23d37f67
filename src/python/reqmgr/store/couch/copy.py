"""Keeps a process's own tables in step with CouchDB. They can be thrown away at any time and built again."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import orjson

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.base import BATCH
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import Json, Merge, found, one_entry, read_leaves, to_entry
from reqmgr.store.couch.head import Head
from reqmgr.store.entries import DOCUMENT, RECEIPT, REQUEST, Entry
from reqmgr.store.tables import Tables, json_list

DESIGN = "store"

# The feed shows what no head lists: a twin that a healed cluster brings out, or a write that landed late.
_FEED_EVERY_S = 1.0
_PAGE = 1000
_SPREAD_S = 2.0
_HELD = "SELECT entries.key, sequence, leaves FROM json_each(?) AS listed JOIN entries ON entries.key = listed.value"
_log = logging.getLogger("reqmgr")


class Copy:
    """Not safe between threads."""

    def __init__(self, database: Database, tables: Tables, merge: Merge) -> None:
        self._database, self._tables, self._merge = database, tables, merge
        self._feed_read, self._has_served = -_FEED_EVERY_S, False
        self.highest_sequence: int = tables.note("highest") or 0  # Above the head's if a write landed without it.

    def catch_up(self, *, with_feed: bool = False, writer: str | None = None) -> Head:
        """If the head names `writer`, whatever that writer did not know of is marked to be written again."""
        store, known = self._tables.note("store"), self._tables.note("sequence")
        head = self._read_head(store, known)
        if head.store != store and self._has_served:
            # This process holds more than the copy that came from the old one: specs, attempts, a replica's pass.
            raise Unavailable(Problem("", "store-replaced", "the CouchDB database has been replaced; restart reqmgr"))
        self._has_served = True
        if head.store != store or head.sequence < known:
            # Another database, or this one put back to an earlier state.
            self._start_anew(head.store)
            known, with_feed, writer = 0, True, None
        if with_feed or not head.lists_all_after(known) or time.monotonic() > self._feed_read + _FEED_EVERY_S:
            self._read_feed(strays=writer is not None and head.writer == writer and head.sequence == known)
        self._fetch_recent(head)
        if self.highest_sequence > head.sequence:
            # What came in may be a part of a later write, whose head lists the rest.
            self._fetch_recent(Head.read(self._database))
        if head.sequence != known:
            self._tables.save((), sequence=head.sequence)
        return head

    def fetch(self, keys: Sequence[str], *, strays: bool = False, large_too: bool = False) -> None:
        """A large body is left out until it is wanted, and then comes by itself."""
        for start in range(0, len(keys), BATCH):
            entries = []
            for key, leaves in read_leaves(self._database, keys[start : start + BATCH]).items():
                if any("_attachments" in leaf for leaf in leaves) and (large_too or len(leaves) > 1):
                    self._keep(self.read_whole(key), strays=strays)
                else:
                    entries += self._entry(leaves)
            self._keep(entries, strays=strays)

    def read_whole(self, key: str) -> list[Entry]:
        """One entry, or none if CouchDB never had it."""
        return self._entry(read_leaves(self._database, [key], attachments=True)[key])

    def _entry(self, leaves: Sequence[Json]) -> list[Entry]:
        entry = one_entry(leaves, self._merge)
        return [entry] if entry else []

    def leaves(self, key: str) -> tuple[str, ...]:
        return tuple((self._tables.value("SELECT leaves FROM entries WHERE key = ?", key) or "").split())

    def _read_head(self, store: str | None, known: int) -> Head:
        """While a write is on its way to the nodes, one read may see it and the next not. That soon passes."""
        deadline = time.monotonic() + _SPREAD_S
        while (head := Head.read(self._database)).store == store and head.sequence < known:
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)
        return head

    def _held(self, keys: Iterable[str]) -> dict[str, tuple[int, str]]:
        return {key: (sequence, leaves) for key, sequence, leaves in self._tables.rows(_HELD, json_list(keys))}

    def _keep(self, entries: Sequence[Entry], *, strays: bool = False) -> None:
        held = self._held(entry.key for entry in entries)
        kept = []
        for entry in entries:
            sequence, leaves = held.get(entry.key, (0, ""))
            self.highest_sequence = max(self.highest_sequence, entry.sequence)
            if entry.sequence >= sequence:
                is_stray = strays and leaves != " ".join(entry.leaves)
                kept.append(replace(entry, unsettled=True) if is_stray else entry)
        self._tables.save(kept, highest=self.highest_sequence)

    def _behind(self, head: Head) -> list[str]:
        latest = {key: sequence for sequence, key in head.recent}
        held = self._held(latest)
        return [key for key, sequence in latest.items() if key not in held or held[key][0] < sequence]

    def _fetch_recent(self, head: Head) -> None:
        behind = self._behind(head)
        if behind and head.batch:
            # It is gone if a later write has replaced it, by when its documents are all in their own places.
            self._keep([to_entry(document) for document in head.read_batch(self._database).body or ()])
            behind = self._behind(head)
        self.fetch(behind)

    def _read_feed(self, *, strays: bool) -> None:
        while True:
            since = self._tables.note("feed")
            page = found(self._database.read("_changes", since=since, style="all_docs", limit=_PAGE))
            self.fetch(list(self._changed(page["results"])), strays=strays)
            if page["results"]:
                self._tables.save((), feed=page["last_seq"])
            if len(page["results"]) < _PAGE:
                self._feed_read = time.monotonic()
                return

    def _changed(self, rows: Sequence[Json]) -> Iterator[str]:
        """The keys for which the feed has other revisions than the tables."""
        held = self._held(row["id"] for row in rows)
        for row in rows:
            key, revisions = row["id"], " ".join(sorted(change["rev"] for change in row["changes"]))
            # Only a request's deletion is news to those who never saw it, since `changes` reports it.
            is_of_no_interest = row.get("deleted") and key not in held and not key.startswith(REQUEST)
            is_ours = key.startswith((DOCUMENT, RECEIPT, REQUEST))
            if is_ours and not is_of_no_interest and held.get(key, (0, ""))[1] != revisions:
                yield key

    def _start_anew(self, store: str) -> None:
        """From a view of outlines, which is quicker than whole documents. The feed then makes up for its lag."""
        self._tables.clear()
        self._tables.save((), store=store, sequence=0, feed="0")
        self.highest_sequence, after = 0, ""
        while True:
            page: Json = {"start_key": orjson.dumps(after).decode(), "limit": _PAGE, "update": False}
            view = found(self._database.read("_design", DESIGN, "_view", "outlines", **page))
            rows = view["rows"]
            self._keep([to_entry(row["value"]) for row in rows])
            if len(rows) < _PAGE:
                return
            after = rows[-1]["key"]
            _log.info("building the copy of CouchDB: %d of %d", view["offset"] + len(rows), view["total_rows"])
