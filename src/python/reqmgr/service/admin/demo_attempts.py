"""Invented attempts for the demo: mostly successes, with memory kills, time-outs and one bad site."""

import math
import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from reqmgr.model.spec import Spec
from reqmgr.service.agents.attempts import report
from reqmgr.service.core.context import Service

_JOBS = 240
_LUMIS_PER_JOB = 4
_JOBS_PER_FILE = 5
# One job in this many meets each kind of trouble.
_STARTS_AT_BAD_SITE = 9
_IS_GIVEN_UP_AT_BAD_SITE = 45
_RUNS_OUT_OF_TIME = 70

# These are the fields of an attempt, or some of them, as an agent sends them.
Fields = dict[str, Any]


class _Run(NamedTuple):
    """How long an attempt ran, and how it ended."""

    wall_s: float
    ending: Fields


def add_demo_attempts(service: Service, name: str) -> None:
    """Report attempts for the first task of an assigned request. If it has several sites, the last is the bad one."""
    spec = service.load(name).spec
    chance = random.Random(0)
    attempts: list[Fields] = []
    for job in range(1, _JOBS + 1):
        attempts += _attempts_of_job(spec, job, chance)
    report(service, name, orjson.dumps(attempts))


def _attempts_of_job(spec: Spec, job: int, chance: random.Random) -> Iterator[Fields]:
    task = spec.top
    sites = spec.value("SiteWhitelist")
    work = _work_of_job(spec, job)
    common = {"agent": "demo", "task": task.name, "job": job, "work": work, "memory_limit_mb": task.memory_limit_mb}
    started = time.time() - 3 * 86400 + 300 * job
    number = 1
    if len(sites) > 1 and job % _STARTS_AT_BAD_SITE == 0:
        is_final = job % _IS_GIVEN_UP_AT_BAD_SITE == 0
        crash = {"end": "exited", "exit_code": 127, "started": started, "ended": started + 2, "final": is_final}
        yield common | crash | {"attempt": number, "site": sites[-1], "node": f"wn{job % 4:02}"}
        if is_final:
            return
        number += 1
        started += 900
    run = _run_job(spec, job, work["events"], chance)
    good_sites = sites[:-1] or sites
    place = {"site": chance.choice(good_sites), "node": f"wn{chance.randrange(10, 40)}"}
    times = {"started": started, "ended": started + round(run.wall_s), "cpu_s": round(0.9 * run.wall_s * task.cores)}
    yield common | place | times | {"attempt": number, "final": True} | run.ending


def _work_of_job(spec: Spec, job: int) -> Fields:
    splitting = spec.top.splitting
    events = splitting.get("events_per_job", 1000)
    lumis = _LUMIS_PER_JOB
    if "events_per_lumi" in splitting:
        lumis = math.ceil(events / splitting["events_per_lumi"])
    earlier_jobs = job - 1
    work = {"lumis": {"1": [[earlier_jobs * lumis + 1, job * lumis]]}, "events": events}
    if spec.top.generation:
        return work | {"first_event": earlier_jobs * events + 1}
    return work | {"files": [f"/store/data/demo/input-{earlier_jobs // _JOBS_PER_FILE:03}.root"]}


def _run_job(spec: Spec, job: int, events: int, chance: random.Random) -> _Run:
    limit_mb = spec.top.memory_limit_mb
    peak_mb = round(limit_mb * chance.gauss(0.84, 0.1))
    estimate_s = events * (spec.top.time_per_event_s or 1)
    wall_s = min(estimate_s * chance.gauss(0.6, 0.08), spec.soft_timeout_s - 1)
    if peak_mb >= limit_mb:
        kill = {"end": "removed", "exit_code": 50660, "reason": "memory limit exceeded"}
        return _Run(wall_s * chance.uniform(0.3, 0.9), kill | {"peak_rss_mb": min(peak_mb, round(1.05 * limit_mb))})
    if job % _RUNS_OUT_OF_TIME == 0:
        kill = {"end": "removed", "exit_code": 50664, "reason": "wall time limit exceeded"}
        return _Run(spec.soft_timeout_s, kill | {"peak_rss_mb": peak_mb})
    return _Run(wall_s, {"end": "exited", "exit_code": 0, "staged_out": True, "events": events, "peak_rss_mb": peak_mb})
