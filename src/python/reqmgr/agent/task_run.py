"""The jobs of one task: which have finished, which run, and which comes next."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from reqmgr.agent.inputs import Output, Task, TaskInput
from reqmgr.agent.nodes import Failure
from reqmgr.agent.results import Record
from reqmgr.agent.work import InputFile, Work


@dataclass(eq=False)
class Job:
    id: str
    work: Work
    attempts: int = 0  # That have ended.
    charged_before: int = 0  # Attempts that counted before this run of the agent.
    failures: list[Failure] = field(default_factory=list)
    state: str = "waiting"  # Then running, and succeeded or failed.
    outputs: list[Output] = field(default_factory=list)

    @property
    def charged(self) -> int:
        return self.charged_before + sum(failure.is_charged for failure in self.failures)


class TaskRun:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.jobs: dict[str, Job] = {}
        self.good_nodes: dict[str, float] = {}  # When a job last succeeded on each.
        self.files: dict[str, InputFile] = {}
        self._input: TaskInput | None = None
        self._states: Counter[str] = Counter()
        self._last_number = 0
        self._fresh: deque[Work] = deque()  # It becomes a job only when it starts, so it can still be cut anew.
        self._retries: deque[Job] = deque()
        self._in_doubt: list[Job] = []

    @property
    def is_open(self) -> bool:
        return self._input is not None

    @property
    def has_fresh_work(self) -> bool:
        return bool(self._fresh)

    @property
    def is_done(self) -> bool:
        return self.is_open and not (self._fresh or self._states["waiting"] or self._states["running"])

    @property
    def outputs(self) -> list[Output]:
        return [output for job in self.jobs.values() for output in job.outputs]

    def counts(self) -> dict[str, int]:
        counts = {state: self._states[state] for state in ("succeeded", "failed", "running", "waiting")}
        return counts | {"waiting": counts["waiting"] + len(self._fresh)}

    def open(self, task_input: TaskInput) -> None:
        self._split(task_input)
        self._input, self.files = task_input, {part.file.lfn: part.file for part in task_input.slices}
        self._retries = deque(job for job in self.jobs.values() if job.state == "waiting")
        self._in_doubt = []

    def follow(self, task: Task) -> None:
        before, self.task = self.task, task
        if self._input and task["splitting"] != before["splitting"]:
            self._split(self._input)

    def recall(self, job_id: str, work: Work) -> Job:
        """A job that this agent or another has started before."""
        if job_id not in self.jobs:
            self.jobs[job_id] = Job(job_id, work)
            self._states["waiting"] += 1
            self._last_number = max(self._last_number, int(job_id) if job_id.isdecimal() else 0)
        return self.jobs[job_id]

    def next_job(self) -> Job | None:
        # A job that failed at once waits for the others' results, or a bad node would use up its attempts first.
        if self._in_doubt and (self.good_nodes or not (self._fresh or self._retries or self._states["running"])):
            self._retries.extend(self._in_doubt)
            self._in_doubt = []
        if self._retries:
            return self._retries.popleft()
        return self.recall(str(self._last_number + 1), self._fresh.popleft()) if self._fresh else None

    def put_back(self, job: Job) -> None:
        self._retries.appendleft(job)

    def started(self, job: Job) -> None:
        self._move(job, "running")

    def ended(self, job: Job, record: Record, succeeded: bool) -> None:
        job.attempts = record["attempt"]
        if succeeded:
            job.outputs = record.get("outputs") or []
            self.good_nodes[record.get("node") or ""] = record.get("ended") or 0
        self._move(job, "succeeded" if succeeded else "failed" if record.get("final") else "waiting")
        if job.state == "waiting":
            (self._in_doubt if job.failures and job.failures[-1].at_once else self._retries).append(job)

    def _move(self, job: Job, state: str) -> None:
        self._states.update({job.state: -1})
        self._states.update({state: 1})
        job.state = state

    def _split(self, task_input: TaskInput) -> None:
        self._fresh = deque(task_input.split(self.task, [job.work for job in self.jobs.values()]))


def is_run(task: dict[str, Any]) -> bool:
    """Housekeeping needs no jobs here, and a periodic harvest would only repeat the one at the end."""
    is_periodic = task["parent"] and task["splitting"].get("periodic_harvest_interval")
    return task["type"] not in ("Cleanup", "LogCollect") and not is_periodic
