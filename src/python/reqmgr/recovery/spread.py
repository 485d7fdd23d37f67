"""A spread gives the percentiles of measurements that a tally has counted."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from reqmgr.recovery.facts import TimePerEvent
from reqmgr.recovery.tally import Tally


class Spread:
    """A spread holds values, each with how often it was seen."""

    def __init__(self, counts: Iterable[tuple[float, int]]) -> None:
        ordered = sorted(counts)
        self._values = [value for value, _ in ordered]
        self._running_counts = list(accumulate(count for _, count in ordered))
        self.count = self._running_counts[-1] if ordered else 0

    def percentile(self, percent: int) -> float:
        """Return a percentile by nearest rank, so always a value that was seen. The spread must not be empty."""
        rank = math.ceil(self.count * percent / 100)
        return self._values[bisect_left(self._running_counts, rank)]


def times_per_event(tally: Tally) -> Spread:
    """Return the seconds that each event took in the successful jobs of a task."""
    return Spread((time.seconds, jobs) for time, jobs in tally[TimePerEvent].items())
