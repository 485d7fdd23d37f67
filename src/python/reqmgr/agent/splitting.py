"""Cuts a task's input into the work of its jobs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from reqmgr.agent.work import Slice, Work, count, each_lumi, united
from reqmgr.model.splitting import size_parameter

Splitting = Mapping[str, Any]  # As in the spec.
Lumi = tuple[str, int]


def split_generation(pieces: Iterable[Work], splitting: Splitting) -> Iterator[Work]:
    """Each piece is a range of events, and starts at its first lumi. A job always opens a new lumi."""
    per_job = splitting["events_per_job"]
    per_lumi = splitting.get("events_per_lumi", per_job)
    for piece in pieces:
        run, lumi = next(each_lumi(piece["lumis"]))
        for first, events in _chunks(piece["first_event"], piece["events"], per_job):
            lumis = math.ceil(events / per_lumi)
            yield {"lumis": {run: [[lumi, lumi + lumis - 1]]}, "first_event": first, "events": events}
            lumi += lumis


def split_files(slices: Iterable[Slice], splitting: Splitting) -> Iterator[Work]:
    ordered = sorted(slices, key=lambda part: min((int(run), ranges[0][0]) for run, ranges in part.lumis.items()))
    # A file that was once cut by events cannot be finished in any other way.
    yield from _by_events([part for part in ordered if part.events], splitting)
    yield from ALGORITHMS[splitting["algorithm"]]([part for part in ordered if not part.events], splitting)


def _by_events(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    for part in slices:
        if not part.file.events:
            yield _whole([part])
        for start, end in part.events or [[1, part.file.events]]:
            for first, events in _chunks(start, end - start + 1, splitting.get("events_per_job", max(end, 1))):
                yield {**_whole([part]), "first_event": first, "events": events}


def _by_lumis(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    counts_events = splitting["algorithm"] == "EventAwareLumiBased"
    capacity = splitting["events_per_job" if counts_events else "lumis_per_job"]
    halts = splitting.get("halt_job_on_file_boundaries", not counts_events)
    averages = {part.file.lfn: _events_per_lumi(part) for part in slices}
    # A lumi that is spread over files goes to one job, with all of them.
    homes: defaultdict[Lumi, list[Slice]] = defaultdict(list)
    for part in slices:
        for lumi in each_lumi(part.lumis):
            homes[lumi].append(part)
    job: dict[Lumi, list[Slice]] = {}
    held, place = Fraction(0), None
    for lumi, parts in homes.items():
        weight = sum(averages[part.file.lfn] for part in parts) if counts_events else 1
        here = (lumi[0], parts[0].file.sites, halts and parts[0].file.lfn)
        if job and (here != place or held + weight > capacity):
            yield _of_lumis(job, averages)
            job, held = {}, Fraction(0)
        job[lumi], held, place = parts, held + weight, here
    if job:
        yield _of_lumis(job, averages)


def _by_files(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    per_job = splitting[size_parameter(splitting["algorithm"])[0]]
    by_location = defaultdict(list)
    for part in slices:
        by_location[part.file.sites].append(part)
    for parts in by_location.values():
        yield from (_whole(parts[start : start + per_job]) for start in range(0, len(parts), per_job))


def _by_size(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    """The whole input is there before a merge starts, so there is nothing to wait for: each job takes what fits."""
    job: list[Slice] = []
    size = events = 0
    for part in slices:
        size, events = size + part.file.size, events + part.file.events
        if job and (size > splitting["max_merge_size"] or events > splitting["max_merge_events"]):
            yield _whole(job)
            job, size, events = [], part.file.size, part.file.events
        job.append(part)
    if job:
        yield _whole(job)


def _by_run(slices: Sequence[Slice], splitting: Splitting) -> Iterator[Work]:
    by_run = defaultdict(list)
    for part in slices:
        for run, ranges in part.lumis.items():
            by_run[None if splitting["dqmHarvestUnit"] == "multiRun" else run].append(Slice(part.file, {run: ranges}))
    return map(_whole, by_run.values())


def _chunks(first: int, events: int, size: int) -> Iterator[tuple[int, int]]:
    return ((first + done, min(size, events - done)) for done in range(0, events, size))


def _events_per_lumi(part: Slice) -> Fraction:
    return Fraction(part.file.events, count(part.file.lumis))


def _whole(parts: Sequence[Slice]) -> Work:
    events = sum(_events_per_lumi(part) * count(part.lumis) for part in parts)
    return _work(parts, united(part.lumis for part in parts), events)


def _of_lumis(job: Mapping[Lumi, list[Slice]], averages: Mapping[str, Fraction]) -> Work:
    parts = [part for homes in job.values() for part in homes]
    lumis = united({run: [[lumi, lumi]]} for run, lumi in job)
    return _work(parts, lumis, sum(averages[part.file.lfn] for part in parts))


def _work(parts: Sequence[Slice], lumis: Any, events: Fraction | int) -> Work:
    files = list(dict.fromkeys(part.file.lfn for part in parts))
    return {"files": files, "lumis": lumis, "events": round(events), "locations": list(parts[0].file.sites)}


ALGORITHMS: dict[str, Callable[[Sequence[Slice], Splitting], Iterator[Work]]] = {
    "EventBased": _by_events,
    "LumiBased": _by_lumis,
    "EventAwareLumiBased": _by_lumis,
    "FileBased": _by_files,
    "TwoFileBased": _by_files,
    "ParentlessMergeBySize": _by_size,
    "WMBSMergeBySize": _by_size,
    "Harvest": _by_run,
}
