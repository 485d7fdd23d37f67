"""A tally boils the attempts of a task down to amounts of facts.

A task's tally is the sum of its jobs' facts, and a job's facts follow from its attempts. So a store keeps a tally up to
date by judging again only the jobs that a batch touches, and a summary costs the same however many jobs succeeded.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple, TypeVar, cast

from msgspec import Struct

from reqmgr.model.attempt import Attempt, Entry, Work
from reqmgr.model.lumis import Overlay, lumi_count
from reqmgr.recovery import facts
from reqmgr.recovery.exit_codes import LUMI_TOO_LONG, Cause
from reqmgr.recovery.facts import Fact
from reqmgr.recovery.verdicts import UNCHARGED, Finding, Job, is_suspect

RULES = 4  # Raise this when verdicts or facts change. Stores then count again from the attempts.
HOUR_S = 3600
_MOST_IN_A_JOB = 10**12  # Larger counts of events or lumis could overflow a store's integers when added up.

F = TypeVar("F", bound=Fact)
Amounts = defaultdict[Fact, int]


class Tally:
    """A tally holds the amount of each fact. `tally[MemoryKill]` gives the facts of that kind with their amounts."""

    def __init__(self, amounts: Iterable[tuple[Fact, int]] = ()) -> None:
        self._by_kind: dict[type[Fact], dict[Fact, int]] = {kind: {} for kind in facts.KINDS}
        for fact, amount in amounts:
            of_kind = self._by_kind[type(fact)]
            of_kind[fact] = of_kind.get(fact, 0) + amount

    @classmethod
    def sum(cls, tallies: Iterable["Tally"]) -> "Tally":
        """Return one tally for the jobs of all these, such as those of one task in several resubmissions."""
        return cls(chain.from_iterable(tally.items() for tally in tallies))

    def __getitem__(self, kind: type[F]) -> Mapping[F, int]:
        return cast(Mapping[F, int], self._by_kind[kind])

    def items(self) -> Iterator[tuple[Fact, int]]:
        """Yield every fact with its amount."""
        for of_kind in self._by_kind.values():
            yield from of_kind.items()

    def total(self, kind: type[Fact]) -> int:
        """Return the sum of the amounts of one kind of fact."""
        return sum(self._by_kind[kind].values())


class UnfinishedJob(Struct, frozen=True, array_like=True, gc=False):
    """This is what is needed to run again the work of a job that has not succeeded."""

    work: Work | None
    sites: tuple[str, ...]  # The job has run at these.
    received: float  # This is when its last attempt arrived.

    @classmethod
    def of(cls, job: Job) -> "UnfinishedJob":
        """Return the work and the sites of a job."""
        sites = {entry.record.site for entry in job.entries if entry.record.site}
        return cls(job.work, tuple(sorted(sites)), job.last.received)


class JobLumis(NamedTuple):
    """These are the lumis of those jobs of a task that have one verdict."""

    overlay: Overlay
    jobs: int
    jobs_without_lumis: int  # These are among `jobs`. They list no work, or work that has no lumis.


class ExitCodeCount(NamedTuple):
    """This says how many jobs ended for good with an exit code at a site. The code 0 counts successes."""

    exit_code: int
    site: str | None
    jobs: int


def tally_of_exit_codes(counts: Iterable[ExitCodeCount], memory_limit_mb: float) -> Tally:
    """Return the tally of a task whose agents report no attempts, such as WMCore's, from its exit codes alone."""
    amounts: list[tuple[Fact, int]] = []
    for exit_code, site, jobs in counts:
        record = Attempt("", "", "", 1, "exited", site=site, exit_code=exit_code, final=True)
        entry = Entry(record, received=0, has_output=False, task_limit_mb=memory_limit_mb)
        for fact, amount in count_facts([Job.of([entry])]).items():
            if jobs > 0 and not isinstance(fact, facts.DoneInHour):
                amounts.append((fact, amount * jobs))
    return Tally(amounts)


def count_facts(jobs: Iterable[Job]) -> Amounts:
    """Return the amounts that these jobs add to their task's tally."""
    amounts: Amounts = defaultdict(int)
    for job in jobs:
        work = job.work
        amounts[facts.JobWithVerdict(job.verdict, bool(work and work.lumis))] += 1
        if job.cause is None:
            _count_success(amounts, job)
        else:
            for fact in _facts_of_unsuccessful_job(job, job.cause):
                amounts[fact] += 1
        places: set[Fact] = set()  # A job counts once for each place, however often it failed there.
        for entry, finding in zip(job.entries, job.findings, strict=True):
            _count_attempt(amounts, entry, finding.cause)
            if finding.cause:
                places.update(_places_of_failure(entry.record, finding.cause))
        for place in places:
            amounts[place] += 1
    return amounts


