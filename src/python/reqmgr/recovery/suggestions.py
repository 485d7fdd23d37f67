"""This module suggests a truer Memory, RetryMemory and TimePerEvent for a task, from the jobs that have run."""

from collections.abc import Iterator
from typing import NamedTuple

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.replies.jobs import Suggestion
from reqmgr.model.spec import WORKERS, Task
from reqmgr.recovery.facts import MemoryKill, PeakMemory, SecondsAtPeak, SucceededJob, TimeOut
from reqmgr.recovery.memory_sizes import MOST_RETRIED, MemoryNeeds, Peak
from reqmgr.recovery.spread import Spread, times_per_event
from reqmgr.recovery.tally import Tally, round_to_digits, up_to_hundred

FEWEST_JOBS = 3
# The first jobs to finish are the lightest, so it takes more of them to enlarge jobs or to count on retries.
FEWEST_JOBS_FOR_A_RISK = 10
_LARGEST_STEP = 2  # One change of TimePerEvent makes jobs at most this many times larger.
_JOBS_FOR_THE_LARGEST_STEP = 30
_WORTH_CHANGING = 0.05
_WORTH_SAVING = 0.002  # This is a share of all the memory that is held, of which only a small part is waste.


def suggestions(task: Task, tally: Tally, memory_cap_mb: int, *, under_lease: bool = False) -> list[Suggestion]:
    """Return the values that would suit a task better. Only an agent that holds a lease obeys RetryMemory."""
    if task.type not in WORKERS or task.memory_mb is None:
        return []
    peaks = _peaks(tally)
    if under_lease and sum(peak.jobs for peak in peaks) >= FEWEST_JOBS_FOR_A_RISK:
        memory = _suggest_least_waste(task.memory_mb, task.retry_memory_mb, peaks, memory_cap_mb)
    else:
        memory = _suggest_safe_memory(task.memory_mb, tally, memory_cap_mb)
    return [*memory, *_suggest_time_per_event(task, tally)]


def _successful_peaks(tally: Tally) -> dict[int, int]:
    """Count the successful attempts by their resident peak."""
    return {peak.peak_mb: jobs for peak, jobs in tally[PeakMemory].items() if peak.succeeded}


def _peaks(tally: Tally) -> list[Peak]:
    """Return what jobs have needed. One that was killed, and has not succeeded since, counts with what it may need."""
    successes = _successful_peaks(tally)
    usual_s = max(1, tally.total(SecondsAtPeak) / max(1, sum(successes.values())))
    peaks = []
    for peak_mb, jobs in successes.items():
        seconds = tally[SecondsAtPeak].get(SecondsAtPeak(peak_mb), jobs * usual_s)
        peaks.append(Peak(peak_mb, jobs, seconds))
    for kill, jobs in tally[MemoryKill].items():
        peaks.append(Peak(kill.needed_mb, jobs, jobs * usual_s))
    return peaks


def _suggest_least_waste(
    memory_mb: float, retry_memory_mb: tuple[int, ...], peaks: list[Peak], cap_mb: int
) -> Iterator[Suggestion]:
    """Suggest the Memory and RetryMemory that together hold the least memory unused."""
    in_force = [memory_mb, *(size for size in retry_memory_mb if size > memory_mb)]
    largest_mb = int(in_force[-1])
    needs = MemoryNeeds(peaks, max(cap_mb, largest_mb))
    sizes = needs.best_sizes()
    if sizes[-1] < largest_mb:
        sizes.append(largest_mb)  # Any job that fits today still fits.

    saves_enough = needs.cost(sizes) < (1 - _WORTH_SAVING) * needs.cost(in_force)
    retries_too_many = needs.share_above(memory_mb) > 1.5 * MOST_RETRIED
    if not (saves_enough or retries_too_many):
        return
    first_mb, *retries_mb = sizes
    if first_mb != memory_mb:
        reason = (
            f"with RetryMemory, it wastes least over the peaks of {needs.jobs} jobs; "
            f"about {needs.share_above(first_mb):.1%} of jobs would need a retry"
        )
        yield Suggestion(field="Memory", before=memory_mb, after=first_mb, reason=reason)
    if retries_mb != list(retry_memory_mb):
        reason = f"a job that is killed for memory at {first_mb} MB runs again at the next of these sizes"
        yield Suggestion(field="RetryMemory", before=list(retry_memory_mb), after=retries_mb, reason=reason)


class _Need(NamedTuple):
    memory_mb: float
    reason: str


def _suggest_safe_memory(memory_mb: float, tally: Tally, cap_mb: int) -> Iterator[Suggestion]:
    """Suggest the 90th percentile and a fifth, as CMS's operators do, but never less than a job is known to need."""
    peaks = Spread(_successful_peaks(tally).items())
    if peaks.count < FEWEST_JOBS:
        return
    typical = peaks.percentile(90)
    highest = peaks.percentile(100)
    needs = [
        _Need(up_to_hundred(1.2 * typical), f"1.2 x {typical} MB, the 90th percentile of {peaks.count} successes"),
        _Need(up_to_hundred(highest + 1), f"a successful job peaked at {highest} MB"),
    ]
    for kill in tally[MemoryKill]:
        needs.append(_Need(kill.needed_mb, f"a job was killed for memory under {kill.limit_mb:g} MB"))
    need = max(needs, key=lambda need: need.memory_mb)
    most_mb = max(cap_mb, memory_mb)
    if need.memory_mb > most_mb:
        need = _Need(most_mb, f"{need.reason}, but proposals stop at {cap_mb} MB")
    if _is_worth_changing(memory_mb, need.memory_mb):
        yield Suggestion(field="Memory", before=memory_mb, after=need.memory_mb, reason=need.reason)


def _suggest_time_per_event(task: Task, tally: Tally) -> Iterator[Suggestion]:
    """Suggest the 95th percentile. A lower value makes jobs larger, so it is approached in steps."""
    times = times_per_event(tally)
    estimate_s = task.time_per_event_s
    if times.count < FEWEST_JOBS or not estimate_s:
        return
    bounds = PARAMETERS["TimePerEvent"]
    time_s = min(max(times.percentile(95), bounds.minimum), bounds.maximum)
    reason = f"the 95th percentile of {times.count} successful jobs"
    if time_s < estimate_s:
        # Each step needs successes of its own, or tuning twice would take two steps on the same evidence.
        successes = min(times.count, tally[SucceededJob].get(SucceededJob(estimate_s), 0))
        if successes < FEWEST_JOBS_FOR_A_RISK or tally[TimeOut]:
            return
        step = 1 + (_LARGEST_STEP - 1) * min(1, successes / _JOBS_FOR_THE_LARGEST_STEP)
        if time_s < estimate_s / step:
            reason = f"{reason} is {time_s:g} s, but {successes} successes let jobs grow only {step:.2g}-fold at once"
            time_s = round_to_digits(estimate_s / step, 6)
    if _is_worth_changing(estimate_s, time_s):
        yield Suggestion(field="TimePerEvent", before=estimate_s, after=time_s, reason=reason)


def _is_worth_changing(before: float, after: float) -> bool:
    return abs(after - before) > _WORTH_CHANGING * before
