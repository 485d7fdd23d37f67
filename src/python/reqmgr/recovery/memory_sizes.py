"""This module chooses the memory for a job's first attempt and for its retries, so that the least is wasted.

A job holds its whole request for as long as it runs, and one that is killed wastes all of it. So a size costs its MB
times the wall time of every job that is run at it. Tovar et al. (IEEE TPDS, 2018) choose a first size in this way, and
retry at the highest peak. Here every size is chosen so, a retry has a price of its own, and allowance is made for
peaks above any that have been seen.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, repeat
from statistics import fmean
from typing import NamedTuple

MOST_RETRIED = 0.08  # Retries delay the request, so few jobs may need one however much memory that would save.
_RETRY_PRICE_MB = 4000  # A retry also holds a batch slot for the time of a job. That counts as this much memory.
_MOST_SIZES = 4
_SMALLEST_STEP_MB = 10
_HEADROOM = (1.3, 2, 4)  # The last sizes are these multiples of the highest need, for a job unlike any before it.
_PEAKS_IN_THE_TAIL = 5
_LEAST_EXCESS = 0.005  # This share of the highest peak leaves some room even if the highest peaks are all equal.
_STEPS_IN_THE_TAIL = 5


class Peak(NamedTuple):
    """This many jobs needed this much memory, and ran for this long in all."""

    memory_mb: float
    jobs: int
    seconds: float


class _Load(NamedTuple):
    """This many jobs are expected, and to run for this long in all."""

    jobs: float
    seconds: float


class _Plan(NamedTuple):
    cost: float
    sizes: tuple[int, ...]


class MemoryNeeds:
    """This holds what the next jobs of a task are expected to need, judging by those that have run."""

    def __init__(self, peaks: Iterable[Peak], cap_mb: int) -> None:
        """Take at least one peak. No size will be above the cap."""
        peaks = list(peaks)
        self.jobs = sum(peak.jobs for peak in peaks)
        self._usual_s = sum(peak.seconds for peak in peaks) / self.jobs
        self._cap_mb = cap_mb
        self._jobs: defaultdict[int, float] = defaultdict(float)
        self._seconds: defaultdict[int, float] = defaultdict(float)
        for peak in peaks:
            self._expect(peak.memory_mb, peak.jobs, peak.seconds)
        for memory_mb, chance in _unseen_peaks(peaks):
            self._expect(memory_mb, chance, chance * self._usual_s)
        self._all = self._above(0)
        self.highest_mb = max(self._jobs)

    def share_above(self, size_mb: float) -> float:
        """Return the share of jobs that need more than this size."""
        return self._above(size_mb).jobs / self._all.jobs

    def cost(self, sizes: Sequence[float]) -> float:
        """Return the MB seconds that the jobs would cost at these rising sizes, or infinity if some would not fit."""
        if sizes[-1] < self.highest_mb:
            return math.inf
        cost = sizes[0] * self._all.seconds
        for too_small_mb, size in pairwise(sizes):
            cost += self._cost_of_retries(self._above(too_small_mb), size)
        return cost

    def best_sizes(self) -> list[int]:
        """Return the rising sizes that cost least. The first is for a job's first attempt."""
        candidates = [size for size in sorted(self._jobs) if self.share_above(size) <= MOST_RETRIED]
        killed_at = {size: self._above(size) for size in candidates}

        # For each size, find the cheapest retries of the jobs that it is too small for. Each round allows one more.
        retries = {self.highest_mb: _Plan(0, ())}
        for _ in range(_MOST_SIZES - 1):
            for too_small_mb in candidates[:-1]:
                retries[too_small_mb] = min(
                    _Plan(self._cost_of_retries(killed_at[too_small_mb], size) + later.cost, (size, *later.sizes))
                    for size, later in retries.items()
                    if size > too_small_mb
                )
        plans = [_Plan(size * self._all.seconds + later.cost, (size, *later.sizes)) for size, later in retries.items()]

        sizes = list(min(plans).sizes)
        for factor in _HEADROOM:
            size = min(_round_up(factor * self.highest_mb), self._cap_mb)
            if size > sizes[-1]:
                sizes.append(size)
        return sizes

    def _expect(self, memory_mb: float, jobs: float, seconds: float) -> None:
        size = min(_round_up(memory_mb + 1), self._cap_mb)  # Peaks are counted in whole MB.
        self._jobs[size] += jobs
        self._seconds[size] += seconds

    def _above(self, size_mb: float) -> _Load:
        larger = [size for size in self._jobs if size > size_mb]
        return _Load(sum(self._jobs[size] for size in larger), sum(self._seconds[size] for size in larger))

    def _cost_of_retries(self, killed: _Load, size_mb: float) -> float:
        return size_mb * killed.seconds + _RETRY_PRICE_MB * killed.jobs * self._usual_s


def _unseen_peaks(peaks: list[Peak]) -> Iterator[tuple[float, float]]:
    """Yield the peaks that one more job may have if it is above all that were seen, each with its chance.

    After n jobs, the next is the highest with a chance of 1 in n + 1, so this allowance shrinks as the evidence grows.
    Its excess is taken to be exponential, with the mean excess of the highest peaks over the one below them.
    """
    falling = chain.from_iterable(repeat(peak.memory_mb, peak.jobs) for peak in sorted(peaks, reverse=True))
    highest = list(islice(falling, _PEAKS_IN_THE_TAIL + 1))
    mean_excess_mb = max(fmean(highest[:-1] or highest) - highest[-1], _LEAST_EXCESS * highest[0])
    for step in range(1, _STEPS_IN_THE_TAIL + 1):  # Each step covers half of the chance that is left.
        yield highest[0] + step * math.log(2) * mean_excess_mb, 0.5**step


def _round_up(megabytes: float) -> int:
    """Round up to a step of at most 1%, or to 10 MB, so that there are few sizes to choose from."""
    steps = (1000, 500, 200, 100, 50, 20)
    step = next((step for step in steps if step <= megabytes / 100), _SMALLEST_STEP_MB)
    return step * max(1, math.ceil(megabytes / step))
