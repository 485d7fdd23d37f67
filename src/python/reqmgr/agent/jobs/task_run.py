"""This module keeps the jobs of one task: which have finished, which are running, and which comes next."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from enum import StrEnum

from reqmgr.agent.inputs.family import LastAttempt
from reqmgr.agent.inputs.files import InputFile
from reqmgr.agent.inputs.splitting import InputToSplit
from reqmgr.agent.jobs.nodes import Failure
from reqmgr.model.attempt import OutputFile, Work
from reqmgr.model.published import PublishedTask
from reqmgr.model.spec import HOUSEKEEPING
from reqmgr.recovery.exit_codes import Cause


class State(StrEnum):
    """A job waits, runs, and then either waits for another attempt or has succeeded or failed for good."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RUNNING = "running"
    WAITING = "waiting"


@dataclass(eq=False)
class Job:
    """This is a piece of work with its attempts so far."""

    id: str
    work: Work
    state: State = State.WAITING
    attempts: int = 0  # It counts the attempts that have ended.
    charged_before: int = 0  # It counts the attempts that were charged before this run of the agent.
    failures: list[Failure] = field(default_factory=list)
    retry_memory_mb: int = 0  # This is the size from RetryMemory that the job has reached, if any.
    outputs: list[OutputFile] = field(default_factory=list)

    @property
    def charged(self) -> int:
        """Return how many attempts count towards `max_attempts`."""
        return self.charged_before + sum(failure.is_charged for failure in self.failures)

    def memory_limit_mb(self, task: PublishedTask) -> float:
        """Return the limit for the job's next attempt."""
        return max(task.memory_limit_mb, self.retry_memory_mb)


def runs_jobs(task: PublishedTask) -> bool:
    """Return whether the agent runs jobs for a task. A periodic harvest would only repeat the one at the end."""
    is_periodic_harvest = task.parent and task.splitting.get("periodic_harvest_interval")
    return task.type not in HOUSEKEEPING and not is_periodic_harvest


def next_retry_memory_mb(task: PublishedTask, limit_mb: float) -> int | None:
    """Return the first size of RetryMemory above a limit, or None if there is none."""
    return next((size for size in task.retry_memory_mb if size > limit_mb), None)