def _count_success(amounts: Amounts, job: Job) -> None:
    entry = job.last
    record = entry.record
    work = job.work or Work()
    events = _events_processed(record, work)
    hour = int((record.ended or entry.received) // HOUR_S)
    amounts[facts.SucceededJob(entry.task_time_per_event_s)] += 1
    amounts[facts.JobsDone(hour)] += 1
    amounts[facts.EventsDone(hour)] += min(events, _MOST_IN_A_JOB)
    amounts[facts.LumisDone(hour)] += min(lumi_count(work.lumis), _MOST_IN_A_JOB)
    if wall_s := record.wall_s:
        if events:
            amounts[facts.TimePerEvent(round_to_digits(wall_s / events, 3))] += 1
        if record.peak_rss_mb is not None:
            amounts[facts.SecondsAtPeak(math.ceil(record.peak_rss_mb))] += math.ceil(wall_s)


def _events_processed(record: Attempt, work: Work) -> int:
    """Return how many events went into a job, which is what TimePerEvent is for, or 0 if that is not known."""
    if work.files and work.first_event is None:
        # The events of some lumis of a file are only estimated when the job is cut.
        return record.events or work.events or 0
    # A generator's filter lowers the events that its job reports.
    return work.events or record.events or 0


def _count_attempt(amounts: Amounts, entry: Entry, cause: Cause | None) -> None:
    record = entry.record
    if cause is None:
        amounts[facts.AttemptResult(None, False, record.site, record.node)] += 1
    else:
        suspect = is_suspect(record, cause)
        # Nodes are many, so failures are told apart by node only where blame depends on it.
        amounts[facts.AttemptResult(cause, suspect, record.site, record.node if suspect else None)] += 1
        if cause is not Cause.STOPPED:
            amounts[facts.FailedEnding(record.end, record.exit_code, record.signal or None)] += 1
    if record.peak_rss_mb is not None:
        amounts[facts.PeakMemory(math.ceil(record.peak_rss_mb), cause is None)] += 1
    wall_s = record.wall_s
    if wall_s is not None and record.end != "not-started":
        amounts[facts.WallTime(round_to_digits(wall_s, 4))] += 1
        amounts[facts.SecondsRun(cause, record.site, entry.cores)] += round(wall_s)


def _places_of_failure(record: Attempt, cause: Cause) -> Iterator[Fact]:
    if is_suspect(record, cause):
        yield facts.SuspectJob(record.site, record.node)
        yield facts.SuspectJob(record.site, None)
    if cause in (Cause.INPUT, Cause.STAGE_OUT) and record.site:
        yield facts.TransferFailure(record.site)


class _Failure(NamedTuple):
    entry: Entry
    finding: Finding


def _facts_of_unsuccessful_job(job: Job, cause: Cause) -> Iterator[Fact]:
    last = job.last.record
    verdict = job.verdict
    if is_suspect(last, cause):
        yield facts.UnsuccessfulJob(verdict, cause, last.exit_code, last.signal or None, True, last.site, last.node)
    else:
        yield facts.UnsuccessfulJob(verdict, cause, last.exit_code, last.signal or None, False, None, None)

    # A later attempt that was lost or stopped takes nothing away from what an earlier one showed.
    failures = [_Failure(*pair) for pair in zip(job.entries, job.findings, strict=True)]
    failures = [failure for failure in failures if failure.finding.cause not in UNCHARGED]
    if not failures:
        return
    latest_cause = failures[-1].finding.cause
    if kills := _entries_with(failures, Cause.MEMORY):
        worst = max(kills, key=memory_needed)
        yield facts.MemoryKill(verdict, worst.limit_mb, memory_needed(worst), latest_cause is Cause.MEMORY)
    time_outs = [entry for entry in _entries_with(failures, Cause.TIME) if entry.record.exit_code != LUMI_TOO_LONG]
    if time_outs:
        yield _time_out_fact(job, time_outs)
    elif any(failure.finding.out_of_disk for failure in failures):
        yield facts.OutOfDisk(verdict)
    unreadable_at = {entry.record.site for entry in _entries_with(failures, Cause.INPUT)} - {None}
    if latest_cause is Cause.INPUT and len(unreadable_at) > 1:
        yield facts.UnreadableInput(verdict)


def _entries_with(failures: list[_Failure], cause: Cause) -> list[Entry]:
    return [failure.entry for failure in failures if failure.finding.cause is cause]


def _time_out_fact(job: Job, time_outs: list[Entry]) -> facts.TimeOut:
    work = job.work or Work()
    longest_s = max(entry.record.wall_s or 0 for entry in time_outs)
    time_per_event_s = None
    if longest_s and work.events:
        time_per_event_s = round_to_digits(longest_s / work.events, 3)
    return facts.TimeOut(job.verdict, work.events, lumi_count(work.lumis), len(work.files), time_per_event_s)


def memory_needed(killed: Entry) -> int:
    """Return the memory for a killed job's retry. Its peak is only a lower bound, so its limit counts too."""
    return up_to_hundred(max(1.3 * killed.limit_mb, 1.1 * (killed.record.peak_rss_mb or 0)))


def up_to_hundred(megabytes: float) -> int:
    """Round up to a whole number of 100 MB."""
    # 1.1 x 3000 is a hair over 3300 in floating point.
    return 100 * math.ceil(round(megabytes / 100, 9))


def round_to_digits(value: float, digits: int) -> float:
    """Round to significant digits, so that there are few different values to count."""
    return float(f"{value:.{digits}g}")
