"""This module reads from tallies what a request has cost, and how much work it did in each hour."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from reqmgr.model.spec import Spec
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.facts import EventsDone, JobsDone, LumisDone, SecondsRun
from reqmgr.recovery.tally import HOUR_S, Tally

# A store can be asked for these kinds of fact alone, which is much quicker than reading whole tallies.
COST_FACTS = (SecondsRun,)
PACE_FACTS = (JobsDone, EventsDone, LumisDone)


@dataclass(slots=True)
class CoreHours:
    """`used` is the cost of all attempts, and `wasted` is the part of it that went on attempts that did not succeed."""

    used: float = 0
    wasted: float = 0


@dataclass(slots=True)
class Usage:
    """Usage adds up the core-hours of one or more requests. An attempt costs its wall time times its cores."""

    total: CoreHours = field(default_factory=CoreHours)
    by_task: defaultdict[str, CoreHours] = field(default_factory=lambda: defaultdict(CoreHours))
    by_site: defaultdict[str | None, CoreHours] = field(default_factory=lambda: defaultdict(CoreHours))
    wasted_by_cause: defaultdict[Cause, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, tallies: Mapping[str, Tally], load_spec: Callable[[], Spec]) -> None:
        """Add the cost of one request, from tallies that hold the `COST_FACTS`.

        The spec is needed only for attempts that were stored without their cores.
        """
        for task, tally in tallies.items():
            for run, seconds in tally[SecondsRun].items():
                hours = seconds * (run.cores or load_spec().tasks[task].cores) / HOUR_S
                for core_hours in (self.total, self.by_task[task], self.by_site[run.site]):
                    core_hours.used += hours
                    if run.cause:
                        core_hours.wasted += hours
                if run.cause:
                    self.wasted_by_cause[run.cause] += hours


def usage_of(spec: Spec, tallies: Mapping[str, Tally]) -> Usage:
    """Return the cost of one request, from tallies that hold the `COST_FACTS`."""
    usage = Usage()
    usage.add(tallies, lambda: spec)
    return usage


class HourOfWork(NamedTuple):
    """This is the work of the jobs that succeeded in the hour from `start`, which is in seconds since 1970."""

    start: int
    jobs: int
    events: int
    lumis: int


def work_by_hour(tally: Tally) -> list[HourOfWork]:
    """Return the hours in which jobs of a task succeeded, oldest first, from a tally that holds the `PACE_FACTS`."""
    hours = []
    for done, jobs in tally[JobsDone].items():
        events = tally[EventsDone].get(EventsDone(done.hour), 0)
        lumis = tally[LumisDone].get(LumisDone(done.hour), 0)
        hours.append(HourOfWork(done.hour * HOUR_S, jobs, events, lumis))
    return sorted(hours)
