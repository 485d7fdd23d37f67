"""Each attempt is judged from its own record alone, and a job's verdict follows from its attempts."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from reqmgr.model.attempt import Attempt, Entry, Work
from reqmgr.recovery.exit_codes import OUT_OF_DISK, PERHAPS_MEMORY, Cause, full_code, meaning_of_code

AT_ONCE_S = 5  # As in Arvados, this is too short for a job to have begun its own work.
UNCHARGED = frozenset({Cause.SITE, Cause.STOPPED})  # An attempt with one of these causes says nothing about its job.

# These patterns read the reasons that batch systems and agents give.
_ABOUT_MEMORY = re.compile(r"memory|\b(rss|pss|oom|vsize)\b", re.IGNORECASE)
_ABOUT_VIRTUAL_SIZE = re.compile(r"virtual|vsize", re.IGNORECASE)
_ABOUT_TIME = re.compile(r"wall.?(time|clock)|time.?limit|run.?time|(execute|job) duration", re.IGNORECASE)
_ABOUT_DISK = re.compile(r"(\b|_|request)disk", re.IGNORECASE)
_ABOUT_AN_OPERATOR = re.compile(
    r"via condor_rm|\bby (an? |the )?(operator|user)\b|\brequest (is |was )?(aborted|force-complete|rejected)",
    re.IGNORECASE,
)


class Verdict(StrEnum):
    """A verdict says what has become of a job."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRYING = "retrying"


class Finding(NamedTuple):
    """A finding says why one attempt did not succeed. A success has no cause."""

    cause: Cause | None
    why: str
    out_of_disk: bool = False


_SUCCESS = Finding(None, "a clean exit, with its output in place and the agent's final word")
_STOPPED = Finding(Cause.STOPPED, "an operator stopped it, which is no failure of the job or the site")


def judge(entry: Entry) -> Finding:
    """Say whether an attempt succeeded, and why not."""
    finding = _judge_ending(entry)
    # A job that an operator's stop reached too late keeps its success, or the failure that it had of its own.
    if finding.cause in (Cause.SITE, Cause.UNKNOWN, Cause.STAGE_OUT) and _was_stopped(entry.record):
        return _STOPPED
    return finding


def _was_stopped(record: Attempt) -> bool:
    if record.stopped:
        return True
    return record.end != "exited" and _ABOUT_AN_OPERATOR.search(record.reason or "") is not None


def _judge_ending(entry: Entry) -> Finding:
    """Go by the first error: an exit code or a signal comes before the output that it left missing."""
    record = entry.record
    if record.exit_code:
        return _judge_exit_code(entry, record.exit_code)
    if record.end == "removed":
        return _judge_removal(entry)
    if record.signal:
        return _judge_by_peak(entry, f"killed by signal {record.signal}")
    if record.end == "signalled":
        return _judge_by_peak(entry, "killed by a signal")
    if record.end == "not-started":
        return Finding(Cause.SITE, "it never started, which says nothing about its size")
    if record.end == "lost":
        return Finding(Cause.SITE, "contact with it was lost before the agent had its result")
    if record.exit_code is None:
        return Finding(Cause.UNKNOWN, "it exited, but no exit code was reported")
    if entry.has_output and not record.staged_out:
        return Finding(Cause.STAGE_OUT, "a clean exit, but its output was not staged out")
    if not record.final:
        return Finding(Cause.UNKNOWN, "a clean exit, but without the agent's final word")
    return _SUCCESS


def _judge_exit_code(entry: Entry, code: int) -> Finding:
    cause, description = meaning_of_code(code)
    what = f"exit code {code}: {description}"
    if code == OUT_OF_DISK:
        return Finding(cause, what, out_of_disk=True)
    if cause is Cause.UNKNOWN and entry.record.end == "removed":
        removal = _judge_removal(entry)
        if removal.cause is not Cause.UNKNOWN or removal.out_of_disk:
            return removal
    if full_code(code) in PERHAPS_MEMORY:
        return _judge_by_peak(entry, what, otherwise=cause)
    return Finding(cause, what)


def _judge_removal(entry: Entry) -> Finding:
    reason = entry.record.reason or ""
    if _ABOUT_MEMORY.search(reason):
        if entry.record.peak_rss_mb is None and not _ABOUT_VIRTUAL_SIZE.search(reason):
            return Finding(Cause.MEMORY, "removed for memory, with no measurement that says otherwise")
        return _judge_by_peak(entry, "removed for memory")
    if _ABOUT_TIME.search(reason):
        return Finding(Cause.TIME, "removed for running too long")
    if _ABOUT_DISK.search(reason):
        return Finding(Cause.UNKNOWN, "removed for using too much disk", out_of_disk=True)
    return _judge_by_peak(entry, "removed")


