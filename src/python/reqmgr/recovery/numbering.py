"""This module says which events a generator puts in which lumi.

The original request fixes this for its whole family. Jobs follow each other in order, and each job opens a new lumi.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet
from reqmgr.model.spec import Task

GENERATED_RUN = "1"


@dataclass(frozen=True, slots=True)
class Numbering:
    """These are the lumi and event numbers of one generator."""

    total_events: int
    first_event: int
    first_lumi: int
    events_per_job: int
    events_per_lumi: int

    @classmethod
    def of(cls, task: Task) -> "Numbering | None":
        """Return the numbering of an original request's first task, or None if it is no generator."""
        if task.generation is None:
            return None
        per_job = task.splitting["events_per_job"]
        per_lumi = task.splitting.get("events_per_lumi", per_job)
        generation = task.generation
        return cls(generation.total_events, generation.first_event, generation.first_lumi, per_job, per_lumi)

    @property
    def lumis(self) -> LumiSet:
        """Return every lumi that the generator is to make."""
        return LumiSet.of({GENERATED_RUN: [(self.first_lumi, self._lumi_at(self.total_events - 1))]})

    def count_events(self, lumis: LumiSet) -> int:
        """Return how many of the generator's events lie in these lumis."""
        edges = (lumis & self.lumis).edges_in_run(GENERATED_RUN)
        if not edges:
            return 0
        # Only the end of the last range can lie in a job that is cut short by the total.
        last_stop = edges.pop()
        before_stops = self._sum_of_events_before(edges[1::2]) + self._events_before(last_stop)
        return before_stops - self._sum_of_events_before(edges[::2])

    def with_lumis(self, work: Work) -> Work:
        """Return the work with its lumis, where it gave only the numbers of its events."""
        if work.lumis or work.first_event is None or not work.events:
            return work
        offset = work.first_event - self.first_event
        if offset < 0 or offset + work.events > self.total_events:
            return work
        return replace(work, lumis={GENERATED_RUN: [(self._lumi_at(offset), self._lumi_at(offset + work.events - 1))]})

    def includes(self, work: Work) -> bool:
        """Return whether the work lists lumis, all of which are this generator's."""
        return bool(work.lumis) and not LumiSet.of(work.lumis) - self.lumis

    def count_parts(self, lumis: LumiSet) -> int:
        """Return at least how many parts `number_events` makes of these lumis."""
        if self.events_per_job % self.events_per_lumi == 0:
            return lumis.count_ranges()
        return max(lumis.count_ranges(), lumis.count() // self._lumis_per_job)

    def number_events(self, work: Work) -> Iterator[Work]:
        """Yield the work as unbroken ranges of lumis, each with the events that belong in it."""
        for first, last in work.lumis[GENERATED_RUN]:
            while first <= last:
                end = min(last, self._last_lumi_in_step_with(first))
                before = self._events_before(first)
                yield replace(
                    work,
                    lumis={GENERATED_RUN: [(first, end)]},
                    first_event=self.first_event + before,
                    events=self._events_before(end + 1) - before,
                )
                first = end + 1

    @property
    def _lumis_per_job(self) -> int:
        return -(-self.events_per_job // self.events_per_lumi)

    def _lumi_at(self, offset: int) -> int:
        job, offset_in_job = divmod(offset, self.events_per_job)
        return self.first_lumi + job * self._lumis_per_job + offset_in_job // self.events_per_lumi

    def _events_before(self, lumi: int) -> int:
        job, lumi_in_job = divmod(lumi - self.first_lumi, self._lumis_per_job)
        return min(self.total_events, job * self.events_per_job + lumi_in_job * self.events_per_lumi)

    def _sum_of_events_before(self, lumis: list[int]) -> int:
        """Return the sum of `_events_before` for lumis of the generator, without a call for each."""
        first_lumi = self.first_lumi
        lumis_per_job = self._lumis_per_job
        events = (sum(lumis) - first_lumi * len(lumis)) * self.events_per_lumi
        if lacking_in_each_job := lumis_per_job * self.events_per_lumi - self.events_per_job:
            events -= lacking_in_each_job * sum([(lumi - first_lumi) // lumis_per_job for lumi in lumis])
        return events

    def _last_lumi_in_step_with(self, lumi: int) -> int:
        """Where each job ends in a short lumi, a range cannot go on into the next job without shifting its events."""
        if self.events_per_job % self.events_per_lumi == 0:
            return self._lumi_at(self.total_events - 1)
        job = (lumi - self.first_lumi) // self._lumis_per_job
        return self.first_lumi + (job + 1) * self._lumis_per_job - 1
