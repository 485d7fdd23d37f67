"""The jobs of one request, from their start to their records. Nothing here needs the service to be up.

Each attempt has a folder. Its description is written there before it starts and its record when it has ended, so an
agent that restarts finds every attempt that the service has not heard of.
"""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from reqmgr.agent import disk
from reqmgr.agent.backend import Backend, Ending
from reqmgr.agent.description import Description, describe, from_spec, obstacle
from reqmgr.agent.errors import Outage, Unrunnable
from reqmgr.agent.inputs import Spec, later_input
from reqmgr.agent.nodes import Nodes
from reqmgr.agent.results import Record, cause_of, record_of, remove_outputs
from reqmgr.agent.settings import AgentSettings
from reqmgr.agent.task_run import Job, TaskRun, is_run
from reqmgr.model.spec import WORKERS
from reqmgr.model.status import FORCED
from reqmgr.recovery.exit_codes import Cause

MOST_UNCHARGED = 10
_RECORD = ".record"
_RETRY_CANNOT_HELP = (Cause.MEMORY, Cause.TIME, Cause.PAYLOAD)


@dataclass(frozen=True)
class AgentContext:
    """What the requests of one agent share."""

    settings: AgentSettings
    backend: Backend
    nodes: Nodes


@dataclass
class _Attempt:
    task: TaskRun
    job: Job
    description: Description
    is_stopped: bool = False


