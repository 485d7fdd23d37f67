"""This is the agent's loop. It claims requests while there is room, keeps the backend full, and says how it goes."""

import fcntl
import hashlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from reqmgr.agent import disk
from reqmgr.agent.backends.interface import Backend
from reqmgr.agent.backends.local import LocalBackend
from reqmgr.agent.backoff import Backoff
from reqmgr.agent.claim import LEASE_FILE, Claim, SavedLease, folder_for
from reqmgr.agent.errors import GaveUp
from reqmgr.agent.inputs.finding import open_catalogue
from reqmgr.agent.jobs.capacity import FreeCapacity
from reqmgr.agent.jobs.nodes import Nodes
from reqmgr.agent.jobs.request_run import AgentContext, RequestRun
from reqmgr.agent.progress import Progress
from reqmgr.agent.settings import AgentSettings
from reqmgr.client import Client, ClientError
from reqmgr.model.status import LIVE, WITH_AGENT

_TICK_S = 0.05
_CLAIM_EVERY_S = 5  # An expiring lease is no change to a request, so it has to be looked for.
_WAIT_FOR_CHANGES_S = 25
_READY = LIVE - WITH_AGENT

_log = logging.getLogger(__name__)


def open_backend(settings: AgentSettings) -> Backend:
    """Return the backend that the settings name."""
    if settings.backend == "local":
        return LocalBackend(settings.command)
    try:
        from reqmgr.agent.backends.condor import CondorBackend
    except ImportError as error:
        advice = "in reqmgr's checkout, run .venv/bin/pip install -e '.[htcondor]'"
        raise GaveUp(f"HTCondor's Python bindings are missing ({error}); {advice}") from None
    return CondorBackend(settings.command)


