"""The calls on attempts, failed jobs and their recovery."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from reqmgr.client.transport import Transport, WriteOptions, Written, segment


class RecoveryCalls(Transport):
    def report_attempts(self, name: str, attempts: Sequence[Mapping[str, Any]], lease: str | None = None) -> int:
        """Store all of the records or none, and say how many were new. Sending one again changes nothing."""
        reply = self.call("POST", f"attempts/{segment(name)}", list(attempts), {"lease": lease})
        return int(reply["result"][0]["stored"])

    def job(self, name: str, task: str, job: str | int) -> dict[str, Any]:
        """One job's verdict and cause, then its attempts."""
        return dict(self.read(f"job/{segment(name)}/{segment(task)}/{segment(str(job))}")[0])

    def jobs(self, name: str, task: str | None = None, verdict: str | None = None) -> list[dict[str, Any]]:
        """Every job that has an attempt, with its verdict, its work and its outputs."""
        return self.read(f"jobs/{segment(name)}", task=task, verdict=verdict)

    def failures(self, name: str) -> list[dict[str, Any]]:
        """The summary of each task that has attempts or failed work."""
        return self.read(f"failures/{segment(name)}")

    def missing_work(self, name: str) -> list[dict[str, Any]]:
        """What the first task of a resubmission has to run, in pieces that do not overlap."""
        return self.read(f"work/{segment(name)}")

    def recover(
        self,
        name: str,
        fields: Mapping[str, Any] | None = None,
        *,
        status: str | None = None,
        tasks: Sequence[str] | None = None,
        force: bool = False,
        **options: Unpack[WriteOptions],
    ) -> Written:
        """Resubmit every failed task. `status` is assignment-approved or assigned; `force` overrules a decline."""
        given = {"RequestStatus": status, "tasks": tasks, "force": force or None}
        body = {**(fields or {}), **{key: value for key, value in given.items() if value is not None}}
        return self.write("POST", f"recover/{segment(name)}", body, **options)
