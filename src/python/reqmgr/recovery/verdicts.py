"""Whether an attempt succeeded and why not, from its own record alone, and from those each job's verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from reqmgr.model.attempt import Attempt, Entry, Work
from reqmgr.recovery.exit_codes import PERHAPS_MEMORY, Cause, cause_of_code, full_code, meaning_of_code

AT_ONCE_S = 5  # As in Arvados: too short for the job to have begun its own work.

_ABOUT_MEMORY = re.compile(r"memory|\b(rss|pss|oom|vsize)\b", re.IGNORECASE)
_ABOUT_VIRTUAL_SIZE = re.compile(r"virtual|vsize", re.IGNORECASE)
_ABOUT_TIME = re.compile(r"wall.?(time|clock)|time.?limit|run.?time|(execute|job) duration", re.IGNORECASE)


class Verdict(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRYING = "retrying"


class Finding(NamedTuple):
    cause: Cause | None  # None for a success.
    why: str


_SUCCESS = Finding(None, "a clean exit, with its output in place and the agent's final word")


def judge(entry: Entry) -> Finding:
    """The first error counts: a code or a signal comes before the output that it left missing."""
    record = entry.record
    if record.exit_code:
        return _by_exit_code(entry, record.exit_code)
    if record.end == "removed":
        return _by_removal(entry)
    if record.signal or record.end == "signalled":
        return _memory_if_reached(entry, f"killed by {f'signal {record.signal}' if record.signal else 'a signal'}")
    if record.end == "not-started":
        return Finding(Cause.SITE, "it never started, which says nothing about its size")
    if record.end == "lost":
        return Finding(Cause.SITE, "contact with it was lost before the agent had its result")
    if record.exit_code is None:
        return Finding(Cause.UNKNOWN, "it exited, but no exit code was reported")
    if entry.has_output and not record.staged_out:
        return Finding(Cause.STAGE_OUT, "a clean exit, but its output was not staged out")
    return _SUCCESS if record.final else Finding(Cause.UNKNOWN, "a clean exit, but without the agent's final word")


def _by_exit_code(entry: Entry, code: int) -> Finding:
    cause, what = cause_of_code(code), f"exit code {code}: {meaning_of_code(code)}"
    if cause is Cause.UNKNOWN and entry.record.end == "removed" and (removal := _by_removal(entry)).cause is not cause:
        return removal
    return _memory_if_reached(entry, what) if full_code(code) in PERHAPS_MEMORY else Finding(cause, what)


def _by_removal(entry: Entry) -> Finding:
    reason = entry.record.reason or ""
    if _ABOUT_MEMORY.search(reason):
        if entry.record.peak_rss_mb is None and not _ABOUT_VIRTUAL_SIZE.search(reason):
            return Finding(Cause.MEMORY, "removed for memory, with no measurement that says otherwise")
        return _memory_if_reached(entry, "removed for memory")
    if _ABOUT_TIME.search(reason):
        return Finding(Cause.TIME, "removed for running too long")
    return _memory_if_reached(entry, "removed")


def _memory_if_reached(entry: Entry, what: str) -> Finding:
    peak, limit = entry.record.peak_rss_mb, entry.limit_mb
    if peak is None:
        return Finding(Cause.UNKNOWN, f"{what}; its resident peak was not measured")
    if peak >= limit:
        return Finding(Cause.MEMORY, f"{what}; its resident peak of {peak:g} MB reached the limit of {limit:g} MB")
    return Finding(Cause.UNKNOWN, f"{what}; its resident peak of {peak:g} MB stayed under the limit of {limit:g} MB")


def is_suspect(record: Attempt, cause: Cause | None) -> bool:
    """Whether a failure may be the fault of where it ran. Memory and time have evidence of their own."""
    if cause in (None, Cause.MEMORY, Cause.TIME):
        return False
    return cause is Cause.SITE or ((wall := record.wall_s) is not None and wall < AT_ONCE_S)


@dataclass(slots=True)
class Job:
    entries: list[Entry]  # In the order in which they ran.
    findings: list[Finding]
    deciding: int  # The position of its success, or else of its last attempt.

    @classmethod
    def of(cls, entries: list[Entry]) -> "Job":
        findings = [judge(entry) for entry in entries]
        return cls(entries, findings, findings.index(_SUCCESS) if _SUCCESS in findings else len(entries) - 1)

    @property
    def last(self) -> Entry:
        return self.entries[self.deciding]

    @property
    def cause(self) -> Cause | None:
        """Before any place is blamed."""
        return self.findings[self.deciding].cause

    @property
    def verdict(self) -> Verdict:
        if self.cause is None:
            return Verdict.SUCCEEDED
        return Verdict.FAILED if self.last.record.final else Verdict.RETRYING

    @property
    def work(self) -> Work | None:
        return self.last.record.work or _work_of(self.entries)


def jobs_in(entries: Sequence[Entry]) -> list[Job]:
    """The attempts under one job's name are one job, unless agents gave that name to different work."""
    if len(entries) == 1:
        return [Job.of(list(entries))]
    by_agent: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.record.attempt):
        by_agent.setdefault(entry.record.agent, []).append(entry)
    timed = all(entry.record.started is not None for entry in entries)
    jobs: list[list[Entry]] = []
    for own in sorted(by_agent.values(), key=lambda own: _turn(own[0], timed)):
        same = next((job for job in jobs if _is_same_work(_work_of(job), _work_of(own))), None)
        if same:
            same += own
        else:
            jobs.append(own)
    return [Job.of(job) for job in jobs]


def _turn(first: Entry, timed: bool) -> tuple[float, float, str]:
    """An agent that takes a job over may count on from the last attempt, or start again from 1."""
    return first.record.attempt, (first.record.started or 0) if timed else first.received, first.record.agent


def _work_of(entries: Sequence[Entry]) -> Work | None:
    return next((entry.record.work for entry in reversed(entries) if entry.record.work), None)


def _is_same_work(one: Work | None, other: Work | None) -> bool:
    if one is None or other is None:
        return True
    return (set(one.files), one.lumis, one.first_event) == (set(other.files), other.lumis, other.first_event)
