"""Adding up and subtracting the work of jobs: files, lumis and events."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from msgspec.structs import replace

from reqmgr.model.attempt import Lumis, Ranges, Work
from reqmgr.model.lumis import joined
from reqmgr.model.spec import Task, TaskType
from reqmgr.model.splitting import cut_by


class Unit(Enum):
    """What tells one job's work from another's."""

    LUMIS = auto()
    FILES = auto()
    EVENTS = auto()


def unit_of(work: Work, task: Task) -> Unit:
    has_range = work.first_event is not None and bool(work.events)
    if has_range and task.algorithm == "EventBased" and task.type is not TaskType.PRODUCTION:
        return Unit.EVENTS
    if work.lumis and (cut_by(task.algorithm) != "files" or not work.files):
        return Unit.LUMIS
    return Unit.EVENTS if has_range and (task.type is TaskType.PRODUCTION or not work.files) else Unit.FILES


def is_named(work: Work) -> bool:
    return bool(work.files or work.lumis or (work.first_event is not None and work.events))


def lumi_count(lumis: Lumis) -> int:
    return sum(last - first + 1 for ranges in lumis.values() for first, last in ranges)


class RangeSet:
    """Whole numbers, as sorted ranges that neither overlap nor touch."""

    __slots__ = ("_firsts", "_lasts")

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._lasts: list[int] = []

    def add(self, first: int, last: int) -> None:
        start, stop = bisect_left(self._lasts, first - 1), bisect_left(self._firsts, last + 2)
        if start < stop:
            first, last = min(first, self._firsts[start]), max(last, self._lasts[stop - 1])
        self._firsts[start:stop], self._lasts[start:stop] = [first], [last]

    def outside(self, ranges: Ranges) -> Ranges:
        left: Ranges = []
        for first, last in ranges:
            for position in range(bisect_left(self._lasts, first), bisect_left(self._firsts, last + 1)):
                if first < self._firsts[position]:
                    left.append((first, self._firsts[position] - 1))
                first = self._lasts[position] + 1
            if first <= last:
                left.append((first, last))
        return left


_NO_FILE, _ANY_FILE = "", None


class Coverage:
    """Work that is done or spoken for. A lumi can be spread over files, so it is covered file by file."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._files: set[str] = set()
        self._lumis: defaultdict[tuple[str | None, str], RangeSet] = defaultdict(RangeSet)
        self._events: defaultdict[tuple[str, ...], RangeSet] = defaultdict(RangeSet)

    def add(self, work: Work, split_by: Task) -> None:
        unit, files = unit_of(work, split_by), self._real_files(work)
        if unit is Unit.FILES:
            self._files.update(work.files)
        elif unit is Unit.EVENTS:
            self._events[files].add(*_event_range(work))
        else:
            for file in (*(files or (_NO_FILE,)), _ANY_FILE):
                for run, ranges in work.lumis.items():
                    for first, last in ranges:
                        self._lumis[file, run].add(first, last)

    def remainder(self, work: Work) -> list[Work]:
        """What is not covered. Where only part of a job is left, its events are unknown unless they are numbered."""
        if not (self._files or self._lumis or self._events):
            return [work]
        if files := self._real_files(work):
            left = tuple(file for file in files if file not in self._files)
            if not left:
                return []
            work = work if left == files else replace(work, files=left, events=None)
        if unit_of(work, self._task) is Unit.EVENTS and (covered := self._events.get(files)):
            ranges = covered.outside([_event_range(work)])
            return [replace(work, first_event=first, events=last - first + 1) for first, last in ranges]
        lumis = self._lumis_left(work)
        if lumis == work.lumis:
            return [work]
        if self._task.type is TaskType.PRODUCTION and work.first_event is not None and work.events:
            return list(generated(work, lumis, self._task))
        return [replace(work, lumis=lumis, first_event=None, events=None)] if lumis else []

    def outside(self, pieces: Iterable[Work]) -> Iterator[Work]:
        return (part for piece in pieces for part in self.remainder(piece))

    def take(self, pieces: Iterable[Work], split_by: Task) -> Iterator[Work]:
        """What is new in each piece. It is covered from then on."""
        for part in self.outside(pieces):
            self.add(part, split_by)
            yield part

    def _real_files(self, work: Work) -> tuple[str, ...]:
        """A generator's files are names that an agent made up."""
        return () if self._task.type is TaskType.PRODUCTION else work.files

    def _lumis_left(self, work: Work) -> Lumis:
        files, left = self._real_files(work), {}
        for run, ranges in work.lumis.items():
            for file in (*files, _NO_FILE) if files else (_ANY_FILE,):
                if covered := self._lumis.get((file, run)):
                    ranges = covered.outside(ranges)
            if ranges:
                left[run] = ranges
        return left


def _event_range(work: Work) -> tuple[int, int]:
    first = work.first_event or 0
    return first, first + (work.events or 0) - 1


def generated(whole: Work, lumis: Lumis, task: Task) -> Iterator[Work]:
    """Some of the lumis of a generator's job: a piece for each unbroken range, with its own events."""
    first_event, last_event = _event_range(whole)
    events, count = whole.events or 0, lumi_count(whole.lumis)
    per_lumi = task.splitting.get("events_per_lumi", events)
    if math.ceil(events / per_lumi) != count:
        per_lumi = math.ceil(events / count)
    for run, ranges in lumis.items():
        for first, last in ranges:
            earlier = sum(max(0, min(end + 1, first) - start) for start, end in whole.lumis[run])
            start = first_event + earlier * per_lumi
            size = min((last - first + 1) * per_lumi, last_event - start + 1)
            yield replace(whole, lumis={run: [(first, last)]}, first_event=start, events=max(size, 0))


def totals(pieces: Iterable[Work], task: Task) -> dict[str, Any]:
    """Pieces that do not overlap, as one."""
    files: set[str] = set()
    locations: set[str] = set()
    by_run: defaultdict[str, Ranges] = defaultdict(list)
    event_ranges: Ranges = []
    jobs, events, events_exact, is_generator = 0, 0, True, task.type is TaskType.PRODUCTION
    for piece in pieces:
        jobs += 1
        files.update(piece.files)
        locations.update(piece.locations)
        for run, ranges in piece.lumis.items():
            by_run[run] += ranges
        events, events_exact = events + (piece.events or 0), events_exact and piece.events is not None
        if is_generator and piece.first_event is not None and piece.events:
            event_ranges.append(_event_range(piece))
    lumis = {run: joined(by_run[run]) for run in sorted(by_run, key=int)}
    return {
        "jobs": jobs,
        "files": sorted(files),
        "lumis": lumis,
        "lumi_count": sum(last - first + 1 for ranges in lumis.values() for first, last in ranges),
        "events": events,
        "events_exact": events_exact,
        "event_ranges": joined(event_ranges),
        "locations": sorted(locations),
    }
