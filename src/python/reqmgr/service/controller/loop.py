"""This module runs one duty in a thread of its own, so that an outage which holds it up delays no other duty."""

import logging
import threading
import time
from itertools import islice

from prometheus_client import Counter, Gauge

from reqmgr.model.problems import Unavailable
from reqmgr.service.controller.duty import Duty
from reqmgr.service.core.giving_way import in_the_background
from reqmgr.store.interface import Query

_log = logging.getLogger("reqmgr")

_BATCH = 100
_FEED_PAGE = 1000
_SHORTEST_PAUSE_S = 0.2  # However fast writes come, they are gathered for this long.
_RETRY_S = 60

_UP = Gauge("reqmgr_controller_up", "1 if the duty's last pass reached everything that it needs.", ("duty",))
_WAITING = Gauge("reqmgr_controller_waiting_requests", "Requests that the duty has yet to attend to.", ("duty",))
_FAILURES = Counter("reqmgr_controller_failures", "Passes and single requests on which the duty failed.", ("duty",))


class DutyLoop(threading.Thread):
    """This class shows a duty the requests that have changed.

    What it remembers only saves work, and is rebuilt at each start.
    """

    def __init__(self, duty: Duty) -> None:
        super().__init__(name=f"controller-{duty.name}", daemon=True)
        self._duty = duty
        self._service = duty.service
        self._cursor: str | None = None
        self._due: dict[str, None] = {}  # The request that changed last is at the end, and goes first.
        self._due_later: dict[str, float] = {}
        self._is_up = True

    def run(self) -> None:
        """Make passes until the service stops, or until another process has become the writer."""
        _FAILURES.labels(self._duty.name)
        while not self._service.stopping.is_set() and self._service.is_writer:
            try:
                cursor_before = self._cursor
                with in_the_background():
                    self._make_pass()
                self._report_success()
                if not self._due:
                    self._wait_for_work(saw_writes=self._cursor != cursor_before)
            except Exception as error:
                self._report_outage(error)
                self._service.stopping.wait(self._service.settings.controller_s)

    def _make_pass(self) -> None:
        """Gather what is due, and attend to one batch of it."""
        self._service.clock.now()  # This way a step of the wall clock is noticed soon after it.
        self._gather_writes()
        self._gather_timers()
        for name in self._duty.changed_elsewhere():
            self._make_due(name)

        batch = list(islice(reversed(self._due), _BATCH))
        if not batch:
            return
        selected = self._duty.select(batch)
        for name in set(batch).difference(selected):
            del self._due[name]
        for name in selected:
            if self._service.stopping.is_set():
                return
            self._attend(name)
            del self._due[name]

    def _attend(self, name: str) -> None:
        try:
            again_in_s = self._duty.attend(name)
        except Unavailable:
            # If the trouble lies with this request after all, the others get their turn before it in the next pass.
            self._due = {name: None} | self._due
            raise
        except Exception:
            _log.exception("the controller's duty %s failed on %s, and will try again", self._duty.name, name)
            _FAILURES.labels(self._duty.name).inc()
            again_in_s = _RETRY_S
        if again_in_s is not None:
            self._due_later[name] = time.monotonic() + again_in_s

    def _gather_writes(self) -> None:
        store = self._service.store
        if self._cursor is None:
            # The cursor is taken first, so that a write during the listing is not missed.
            _, cursor = store.changes("now", 1)
            self._due = dict.fromkeys(store.find(Query({"status": sorted(self._duty.statuses)}, sort="updated")))
            self._cursor = cursor
        while True:
            changes, cursor = store.changes(self._cursor, _FEED_PAGE)
            for summary in store.summaries([change.name for change in changes]):
                if summary.status in self._duty.statuses:
                    self._make_due(summary.name)
            self._cursor = cursor
            if len(changes) < _FEED_PAGE:
                return

    def _gather_timers(self) -> None:
        now = time.monotonic()
        for name in [name for name, when in self._due_later.items() if when <= now]:
            self._make_due(name)

    def _make_due(self, name: str) -> None:
        self._due_later.pop(name, None)
        self._due.pop(name, None)
        self._due[name] = None

    def _wait_for_work(self, saw_writes: bool) -> None:
        service = self._service
        deadline = min([time.monotonic() + service.settings.controller_s, *self._due_later.values()])
        pause_s = min(_SHORTEST_PAUSE_S, service.settings.controller_s)
        # While writes keep coming the duty only pauses, since being woken by a write would delay its reply.
        if not saw_writes and service.store.changes("now", 1)[1] == self._cursor:
            with service.written:
                if not service.stopping.is_set():
                    service.written.wait(deadline - pause_s - time.monotonic())
        # The pause comes last, so that no pass competes with the reply to the write that ended the wait.
        service.stopping.wait(pause_s)

    def _report_success(self) -> None:
        if not self._is_up:
            _log.warning("the controller's duty %s works again", self._duty.name)
        self._is_up = True
        self._publish_metrics()

    def _report_outage(self, error: Exception) -> None:
        if self._is_up:
            is_a_bug = not isinstance(error, Unavailable)
            message = "the controller's duty %s is held up, and keeps its work for later: %s"
            _log.error(message, self._duty.name, error, exc_info=is_a_bug)
        self._is_up = False
        _FAILURES.labels(self._duty.name).inc()
        self._publish_metrics()

    def _publish_metrics(self) -> None:
        _UP.labels(self._duty.name).set(self._is_up)
        _WAITING.labels(self._duty.name).set(len(self._due) + len(self._due_later))
