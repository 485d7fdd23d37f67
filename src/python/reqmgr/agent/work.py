"""Input files, and the parts of them that are still to be run.

A job's work is what its attempt records say: `files`, `lumis` and perhaps a range of events. It is the part that all
three have in common. So what is left of a task follows from its input and its records, whoever made them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from reqmgr.model.lumis import joined
from reqmgr.recovery.work import RangeSet

Ranges = list[list[int]]
Lumis = dict[str, Ranges]
Work = dict[str, Any]


@dataclass(frozen=True, slots=True)
class InputFile:
    lfn: str
    events: int
    lumis: Lumis
    size: int = 0
    path: str | None = None  # Where this machine can read it, if that is known.
    block: str | None = None
    sites: tuple[str, ...] = ()

    @classmethod
    def written_as(cls, output: Mapping[str, Any]) -> "InputFile":
        return cls(output["lfn"], output["events"], output["lumis"], output["size"], output["path"])


@dataclass(frozen=True, slots=True)
class Slice:
    file: InputFile
    lumis: Lumis
    events: Ranges | None = None  # By position in the file, from 1. None where the lumis say it all.


def each_lumi(lumis: Lumis) -> Iterator[tuple[str, int]]:
    for run in sorted(lumis, key=int):
        for first, last in lumis[run]:
            yield from ((run, lumi) for lumi in range(first, last + 1))


def count(lumis: Lumis) -> int:
    return sum(last - first + 1 for ranges in lumis.values() for first, last in ranges)


def united(masks: Iterable[Lumis]) -> Lumis:
    by_run: defaultdict[str, Ranges] = defaultdict(list)
    for mask in masks:
        for run, ranges in mask.items():
            by_run[run] += ranges
    return {run: joined(by_run[run]) for run in sorted(by_run, key=int)}


def within(lumis: Lumis, mask: Lumis) -> Lumis:
    return _outside(lumis, _outside(lumis, mask))


def event_range(work: Work) -> list[int] | None:
    first, events = work.get("first_event"), work.get("events")
    return [first, first + events - 1] if first and events else None


def named_by(works: Iterable[Work], files: Mapping[str, InputFile]) -> list[Slice]:
    """The parts of the files that the works stand for."""
    slices = []
    for lfn, own in _by_file(works).items():
        file = files[lfn]
        for is_by_events in (True, False):
            if alike := [work for work in own if bool(event_range(work)) is is_by_events]:
                lumis = within(file.lumis, united(work.get("lumis") or file.lumis for work in alike))
                slices += [Slice(file, lumis, joined(filter(None, map(event_range, alike))) or None)] if lumis else []
    return slices


def left_over(slices: Iterable[Slice], works: Iterable[Work]) -> Iterator[Slice]:
    by_file = _by_file(works)
    for part in slices:
        own = by_file.get(part.file.lfn, [])
        done = united(work.get("lumis") or part.lumis for work in own if not event_range(work))
        rest = replace(part, lumis=_outside(part.lumis, done))
        if ranges := list(filter(None, map(event_range, own))):
            rest = replace(rest, events=minus(part.events or [[1, part.file.events]], ranges))
        if rest.lumis and rest.events != []:
            yield rest


def minus(ranges: Ranges, others: Iterable[Sequence[int]]) -> Ranges:
    taken = RangeSet()
    for first, last in others:
        taken.add(first, last)
    return [list(pair) for pair in taken.outside([(first, last) for first, last in ranges])]


def _outside(lumis: Lumis, mask: Lumis) -> Lumis:
    return {run: rest for run, ranges in lumis.items() if (rest := minus(ranges, mask.get(run, ())))}


def _by_file(works: Iterable[Work]) -> dict[str, list[Work]]:
    by_file = defaultdict(list)
    for work in works:
        for lfn in work.get("files", ()):
            by_file[lfn].append(work)
    return by_file
