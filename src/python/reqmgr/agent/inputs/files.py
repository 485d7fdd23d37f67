"""This module describes input files, and works out which parts of them are still to be run.

A job's work names files, lumis and perhaps a range of events, and stands for the part that all three have in common.
So what is left of a task follows from its input and its attempt records, whichever agent made those.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from reqmgr.model.attempt import OutputFile, Work
from reqmgr.model.lumis import LumiSet, RangeSet


@dataclass(frozen=True, slots=True)
class InputFile:
    """This is a file that jobs can read."""

    lfn: str
    events: int
    lumis: LumiSet
    size: int = 0
    path: str | None = None  # This is where the agent's machine can read the file, if that is known.
    block: str | None = None
    sites: tuple[str, ...] = ()

    @classmethod
    def from_output(cls, output: OutputFile) -> "InputFile":
        """Return a job's output as the input of a later task."""
        return cls(output.lfn, output.events or 0, LumiSet.of(output.lumis), output.size or 0, output.path)

    @property
    def all_events(self) -> RangeSet:
        """Return the positions of the file's events, which count from 1."""
        if not self.events:
            return RangeSet()
        return RangeSet([(1, self.events)])


@dataclass(frozen=True, slots=True)
class Slice:
    """This is a part of a file."""

    file: InputFile
    lumis: LumiSet
    events: RangeSet | None = None  # These are positions in the file. It is None where the lumis say it all.


def event_range(work: Work) -> tuple[int, int] | None:
    """Return the first and the last event of the work, or None if it was not split by events."""
    if work.first_event and work.events:
        return work.first_event, work.first_event + work.events - 1
    return None


def slices_for(works: Iterable[Work], files: Mapping[str, InputFile]) -> list[Slice]:
    """Return the parts of the files that the works stand for."""
    slices = []
    for lfn, works_of_file in _group_by_file(works).items():
        file = files[lfn]
        by_events = [work for work in works_of_file if event_range(work)]
        by_lumis = [work for work in works_of_file if not event_range(work)]
        slices.append(Slice(file, _lumis_of(by_events, file.lumis), _events_of(by_events)))
        slices.append(Slice(file, _lumis_of(by_lumis, file.lumis)))
    return [part for part in slices if part.lumis]


def left_over(slices: Iterable[Slice], works: Iterable[Work]) -> Iterator[Slice]:
    """Yield what remains of the slices once the works are taken away."""
    by_file = _group_by_file(works)
    for part in slices:
        works_of_file = by_file.get(part.file.lfn, [])
        by_lumis = [work for work in works_of_file if not event_range(work)]
        lumis = part.lumis - _lumis_of(by_lumis, part.lumis)
        if not lumis:
            continue
        taken_events = _events_of(works_of_file)
        if not taken_events:
            yield Slice(part.file, lumis, part.events)
        elif events := (part.events or part.file.all_events) - taken_events:
            yield Slice(part.file, lumis, events)


def _lumis_of(works: list[Work], available: LumiSet) -> LumiSet:
    """Return the available lumis that the works cover. A work that names no lumis covers whole files."""
    if any(not work.lumis for work in works):
        return available
    return available & LumiSet.of(*(work.lumis for work in works))


def _events_of(works: list[Work]) -> RangeSet:
    return RangeSet(filter(None, map(event_range, works)))


def _group_by_file(works: Iterable[Work]) -> dict[str, list[Work]]:
    by_file = defaultdict(list)
    for work in works:
        for lfn in work.files:
            by_file[lfn].append(work)
    return by_file
