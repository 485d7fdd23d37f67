"""These are the calls on attempts, failed jobs and their recovery."""

from collections.abc import Sequence
from typing import Any, Unpack

from reqmgr.client.requests import BulkWritten, bulk_choice
from reqmgr.client.transport import Fields, Transport, WriteOptions, Written, for_overrides, segment
from reqmgr.model.replies.generated import AttemptJson, WorkJson
from reqmgr.model.replies.jobs import JobReport, JobRow, RecoverReply, RecoveryRow, TaskFailures
from reqmgr.model.replies.progress import OutputRow, ProgressRow


class Recovered(Written):
    """This is the reply to a recovery."""

    reply: RecoverReply

    @property
    def result(self) -> list[RecoveryRow]:
        """Return the resubmission of each task that is recovered."""
        return super().result


class RecoveryCalls(Transport):
    """These are the calls on attempts, failed jobs and their recovery."""

    def report_attempts(self, name: str, attempts: Sequence[AttemptJson], lease: str | None = None) -> int:
        """Store all of the records or none, and return how many were new. Sending one again changes nothing."""
        reply = self.call("POST", f"attempts/{segment(name)}", list(attempts), {"lease": lease})
        return int(reply["result"][0]["stored"])

    def job(self, name: str, task: str, job: str | int) -> JobReport:
        """Return one job's verdict and cause, with its attempts."""
        report: JobReport = self.read(f"job/{segment(name)}/{segment(task)}/{segment(str(job))}")[0]
        return report

    def jobs(self, name: str, task: str | None = None, verdict: str | None = None) -> list[JobRow]:
        """Return every job that has an attempt, with its verdict, its work and its last attempt."""
        return self.read(f"jobs/{segment(name)}", task=task, verdict=verdict)

    def failures(self, name: str) -> list[TaskFailures]:
        """Return the summary of each task that has attempts or failed work."""
        return self.read(f"failures/{segment(name)}")

    def progress(self, name: str) -> ProgressRow:
        """Return how much of each output dataset the request's family has done, is running and is missing."""
        progress: ProgressRow = self.read(f"progress/{segment(name)}")[0]
        return progress

    def outputs(self, name: str) -> list[OutputRow]:
        """Return the files that the request's family has merged, each with the request that wrote it."""
        return self.read(f"outputs/{segment(name)}")

    def mark_outputs_removed(self, name: str, *, cascade: bool = False, **options: Unpack[WriteOptions]) -> Written:
        """Record that a request's files were invalidated. With `cascade`, those of its resubmissions were too."""
        return self.write("PUT", f"request/{segment(name)}", {"OutputsRemoved": True, "cascade": cascade}, **options)

    def missing_work(self, name: str) -> list[WorkJson]:
        """Return what the first task of a resubmission has to run, in pieces that do not overlap."""
        return self.read(f"work/{segment(name)}")

    def recover(
        self,
        name: str,
        fields: Fields | None = None,
        *,
        status: str | None = None,
        tasks: Sequence[str] | None = None,
        force: bool = False,
        **options: Unpack[WriteOptions],
    ) -> Recovered:
        """Resubmit every failed task. `status` is assignment-approved or assigned, and `force` overrules a decline."""
        body = _recovery_body(fields, status, tasks, force)
        return Recovered(self.write("POST", f"recover/{segment(name)}", body, **for_overrides(fields, options)).reply)

    def bulk_recover(
        self,
        fields: Fields | None = None,
        *,
        names: Sequence[str] | None = None,
        query: Fields | None = None,
        status: str | None = None,
        force: bool = False,
        **options: Unpack[WriteOptions],
    ) -> BulkWritten:
        """Recover the families of the requests that are named, or of those that the query finds."""
        body = bulk_choice(names, query) | {"set": _recovery_body(fields, status, None, force)}
        return BulkWritten(self.write("POST", "bulk/recover", body, **for_overrides(fields, options)).reply)


def _recovery_body(
    fields: Fields | None, status: str | None, tasks: Sequence[str] | None, force: bool
) -> dict[str, Any]:
    body = dict(fields or {})
    if status is not None:
        body["RequestStatus"] = status
    if tasks is not None:
        body["tasks"] = tasks
    if force:
        body["force"] = True
    return body
