"""These algorithms split a task's input into the work of its jobs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from reqmgr.agent.inputs.files import InputFile, Slice, left_over
from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet, each_lumi
from reqmgr.model.published import Splitting


@dataclass(frozen=True)
class InputToSplit:
    """This is all that a task has to run, which is either parts of files or ranges of events to generate."""

    slices: list[Slice] = field(default_factory=list)
    generated: list[Work] = field(default_factory=list)

    def split(self, splitting: Splitting, taken: list[Work]) -> list[Work]:
        """Return the work of new jobs, which covers everything that the `taken` work does not."""
        if not self.generated:
            return list(_split_files(left_over(self.slices, taken), splitting))
        # The service fixes a generator's job size when the request is acquired, so the same jobs come out every time.
        first_events = {work.first_event for work in taken}
        return [work for work in _split_generation(self.generated, splitting) if work.first_event not in first_events]


def count_events(slices: Iterable[Slice]) -> int:
    """Return how many events the slices hold. Where they hold part of a file, its average for a lumi is used."""
    events = Fraction(0)
    for part in slices:
        if part.events:
            events += part.events.count()
        else:
            events += _events_per_lumi(part.file) * part.lumis.count()
    return round(events)


def _split_generation(pieces: Iterable[Work], splitting: Splitting) -> Iterator[Work]:
    """Split ranges of events that each start at their first lumi. A job always opens a new lumi."""
    events_per_job = splitting["events_per_job"]
    events_per_lumi = splitting.get("events_per_lumi", events_per_job)
    for piece in pieces:
        assert piece.first_event and piece.events
        run, lumi = next(each_lumi(piece.lumis))
        for first_event, events in _chunks(piece.first_event, piece.events, events_per_job):
            lumis = math.ceil(events / events_per_lumi)
            yield Work(lumis={run: [(lumi, lumi + lumis - 1)]}, first_event=first_event, events=events)
            lumi += lumis


def _split_files(slices: Iterable[Slice], splitting: Splitting) -> Iterator[Work]:
    in_lumi_order = sorted(slices, key=lambda part: next(part.lumis.ranges())[0])
    # A file that was once split by events cannot be finished in any other way.
    yield from _split_by_events([part for part in in_lumi_order if part.events], splitting)
    algorithm = ALGORITHMS[splitting["algorithm"]]
    yield from algorithm([part for part in in_lumi_order if not part.events], splitting)


def _split_by_events(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    for part in slices:
        whole = _work_of([part])
        if not part.file.events:
            yield whole
            continue
        events_per_job = splitting.get("events_per_job", part.file.events)
        for first, last in (part.events or part.file.all_events).ranges():
            for first_event, events in _chunks(first, last - first + 1, events_per_job):
                yield replace(whole, first_event=first_event, events=events)


class _LumiRange(NamedTuple):
    """These consecutive lumis of a run are all in the same files."""

    slice_numbers: list[int]  # They are the positions, among the slices, of the files that hold the lumis.
    run: str
    first: int
    last: int


def _split_by_lumis(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    """Fill each job with whole lumis of one run. A lumi that is spread over files goes to one job, with all of them."""
    counts_events = splitting["algorithm"] == "EventAwareLumiBased"
    capacity = splitting["events_per_job"] if counts_events else splitting["lumis_per_job"]
    ends_with_file = splitting.get("halt_job_on_file_boundaries", not counts_events)
    events_per_lumi = [_events_per_lumi(part.file) for part in slices]

    job = _LumiJob()
    for lumis in _lumi_ranges(slices):
        files = [slices[number].file for number in lumis.slice_numbers]
        events = sum((events_per_lumi[number] for number in lumis.slice_numbers), Fraction(0))
        weight = events if counts_events else Fraction(1)
        first = lumis.first
        while first <= lumis.last:
            if job.files and not (
                job.weight + weight <= capacity and job.continues(lumis.run, files[0], ends_with_file)
            ):
                yield job.work()
                job = _LumiJob()
            count = lumis.last - first + 1
            if weight:
                count = min(count, max((capacity - job.weight) // weight, 1))
            job.add(files, lumis.run, first, first + count - 1)
            job.events += events * count
            job.weight += weight * count
            first += count
    if job.files:
        yield job.work()


class _LumiJob:
    """This class gathers the lumis of one job.

    Its weight is counted in the unit of the job size, so in lumis or in events.
    """

    def __init__(self) -> None:
        self.files: dict[str, InputFile] = {}
        self.events = Fraction(0)
        self.weight = Fraction(0)
        self._run = ""
        self._ranges: list[tuple[int, int]] = []

    def continues(self, run: str, file: InputFile, ends_with_file: bool) -> bool:
        """Return whether lumis of this run and file may join the job."""
        first_file = next(iter(self.files.values()))
        if ends_with_file and file.lfn != first_file.lfn:
            return False
        return run == self._run and file.sites == first_file.sites

    def add(self, files: list[InputFile], run: str, first: int, last: int) -> None:
        self.files.update((file.lfn, file) for file in files)
        self._run = run
        self._ranges.append((first, last))

    def work(self) -> Work:
        return _make_work(list(self.files.values()), LumiSet.of({self._run: self._ranges}), round(self.events))


def _lumi_ranges(slices: Sequence[Slice]) -> list[_LumiRange]:
    """Return every lumi of the slices once, as ranges, in the order of the first file that holds each."""
    # For each run, these map a lumi to the slices that begin there, and to those that ended just before it.
    beginning: defaultdict[str, defaultdict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    ended: defaultdict[str, defaultdict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for number, part in enumerate(slices):
        for run, ranges in part.lumis.mask().items():
            for first, last in ranges:
                beginning[run][first].add(number)
                ended[run][last + 1].add(number)

    found = []
    for run in beginning:
        current: set[int] = set()
        for edge, next_edge in pairwise(sorted(beginning[run].keys() | ended[run].keys())):
            current.difference_update(ended[run].get(edge, ()))
            current.update(beginning[run].get(edge, ()))
            if current:
                found.append(_LumiRange(sorted(current), run, edge, next_edge - 1))
    return sorted(found, key=lambda lumis: (lumis.slice_numbers[0], int(lumis.run), lumis.first))


def _split_by_files(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    if splitting["algorithm"] == "TwoFileBased":
        files_per_job = splitting["two_files_per_job"]
    else:
        files_per_job = splitting["files_per_job"]
    by_location = defaultdict(list)
    for part in slices:
        by_location[part.file.sites].append(part)
    for parts in by_location.values():
        for start in range(0, len(parts), files_per_job):
            yield _work_of(parts[start : start + files_per_job])


def _split_by_size(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    """Give each merge job what fits. The whole input exists before a merge starts, so no job waits for more."""
    job: list[Slice] = []
    size = 0
    events = 0
    for part in slices:
        size += part.file.size
        events += part.file.events
        if job and (size > splitting["max_merge_size"] or events > splitting["max_merge_events"]):
            yield _work_of(job)
            job = []
            size = part.file.size
            events = part.file.events
        job.append(part)
    if job:
        yield _work_of(job)


def _split_by_run(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    if splitting["dqmHarvestUnit"] == "multiRun":
        if slices:
            yield _work_of(slices)
        return
    by_run = defaultdict(list)
    for part in slices:
        for run, ranges in part.lumis.mask().items():
            by_run[run].append(Slice(part.file, LumiSet.of({run: ranges})))
    for parts in by_run.values():
        yield _work_of(parts)


def _chunks(first: int, events: int, size: int) -> Iterator[tuple[int, int]]:
    """Yield the first event and the number of events of each chunk."""
    for done in range(0, events, size):
        yield first + done, min(size, events - done)


def _events_per_lumi(file: InputFile) -> Fraction:
    return Fraction(file.events, file.lumis.count())


def _work_of(parts: Sequence[Slice]) -> Work:
    lumis = LumiSet.union(part.lumis for part in parts)
    return _make_work([part.file for part in parts], lumis, count_events(parts))


def _make_work(files: Sequence[InputFile], lumis: LumiSet, events: int) -> Work:
    lfns = tuple(dict.fromkeys(file.lfn for file in files))
    return Work(files=lfns, lumis=lumis.mask(), events=events, locations=files[0].sites)


ALGORITHMS: dict[str, Callable[[Sequence[Slice], Splitting], Iterator[Work]]] = {
    "EventBased": _split_by_events,
    "LumiBased": _split_by_lumis,
    "EventAwareLumiBased": _split_by_lumis,
    "FileBased": _split_by_files,
    "TwoFileBased": _split_by_files,
    "ParentlessMergeBySize": _split_by_size,
    "WMBSMergeBySize": _split_by_size,
    "Harvest": _split_by_run,
}
