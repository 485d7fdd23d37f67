"""This module chooses the memory for a job's first attempt and for its retries, so that the least is wasted.

A job holds its whole request for as long as it runs, and one that is killed wastes all of it. So a size costs its MB
times the wall time of every job that is run at it. Tovar et al. (IEEE TPDS, 2018) choose a first size in this way, and
retry at the highest peak. Here every size is chosen so, with a margin for the peaks that have not been seen yet.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MOST_RETRIED = 0.05  # A retry also costs cores and delays the request, so few jobs may need one.
_MOST_SIZES = 4
_SMALLEST_STEP_MB = 10
_HEADROOM = (1.3, 2, 4)  # The last sizes are these multiples of the highest peak, for a job unlike any before it.


class Peak(NamedTuple):
    """This many jobs needed this much memory, and ran for this long in all."""

    memory_mb: float
    jobs: int
    seconds: float


class MemoryNeeds:
    """This holds what the next jobs of a task are expected to need, judging by those that have run."""

    def __init__(self, peaks: Iterable[Peak], cap_mb: int) -> None:
        """Take at least one peak. No size will be above the cap."""
        peaks = list(peaks)
        self.jobs = sum(peak.jobs for peak in peaks)
        self.margin = _margin(peaks, self.jobs)
        self._cap_mb = cap_mb
        self._jobs: defaultdict[int, int] = defaultdict(int)
        self._seconds: defaultdict[int, float] = defaultdict(float)
        for peak in peaks:
            size = min(_round_up(peak.memory_mb * (1 + self.margin)), cap_mb)
            self._jobs[size] += peak.jobs
            self._seconds[size] += peak.seconds
        self.highest_mb = max(self._jobs)

    def share_above(self, size_mb: float) -> float:
        """Return the share of jobs that need more than this size."""
        return sum(jobs for size, jobs in self._jobs.items() if size > size_mb) / self.jobs

    def cost(self, sizes: Sequence[float]) -> float:
        """Return the MB seconds that the jobs would hold at these rising sizes, or infinity if some would not fit."""
        if sizes[-1] < self.highest_mb:
            return math.inf
        cost = 0.0
        too_small_mb: float = 0
        for size in sizes:
            cost += size * self._seconds_above(too_small_mb)
            too_small_mb = size
        return cost

    def best_sizes(self) -> list[int]:
        """Return the rising sizes that cost least. The first is for a job's first attempt."""
        candidates = [size for size in sorted(self._jobs) if self.share_above(size) <= MOST_RETRIED]
        seconds_above = {size: self._seconds_above(size) for size in candidates}

        # For each size, find the cheapest retries of the jobs that it is too small for. Each round allows one more.
        retries = {self.highest_mb: _Plan(0, ())}
        for _ in range(_MOST_SIZES - 1):
            for size in candidates[:-1]:
                retries[size] = _cheapest_plan(retries, size, seconds_above[size])
        sizes = list(_cheapest_plan(retries, 0, self._seconds_above(0)).sizes)

        for factor in _HEADROOM:
            size = min(_round_up(factor * self.highest_mb), self._cap_mb)
            if size > sizes[-1]:
                sizes.append(size)
        return sizes

    def _seconds_above(self, size_mb: float) -> float:
        return sum(seconds for size, seconds in self._seconds.items() if size > size_mb)


def _margin(peaks: list[Peak], jobs: int) -> float:
    """Return the share that is added to every peak. It shrinks as more jobs are seen, and if their peaks are alike."""
    mean_mb = max(1, sum(peak.jobs * peak.memory_mb for peak in peaks) / jobs)
    variance = sum(peak.jobs * (peak.memory_mb - mean_mb) ** 2 for peak in peaks) / jobs
    standard_error = math.sqrt(variance / jobs) / mean_mb
    return 0.5 * standard_error + 0.3 / jobs  # The second term leaves room even if the first few peaks are all equal.


class _Plan(NamedTuple):
    cost: float
    sizes: tuple[int, ...]


def _cheapest_plan(retries: dict[int, _Plan], too_small_mb: int, seconds: float) -> _Plan:
    """Return the cheapest sizes for the jobs that need more than `too_small_mb`, which run for `seconds` in all."""
    return min(
        _Plan(size * seconds + later.cost, (size, *later.sizes))
        for size, later in retries.items()
        if size > too_small_mb
    )


def _round_up(megabytes: float) -> int:
    """Round up to a step of at most 1%, or to 10 MB, so that there are few sizes to choose from."""
    steps = (1000, 500, 200, 100, 50, 20)
    step = next((step for step in steps if step <= megabytes / 100), _SMALLEST_STEP_MB)
    return step * max(1, math.ceil(megabytes / step))
