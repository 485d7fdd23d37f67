"""A claim is a request that this agent holds. Everything that the agent tells the service about it is said here."""

import logging
import time
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from reqmgr.agent import disk
from reqmgr.agent.errors import NothingToRun, Outage, Unrunnable
from reqmgr.agent.inputs.family import Family, reported_jobs
from reqmgr.agent.inputs.finding import InputFinder
from reqmgr.agent.inputs.lookup import Lookup
from reqmgr.agent.inputs.selection import Catalogue
from reqmgr.agent.inputs.splitting import ALGORITHMS
from reqmgr.agent.jobs.cleanup import spent_files
from reqmgr.agent.jobs.request_run import AgentContext, RequestRun
from reqmgr.agent.jobs.results import remove_from_storage
from reqmgr.agent.jobs.takeover import check_outputs_are_in_reach
from reqmgr.agent.jobs.task_run import State, runs_jobs
from reqmgr.client import Client, Refused
from reqmgr.client.specs import UnreadableSpec
from reqmgr.model.published import PublishedSpec
from reqmgr.model.replies.agents import GrantedLease, InputTotals
from reqmgr.model.status import WITH_AGENT
from reqmgr.schemas.leases import LONGEST_NOTE

LEASE_FILE = "lease.json"

_LOST = "the agent no longer holds the request"
_SITES_HELD = "the agent's sites are held, and the request may run at others"
_RECORDS_AT_ONCE = 200
_CATALOGUE_RETRY_S = 30
_QUICK_LOOKUP_S = 1
_HOLDS_EVERY_S = 2  # A hold is no change to a request, so the change feed does not show it.

_log = logging.getLogger(__name__)


class SavedLease(Struct, frozen=True):
    """This part of a granted lease is kept on disk, so that an agent that restarts can take its request up."""

    request: str
    lease: str
    lease_s: float
    status: str


def folder_for(saved: SavedLease, work_dir: Path) -> Path:
    """Return a new claim's folder. What an earlier claim left may have been done again by another agent since."""
    return work_dir / "requests" / f"{quote(saved.request, safe='')}.{quote(saved.lease[:6], safe='')}"


