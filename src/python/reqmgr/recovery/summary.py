"""This module reports on a task's jobs for people."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from typing import cast

import msgspec

from reqmgr.model.attempt import Attempt
from reqmgr.model.replies.generated import WholeAttemptJson
from reqmgr.model.replies.jobs import (
    AttemptRow,
    ExitCodeRow,
    HistogramBar,
    JobReport,
    JobVerdict,
    Percentiles,
    SiteRow,
    TaskSummary,
)
from reqmgr.model.spec import Spec, Task
from reqmgr.recovery.blame import Blame, Place
from reqmgr.recovery.exit_codes import Cause, meaning_of_code
from reqmgr.recovery.facts import AttemptResult, FailedEnding, PeakMemory, SucceededJob, UnsuccessfulJob, WallTime
from reqmgr.recovery.spread import Spread, times_per_event
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.usage import usage_of
from reqmgr.recovery.verdicts import UNCHARGED, Finding, Job, Verdict

_MOST_BARS = 30
_MOST_EXIT_CODES = 50
_ENDINGS = {
    "exited": "it exited, but was not confirmed as a success",
    "signalled": "killed by a signal",
    "removed": "removed by the batch system or the agent",
    "lost": "contact was lost",
    "not-started": "it never started",
}


def causes_of_jobs(tally: Tally, blame: Blame, verdicts: Collection[Verdict]) -> Counter[Cause]:
    """Count the jobs with these verdicts by cause. Jobs that an operator stopped are left out."""
    causes: Counter[Cause] = Counter()
    for job, jobs in tally[UnsuccessfulJob].items():
        if job.verdict in verdicts and job.cause is not Cause.STOPPED:
            causes[blame.cause(job.cause, job.suspect, job.site, job.node)] += jobs
    return causes


def count_stopped_jobs(tally: Tally, verdicts: Collection[Verdict] = tuple(Verdict)) -> int:
    """Count the jobs with these verdicts whose last attempt an operator stopped."""
    unsuccessful = tally[UnsuccessfulJob].items()
    return sum(jobs for job, jobs in unsuccessful if job.verdict in verdicts and job.cause is Cause.STOPPED)


def task_summary(spec: Spec, task: Task, tally: Tally, blame: Blame, known_from_documents: int) -> TaskSummary:
    """Summarise a task. `known_from_documents` is the number of failed jobs that only ACDC documents list."""
    causes = causes_of_jobs(tally, blame, [Verdict.FAILED]) + Counter({Cause.UNKNOWN: known_from_documents})
    core_hours = usage_of(spec, {task.name: tally}).total
    peaks = Spread((peak.peak_mb, attempts) for peak, attempts in tally[PeakMemory].items())
    wall_times = Spread((wall.seconds, attempts) for wall, attempts in tally[WallTime].items())
    return {
        "task": task.name,
        "type": task.type,
        "attempts": tally.total(AttemptResult),
        "uncharged_attempts": _count_uncharged_attempts(tally, blame),
        "jobs": {
            "succeeded": tally.total(SucceededJob),
            "failed": causes.total(),
            "retrying": causes_of_jobs(tally, blame, [Verdict.RETRYING]).total(),
        },
        "stopped_jobs": count_stopped_jobs(tally),
        "core_hours": round(core_hours.used, 3),
        "wasted_core_hours": round(core_hours.wasted, 3),
        "causes": _commonest_first(causes),
        "exit_codes": _exit_code_rows(tally),
        "sites": _site_rows(tally, blame),
        "memory_mb": {**percentiles(peaks, task.memory_limit_mb), "histogram": _histogram(tally, task)},
        "wall_s": percentiles(wall_times, spec.soft_timeout_s),
        "time_per_event_s": percentiles(times_per_event(tally), task.time_per_event_s),
    }


def percentiles(spread: Spread, limit: float | None) -> Percentiles:
    """Return the percentiles that a summary shows. They are None if nothing was measured."""

    def at(percent: int) -> float | None:
        return spread.percentile(percent) if spread.count else None

    return {"limit": limit, "count": spread.count, "p50": at(50), "p90": at(90), "p95": at(95), "max": at(100)}


def _count_uncharged_attempts(tally: Tally, blame: Blame) -> int:
    uncharged = 0
    for result, attempts in tally[AttemptResult].items():
        if result.cause and blame.cause(result.cause, result.suspect, result.site, result.node) in UNCHARGED:
            uncharged += attempts
    return uncharged


def _commonest_first(causes: Counter[Cause]) -> dict[str, int]:
    return {cause.value: number for cause, number in causes.most_common()}


def _exit_code_rows(tally: Tally) -> list[ExitCodeRow]:
    return [
        {
            "code": ending.exit_code,
            "signal": ending.signal,
            "end": ending.end,
            "attempts": attempts,
            "meaning": _describe(ending),
        }
        for ending, attempts in Counter(tally[FailedEnding]).most_common(_MOST_EXIT_CODES)
    ]


def _describe(ending: FailedEnding) -> str:
    if ending.exit_code:
        return meaning_of_code(ending.exit_code).description
    if ending.signal:
        return f"killed by signal {ending.signal}"
    return _ENDINGS[ending.end]


def _site_rows(tally: Tally, blame: Blame) -> list[SiteRow]:
    """Return a row for each site, starting with the one that had the most failures."""
    succeeded: Counter[str | None] = Counter()
    failed: defaultdict[str | None, Counter[Cause]] = defaultdict(Counter)
    for result, attempts in tally[AttemptResult].items():
        if result.cause is None:
            succeeded[result.site] += attempts
        elif result.cause is not Cause.STOPPED:
            cause = blame.cause(result.cause, result.suspect, result.site, result.node)
            failed[result.site][cause] += attempts

    blamed_nodes: defaultdict[str | None, list[str]] = defaultdict(list)
    for place in blame.places:
        if place.node:
            blamed_nodes[place.site].append(place.node)

    sites = sorted({*succeeded, *failed}, key=lambda site: (-failed[site].total(), site or ""))
    return [
        {
            "site": site,
            "succeeded": succeeded[site],
            "failed": failed[site].total(),
            "causes": _commonest_first(failed[site]),
            "blamed": Place(site) in blame.places,
            "blamed_nodes": sorted(blamed_nodes[site]),
        }
        for site in sites
    ]


def _histogram(tally: Tally, task: Task) -> list[HistogramBar]:
    """Return bars of one round width that span the peaks and the limit."""
    if not tally[PeakMemory]:
        return []
    sizes = [int(task.memory_limit_mb), *(peak.peak_mb for peak in tally[PeakMemory])]
    width = _bar_width(min(sizes), max(sizes))
    bars: dict[int, HistogramBar] = {}
    for number in range(min(sizes) // width, max(sizes) // width + 1):
        bars[number] = {"from": number * width, "to": (number + 1) * width, "succeeded": 0, "failed": 0}
    for peak, attempts in tally[PeakMemory].items():
        bar = bars[peak.peak_mb // width]
        if peak.succeeded:
            bar["succeeded"] += attempts
        else:
            bar["failed"] += attempts
    return list(bars.values())


def _bar_width(lowest: int, highest: int) -> int:
    """Return the first of 1, 2, 5, 10, 20 and so on that needs few enough bars."""
    widths: Iterator[int] = (digit * 10**power for power in count() for digit in (1, 2, 5))
    return next(width for width in widths if highest // width - lowest // width < _MOST_BARS)


def job_verdict(job: Job, blame: Blame) -> JobVerdict:
    """Report what became of a job, without its attempts."""
    return _verdict(job, _revised_findings(job, blame))


def job_report(job: Job, blame: Blame) -> JobReport:
    """Report a job's verdict, and then each attempt with its own finding."""
    findings = _revised_findings(job, blame)
    attempts = [_attempt_row(entry.record, finding) for entry, finding in zip(job.entries, findings, strict=True)]
    return {**_verdict(job, findings), "attempts": attempts}


def _revised_findings(job: Job, blame: Blame) -> list[Finding]:
    return [blame.revise(entry.record, finding) for entry, finding in zip(job.entries, job.findings, strict=True)]


def _verdict(job: Job, findings: list[Finding]) -> JobVerdict:
    return {
        "verdict": job.verdict,
        "cause": findings[job.deciding].cause,
        "task": job.last.record.task,
        "job": job.last.record.job,
        "charged": sum(finding.cause not in UNCHARGED for finding in findings),
        "work": msgspec.to_builtins(job.work),
    }


def _attempt_row(record: Attempt, finding: Finding) -> AttemptRow:
    return {
        **cast(WholeAttemptJson, msgspec.structs.asdict(record)),
        "work": msgspec.to_builtins(record.work),
        "succeeded": finding.cause is None,
        "cause": finding.cause,
        "why": finding.why,
        "charged": finding.cause not in UNCHARGED,
    }
