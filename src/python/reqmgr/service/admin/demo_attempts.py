"""Invented attempts for the demo: mostly successes, with memory kills, time-outs and one bad site."""

import random
import time
from collections.abc import Iterator
from typing import Any

import orjson

from reqmgr.model.spec import Spec
from reqmgr.service.agents.attempts import report
from reqmgr.service.core.context import Service

_JOBS = 240
_LUMIS_PER_JOB = 4


def add_demo_attempts(service: Service, name: str) -> None:
    """To the first task of an assigned request. The last of its sites is the bad one, if it has several."""
    spec, chance = service.load(name).spec, random.Random(0)
    attempts = [attempt for job in range(1, _JOBS + 1) for attempt in _attempts(spec, job, chance)]
    report(service, name, orjson.dumps(attempts))


def _attempts(spec: Spec, job: int, chance: random.Random) -> Iterator[dict[str, Any]]:
    task, sites = spec.top, spec.value("SiteWhitelist")
    work = _work(spec, job)
    started = time.time() - 3 * 86400 + 300 * job
    common = {"agent": "demo", "task": task.name, "job": job, "work": work, "memory_limit_mb": task.memory_limit_mb}
    number = 1
    if len(sites) > 1 and job % 9 == 0:
        crash = {"end": "exited", "exit_code": 127, "started": started, "ended": started + 2, "final": job % 45 == 0}
        yield common | crash | {"attempt": number, "site": sites[-1], "node": f"wn{job % 4:02}"}
        if crash["final"]:
            return
        number, started = 2, started + 900
    wall_s, outcome = _outcome(spec, job, work["events"], chance)
    place = {"site": chance.choice(sites[:-1] or sites), "node": f"wn{chance.randrange(10, 40)}"}
    times = {"started": started, "ended": started + round(wall_s), "cpu_s": round(0.9 * wall_s * task.cores)}
    yield common | place | times | {"attempt": number, "final": True} | outcome


def _work(spec: Spec, job: int) -> dict[str, Any]:
    splitting = spec.top.splitting
    events = splitting.get("events_per_job", 1000)
    lumis = -(-events // splitting["events_per_lumi"]) if "events_per_lumi" in splitting else _LUMIS_PER_JOB
    work = {"lumis": {"1": [[(job - 1) * lumis + 1, job * lumis]]}, "events": events}
    if spec.top.generation:
        return work | {"first_event": (job - 1) * events + 1}
    return work | {"files": [f"/store/data/demo/input-{(job - 1) // 5:03}.root"]}


def _outcome(spec: Spec, job: int, events: int, chance: random.Random) -> tuple[float, dict[str, Any]]:
    limit = spec.top.memory_limit_mb
    peak = round(limit * chance.gauss(0.84, 0.1))
    wall_s = min(events * (spec.top.time_per_event_s or 1) * chance.gauss(0.6, 0.08), spec.soft_timeout_s - 1)
    if peak >= limit:
        kill = {"end": "removed", "exit_code": 50660, "reason": "memory limit exceeded"}
        return wall_s * chance.uniform(0.3, 0.9), kill | {"peak_rss_mb": min(peak, round(1.05 * limit))}
    if job % 70 == 0:
        kill = {"end": "removed", "exit_code": 50664, "reason": "wall time limit exceeded"}
        return spec.soft_timeout_s, kill | {"peak_rss_mb": peak}
    return wall_s, {"end": "exited", "exit_code": 0, "staged_out": True, "events": events, "peak_rss_mb": peak}