class TaskRun:
    """This class hands out the jobs of one task, once the task has been opened with its input."""

    def __init__(self, task: PublishedTask) -> None:
        self.task = task
        self.jobs: dict[str, Job] = {}
        self.files: dict[str, InputFile] = {}
        self.last_successes: dict[str, float] = {}  # For each node, it holds a time on the monotonic clock.
        self.obstacle: str | None = None  # This says why the agent cannot run some or all of the task's jobs.
        self._is_blocked = False
        self._input: InputToSplit | None = None
        self._states: Counter[State] = Counter()
        self._last_number = 0
        self._new_work: deque[Work] = deque()  # Work becomes a job only when it starts, so it can be split again.
        self._retries: deque[Job] = deque()
        self._failed_at_once: list[Job] = []
        self._set_aside: list[Job] = []

    @property
    def is_open(self) -> bool:
        """Return whether the task has its input."""
        return self._input is not None

    @property
    def has_new_work(self) -> bool:
        """Return whether some of the input has yet to be given to a job."""
        return bool(self._new_work)

    @property
    def is_done(self) -> bool:
        """Return whether every job has succeeded or failed for good."""
        return self.is_open and not (self._new_work or self._states[State.WAITING] or self._states[State.RUNNING])

    @property
    def outputs(self) -> list[OutputFile]:
        """Return the files that the successful jobs wrote."""
        return [output for job in self.jobs.values() for output in job.outputs]

    @property
    def taken_work(self) -> list[Work]:
        """Return the work that has been given to jobs."""
        return [job.work for job in self.jobs.values()]

    def counts(self) -> dict[State, int]:
        """Return the number of jobs in each state."""
        counts = {state: self._states[state] for state in State}
        counts[State.WAITING] += len(self._new_work)
        return counts

    def open(self, task_input: InputToSplit, new_work: list[Work] | None = None) -> None:
        """Give the task its input. `new_work` saves splitting it, where the caller has done that already."""
        if new_work is None:
            new_work = task_input.split(self.task.splitting, self.taken_work)
        self._input = task_input
        self._new_work = deque(new_work)
        self.files = {part.file.lfn: part.file for part in task_input.slices}
        self._retries = deque(job for job in self.jobs.values() if job.state is State.WAITING)
        self._failed_at_once = []

    def follow(self, task: PublishedTask) -> None:
        """Take a newer spec's values, and split the unstarted work again if the job size has changed."""
        has_new_splitting = task.splitting != self.task.splitting
        self.task = task
        if self._input and has_new_splitting:
            self._new_work = deque(self._input.split(task.splitting, self.taken_work))

    def job_for(self, job_id: str, work: Work) -> Job:
        """Return the job with this id, which is added if the task does not have it yet."""
        if job_id not in self.jobs:
            self.jobs[job_id] = Job(job_id, work)
            self._states[State.WAITING] += 1
            if job_id.isdecimal():
                self._last_number = max(self._last_number, int(job_id))
        return self.jobs[job_id]

    def next_memory_limit_mb(self) -> float | None:
        """Return the memory limit of the job that `take_job` would give, or None if it would give none."""
        if self._is_blocked or not self.is_open:
            return None
        # A job that failed at once waits for the others' results, or a bad node would use up its attempts first.
        has_other_jobs = self._new_work or self._retries or self._states[State.RUNNING]
        if self.last_successes or not has_other_jobs:
            self._retries.extend(self._failed_at_once)
            self._failed_at_once.clear()
        if self._retries:
            return self._retries[0].memory_limit_mb(self.task)
        if self._new_work:
            return self.task.memory_limit_mb
        return None

    def take_job(self) -> Job | None:
        """Return the job to start next, if there is one. Retries go before new work."""
        if self.next_memory_limit_mb() is None:
            return None
        if self._retries:
            return self._retries.popleft()
        return self.job_for(str(self._last_number + 1), self._new_work.popleft())

    def put_back(self, job: Job) -> None:
        """Make a job that could not be started the next one again."""
        self._retries.appendleft(job)

    def set_aside(self, job: Job, reason: str) -> None:
        """Leave a job for another agent, and go on with the rest."""
        self._set_aside.append(job)
        self.obstacle = reason

    def block(self, reason: str) -> None:
        """Leave all the jobs that have not started for another agent."""
        self._is_blocked = True
        self.obstacle = reason

    def clear_obstacle(self) -> None:
        """Offer the jobs that were left for another agent again."""
        self._retries.extend(self._set_aside)
        self._set_aside.clear()
        self._is_blocked = False
        self.obstacle = None

    def note_start(self, job: Job) -> None:
        """Record that an attempt of a job has been handed to the backend."""
        self._move(job, State.RUNNING)

    def note_end(self, job: Job, attempt: LastAttempt, state: State) -> None:
        """Record how a job's attempt ended, and queue the job again if it is to be retried."""
        job.attempts = attempt.attempt
        self._move(job, state)
        if state is State.SUCCEEDED:
            job.outputs = attempt.outputs or []
            self.last_successes[attempt.node or ""] = time.monotonic()
        elif state is State.WAITING:
            self._raise_memory(job, attempt)
            if job.failures and job.failures[-1].at_once:
                self._failed_at_once.append(job)
            else:
                self._retries.append(job)

    def _raise_memory(self, job: Job, attempt: LastAttempt) -> None:
        """Work out the job's size from its last attempt alone, so that an agent that takes over gets the same."""
        limit_mb = attempt.memory_limit_mb or self.task.memory_limit_mb
        if attempt.cause is Cause.MEMORY:
            job.retry_memory_mb = next_retry_memory_mb(self.task, limit_mb) or job.retry_memory_mb
        elif limit_mb in self.task.retry_memory_mb:
            job.retry_memory_mb = int(limit_mb)

    def _move(self, job: Job, state: State) -> None:
        self._states[job.state] -= 1
        self._states[state] += 1
        job.state = state
