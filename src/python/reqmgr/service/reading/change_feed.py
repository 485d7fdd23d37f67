"""The change feed, for callers who wait on it.

One thread watches the store and divides time into rounds. Within a round, callers with the same cursor share one read
and each gets at most one reply, so the cost of a crowd does not grow with the rate of writes.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.service.core.context import Service

MOST_WAITERS = 800  # Each holds one of the server's threads.
LONGEST_WAIT_S = 300
PAGE_SIZE = 1000
_POLL_S = 0.25  # A replica is not told of writes.
_QUIET_S = 0.1
_LONGEST_RETURN_S = 0.004  # For each waiter. Several times what a reply and the next call cost.


class Page(NamedTuple):
    rows: list[dict[str, Any]]
    cursor: str


@dataclass
class _Round:
    pages: dict[str, Page] = field(default_factory=dict)
    reading: threading.Lock = field(default_factory=threading.Lock)
    over: threading.Event = field(default_factory=threading.Event)

    def page(self, service: Service, since: str) -> Page:
        with self.reading:
            if since not in self.pages:
                page = self.pages[since] = _read(service, since)
                if len(page.rows) < PAGE_SIZE:
                    self.pages.setdefault(page.cursor, Page([], page.cursor))
            return self.pages[since]


class _Feed:
    def __init__(self, service: Service) -> None:
        self._service, self._round = service, _Round()
        self._waiters, self._counting = 0, threading.Lock()
        self._last_move = 0.0  # When a waiter last came or went.
        self._watcher = threading.Thread(target=self._watch, name="changes", daemon=True)
        self._watcher.start()

    def wait(self, since: str, seconds: float) -> Page:
        deadline = time.monotonic() + seconds
        with self._counted():
            while True:
                current = self._round
                page = current.page(self._service, since)
                if page.rows or self._service.stopping.is_set() or not current.over.wait(deadline - time.monotonic()):
                    return page
                since = page.cursor

    def close(self) -> None:
        self._service.stopping.set()
        self._watcher.join()

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._counting:
            if self._waiters >= MOST_WAITERS:
                message = f"{MOST_WAITERS} calls are waiting already, which is the limit; try again, or do not wait"
                raise Unavailable(Problem("wait", "busy", message))
            self._waiters, self._last_move = self._waiters + 1, time.monotonic()
        try:
            yield
        finally:
            with self._counting:
                self._waiters, self._last_move = self._waiters - 1, time.monotonic()

    def _watch(self) -> None:
        service, seen = self._service, None
        while not service.stopping.is_set():
            waiters, end = self._waiters, self._end_of_feed()
            if end is None or end != seen:
                seen = end
                self._next_round()
                self._make_way(waiters)
                if end is not None:
                    continue  # A write during the pause woke nobody.
            with service.written:
                service.written.wait(_POLL_S)
        self._next_round()

    def _make_way(self, crowd: int) -> None:
        """Let the crowd take its replies and come back, then leave the server to other calls for twice as long."""
        stopping, began, longest_s = self._service.stopping, time.monotonic(), crowd * _LONGEST_RETURN_S
        while (busy_s := self._last_move - began) < longest_s:
            if stopping.wait(min(_QUIET_S, longest_s)) or self._last_move - began == busy_s:
                break
        stopping.wait(2 * min(busy_s, longest_s))

    def _end_of_feed(self) -> str | None:
        """None if nobody is waiting, or if the store is down: waiters then find that out by reading for themselves."""
        with suppress(Unavailable):
            return self._service.store.changes("now", 1)[1] if self._waiters else None
        return None

    def _next_round(self) -> None:
        ended, self._round = self._round, _Round()
        ended.over.set()


def changes(service: Service, since: str, wait_s: float) -> Page:
    if not wait_s:
        return _read(service, since)
    if since == "now":
        since = _read(service, since).cursor
    return service.part(_Feed).wait(since, min(wait_s, LONGEST_WAIT_S))


def _read(service: Service, since: str) -> Page:
    changed, cursor = service.store.changes(since, PAGE_SIZE)
    present = {each.name: each for each in service.store.summaries([change.name for change in changed])}
    rows = []
    for change in changed:
        summary = present.get(change.name)
        state = {name: getattr(summary, name, None) for name in ("revision", "generation", "status")}
        rows.append({"request": change.name, **state, "deleted": summary is None})
    return Page(rows, cursor)
