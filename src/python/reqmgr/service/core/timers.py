"""Leases, sessions and links last as long as they should, even if the wall clock is stepped in the meantime."""

import sys
import threading
import time
from typing import NamedTuple

from cachetools import LRUCache

_MOST_TIMERS = 100_000


def steady_time() -> float:
    """Return the seconds on a clock that is never stepped."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)  # Unlike the monotonic clock, it runs while the machine sleeps.
    return time.monotonic()


class _Timer(NamedTuple):
    """One expiry, as it is stored and as this process times it."""

    stored_expiry: float
    steady_expiry: float


class Timers:
    """An expiry is stored as a time on the wall clock, which is all that processes share.

    Each process compares it with the wall clock only once, when it first sees it, and times the rest by a steady clock.
    So whoever stores an expiry should ask about it straight away.
    """

    def __init__(self) -> None:
        self._started = steady_time()
        self._timers: LRUCache[tuple[str, str], _Timer] = LRUCache(_MOST_TIMERS)
        self._lock = threading.Lock()

    @property
    def uptime_s(self) -> float:
        """Return how long the service has been running."""
        return steady_time() - self._started

    def seconds_left(self, kind: str, key: str, stored_expiry: float, life_s: float) -> float:
        """Return how long a document has left, which is negative once it has expired, and never more than `life_s`."""
        with self._lock:
            timer = self._timers.get((kind, key))
            if timer is None or timer.stored_expiry != stored_expiry:
                timer = _Timer(stored_expiry, steady_time() + min(stored_expiry - time.time(), life_s))
                self._timers[kind, key] = timer
        return timer.steady_expiry - steady_time()
