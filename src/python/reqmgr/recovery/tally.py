"""A task's records boiled down to counts of facts.

A task's tally is the sum of its jobs' facts, and a job's facts follow from its records. So a store keeps a tally up to
date by judging again only the jobs that a batch touches, and a summary costs the same however many jobs succeeded.
"""

import math
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any

from msgspec import Struct

from reqmgr.model.attempt import Entry, Work
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.verdicts import Job, is_suspect
from reqmgr.recovery.work import lumi_count

RULES = 2  # Raise it when verdicts or facts change: stores then count again from the records.


class Kind(IntEnum):
    """What is counted, and the values that follow it in a fact."""

    SUCCEEDED_JOB = 0
    OPEN_JOB = 1  # verdict, cause, exit code, signal, whether it is suspect, site, node
    ATTEMPT = 2  # cause, whether it is suspect, site, node
    SUSPECT_JOB = 3  # site, node (None counts for the whole site)
    ENDING = 4  # end, exit code, signal
    MEMORY = 5  # peak in MB, whether it succeeded
    WALL = 6  # seconds
    TIME_PER_EVENT = 7  # seconds, of a success
    MEMORY_KILL = 8  # verdict, the limit that it ran under, the memory that it needs
    TIME_OUT = 9  # verdict, the job's events, lumis and files
    BAD_INPUT = 10  # verdict
    TRANSFER_FAILED = 11  # a site at which the job could not read its input or stage out


Fact = tuple[Any, ...]


class Tally:
    def __init__(self, counts: Iterable[tuple[Fact, int]] = ()) -> None:
        self._counts: dict[int, list[tuple[Fact, int]]] = {kind: [] for kind in Kind}
        for fact, count in counts:
            self._counts[fact[0]].append((fact[1:], count))

    def __getitem__(self, kind: Kind) -> list[tuple[Fact, int]]:
        return self._counts[kind]

    def with_facts(self, more: Iterable[tuple[Fact, int]]) -> "Tally":
        return Tally([*(((kind, *fact), count) for kind in Kind for fact, count in self[kind]), *more])

    def total(self, kind: Kind) -> int:
        return sum(count for _, count in self._counts[kind])


class UnfinishedJob(Struct, frozen=True, array_like=True, gc=False):
    """What is needed of a job that has not succeeded, to run its work again."""

    work: Work | None
    sites: tuple[str, ...]  # Where it ran.

    @classmethod
    def of(cls, job: Job) -> "UnfinishedJob":
        return cls(job.work, tuple(sorted({entry.record.site for entry in job.entries if entry.record.site})))


def kind_of_setback(job: Job) -> str:
    """Samples are taken of each kind. Suspect failures stand apart, since blame may change their cause."""
    return f"{job.cause} {is_suspect(job.last.record, job.cause)}"


def facts_of(job: Job) -> list[Fact]:
    facts: list[Fact] = [(Kind.SUCCEEDED_JOB,)] if job.cause is None else list(_setback(job))
    places: set[Fact] = set()  # A job counts once for each.
    for entry, (cause, _) in zip(job.entries, job.findings, strict=True):
        record = entry.record
        facts += _measurements(entry, cause)
        if cause is None:
            facts.append((Kind.ATTEMPT, None, False, record.site, record.node))
            continue
        suspect = is_suspect(record, cause)
        # Nodes are many, so they are told apart only where blame depends on it.
        facts.append((Kind.ATTEMPT, cause, suspect, record.site, record.node if suspect else None))
        facts.append((Kind.ENDING, record.end, record.exit_code, record.signal or None))
        if suspect:
            places |= {(Kind.SUSPECT_JOB, record.site, node) for node in (record.node, None)}
        if cause in (Cause.INPUT, Cause.STAGE_OUT) and record.site:
            places.add((Kind.TRANSFER_FAILED, record.site))
    return [*facts, *places]


def _sites_of(job: Job, cause: Cause) -> set[str]:
    tried = zip(job.entries, job.findings, strict=True)
    return {entry.record.site for entry, found in tried if found.cause is cause and entry.record.site}


def _measurements(entry: Entry, cause: Cause | None) -> Iterator[Fact]:
    record = entry.record
    if record.peak_rss_mb is not None:
        yield Kind.MEMORY, math.ceil(record.peak_rss_mb), cause is None
    if (wall := record.wall_s) is not None and record.end != "not-started":
        yield Kind.WALL, _rounded(wall, 4)
        # A filter lowers the events that a job reports, but TimePerEvent is for each event that goes in.
        if cause is None and wall and (events := (record.work and record.work.events) or record.events):
            yield Kind.TIME_PER_EVENT, _rounded(wall / events, 3)


def _setback(job: Job) -> Iterator[Fact]:
    last, verdict, cause = job.last.record, job.verdict, job.cause
    place = (True, last.site, last.node) if is_suspect(last, cause) else (False, None, None)
    yield Kind.OPEN_JOB, verdict, cause, last.exit_code, last.signal or None, *place
    if cause is Cause.MEMORY:
        yield Kind.MEMORY_KILL, verdict, job.last.limit_mb, memory_needed(job.last)
    elif cause is Cause.TIME:
        work = job.work or Work()
        yield Kind.TIME_OUT, verdict, work.events, lumi_count(work.lumis), len(work.files)
    elif cause is Cause.INPUT and len(_sites_of(job, Cause.INPUT)) > 1:
        yield Kind.BAD_INPUT, verdict


def memory_needed(killed: Entry) -> int:
    """A killed job's peak is only a lower bound, so the limit that it ran under counts too."""
    return up_to_hundred(max(1.3 * killed.limit_mb, 1.1 * (killed.record.peak_rss_mb or 0)))


def up_to_hundred(megabytes: float) -> int:
    # 1.1 x 3000 is a hair over 3300 in floating point.
    return 100 * math.ceil(round(megabytes / 100, 9))


def _rounded(value: float, digits: int) -> float:
    """So that there are few different values to count."""
    return float(f"{value:.{digits}g}")