class Claim:
    """This class keeps one request's lease, follows its spec, reports its attempts and moves its status."""

    def __init__(
        self, client: Client, catalogue: Catalogue | None, context: AgentContext, saved: SavedLease, folder: Path
    ) -> None:
        self.name = saved.request
        self.run: RequestRun | None = None  # It is made once the spec has been read.
        self.has_news = True  # Other threads set this when the request may have changed.
        self.outcome: str | None = None  # It is set when the agent is done with the request.
        self._client = client
        self._catalogue = catalogue
        self._context = context
        self._folder = folder
        self._status = saved.status
        self._is_lost = False
        self._note: str | None = None
        self._totals: InputTotals | None = None  # These have yet to be sent.
        self._lookup: Lookup | None = None
        self._next_lookup = 0.0
        self._next_look_at_holds = 0.0
        self.use_lease(saved)

    @property
    def is_about_to_have_jobs(self) -> bool:
        """Return whether the request will soon show how much room it needs. A slow catalogue is not waited for."""
        if self.run is None:
            return True
        return self._lookup is not None and self._lookup.age_s < _QUICK_LOOKUP_S

    def use_lease(self, saved: SavedLease) -> None:
        """Go on under a lease that has just been granted."""
        self._folder.mkdir(parents=True, exist_ok=True)
        disk.save(self._folder / LEASE_FILE, saved)
        self._lease = saved.lease
        self._lease_s = saved.lease_s
        self._renewed = time.monotonic()

    def renew_if_due(self) -> None:
        """Renew the lease once a third of it has passed. Another thread calls this, so a slow disk cannot cost it."""
        if self._fraction_of_lease_used() > 1 / 3 and not self._is_lost:
            revision = self._renew()["revision"]
            if self.run and revision != self.run.spec.revision:
                self.has_news = True

    def sync(self) -> None:
        """Hear what has changed, report what has ended, and move the request on. It can be cut short anywhere."""
        try:
            self._sync()
        except Unrunnable as error:
            self._leave_unrunnable(error)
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
            elif "forbidden" in codes and self._is_lost:
                self._leave("another agent has it")  # It was claimed with other credentials than this run's.
            else:
                raise

    def release(self, note: str) -> None:
        """Let any agent claim the request now."""
        self._is_lost = True
        self._client.renew(self.name, self._lease, note=_one_line(note), release=True)

    def _sync(self) -> None:
        run = self._refresh()
        if self._is_lost:
            run.halt_reason = _LOST
            if run.is_done:
                self._discard_unreported(run)
                self._leave("another agent has it")
            return
        if time.monotonic() >= self._next_look_at_holds:
            self._follow_holds(run)
        if not (run.first.is_open or run.halt_reason):
            self._look_up_input(run)
        if self._totals:
            self._renew(totals=self._totals)
            self._totals = None
        self._report(run)
        if run.is_done:
            self._conclude(run)
        elif run.belongs_elsewhere:
            self._hand_over(run)
        elif run.obstacle and run.is_idle:
            raise Unrunnable(run.obstacle)
        elif run.obstacle:
            self._leave_note(f"{run.obstacle}; the request will be released when its other jobs have ended")
        elif run.first.jobs and run.first.is_open and self._status in ("acquired", "running-open"):
            self._move("running-open" if run.first.has_new_work else "running-closed")

    def _refresh(self) -> RequestRun:
        """Return the request's run, with the latest spec."""
        # Reports go only under a lease with time to spare, so that none can cross with another agent's claim.
        if self.run and not self.has_news and self._fraction_of_lease_used() < 2 / 3:
            return self.run
        self.has_news = False
        try:
            if not self._is_lost:
                self._renew()
            spec = self._read_spec()
            if self.run is None:
                # The jobs of a later holder may have the same numbers as those in the folder.
                reported = [] if self._is_lost else reported_jobs(self._client, self.name)
                check_outputs_are_in_reach(spec, reported, self._context.settings.storage)
                run = RequestRun(self._context, self._folder, spec, reported)
                self._follow_holds(run)  # This comes before the loop can start any job of the run.
                self.run = run
        except BaseException:
            self.has_news = True
            raise
        self.run.follow(spec)
        self._status = spec.status
        if self._status not in WITH_AGENT:
            self.run.halt_reason = f"the request is {self._status}"
        return self.run

    def _read_spec(self) -> PublishedSpec:
        try:
            spec = self._client.published_spec(self.name)
        except UnreadableSpec as error:
            raise Unrunnable(f"this agent cannot read the spec: {error}") from None
        for task in filter(runs_jobs, spec.tasks):
            if task.splitting["algorithm"] not in ALGORITHMS:
                raise Unrunnable(f"this agent does not know the splitting algorithm {task.splitting['algorithm']}")
        return spec

    def _follow_holds(self, run: RequestRun) -> None:
        lease = self._client.lease(self.name)
        self._next_look_at_holds = time.monotonic() + _HOLDS_EVERY_S
        if lease is None:
            return
        was_held = run.is_held
        run.hold_reason = lease["hold"]
        run.held_sites = tuple(lease["held_sites"])
        if run.is_held and not was_held:
            _log.info("%s: held: %s", self.name, run.hold_reason or "all its sites are held")
        elif was_held and not run.is_held:
            _log.info("%s: no longer held", self.name)

    def _look_up_input(self, run: RequestRun) -> None:
        """Start the search for the first task's input, or open the task if the search has ended."""
        first = run.first
        if self._lookup is None:
            if time.monotonic() >= self._next_lookup:
                finder = InputFinder(self._client, self._catalogue, run.spec)
                self._lookup = Lookup(finder, first.task.splitting, first.taken_work)
            return
        if not self._lookup.is_done:
            return
        lookup = self._lookup
        self._lookup = None
        try:
            found = lookup.result()
        except Outage as outage:
            self._next_lookup = time.monotonic() + _CATALOGUE_RETRY_S
            self._leave_note(f"waiting for its input: {outage}")
            return
        # A new job size may have been set during the search.
        first.open(found.input, found.new_work if found.splitting == first.task.splitting else None)
        self._totals = found.totals

    def _report(self, run: RequestRun) -> None:
        """Send the records of attempts that have ended. One that the service refuses costs only its own request."""
        at_once = _RECORDS_AT_ONCE
        while batch := run.unreported[:at_once]:
            try:
                self._client.report_attempts(self.name, msgspec.to_builtins(batch), self._lease)
                del run.unreported[: len(batch)]
            except Refused as refusal:
                if refusal.status not in (400, 413) and refusal.problems[0].code != "different":
                    raise
                if len(batch) == 1:
                    self._discard_unreported(run)
                    raise Unrunnable(f"the service refuses a record of {batch[0].task}: {refusal}") from None
                at_once = len(batch) // 2

    def _hand_over(self, run: RequestRun) -> None:
        """Release a request to the agents of other sites, once the jobs that run here have ended."""
        if run.active:
            run.withdraw_queued(_SITES_HELD)
            return
        self._client.renew(self.name, self._lease, note=_SITES_HELD, release=True)
        self._leave(f"released: {_SITES_HELD}")

    def _conclude(self, run: RequestRun) -> None:
        if run.halt_reason:
            if self._status == "aborted":
                self._delete_spent_files(run)
                self._move("aborted-completed")
            self._leave(self._status)
            return
        self._delete_spent_files(run)
        self._move("completed")
        failed = sum(task_run.counts()[State.FAILED] for task_run in run.task_runs.values())
        if failed:
            self._leave(f"completed, but {failed} of its jobs failed; see `reqmgr failures {self.name}`")
        else:
            self._leave("completed")

    def _delete_spent_files(self, run: RequestRun) -> None:
        spent = spent_files(Family(self._client, run.spec), run.task_runs)
        remove_from_storage(spent, self._context.settings.storage)

    def _move(self, status: str) -> None:
        if status != self._status:
            self._status = self._renew(status=status)["status"]

    def _leave_note(self, note: str) -> None:
        """Say on the lease, and once in the log, what the request is waiting for."""
        if note != self._note:
            self._renew(note=_one_line(note))
            self._note = note
            _log.warning("%s: %s", self.name, note)

    def _renew(
        self, status: str | None = None, note: str | None = None, totals: InputTotals | None = None
    ) -> GrantedLease:
        asked = time.monotonic()
        granted = self._client.renew(self.name, self._lease, status=status, note=note, totals=totals)
        self._lease_s = granted["lease_s"]
        self._renewed = asked
        return granted

    def _fraction_of_lease_used(self) -> float:
        return (time.monotonic() - self._renewed) / self._lease_s

    def _leave_unrunnable(self, error: Unrunnable) -> None:
        """Release the request with the reason. It is failed only if no agent could run it, and none has begun to."""
        reason = _one_line(str(error))
        is_failed = isinstance(error, NothingToRun) and self._status == "acquired"
        try:
            if is_failed:
                self._renew(status="failed", note=reason)
            else:
                self._client.renew(self.name, self._lease, unrunnable=reason)
        except Refused as refusal:
            if refusal.status >= 500:
                raise
        self._leave(f"failed: {reason}" if is_failed else f"released: {reason}")

    def _discard_unreported(self, run: RequestRun) -> None:
        """Delete outputs that the service never heard of. Their work is done again, and must not be stored twice."""
        reported_lfns: set[str | None] = set()
        for job in self._client.jobs(self.name):
            reported_lfns.update(output.get("lfn") for output in job["last_attempt"].get("outputs") or ())
        for record in run.unreported:
            lfns = [output.lfn for output in record.output_files if output.lfn not in reported_lfns]
            remove_from_storage(lfns, self._context.settings.storage)

    def _leave(self, outcome: str) -> None:
        if self._lookup:
            self._lookup.cancel()
        if self.run:
            for folder in self.run.active:
                self._context.backend.stop(folder, _LOST)
        (self._folder / LEASE_FILE).unlink(missing_ok=True)
        self.outcome = outcome


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)[:LONGEST_NOTE]
