"""The agent's loop: claim requests while there is room, keep the backend full, and say how it goes."""

import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reqmgr.agent import disk
from reqmgr.agent.backend import Backend
from reqmgr.agent.catalogues import open_catalogue
from reqmgr.agent.claim import GRANT, Claim
from reqmgr.agent.errors import GaveUp, Outage
from reqmgr.agent.jobs import AgentContext, Jobs
from reqmgr.agent.local import LocalBackend
from reqmgr.agent.nodes import Nodes
from reqmgr.agent.progress import Progress
from reqmgr.agent.settings import AgentSettings
from reqmgr.client import Client, ClientError, Refused, Unreachable

_TICK_S = 0.05
_CLAIM_EVERY_S = 5  # An expiring lease is no change to a request, so it has to be looked for.
_WAIT_S = 25
_LONGEST_PAUSE_S = 10
_READY = ("assigned", "staging", "staged")

_log = logging.getLogger(__name__)


def open_backend(settings: AgentSettings) -> Backend:
    if settings.backend == "local":
        return LocalBackend(settings.command)
    try:
        from reqmgr.agent.condor import CondorBackend
    except ImportError as error:
        raise GaveUp(f"HTCondor's Python bindings are missing ({error}); pip install 'reqmgr[htcondor]'") from None
    return CondorBackend(settings.command)


class Backoff:
    """Keeps the loop away from something that is down, for longer each time, and says so once."""

    def __init__(self, name: str) -> None:
        self._name, self._pause_s, self._next_try = name, 0.0, 0.0

    def attempt(self, action: Callable[[], None]) -> None:
        if time.monotonic() < self._next_try:
            return
        try:
            action()
        except (Outage, Unreachable, Refused) as error:
            if isinstance(error, Refused) and error.status < 500:
                raise
            if not self._pause_s:
                _log.warning("waiting for %s: %s", self._name, error)
            self._pause_s = min(max(1.5 * self._pause_s, 0.25), _LONGEST_PAUSE_S)
            self._next_try = time.monotonic() + self._pause_s
        else:
            if self._pause_s:
                _log.info("%s answers again", self._name)
            self._pause_s = 0


class Agent:
    def __init__(self, client: Client, settings: AgentSettings, backend: Backend) -> None:
        self._client, self._settings, self._catalogue = client, settings, open_catalogue(settings)
        self._shop = AgentContext(settings, backend, Nodes(settings.rest_s))
        self._claims: dict[str, Claim] = {}
        self._progress = Progress()
        self._next_claim, self._is_idle = 0.0, False
        self._resting: list[str] = []
        self._can_start = True
        self._hopeless: str | None = None
        self._ended = threading.Event()

    def run(self, stop: threading.Event, until_idle: bool = False) -> None:
        """Jobs that are running when it stops go on, and the next run takes their results."""
        server, batch = Backoff("the server"), Backoff("the batch system")
        with self._sole_use_of_work_dir(), self._listening():
            for path in self._settings.work_dir.glob(f"requests/*/{GRANT}"):
                self._take(disk.load(path), "taken up again", path.parent)
            while not (stop.is_set() or (until_idle and self._is_idle)):
                began = time.process_time()
                server.attempt(self._sync)
                batch.attempt(self._tend)
                self._progress.show(self._claims.values())
                time.sleep(_TICK_S + min(time.process_time() - began, 1))
        if running := self._running():
            _log.info("%d jobs go on without the agent; start it again to collect them", running)

    def _sync(self) -> None:
        for claim in list(self._claims.values()):
            claim.sync()
            if claim.outcome:
                self._progress.finish(self._claims.pop(claim.name))
                self._next_claim = 0
        if self._hopeless:
            self._give_up(self._hopeless)
        elif time.monotonic() >= self._next_claim and self._has_room():
            self._claim()

    def _has_room(self) -> bool:
        """Work that would only wait here is better left to other agents."""
        settings = self._settings
        waiting = sum(task.counts()["waiting"] for jobs in self._all_jobs() for task in jobs.tasks.values())
        has_slots = self._can_start and self._running() + waiting < settings.slots
        return has_slots and len(self._claims) < settings.max_requests and all(c.jobs for c in self._claims.values())

    def _claim(self) -> None:
        self._next_claim = time.monotonic() + _CLAIM_EVERY_S
        grant = self._client.claim(self._settings.team, self._settings.name)
        if grant is None:
            self._is_idle = not self._claims
            return
        self._next_claim = 0
        if held := self._claims.get(grant["request"]):
            held.hold(grant)  # Its own lease had expired.
        else:
            self._take(grant, "claimed", Claim.folder_for(grant, self._settings.work_dir))

    def _take(self, grant: dict[str, Any], how: str, folder: Path) -> None:
        self._claims[grant["request"]] = Claim(self._client, self._catalogue, self._shop, grant, folder)
        _log.info("%s: %s", grant["request"], how)

    def _tend(self) -> None:
        for jobs in self._all_jobs():
            jobs.tend()
        if (resting := self._shop.nodes.resting()) or self._resting:
            self._judge_nodes(resting)
        if self._can_start and not self._hopeless:
            self._fill()

    def _judge_nodes(self, resting: list[str]) -> None:
        if resting != self._resting:
            known = self._shop.backend.nodes()
            self._resting, self._can_start = resting, not (known and known <= set(resting))
            self._hopeless = self._hopeless or self._shop.nodes.why_hopeless(known)

    def _fill(self) -> None:
        tasks = [(jobs, task) for jobs in self._all_jobs() for task in jobs.startable()]
        for jobs, task in sorted(tasks, key=lambda pair: -pair[1].task["job"]["priority"]):
            while self._running() < self._settings.slots and (job := task.next_job()):
                jobs.start(task, job)

    def _give_up(self, reason: str) -> None:
        if self._running() or any(jobs.unsent for jobs in self._all_jobs()):
            for jobs in self._all_jobs():
                jobs.withdraw_queued(reason)
            return
        for claim in self._claims.values():
            claim.release(f"{self._settings.name} gave up: {reason}")
        raise GaveUp(reason)

    def _all_jobs(self) -> list[Jobs]:
        return [claim.jobs for claim in self._claims.values() if claim.jobs]

    def _running(self) -> int:
        return sum(len(jobs.active) for jobs in self._all_jobs())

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
    def _listening(self) -> Iterator[None]:
        for target in (self._follow_changes, self._renew_leases):
            threading.Thread(target=target, daemon=True).start()
        try:
            yield
        finally:
            self._ended.set()

    def _follow_changes(self) -> None:
        cursor = None
        while not self._ended.is_set():
            try:
                changes, next_cursor = self._client.changes(cursor or "now", _WAIT_S if cursor else 0)
            except ClientError:
                cursor = None
                self._ended.wait(1)
                continue
            # Without a cursor, anything may have been missed.
            changed = {change["request"] for change in changes}
            for claim in list(self._claims.values()):
                if cursor is None or claim.name in changed:
                    claim.has_news = True
            if cursor is None or any(change["status"] in _READY for change in changes):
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
