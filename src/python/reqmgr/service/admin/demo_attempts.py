"""This module invents the demo's attempts: mostly successes, with memory kills, time-outs, crashes and one bad site."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from reqmgr.model.attempt import Attempt, Work
from reqmgr.model.lumis import LumiSet
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType

AGENT = "demo-agent"
BAD_SITE = "T2_XX_Delta"
LUMIS_PER_JOB = 4

_JOBS_PER_FILE = 5
_JOBS_PER_MERGE = 4
_MERGE_S = 400
_STARTS_AT_BAD_SITE = 9  # One job in this many does.


@dataclass(frozen=True, slots=True)
class Troubles:
    """This says what goes wrong in a request's first task."""

    memory_share: float = 0.65  # A typical job uses this share of its limit, and one that reaches the limit is killed.
    times_out_every: int | None = None
    crashes_every: int | None = None


class _Output(NamedTuple):
    """This is the work that a job has delivered, and when."""

    work: Work
    ready_at: float


def split_input(spec: Spec, jobs: int) -> list[Work]:
    """Return the work of an original request's first jobs."""
    splitting = spec.top.splitting
    events = splitting.get("events_per_job", 1000)
    lumis = LUMIS_PER_JOB
    if spec.top.generation:
        lumis = math.ceil(events / splitting["events_per_lumi"])
    works = []
    for job in range(jobs):
        mask = {"1": [(job * lumis + 1, (job + 1) * lumis)]}
        if spec.top.generation:
            works.append(Work(lumis=mask, events=events, first_event=job * events + 1))
        else:
            file = f"/store/data/{spec.value('RequestString')}/input-{job // _JOBS_PER_FILE:03}.root"
            works.append(Work(files=(file,), lumis=mask, events=events))
    return works


class Simulation:
    """This class runs some work through all the tasks of a request, between two times."""

    def __init__(self, spec: Spec, troubles: Troubles, start: float, end: float) -> None:
        self._spec = spec
        self._troubles = troubles
        self._start = start
        self._end = end
        self._chance = random.Random(spec.value("RequestString"))
        self._sites = [site for site in spec.value("SiteWhitelist") if site != BAD_SITE]
        self._attempts: list[Attempt] = []

    def run(self, works: Sequence[Work]) -> list[Attempt]:
        """Return the attempts of the jobs that have this work, and of those that take their output further."""
        outputs = []
        for job, work in enumerate(works, start=1):
            ended = self._start + (self._end - self._start) * job / len(works)
            attempts = list(self._attempts_in_first_task(job, work, ended))
            self._attempts += attempts
            if attempts[-1].exit_code == 0:
                outputs.append(_Output(work, ended))
        self._run_children(self._spec.top, outputs)
        return self._attempts

    def _attempts_in_first_task(self, job: int, work: Work, ended: float) -> Iterator[Attempt]:
        success = self._success(self._spec.top, job, work, ended)
        assert success.started is not None
        if BAD_SITE in self._spec.value("SiteWhitelist") and job % _STARTS_AT_BAD_SITE == 0:
            failure = _fail(success, 10034, "the release is not installed")
            times = {"started": success.started - 2400, "ended": success.started - 600}
            yield msgspec.structs.replace(failure, site=BAD_SITE, final=False, peak_rss_mb=None, cpu_s=None, **times)
            success = msgspec.structs.replace(success, attempt=2)

        troubles = self._troubles
        limit_mb = self._spec.top.memory_limit_mb
        peak_mb = round(limit_mb * self._chance.gauss(troubles.memory_share, 0.08))
        outcome = msgspec.structs.replace(success, peak_rss_mb=min(peak_mb, round(1.05 * limit_mb)))
        if peak_mb >= limit_mb:
            yield msgspec.structs.replace(_fail(outcome, 50660, "memory limit exceeded"), end="removed")
        elif troubles.times_out_every and job % troubles.times_out_every == 0:
            failure = _fail(outcome, 50664, "wall time limit exceeded")
            yield msgspec.structs.replace(failure, end="removed", started=ended - self._spec.soft_timeout_s)
        elif troubles.crashes_every and job % troubles.crashes_every == 0:
            yield _fail(outcome, 8001, "an exception was thrown in a module")
        else:
            yield outcome

    def _run_children(self, parent: Task, inputs: Sequence[_Output]) -> None:
        for name in parent.children:
            task = self._spec.tasks[name]
            if task.type in HOUSEKEEPING:
                continue
            inputs_per_job = 1 if task.type in WORKERS else _JOBS_PER_MERGE
            outputs = []
            for job, first in enumerate(range(0, len(inputs), inputs_per_job), start=1):
                batch = inputs[first : first + inputs_per_job]
                work = Work(
                    files=(f"/store/unmerged/{self._spec.name}/{parent.name}/{job:04}.root",),
                    lumis=LumiSet.of(*(each.work.lumis for each in batch)).mask(),
                    events=sum(each.work.events or 0 for each in batch),
                )
                outputs.append(_Output(work, batch[-1].ready_at))
                self._attempts.append(self._success(task, job, work, batch[-1].ready_at))
            self._run_children(task, outputs)

    def _success(self, task: Task, job: int, work: Work, ended: float) -> Attempt:
        wall_s: float = _MERGE_S
        if task.type in WORKERS:
            estimate_s = (work.events or 0) * (task.time_per_event_s or 1)
            wall_s = round(estimate_s * self._chance.gauss(0.8, 0.06))
        return Attempt(
            agent=AGENT,
            task=task.name,
            job=str(job),
            attempt=1,
            end="exited",
            exit_code=0,
            staged_out=True,
            final=True,
            site=self._chance.choice(self._sites),
            node=f"wn{self._chance.randrange(10, 40)}",
            started=round(ended - wall_s),
            ended=round(ended),
            cpu_s=round(0.9 * wall_s * task.cores),
            memory_limit_mb=task.memory_limit_mb,
            peak_rss_mb=round(task.memory_limit_mb * self._chance.gauss(0.7, 0.05)),
            events=work.events,
            work=work,
            outputs=[self._merged_file(task, job, work)] if task.type is TaskType.MERGE else None,
        )

    def _merged_file(self, merge: Task, job: int, work: Work) -> dict[str, Any]:
        lfn = f"{merge.outputs[0].lfn_base}/{self._spec.name}-{job:04}.root"
        return {"lfn": lfn, "events": work.events, "lumis": work.lumis}


def _fail(attempt: Attempt, exit_code: int, reason: str) -> Attempt:
    return msgspec.structs.replace(
        attempt, exit_code=exit_code, reason=reason, staged_out=False, events=None, outputs=None
    )