def _judge_by_peak(entry: Entry, what: str, otherwise: Cause = Cause.UNKNOWN) -> Finding:
    """Put a kill down to memory only if the attempt's resident peak reached its limit."""
    peak = entry.record.peak_rss_mb
    limit = entry.limit_mb
    if peak is None:
        return Finding(otherwise, f"{what}; its resident peak was not measured")
    if peak >= limit:
        return Finding(Cause.MEMORY, f"{what}; its resident peak of {peak:g} MB reached the limit of {limit:g} MB")
    return Finding(otherwise, f"{what}; its resident peak of {peak:g} MB stayed under the limit of {limit:g} MB")


def is_suspect(record: Attempt, cause: Cause | None) -> bool:
    """Say whether a failure may be the fault of the node or the site where it ran."""
    if cause in (None, Cause.MEMORY, Cause.TIME, Cause.STOPPED):
        return False
    if cause is Cause.SITE:
        return True
    return record.wall_s is not None and record.wall_s < AT_ONCE_S


@dataclass(slots=True)
class Job:
    """A job has its attempts in the order in which they ran, and a finding for each."""

    entries: list[Entry]
    findings: list[Finding]
    deciding: int  # This is the position of its success, or else of its last attempt.

    @classmethod
    def of(cls, entries: list[Entry]) -> "Job":
        """Judge the attempts of one job, which must be in the order in which they ran."""
        findings = [judge(entry) for entry in entries]
        if _SUCCESS in findings:
            return cls(entries, findings, findings.index(_SUCCESS))
        return cls(entries, findings, len(entries) - 1)

    @property
    def last(self) -> Entry:
        """Return the attempt that decides the verdict."""
        return self.entries[self.deciding]

    @property
    def cause(self) -> Cause | None:
        """Return the cause of the deciding attempt, before any site or node is blamed."""
        return self.findings[self.deciding].cause

    @property
    def verdict(self) -> Verdict:
        """Return whether the job has succeeded, has failed for good, or may still be retried."""
        if self.cause is None:
            return Verdict.SUCCEEDED
        return Verdict.FAILED if self.last.record.final else Verdict.RETRYING

    @property
    def work(self) -> Work | None:
        """Return the job's work, if any of its attempts lists it."""
        return self.last.record.work or _latest_work(self.entries)


def jobs_in(entries: Sequence[Entry]) -> list[Job]:
    """Judge the attempts under one job name. They are one job, unless agents gave that name to different work."""
    if len(entries) == 1:
        return [Job.of(list(entries))]
    if not entries:
        return []
    jobs: list[list[Entry]] = [[]]
    by_work: dict[Hashable, list[Entry]] = {}
    for of_one_agent in _group_by_agent(entries):
        job = jobs[0]  # Attempts that list no work go to the first job, and so do the first that list any.
        if work := _latest_work(of_one_agent):
            identity = _identity_of(work)
            if by_work and identity not in by_work:
                job = []
                jobs.append(job)
            job = by_work.setdefault(identity, job)
        job.extend(of_one_agent)
    return [Job.of(job) for job in jobs]


def _group_by_agent(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Return each agent's attempts, with the agents in the order in which they had the job."""
    by_agent: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.record.attempt):
        by_agent[entry.record.agent].append(entry)
    all_have_times = all(entry.record.started is not None for entry in entries)

    def order(of_one_agent: list[Entry]) -> tuple[int, float | None, str]:
        # An agent that takes a job over may count on from the last attempt, or start again from 1.
        first = of_one_agent[0]
        when = first.record.started if all_have_times else first.received
        return first.record.attempt, when, first.record.agent

    return sorted(by_agent.values(), key=order)


def _latest_work(entries: Sequence[Entry]) -> Work | None:
    for entry in reversed(entries):
        if entry.record.work:
            return entry.record.work
    return None


def _identity_of(work: Work) -> Hashable:
    """Return a value that is equal for the same work, whatever the order of its files and runs."""
    lumis = frozenset((run, tuple(ranges)) for run, ranges in work.lumis.items())
    return frozenset(work.files), lumis, work.first_event