class Agent:
    """An agent runs the requests of one team."""

    def __init__(self, client: Client, settings: AgentSettings, backend: Backend, retry_released: bool = False) -> None:
        """With `retry_released`, the agent claims again what it has released as unrunnable, though nothing changed."""
        self._client = client
        self._settings = settings
        self._catalogue = open_catalogue(settings)
        self._context = AgentContext(settings, backend, Nodes(settings.rest_s))
        self._setup_salt = uuid.uuid4().hex if retry_released else ""
        self._claims: dict[str, Claim] = {}
        self._progress = Progress()
        self._next_claim = 0.0
        self._is_idle = False
        self._resting_nodes: tuple[str, ...] = ()
        self._all_nodes_are_resting = False
        self._reason_to_give_up: str | None = None
        self._ended = threading.Event()

    def run(self, stop: threading.Event, until_idle: bool = False) -> None:
        """Run until `stop` is set. Jobs that are running then go on, and the next run takes their results."""
        server = Backoff("the server")
        batch_system = Backoff("the batch system")
        with self._sole_use_of_work_dir(), self._background_threads():
            for path in self._settings.work_dir.glob(f"requests/*/{LEASE_FILE}"):
                if saved := disk.load(path, SavedLease):
                    self._add_claim(saved, path.parent)
                    _log.info("%s: taken up again", saved.request)
            while not (stop.is_set() or (until_idle and self._is_idle)):
                cpu_before = time.thread_time()
                server.attempt(self._talk_to_server)
                batch_system.attempt(self._tend_jobs)
                self._progress.show(self._claims.values())
                # The loop rests for as long as it worked, so that it takes at most half a core from the jobs.
                time.sleep(_TICK_S + min(time.thread_time() - cpu_before, 1))
        if active := self._active_count():
            _log.info("%d jobs go on without the agent; start it again to collect them", active)

    def _talk_to_server(self) -> None:
        for claim in list(self._claims.values()):
            claim.sync()
            if claim.outcome:
                self._progress.finish(self._claims.pop(claim.name))
                self._next_claim = 0
        if self._reason_to_give_up:
            self._give_up(self._reason_to_give_up)
        elif time.monotonic() >= self._next_claim and self._wants_more_work():
            self._claim()

    def _wants_more_work(self) -> bool:
        """Return whether there is room for another request. Work that would only wait is left to other agents."""
        held_count = sum(run.is_held for run in self._runs())
        if self._all_nodes_are_resting:
            return False
        if len(self._claims) - held_count >= self._settings.max_requests:
            return False
        if any(claim.is_about_to_have_jobs for claim in self._claims.values()):
            return False
        if any(run.has_jobs_waiting_for_room for run in self._runs()):
            return False
        return self._free_capacity().fits(cores=1, memory_limit_mb=1)

    def _claim(self) -> None:
        settings = self._settings
        self._next_claim = time.monotonic() + _CLAIM_EVERY_S
        granted = self._client.claim(
            settings.team, settings.name, sites=settings.reachable_sites, setup=self._setup(), reports_every_task=True
        )
        if granted is None:
            self._is_idle = not self._claims
            return
        self._next_claim = 0
        saved = msgspec.convert(granted, SavedLease)
        if claim := self._claims.get(saved.request):
            claim.use_lease(saved)  # The agent's own lease had expired.
        else:
            self._add_claim(saved, folder_for(saved, settings.work_dir))
            _log.info("%s: claimed", saved.request)

    def _setup(self) -> str:
        """Return a text that changes with the settings and the file list, which decide what the agent can run."""
        parts = [self._setup_salt, repr(self._settings)]
        for path in (self._settings.files, self._settings.dbs_certificate):
            if path:
                with suppress(OSError):
                    parts.append(str(path.stat().st_mtime_ns))
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]

    def _add_claim(self, saved: SavedLease, folder: Path) -> None:
        self._claims[saved.request] = Claim(self._client, self._catalogue, self._context, saved, folder)

    def _tend_jobs(self) -> None:
        for run in self._runs():
            run.check_jobs()
        self._judge_nodes()
        if not (self._all_nodes_are_resting or self._reason_to_give_up):
            self._start_jobs()

    def _judge_nodes(self) -> None:
        resting = self._context.nodes.resting()
        if resting == self._resting_nodes:
            return
        known = self._context.backend.nodes()
        self._resting_nodes = resting
        self._all_nodes_are_resting = bool(known) and known <= set(resting)
        self._reason_to_give_up = self._reason_to_give_up or self._context.nodes.why_hopeless(known)

    def _start_jobs(self) -> None:
        """Start jobs in order of priority. Smaller jobs never pass one that does not fit, or it might wait for ever."""
        startable = [(run, task_run) for run in self._runs() for task_run in run.startable()]
        if not startable:
            return
        capacity = self._free_capacity()
        for run, task_run in sorted(startable, key=lambda pair: -pair[1].task.job.priority):
            while (memory_limit_mb := task_run.next_memory_limit_mb()) is not None:
                if not capacity.fits(task_run.task.job.cores, memory_limit_mb, task_run.task.job.gpus):
                    return
                if started := run.start_next(task_run, capacity.free_gpu):
                    capacity.take(started)

    def _give_up(self, reason: str) -> None:
        """Release every request and exit, once the jobs that are running have ended and been reported."""
        if self._active_count() or any(run.unreported for run in self._runs()):
            for run in self._runs():
                run.withdraw_queued(reason)
            return
        for claim in self._claims.values():
            claim.release(f"{self._settings.name} gave up: {reason}")
        raise GaveUp(reason)

    def _runs(self) -> list[RequestRun]:
        return [claim.run for claim in self._claims.values() if claim.run]

    def _active_count(self) -> int:
        return sum(len(run.active) for run in self._runs())

    def _free_capacity(self) -> FreeCapacity:
        return FreeCapacity(self._settings, [job for run in self._runs() for job in run.jobs_taking_room()])

    @contextmanager
    def _sole_use_of_work_dir(self) -> Iterator[None]:
        folder = self._settings.work_dir
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise GaveUp(f"another agent is using {folder}; give this one another --name or --work-dir") from None
            yield

    @contextmanager
    def _background_threads(self) -> Iterator[None]:
        for target in (self._follow_changes, self._renew_leases):
            threading.Thread(target=target, daemon=True).start()
        try:
            yield
        finally:
            self._ended.set()

    def _follow_changes(self) -> None:
        """Wait on the change feed, and tell the loop which claims to refresh and when to claim."""
        cursor = None
        while not self._ended.is_set():
            try:
                changes, next_cursor = self._client.changes(cursor or "now", _WAIT_FOR_CHANGES_S if cursor else 0)
            except ClientError:
                cursor = None
                self._ended.wait(1)
                continue
            may_have_missed_some = cursor is None
            changed = {change["request"] for change in changes}
            for claim in list(self._claims.values()):
                if may_have_missed_some or claim.name in changed:
                    claim.has_news = True
            if may_have_missed_some or any(change["status"] in _READY for change in changes):
                self._next_claim = 0
            cursor = next_cursor

    def _renew_leases(self) -> None:
        while not self._ended.wait(0.2):
            for claim in list(self._claims.values()):
                try:
                    claim.renew_if_due()
                except ClientError:
                    claim.has_news = True  # The main loop finds out what is wrong.
                    self._ended.wait(1)
