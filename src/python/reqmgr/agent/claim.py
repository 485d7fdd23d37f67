"""A request that this agent has claimed, and everything that is said to the service about it."""

import logging
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from reqmgr.agent import disk
from reqmgr.agent.catalogues import Catalogue
from reqmgr.agent.documents import check
from reqmgr.agent.errors import Outage, Unrunnable
from reqmgr.agent.inputs import Spec, first_input, known_jobs
from reqmgr.agent.jobs import AgentContext, Jobs
from reqmgr.agent.results import remove_outputs
from reqmgr.agent.splitting import ALGORITHMS
from reqmgr.agent.task_run import is_run
from reqmgr.client import Client, Refused
from reqmgr.formats.spec_schema import SPEC_SCHEMA
from reqmgr.model.problems import Invalid
from reqmgr.model.status import WITH_AGENT

GRANT = "lease.json"
_LOST = "the agent no longer holds the request"
_RECORDS_AT_ONCE = 200
_CATALOGUE_RETRY_S = 30

_log = logging.getLogger(__name__)


class Claim:
    def __init__(
        self, client: Client, catalogue: Catalogue, shop: AgentContext, grant: dict[str, Any], folder: Path
    ) -> None:
        self._client, self._catalogue, self._shop, self._folder = client, catalogue, shop, folder
        self.name: str = grant["request"]
        self.jobs: Jobs | None = None
        self.has_news = True  # Set by other threads when the request may have changed.
        self.outcome: str | None = None  # Once the agent is done with it.
        self._is_lost, self._next_lookup, self._status = False, 0.0, grant["status"]
        self.hold(grant)

    @staticmethod
    def folder_for(grant: dict[str, Any], work_dir: Path) -> Path:
        """One for each claim: what is left from an earlier one may have been done again by another agent since."""
        return work_dir / "requests" / f"{quote(grant['request'], safe='')}.{quote(grant['lease'][:6], safe='')}"

    def hold(self, grant: dict[str, Any]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        disk.save(self._folder / GRANT, grant)
        self._lease, self._lease_s, self._renewed = grant["lease"], grant["lease_s"], time.time()

    def renew_if_due(self) -> None:
        """Called from another thread, so that a slow catalogue or disk cannot cost the lease."""
        if self._lease_used() > 1 / 3 and not self._is_lost:
            revision = self._renew()["revision"]
            if self.jobs and revision != self.jobs.spec["revision"]:
                self.has_news = True

    def sync(self) -> None:
        """Hear what has changed, report what has ended, and move the request on. It can be cut short anywhere."""
        try:
            self._sync()
        except Unrunnable as error:
            self._refuse(str(error))
        except Refused as refusal:
            codes = {problem.code for problem in refusal.problems}
            if "stale-lease" in codes:
                _log.warning("%s", refusal)
                self._is_lost = True
                self.sync()
            elif "transition" in codes:
                self.has_news = True
            elif "not-found" in codes and self._client.document(self.name) is None:
                self._leave("it has been deleted")
            else:
                raise

    def release(self, note: str) -> None:
        """Let another agent have the request now."""
        self._is_lost = True
        self._renew(note=_one_line(note), release=True)

    def _sync(self) -> None:
        jobs = self._refreshed()
        if self._is_lost:
            jobs.halt = _LOST
            if jobs.is_done:
                self._discard_unreported(jobs)
                self._leave("another agent has it")
            return
        if not (jobs.first.is_open or jobs.halt):
            self._look_up_input(jobs)
        self._report(jobs)
        if jobs.is_done:
            self._conclude(jobs)
        elif jobs.first.is_open and self._status in ("acquired", "running-open"):
            self._move("running-open" if jobs.first.has_fresh_work else "running-closed")

    def _report(self, jobs: Jobs) -> None:
        """A record that the service will never take must cost no more than its own request."""
        at_once = _RECORDS_AT_ONCE
        while batch := jobs.unsent[:at_once]:
            try:
                self._client.report_attempts(self.name, batch, self._lease)
                del jobs.unsent[: len(batch)]
            except Refused as refusal:
                if refusal.status not in (400, 413) and refusal.problems[0].code != "different":
                    raise
                if len(batch) == 1:
                    self._discard_unreported(jobs)
                    raise Unrunnable(f"the service refuses a record of {batch[0]['task']}: {refusal}") from None
                at_once = len(batch) // 2

    def _refreshed(self) -> Jobs:
        # Reports go only under a lease with time to spare, so that none can cross with another agent's claim.
        if self.jobs and not self.has_news and self._lease_used() < 2 / 3:
            return self.jobs
        self.has_news = False
        try:
            if not self._is_lost:
                self._renew()
            spec = self._checked_spec()
            if self.jobs is None:
                # The jobs of a later holder may have the same numbers as those in the folder.
                reported = [] if self._is_lost else known_jobs(self._client, self.name)
                self.jobs = Jobs(self._shop, self._folder, spec, reported)
        except BaseException:
            self.has_news = True
            raise
        self.jobs.follow(spec)
        self._status = spec["status"]
        if self._status not in WITH_AGENT:
            self.jobs.halt = f"the request is {self._status}"
        return self.jobs

    def _checked_spec(self) -> Spec:
        spec = self._client.spec(self.name)
        try:
            check(spec, SPEC_SCHEMA, "spec")
        except Invalid as error:
            raise Unrunnable(f"this agent cannot read its {error}") from None
        if unknown := {task["splitting"]["algorithm"] for task in spec["tasks"] if is_run(task)} - ALGORITHMS.keys():
            raise Unrunnable(f"this agent does not know the splitting algorithm {', '.join(sorted(unknown))}")
        return spec

    def _look_up_input(self, jobs: Jobs) -> None:
        if time.monotonic() < self._next_lookup:
            return
        try:
            jobs.first.open(first_input(self._client, self._catalogue, jobs.spec))
        except Outage as outage:
            self._next_lookup = time.monotonic() + _CATALOGUE_RETRY_S
            _log.warning("%s: %s; trying again in %d s", self.name, outage, _CATALOGUE_RETRY_S)

    def _conclude(self, jobs: Jobs) -> None:
        if not jobs.halt:
            jobs.clean_up()
            self._move("completed")
        elif self._status == "aborted":
            self._move("aborted-completed")
        failed = sum(task.counts()["failed"] for task in jobs.tasks.values())
        advice = f", with {failed} failed jobs; see `reqmgr failures {self.name}`" if failed and not jobs.halt else ""
        self._leave(f"{self._status}{advice}")

    def _move(self, status: str) -> None:
        if status != self._status:
            self._status = self._renew(status=status)["status"]

    def _renew(self, **also: Any) -> dict[str, Any]:
        asked = time.time()
        grant = self._client.renew(self.name, self._lease, **also)
        self._lease_s, self._renewed = grant["lease_s"], asked
        return grant

    def _lease_used(self) -> float:
        return float((time.time() - self._renewed) / self._lease_s)

    def _refuse(self, reason: str) -> None:
        """A request can fail only before it runs. After that it is left for another agent, when the lease expires."""
        try:
            self._renew(status="failed" if self._status == "acquired" else None, note=_one_line(reason))
        except Refused as refusal:
            if refusal.status >= 500:
                raise
        self._leave(f"cannot be run: {reason}")

    def _discard_unreported(self, jobs: Jobs) -> None:
        """The new holder does that work again, and its events must not be in storage twice."""
        reported = (job["last_attempt"].get("outputs") or () for job in self._client.jobs(self.name))
        kept = {output.get("lfn") for outputs in reported for output in outputs}
        made = (output for record in jobs.unsent for output in record.get("outputs", ()))
        remove_outputs([output for output in made if output["lfn"] not in kept], self._shop.settings.storage)

    def _leave(self, outcome: str) -> None:
        for folder in self.jobs.active if self.jobs else ():
            self._shop.backend.stop(folder, _LOST)
        (self._folder / GRANT).unlink(missing_ok=True)
        self.outcome = outcome


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)[:1000]
