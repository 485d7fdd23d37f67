"""Expiries and intervals are as long as they should be, even if the wall clock is stepped in the meantime."""

import math
import sys
import threading
import time
from typing import NamedTuple

from cachetools import LRUCache

_MOST_TIMERS = 100_000
_MOST_STEPS = 100
_SMALLEST_STEP_S = 2  # A smaller difference between the two clocks may come from reading them one after the other.


def steady_time() -> float:
    """Return the seconds on a clock that is never stepped."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)  # Unlike the monotonic clock, it runs while the machine sleeps.
    return time.monotonic()


class _Timer(NamedTuple):
    """This is one expiry, as it is stored and as this process times it."""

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


class _Stretch(NamedTuple):
    """This is the time between two steps of the wall clock.

    It has the earliest and the latest that the clock may have read.
    """

    ahead_s: float  # The wall clock was this far ahead of the steady one.
    earliest: float
    latest: float


class WallClock:
    """This class notices when the wall clock is stepped, so that the age of a stored moment can still be told.

    It knows the steps since this process started. They are placed the more exactly, the more often `now` is called.
    """

    def __init__(self) -> None:
        self._last_look = steady_time()
        self._stretches = [_Stretch(time.time() - self._last_look, -math.inf, math.inf)]
        self._lock = threading.Lock()

    def now(self) -> float:
        """Return the time on the wall clock, and note if it has been stepped since the last call."""
        with self._lock:
            now = time.time()
            steady_now = steady_time()
            ahead_s = now - steady_now
            *earlier, present = self._stretches
            if abs(ahead_s - present.ahead_s) > _SMALLEST_STEP_S:
                ended = present._replace(latest=steady_now + present.ahead_s)
                begun = _Stretch(ahead_s, self._last_look + ahead_s, math.inf)
                self._stretches = [*earlier, ended, begun][-_MOST_STEPS:]
            self._last_look = steady_now
            return now

    def corrected(self, moment: float) -> float:
        """Return a stored moment as the wall clock would give it, had it always been as at the last call of `now`.

        After a step back the clock reads some times twice. Such a moment is taken to be the later of the two.
        """
        stretches = self._stretches
        present = stretches[-1]
        if len(stretches) == 1 or present.earliest <= moment <= time.time():
            return moment
        for stretch in reversed(stretches[:-1]):
            if stretch.earliest <= moment <= stretch.latest:
                return moment + present.ahead_s - stretch.ahead_s
        return moment
