"""This module serves the change feed, and the long polls that wait on it.

One thread watches the store and divides time into rounds. Within a round, callers with the same cursor share one read,
and each gets at most one reply. So the cost of many waiting callers does not grow with the rate of writes.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.model.replies.requests import ChangedRequest
from reqmgr.store.interface import Store

MOST_WAITERS = 800  # Each holds one of the server's threads.
LONGEST_WAIT_S = 300
PAGE_SIZE = 1000
_POLL_S = 0.25  # A replica is not told of writes, so it has to look.
_QUIET_S = 0.1
_LONGEST_RETURN_S = 0.004  # For each waiter. This is several times what a reply and the next call cost.


class Page(NamedTuple):
    """These are the requests that were written after a cursor, and the cursor to ask with next."""

    rows: list[ChangedRequest]
    cursor: str


@dataclass
class _Round:
    """These are the pages that have been read since the store last changed, by the cursor that was asked for."""

    pages: dict[str, Page] = field(default_factory=dict)
    reading: threading.Lock = field(default_factory=threading.Lock)
    over: threading.Event = field(default_factory=threading.Event)

    def page(self, store: Store, since: str) -> Page:
        with self.reading:
            if since not in self.pages:
                page = _read_page(store, since)
                self.pages[since] = page
                if len(page.rows) < PAGE_SIZE:
                    self.pages.setdefault(page.cursor, Page([], page.cursor))
            return self.pages[since]


class ChangeFeed:
    """This class tells callers which requests have been written, and lets them wait for the next write."""

    def __init__(self, store: Store, written: threading.Condition, stopping: threading.Event) -> None:
        self._store = store
        self._written = written
        self._stopping = stopping
        self._round = _Round()
        self._counting = threading.Lock()
        self._waiters = 0
        self._last_activity = 0.0  # When a waiter last came or went.
        self._watcher: threading.Thread | None = None  # The first waiter starts it.

    def read(self, since: str, wait_s: float) -> Page:
        """Return the requests that were written after the cursor. If there are none, wait up to `wait_s` for one."""
        if not wait_s:
            return _read_page(self._store, since)
        if since == "now":
            since = _read_page(self._store, since).cursor
        deadline = time.monotonic() + min(wait_s, LONGEST_WAIT_S)
        with self._counted_as_waiter():
            while True:
                current = self._round
                page = current.page(self._store, since)
                if page.rows or self._stopping.is_set():
                    return page
                if not current.over.wait(deadline - time.monotonic()):
                    return page
                since = page.cursor

    def close(self) -> None:
        """Answer every waiter, and stop watching the store."""
        self._stopping.set()
        with self._counting:  # The first waiter may be starting the watcher just now.
            watcher = self._watcher
        if watcher:
            watcher.join()

    @contextmanager
    def _counted_as_waiter(self) -> Iterator[None]:
        with self._counting:
            if self._waiters >= MOST_WAITERS:
                message = f"{MOST_WAITERS} calls are waiting already, which is the limit; try again, or do not wait"
                raise Unavailable(Problem("wait", "busy", message))
            self._waiters += 1
            self._last_activity = time.monotonic()
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="changes", daemon=True)
                self._watcher.start()
        try:
            yield
        finally:
            with self._counting:
                self._waiters -= 1
                self._last_activity = time.monotonic()

    def _watch(self) -> None:
        seen = None
        while not self._stopping.is_set():
            waiters = self._waiters
            latest = self._latest_cursor()
            if latest is None or latest != seen:
                seen = latest
                self._start_next_round()
                self._throttle(waiters)
                if latest is not None:
                    continue  # A write during the pause woke nobody, so look again at once.
            with self._written:
                self._written.wait(_POLL_S)
        self._start_next_round()

    def _throttle(self, waiters: int) -> None:
        """Limit long-poll replies to about a third of the server's time."""
        began = time.monotonic()
        longest_s = waiters * _LONGEST_RETURN_S
        busy_s = self._last_activity - began
        while busy_s < longest_s:
            stopping = self._stopping.wait(min(_QUIET_S, longest_s))
            if stopping or self._last_activity - began == busy_s:
                break
            busy_s = self._last_activity - began
        self._stopping.wait(2 * min(busy_s, longest_s))

    def _latest_cursor(self) -> str | None:
        """Return None if nobody waits, or if the store is down: waiters find that out by reading for themselves."""
        if not self._waiters:
            return None
        try:
            _, cursor = self._store.changes("now", 1)
        except Unavailable:
            return None
        return cursor

    def _start_next_round(self) -> None:
        ended = self._round
        self._round = _Round()
        ended.over.set()


def _read_page(store: Store, since: str) -> Page:
    changes, cursor = store.changes(since, PAGE_SIZE)
    names = [change.name for change in changes]
    summaries = {summary.name: summary for summary in store.summaries(names)}
    rows = []
    for name in names:
        row = ChangedRequest(request=name, revision=None, generation=None, status=None, deleted=True)
        if summary := summaries.get(name):
            row.update({"revision": summary.revision, "generation": summary.generation, "status": summary.status})
            row["deleted"] = False
        rows.append(row)
    return Page(rows, cursor)