class Jobs:
    def __init__(self, shop: AgentContext, folder: Path, spec: Spec, reported: Iterable[dict[str, Any]]) -> None:
        """`reported` are the jobs that the service knows of."""
        self._shop, self._folder, self.spec = shop, folder, spec
        self.tasks = {task["name"]: TaskRun(task) for task in spec["tasks"] if is_run(task)}
        self.active: dict[Path, _Attempt] = {}
        self.unsent: list[Record] = []
        self.halt: str | None = None  # Why nothing more may run.
        self._amended_for: object = None
        for known in (each for each in reported if each["task"] in self.tasks):
            task = self.tasks[known["task"]]
            job = task.recall(known["job"], known["work"] or {})
            job.charged_before = known["charged"]
            task.ended(job, known["last_attempt"], known["verdict"] == "succeeded")
        self._adopt()

    @property
    def first(self) -> TaskRun:
        return next(iter(self.tasks.values()))

    @property
    def is_done(self) -> bool:
        return not self.active and bool(self.halt or all(task.is_done for task in self.tasks.values()))

    def follow(self, spec: Spec) -> None:
        self.spec = spec
        for task in spec["tasks"]:
            if task["name"] in self.tasks:
                self.tasks[task["name"]].follow(task)

    def tend(self) -> None:
        """Take the results of attempts that have ended, and bring the others in line with the spec."""
        backend = self._shop.backend
        for folder, attempt in list(self.active.items()):
            if ending := backend.ending(folder):
                self._finish(folder, attempt, ending)
                del self.active[folder]
            elif not attempt.is_stopped and (reason := self._why_stopped(attempt.task)):
                backend.stop(folder, reason)
                attempt.is_stopped = True
        if not self.halt:
            self._amend_queued()
            self._open_tasks()

    def startable(self) -> Iterable[TaskRun]:
        """The tasks that may start jobs."""
        return (task for task in self.tasks.values() if task.is_open and not self._why_stopped(task))

    def start(self, task: TaskRun, job: Job) -> None:
        folder, attempt = self._prepare(task, job)
        if found := obstacle(attempt.description, self._shop.settings.site):
            self._never_start(folder, attempt, exit_code=found[0], reason=found[1])
            return
        folder.mkdir(parents=True, exist_ok=True)
        disk.save(folder / disk.DESCRIPTION, attempt.description)
        try:
            self._shop.backend.start(folder, attempt.description)
        except Unrunnable as error:
            self._never_start(folder, attempt, reason=str(error))
        except Outage:
            shutil.rmtree(folder)
            task.put_back(job)
            raise
        else:
            task.started(job)
            self.active[folder] = attempt

    def withdraw_queued(self, reason: str) -> None:
        for folder in self.active:
            self._withdraw(folder, reason)

    def clean_up(self) -> None:
        """What the cleanup tasks stand for: delete each unmerged file that all its readers are done with."""
        for cleanup in (task for task in self.spec["tasks"] if task["type"] == "Cleanup"):
            siblings = [task for task in self.tasks.values() if task.task["parent"] == cleanup["parent"]]
            failed = (job for task in siblings for job in task.jobs.values() if job.state != "succeeded")
            still_needed = {lfn for job in failed for lfn in job.work.get("files", ())}
            read = {lfn for task in siblings for lfn in task.files} - still_needed
            outputs = self.tasks[cleanup["parent"]].outputs
            # By module alone: as in ReqMgr2, a StepChain's cleanups all name the first step.
            spent = [each for each in outputs if each["module"] == cleanup["input"]["module"] and each["lfn"] in read]
            remove_outputs(spent, self._shop.settings.storage)

    def _adopt(self) -> None:
        found = ((path.parent, disk.load(path)) for path in self._folder.glob(f"*/*/{disk.DESCRIPTION}"))
        for folder, description in sorted(found, key=lambda pair: pair[1]["attempt"]):
            task = self.tasks[description["task"]]
            job = task.recall(description["job"], description["work"])
            if description["attempt"] <= job.attempts:
                continue
            if record := disk.load(folder / _RECORD):
                cause = cause_of(record)
                job.charged_before += cause is not Cause.SITE
                task.ended(job, record, succeeded=cause is None)
                self.unsent.append(record)
            else:
                task.started(job)
                self.active[folder] = _Attempt(task, job, description)

    def _why_stopped(self, task: TaskRun) -> str | None:
        """Under force-complete, what has been made so far is still merged and harvested."""
        is_forced = self.spec["status"] in FORCED and task.task["type"] in WORKERS
        return self.halt or ("the request was force-completed" if is_forced else None)

    def _open_tasks(self) -> None:
        for task in self.tasks.values():
            parent = self.tasks.get(task.task["parent"])
            if parent and parent.is_done and not task.is_open:
                task.open(later_input(self.spec, task.task, parent.outputs))
            # Work that is given up is reported, so that it shows as missing and can be recovered.
            while task.is_open and (reason := self._why_stopped(task)) and (job := task.next_job()):
                self._never_start(*self._prepare(task, job), reason=reason)

    def _amend_queued(self) -> None:
        resting = self._shop.nodes.resting()
        if self._amended_for == (wanted := (self.spec["generation"], resting)):
            return
        for folder, attempt in list(self.active.items()):
            before = attempt.description
            after = before | from_spec(self.spec, attempt.task.task, attempt.job.work) | {"resting_nodes": resting}
            if after == before or not self._shop.backend.is_queued(folder):
                continue
            try:
                if found := obstacle(after, self._shop.settings.site):
                    raise Unrunnable(found[1])
                if self._shop.backend.amend(folder, before, after):
                    disk.save(folder / disk.DESCRIPTION, after)
                    attempt.description = after
            except Unrunnable as error:
                self._withdraw(folder, str(error))
        self._amended_for = wanted

    def _withdraw(self, folder: Path, reason: str) -> None:
        if self._shop.backend.is_queued(folder):
            self._shop.backend.stop(folder, reason)

    def _prepare(self, task: TaskRun, job: Job) -> tuple[Path, _Attempt]:
        inputs = (task.files[lfn] for lfn in job.work.get("files", ()) if lfn in task.files)
        description = describe(self.spec, task.task, job.id, job.attempts + 1, job.work, inputs)
        description["resting_nodes"] = self._shop.nodes.resting()
        folder = self._folder / _safe(task.task["name"]) / _safe(f"{job.id}.{job.attempts + 1}")
        return folder, _Attempt(task, job, description)

    def _never_start(self, folder: Path, attempt: _Attempt, **why: Any) -> None:
        """After a crash the same would be decided again, so the record needs no place on disk."""
        ending = {"end": "not-started", "phase": "submit", "final": True, **why}
        record = record_of(folder, attempt.description, ending, self._shop.settings)
        shutil.rmtree(record.pop("log"), ignore_errors=True)
        attempt.task.ended(attempt.job, record, succeeded=False)
        self.unsent.append(record)

    def _finish(self, folder: Path, attempt: _Attempt, ending: Ending) -> None:
        task, job = attempt.task, attempt.job
        record = record_of(folder, attempt.description, ending, self._shop.settings)
        cause = cause_of(record)
        if cause is None:
            self._shop.nodes.succeeded(record.get("node", ""))
        elif not self._why_stopped(task):
            job.failures.append(self._shop.nodes.failed(job, record, cause, task.good_nodes))
        record["final"] = cause is None or bool(self._why_stopped(task)) or not self._may_retry(attempt, cause)
        disk.save(folder / _RECORD, record)
        task.ended(job, record, succeeded=cause is None)
        self.unsent.append(record)

    def _may_retry(self, attempt: _Attempt, cause: Cause) -> bool:
        job, most = attempt.job, self._shop.settings.max_attempts
        if job.charged >= most or job.attempts + 1 >= most + MOST_UNCHARGED:
            return False
        is_raised = attempt.task.task["memory_limit_mb"] > attempt.description["needs"]["memory_limit_mb"]
        return cause not in _RETRY_CANNOT_HELP or (cause is Cause.MEMORY and is_raised)


def _safe(name: str) -> str:
    return quote(name, safe="").lstrip(".") or "_"
