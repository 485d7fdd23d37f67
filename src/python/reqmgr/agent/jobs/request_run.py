"""This module takes the jobs of one request from their start to their records. It works while the service is down.

Each attempt has a folder. Its description is written there before it starts and its record when it has ended, so an
agent that restarts finds every attempt that the service has not heard of.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from reqmgr.agent import disk
from reqmgr.agent.backends.interface import Backend, Ending
from reqmgr.agent.errors import Outage, Unrunnable
from reqmgr.agent.inputs.family import LastAttempt, ReportedJob
from reqmgr.agent.inputs.finding import later_input
from reqmgr.agent.jobs import describing
from reqmgr.agent.jobs.describing import Restrictions
from reqmgr.agent.jobs.description import Description
from reqmgr.agent.jobs.nodes import Nodes
from reqmgr.agent.jobs.results import cause_of, make_record
from reqmgr.agent.jobs.task_run import Job, State, TaskRun, next_retry_memory_mb, runs_jobs
from reqmgr.agent.settings import AgentSettings
from reqmgr.model.attempt import Attempt, Work
from reqmgr.model.published import PublishedSpec
from reqmgr.model.sites import SiteLists
from reqmgr.model.spec import WORKERS
from reqmgr.model.status import FORCED
from reqmgr.recovery.exit_codes import LUMI_TOO_LONG, OUT_OF_DISK, Cause
from reqmgr.recovery.verdicts import UNCHARGED, Verdict

# An attempt is "charged" if it counts towards max_attempts. One that a site or an operator ended is not, and a job may
# have this many attempts more for such reasons.
MOST_UNCHARGED = 10

_RECORD = ".record"
_STATES = {Verdict.SUCCEEDED: State.SUCCEEDED, Verdict.FAILED: State.FAILED, Verdict.RETRYING: State.WAITING}


@dataclass(frozen=True)
class AgentContext:
    """This is what the requests of one agent share."""

    settings: AgentSettings
    backend: Backend
    nodes: Nodes


@dataclass
class ActiveAttempt:
    """This is an attempt that the backend has queued or is running."""

    folder: Path
    task_run: TaskRun
    job: Job
    description: Description
    was_stopped: bool = False


class RequestRun:
    """This class starts, stops and amends the jobs of one request, and keeps their records until they are reported."""

    def __init__(self, context: AgentContext, folder: Path, spec: PublishedSpec, reported: list[ReportedJob]) -> None:
        """Go on from the jobs that the service knows, and from the attempts in the folder."""
        self._settings = context.settings
        self._backend = context.backend
        self._nodes = context.nodes
        self._folder = folder
        self.spec = spec
        self.task_runs = {task.name: TaskRun(task) for task in spec.tasks if runs_jobs(task)}
        self.active: dict[Path, ActiveAttempt] = {}
        self.unreported: list[Attempt] = []
        self.halt_reason: str | None = None  # Once this is set, all jobs are stopped and none is started.
        self.hold_reason: str | None = None  # While this is set, running jobs go on and no other starts.
        self.held_sites: tuple[str, ...] = ()
        self._amended_generation: int | None = None  # Queued jobs match the spec with this `generation`.
        self._amended_restrictions = Restrictions()
        for job in reported:
            self._restore_reported_job(job)
        self._adopt_folders()

    @property
    def first(self) -> TaskRun:
        """Return the run of the request's first task."""
        return next(iter(self.task_runs.values()))

    @property
    def is_done(self) -> bool:
        """Return whether no job is running and none will be started."""
        if self.active:
            return False
        return bool(self.halt_reason) or all(task_run.is_done for task_run in self.task_runs.values())

    @property
    def is_held(self) -> bool:
        """Return whether a hold on the request, or on all its sites here, keeps its jobs from starting."""
        return bool(self.hold_reason) or describing.are_all_sites_held(self.spec, self._settings, self.held_sites)

    @property
    def belongs_elsewhere(self) -> bool:
        """Return whether only this agent's sites are held, so that the request could go on at another."""
        lists = SiteLists(self.spec.sites.whitelist, self.spec.sites.blacklist)
        return self.is_held and not self.hold_reason and not lists.allow_only(self.held_sites)

    @property
    def has_jobs_waiting_for_room(self) -> bool:
        """Return whether a job could start if the backend had room."""
        return bool(self.startable())

    @property
    def is_idle(self) -> bool:
        """Return whether no job is running, none could start, and no task is about to get its input."""
        return not (self.active or self.is_held or self.startable() or self._tasks_to_open())

    @property
    def obstacle(self) -> str | None:
        """Return why this agent cannot run some of the request's jobs, or None if nothing has shown that."""
        return next((task_run.obstacle for task_run in self.task_runs.values() if task_run.obstacle), None)

    def follow(self, spec: PublishedSpec) -> None:
        """Take a newer spec of the request. After a change, the jobs that could not be run get another chance."""
        has_changed = spec.generation != self.spec.generation or spec.status != self.spec.status
        self.spec = spec
        for task in spec.tasks:
            if task_run := self.task_runs.get(task.name):
                task_run.follow(task)
                if has_changed:
                    task_run.clear_obstacle()

    def check_jobs(self) -> None:
        """Take the results of attempts that have ended, and bring the others in line with the spec."""
        for attempt in list(self.active.values()):
            if ending := self._backend.ending(attempt.folder):
                self._finish(attempt, ending)
            elif not attempt.was_stopped and (reason := self._why_stopped(attempt.task_run)):
                self._backend.stop(attempt.folder, reason)
                attempt.was_stopped = True
        if not self.halt_reason:
            self._amend_queued()
            self._open_tasks()
            self._give_up_stopped_work()

    def startable(self) -> list[TaskRun]:
        """Return the tasks that may start jobs."""
        if self.is_held:
            return []
        with_jobs = [task_run for task_run in self.task_runs.values() if task_run.next_memory_limit_mb() is not None]
        return [task_run for task_run in with_jobs if not self._why_stopped(task_run)]

    def jobs_taking_room(self) -> list[Description]:
        """Return the attempts that take up room. Those that a hold keeps in the queue do not."""
        return [attempt.description for attempt in self.active.values() if not attempt.description.is_held]

    def start_next(self, task_run: TaskRun, free_gpu: str | None) -> Description | None:
        """Start a task's next job and return it, or return None if it turns out that it cannot be started."""
        if reason := describing.why_task_cannot_run(self.spec, task_run.task, self._settings):
            task_run.block(reason)
            return None
        job = task_run.take_job()
        assert job
        attempt = self._prepare(task_run, job)
        if attempt.description.needs.gpus:
            attempt.description = replace(attempt.description, gpu_device=free_gpu)
        if reason := describing.why_input_is_out_of_reach(attempt.description, self._settings):
            task_run.set_aside(job, reason)
            return None
        if reason := describing.why_lumi_is_too_long(attempt.description):
            self._give_up(attempt, Ending(end="not-started", exit_code=LUMI_TOO_LONG, reason=reason))
            return None
        try:
            self._submit(attempt)
        except Unrunnable as error:
            task_run.block(str(error))
            return None
        return attempt.description

    def withdraw_queued(self, reason: str) -> None:
        """Take back every job that has not started. Each is reported as not started, and can be run later."""
        for folder in self.active:
            if self._backend.is_queued(folder):
                self._backend.stop(folder, reason)

    def _restore_reported_job(self, reported: ReportedJob) -> None:
        if task_run := self.task_runs.get(reported.task):
            job = task_run.job_for(reported.job, reported.work or Work())
            job.charged_before = reported.charged
            task_run.note_end(job, reported.last_attempt, _STATES[reported.verdict])

    def _adopt_folders(self) -> None:
        """Take up the attempts that an earlier run of the agent started and did not report."""
        descriptions = {}
        for path in self._folder.glob(f"*/*/{disk.DESCRIPTION}"):
            if description := disk.load(path, Description):
                descriptions[path.parent] = description
        for folder, description in sorted(descriptions.items(), key=lambda item: item[1].attempt):
            task_run = self.task_runs[description.task]
            job = task_run.job_for(description.job, description.work)
            if description.attempt <= job.attempts:
                continue
            if record := disk.load(folder / _RECORD, Attempt):
                if cause_of(record) not in UNCHARGED:
                    job.charged_before += 1
                self._keep_record(task_run, job, record)
            else:
                task_run.note_start(job)
                self.active[folder] = ActiveAttempt(folder, task_run, job, description)

    def _why_stopped(self, task_run: TaskRun) -> str | None:
        """Return why a task may run no jobs. Under force-complete, what has been made is still merged and harvested."""
        if self.halt_reason:
            return self.halt_reason
        if self.spec.status in FORCED and task_run.task.type in WORKERS:
            return "the request was force-completed"
        return None

    def _tasks_to_open(self) -> list[TaskRun]:
        """Return the tasks that have no input yet, although the task before them has finished."""
        found = []
        for parent in self.task_runs.values():
            if parent.is_done:
                children = [self.task_runs[name] for name in parent.task.children if name in self.task_runs]
                found += [child for child in children if not child.is_open]
        return found

    def _open_tasks(self) -> None:
        """Give each task its input, which is the output of the task before it, once that one has finished."""
        while task_runs := self._tasks_to_open():
            for task_run in task_runs:
                assert task_run.task.parent
                task_run.open(later_input(self.spec, task_run.task, self.task_runs[task_run.task.parent].outputs))

    def _give_up_stopped_work(self) -> None:
        """Report the jobs that a force-complete keeps from starting, so that their work shows as missing."""
        for task_run in self.task_runs.values():
            if reason := self._why_stopped(task_run):
                task_run.clear_obstacle()
                while job := task_run.take_job():
                    self._give_up(self._prepare(task_run, job), Ending(end="not-started", stopped=True, reason=reason))

    def _restrictions(self) -> Restrictions:
        return Restrictions(self.is_held, self.held_sites, self._nodes.resting())

    def _amend_queued(self) -> None:
        """Bring the queued jobs in line with the spec and the holds, if either has changed since the last time."""
        restrictions = self._restrictions()
        if self._amended_generation == self.spec.generation and self._amended_restrictions == restrictions:
            return
        for attempt in self.active.values():
            after = describing.describe_again(
                attempt.description, self.spec, attempt.task_run, attempt.job, restrictions
            )
            if after != attempt.description and self._backend.is_queued(attempt.folder):
                self._amend(attempt, after)
        self._amended_generation = self.spec.generation
        self._amended_restrictions = restrictions

    def _amend(self, attempt: ActiveAttempt, after: Description) -> None:
        """Give a queued attempt its new description, or withdraw it if it can no longer run here."""
        obstacle = (
            describing.why_task_cannot_run(self.spec, attempt.task_run.task, self._settings)
            or describing.why_input_is_out_of_reach(after, self._settings)
            or describing.why_lumi_is_too_long(after)
        )
        if obstacle:
            self._backend.stop(attempt.folder, obstacle)
            return
        try:
            was_amended = self._backend.amend(attempt.folder, attempt.description, after)
        except Unrunnable as error:
            self._backend.stop(attempt.folder, str(error))
            return
        if was_amended:
            disk.save(attempt.folder / disk.DESCRIPTION, after)
            attempt.description = after

    def _prepare(self, task_run: TaskRun, job: Job) -> ActiveAttempt:
        description = describing.describe(self.spec, task_run, job, self._restrictions())
        folder = self._folder / _folder_name(description.task) / _folder_name(f"{job.id}.{description.attempt}")
        return ActiveAttempt(folder, task_run, job, description)

    def _submit(self, attempt: ActiveAttempt) -> None:
        attempt.folder.mkdir(parents=True, exist_ok=True)
        disk.save(attempt.folder / disk.DESCRIPTION, attempt.description)
        try:
            self._backend.start(attempt.folder, attempt.description)
        except (Unrunnable, Outage):
            shutil.rmtree(attempt.folder)
            attempt.task_run.put_back(attempt.job)
            raise
        attempt.task_run.note_start(attempt.job)
        self.active[attempt.folder] = attempt

    def _give_up(self, attempt: ActiveAttempt, ending: Ending) -> None:
        """Report a job that will never start. It needs no folder, since the same would be decided after a crash."""
        record = make_record(attempt.folder, attempt.description, ending, self._settings)
        self._keep_record(attempt.task_run, attempt.job, replace(record, phase="submit", log=None, final=True))

    def _finish(self, attempt: ActiveAttempt, ending: Ending) -> None:
        record = make_record(attempt.folder, attempt.description, ending, self._settings)
        cause = cause_of(record)
        is_final = True
        if cause is None:
            self._nodes.note_success(record)
        elif not self._why_stopped(attempt.task_run):
            failure = self._nodes.note_failure(attempt.job, record, cause, attempt.task_run.last_successes)
            attempt.job.failures.append(failure)
            is_final = not self._may_retry(attempt, record, cause)
        record = replace(record, final=is_final)
        disk.save(attempt.folder / _RECORD, record)
        self._keep_record(attempt.task_run, attempt.job, record)
        del self.active[attempt.folder]

    def _may_retry(self, attempt: ActiveAttempt, record: Attempt, cause: Cause) -> bool:
        """Return whether a failed job gets another attempt."""
        task = attempt.task_run.task
        limit_mb = attempt.description.needs.memory_limit_mb
        if cause is Cause.MEMORY and next_retry_memory_mb(task, limit_mb):
            # The request asks for each of these sizes to be tried, however few attempts the agent allows.
            attempt.job.failures[-1].is_charged = False
            return True
        max_attempts = self._settings.max_attempts
        if attempt.job.charged >= max_attempts or record.attempt >= max_attempts + MOST_UNCHARGED:
            return False
        if cause is Cause.MEMORY:
            return task.memory_limit_mb > limit_mb
        # The same job would end in the same way again. A recovery can split it into smaller ones.
        return cause not in (Cause.TIME, Cause.PAYLOAD) and record.exit_code != OUT_OF_DISK

    def _keep_record(self, task_run: TaskRun, job: Job, record: Attempt) -> None:
        cause = cause_of(record)
        if cause is None:
            state = State.SUCCEEDED
        elif record.final:
            state = State.FAILED
        else:
            state = State.WAITING
        last_attempt = LastAttempt(record.attempt, cause, record.node, record.memory_limit_mb, record.output_files)
        task_run.note_end(job, last_attempt, state)
        self.unreported.append(record)


def _folder_name(name: str) -> str:
    return quote(name, safe="").lstrip(".") or "_"
