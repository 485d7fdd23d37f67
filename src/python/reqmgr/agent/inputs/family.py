"""This module reads what the service knows of the jobs of a request, and of the other members of its family."""

from collections.abc import Container, Iterator
from functools import cached_property

import msgspec
from msgspec import Struct

from reqmgr.agent.errors import Unrunnable
from reqmgr.client import Client
from reqmgr.model.attempt import OutputFile, Work
from reqmgr.model.published import PublishedSpec, PublishedTask
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.verdicts import Verdict


class LastAttempt(Struct, frozen=True):
    """These are the fields of a job's last attempt that an agent needs in order to go on from it."""

    attempt: int
    cause: Cause | None = None
    node: str | None = None
    memory_limit_mb: float | None = None
    outputs: list[OutputFile] | None = None


class ReportedJob(Struct, frozen=True):
    """This is a job that this agent or another has reported to the service."""

    task: str
    job: str
    verdict: Verdict
    charged: int
    work: Work | None
    last_attempt: LastAttempt

    @property
    def outputs(self) -> list[OutputFile]:
        """Return the files that the job's last attempt staged out."""
        return self.last_attempt.outputs or []


def reported_jobs(
    client: Client, name: str, task: str | None = None, verdict: Verdict | None = None
) -> list[ReportedJob]:
    """Return a request's jobs. The service stores any outputs, but later tasks can read only those in our form."""
    jobs = []
    for row in client.jobs(name, task, verdict):
        problem = f"this agent cannot read an output of {row['task']} job {row['job']} of {name}"
        try:
            job = msgspec.convert(row, ReportedJob)
        except msgspec.ValidationError as error:
            raise Unrunnable(f"{problem}: {error}") from None
        if not all(map(_is_complete, job.outputs)):
            raise Unrunnable(f"{problem}: it needs a step, module, lfn, path, size, events and lumis")
        jobs.append(job)
    return jobs


def _is_complete(output: OutputFile) -> bool:
    return bool(output.lumis) and None not in (output.step, output.module, output.path, output.size, output.events)


class Family:
    """A family is an original request with all its resubmissions. This is the family of one request."""

    def __init__(self, client: Client, spec: PublishedSpec) -> None:
        self._client = client
        self._spec = spec
        relatives = {relative["request"]: relative for relative in client.family(spec.name)}
        self._original_name = spec.name
        while (parent := relatives[self._original_name]["parent"]) and parent in relatives:
            self._original_name = parent
        # The service lists clones too, and lists each request after its parent.
        self._members = {self._original_name: relatives[self._original_name]}
        for name, relative in relatives.items():
            if relative["parent"] in self._members:
                self._members[name] = relative

    @cached_property
    def original(self) -> PublishedSpec:
        """Return the spec of the original request, which has every task."""
        if self._original_name == self._spec.name:
            return self._spec
        return self._client.published_spec(self._original_name)

    @cached_property
    def tasks(self) -> dict[str, PublishedTask]:
        """Return the original request's tasks by name."""
        return {task.name: task for task in self.original.tasks}

    def outputs_of(self, task: str, lfns: Container[str]) -> Iterator[OutputFile]:
        """Yield the files with these names that a task wrote in any other member."""
        for member in self._others_that_run(task):
            for job in reported_jobs(self._client, member, task, Verdict.SUCCEEDED):
                yield from (output for output in job.outputs if output.lfn in lfns)

    def finished_work(self, task: str) -> Iterator[Work]:
        """Yield the work that a task has finished in the other members, unless their outputs have been removed."""
        for member in self._others_that_run(task):
            if self._members[member]["outputs_removed"]:
                continue
            for row in self._client.jobs(member, task, Verdict.SUCCEEDED):
                yield msgspec.convert(row["work"] or {}, Work)

    def _others_that_run(self, task: str) -> list[str]:
        """Return the members that start from this task or from one before it."""
        starting_points: set[str | None] = {None}
        name: str | None = task
        while name:
            starting_points.add(name)
            name = self.tasks[name].parent
        names = [name for name, member in self._members.items() if member["task"] in starting_points]
        return [name for name in names if name != self._spec.name]
