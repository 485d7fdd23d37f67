"""A truer Memory and TimePerEvent, from the jobs that succeeded."""

from collections.abc import Iterator
from typing import Any

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.spec import WORKERS, Task
from reqmgr.recovery.facts import MemoryKill, PeakMemory, TimeOut
from reqmgr.recovery.spread import Spread, times_per_event
from reqmgr.recovery.tally import Tally, up_to_hundred

FEWEST_SUCCESSES = 3
_WORTH_CHANGING = 0.05


def suggestions(task: Task, tally: Tally, memory_cap_mb: int) -> list[dict[str, Any]]:
    found = (*_memory(task, tally, memory_cap_mb), *_time_per_event(task, tally)) if task.type in WORKERS else ()
    return [
        {"field": field, "before": before, "after": after, "reason": reason}
        for field, before, after, reason in found
        if abs(after - before) > _WORTH_CHANGING * before
    ]


def _memory(task: Task, tally: Tally, cap_mb: int) -> Iterator[tuple[str, float, float, str]]:
    """CMS's operators use the 90th percentile and a fifth. We never go below what any job is known to need."""
    peaks = Spread((peak.peak_mb, count) for peak, count in tally[PeakMemory].items() if peak.succeeded)
    if peaks.count < FEWEST_SUCCESSES or task.memory_mb is None:
        return
    typical, highest = peaks.percentile(90), peaks.percentile(100)
    needs = [
        (up_to_hundred(1.2 * typical), f"1.2 x {typical} MB, the 90th percentile of {peaks.count} successful peaks"),
        (up_to_hundred(highest + 1), f"a successful job peaked at {highest} MB"),
        *((kill.needed_mb, f"a job was killed for memory under {kill.limit_mb:g} MB") for kill in tally[MemoryKill]),
    ]
    memory, reason = max(needs, key=lambda need: need[0])
    if memory > (most := max(cap_mb, task.memory_mb)):
        yield "Memory", task.memory_mb, most, f"{reason}, but proposals stop at {cap_mb} MB"
    else:
        yield "Memory", task.memory_mb, memory, reason


def _time_per_event(task: Task, tally: Tally) -> Iterator[tuple[str, float, float, str]]:
    times, bounds = times_per_event(tally), PARAMETERS["TimePerEvent"]
    if times.count >= FEWEST_SUCCESSES and task.time_per_event_s:
        time = min(max(times.percentile(95), bounds.minimum), bounds.maximum)
        # A lower estimate makes jobs larger, which is the last thing to do while some run out of time.
        if time > task.time_per_event_s or not tally[TimeOut]:
            yield "TimePerEvent", task.time_per_event_s, time, f"the 95th percentile of {times.count} successful jobs"
