"""What a task's tally says, for people."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import Any

import msgspec

from reqmgr.model.spec import Spec, Task
from reqmgr.recovery.blame import Blame
from reqmgr.recovery.exit_codes import Cause, meaning_of_code
from reqmgr.recovery.tally import Fact, Kind, Tally
from reqmgr.recovery.verdicts import Job, Verdict

_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "max": 100}
_MOST_BARS = 30
_MOST_EXIT_CODES = 50
_ENDINGS = {
    "exited": "it exited, but was not confirmed as a success",
    "signalled": "killed by a signal",
    "removed": "removed by the batch system or the agent",
    "lost": "contact was lost",
    "not-started": "it never started",
}


class Spread:
    """Values, each with how often it was seen."""

    def __init__(self, counts: Iterable[tuple[Fact, int]]) -> None:
        ordered = sorted((fact[0], count) for fact, count in counts)
        self._values: list[float] = [value for value, _ in ordered]
        self._running = list(accumulate(count for _, count in ordered))
        self.count: int = self._running[-1] if ordered else 0

    def percentile(self, percent: int) -> float:
        """By nearest rank, so always a value that was seen. There must be one."""
        return self._values[bisect_left(self._running, math.ceil(self.count * percent / 100))]

    def shown(self, limit: float | None) -> dict[str, Any]:
        points = {name: self.percentile(percent) if self.count else None for name, percent in _PERCENTILES.items()}
        return {"limit": limit, "count": self.count, **points}


def causes_of_jobs(tally: Tally, blame: Blame, verdicts: Collection[Verdict]) -> Counter[Cause]:
    causes: Counter[Cause] = Counter()
    for (verdict, cause, _, _, *place), jobs in tally[Kind.OPEN_JOB]:
        if verdict in verdicts:
            causes[blame.cause(cause, *place)] += jobs
    return causes


def task_summary(spec: Spec, task: Task, tally: Tally, blame: Blame, known_from_documents: int) -> dict[str, Any]:
    causes = causes_of_jobs(tally, blame, [Verdict.FAILED]) + Counter({Cause.UNKNOWN: known_from_documents})
    sites = _sites(tally, blame)
    return {
        "task": task.name,
        "type": task.type,
        "attempts": tally.total(Kind.ATTEMPT),
        "uncharged_attempts": sum(site["causes"].get(Cause.SITE, 0) for site in sites),
        "jobs": {
            "succeeded": tally.total(Kind.SUCCEEDED_JOB),
            "failed": causes.total(),
            "retrying": causes_of_jobs(tally, blame, [Verdict.RETRYING]).total(),
        },
        "causes": _by_count(causes),
        "exit_codes": _exit_codes(tally),
        "sites": sites,
        "memory_mb": Spread(tally[Kind.MEMORY]).shown(task.memory_limit_mb) | {"histogram": _histogram(tally, task)},
        "wall_s": Spread(tally[Kind.WALL]).shown(spec.soft_timeout_s),
        "time_per_event_s": Spread(tally[Kind.TIME_PER_EVENT]).shown(task.time_per_event_s),
    }


def _by_count(causes: Counter[Cause]) -> dict[str, int]:
    return {cause.value: count for cause, count in causes.most_common()}


def _exit_codes(tally: Tally) -> list[dict[str, Any]]:
    commonest = sorted(tally[Kind.ENDING], key=lambda counted: -counted[1])[:_MOST_EXIT_CODES]
    return [
        {"code": code, "signal": signal, "end": end, "attempts": count, "meaning": _meaning(end, code, signal)}
        for (end, code, signal), count in commonest
    ]


def _meaning(end: str, code: int | None, signal: int | None) -> str:
    if code:
        return meaning_of_code(code)
    return f"killed by signal {signal}" if signal else _ENDINGS[end]


def _sites(tally: Tally, blame: Blame) -> list[dict[str, Any]]:
    succeeded: Counter[str | None] = Counter()
    failed: dict[str | None, Counter[Cause]] = defaultdict(Counter)
    for (cause, suspect, site, node), count in tally[Kind.ATTEMPT]:
        if cause is None:
            succeeded[site] += count
        else:
            failed[site][blame.cause(cause, suspect, site, node)] += count
    nodes: dict[str | None, list[str]] = defaultdict(list)
    for site, node in blame.places:
        nodes[site] += [node] if node else []
    return [
        {
            "site": site,
            "succeeded": succeeded[site],
            "failed": failed[site].total(),
            "causes": _by_count(failed[site]),
            "blamed": (site, None) in blame.places,
            "blamed_nodes": sorted(nodes[site]),
        }
        for site in sorted({*succeeded, *failed}, key=lambda site: (-failed[site].total(), site or ""))
    ]


def _histogram(tally: Tally, task: Task) -> list[dict[str, int]]:
    """Bars of one round width that span the peaks and the limit. Each holds `from` up to, but not, `to`."""
    if not tally[Kind.MEMORY]:
        return []
    span = [int(task.memory_limit_mb), *(peak for (peak, _), _ in tally[Kind.MEMORY])]
    low, high = min(span), max(span)
    widths = (digit * 10**power for power in range(13) for digit in (1, 2, 5))
    width = next(width for width in widths if high // width - low // width < _MOST_BARS)
    bars = {
        bar: {"from": bar * width, "to": (bar + 1) * width, "succeeded": 0, "failed": 0}
        for bar in range(low // width, high // width + 1)
    }
    for (peak, succeeded), count in tally[Kind.MEMORY]:
        bars[peak // width]["succeeded" if succeeded else "failed"] += count
    return list(bars.values())


def job_report(job: Job, blame: Blame) -> dict[str, Any]:
    """The verdict first, then each attempt with its own finding."""
    attempts = []
    for entry, own in zip(job.entries, job.findings, strict=True):
        cause, why = blame.revised(entry.record, own)
        found = {"succeeded": cause is None, "cause": cause, "why": why, "charged": cause is not Cause.SITE}
        attempts.append(msgspec.structs.asdict(entry.record) | {"work": msgspec.to_builtins(entry.record.work)} | found)
    return {
        "verdict": job.verdict,
        "cause": attempts[job.deciding]["cause"],
        "task": job.last.record.task,
        "job": job.last.record.job,
        "charged": sum(attempt["charged"] for attempt in attempts),
        "work": msgspec.to_builtins(job.work),
        "attempts": attempts,
    }
