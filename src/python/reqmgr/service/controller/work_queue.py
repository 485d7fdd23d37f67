"""This duty keeps requests and WMCore's global work queue in step: statuses come from it, and changes go to it.

No list of pending pushes is kept. Whatever a stored request has and the queue lacks is owed, so a push survives a
crash or an outage just as the request does.
"""

from collections.abc import Iterable, Sequence

import orjson

from reqmgr.formats.workload.pickling import pickled
from reqmgr.model.cut import since_assignment
from reqmgr.model.imports import since_import
from reqmgr.model.parameters import SITE_LISTS
from reqmgr.model.record import Record, moved_to
from reqmgr.model.status import ABORTED, CANCELLED, ENDING, LIVE, route
from reqmgr.service.controller.duty import Duty, move
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holders import QUEUE_OUTCOME_KIND, Holder, QueueOutcome, holder_of
from reqmgr.service.external.work_queue import CANCELLABLE, ENDED, WAITING, ElementStatus, QueuedRequest, WorkQueue
from reqmgr.service.wmcore.workloads import workload_of
from reqmgr.store.interface import Query

# These are the parameters that are pushed, each with its name in an element.
_PUSHED = {"RequestPriority": "Priority"} | {name: name for name in SITE_LISTS}
_STILL_IN_GLOBAL_QUEUE = frozenset({ElementStatus.AVAILABLE, ElementStatus.NEGOTIATING, ElementStatus.FAILED})


class FollowWorkQueue(Duty):
    """This duty does for the global queue what ReqMgr2 does in its calls and in its StatusChangeTasks."""

    name = "workqueue"
    statuses = LIVE | ENDING

    def __init__(self, service: Service, url: str) -> None:
        super().__init__(service)
        self._queue = WorkQueue(url, service.settings)
        self._batch: dict[str, QueuedRequest] = {}

    def changed_elsewhere(self) -> Iterable[str]:
        """Return the requests whose documents have changed in the queue."""
        ending = Query({"status": sorted(ENDING)})
        changes = self._queue.changes()
        if changes.has_deletions:
            return [*self.service.store.find(ending), *changes.requests]
        return changes.requests

    def select(self, names: Sequence[str]) -> Sequence[str]:
        """Return the requests that have something in the queue, and those that wait for the queue to stop."""
        statuses = {summary.name: summary.status for summary in self.service.store.summaries(names)}
        self._batch = self._queue.look_up(list(statuses)) if statuses else {}
        return [
            name
            for name, queued in self._batch.items()
            if queued.statuses or queued.is_open or statuses[name] in ENDING
        ]

    def attend(self, name: str) -> None:
        """Push what the queue lacks of the request, and give the request the status that its elements show."""
        request = self.service.load(name)
        queued = self._batch[name]
        status = request.spec.status
        if holder_of(self.service, request.record) is not Holder.WORK_QUEUE:
            return
        if status in LIVE:
            self._push_edits(request, queued)
            self._follow(request, queued)
        elif status in ENDING or status in CANCELLED:
            # A queue that was cutting the work as the abort came may add elements after the abort has completed.
            self._cancel(name, queued)
            if status in ENDING and queued.statuses <= ENDED and not queued.is_open:
                self._move(request, queued, "aborted-completed" if status in ABORTED else "completed")

    def _push_edits(self, request: Request, queued: QueuedRequest) -> None:
        name = request.record.name
        if not _was_edited(request.record):
            return
        values = {in_element: request.spec.value(parameter) for parameter, in_element in _PUSHED.items()}
        # The spec goes first, so that an agent which takes an element for its new sites reads those in the spec too.
        if document := self._queue.spec_lacks(name, values):
            self._queue.replace_spec(document, pickled(name, workload_of(self.service, request)), values)
        if queued.statuses & WAITING:
            self._queue.set_in_elements(name, WAITING, values)

    def _cancel(self, name: str, queued: QueuedRequest) -> None:
        if queued.is_open:
            self._queue.close_for_new_data(name)
        if queued.statuses & CANCELLABLE:
            self._queue.set_in_elements(name, CANCELLABLE, {"Status": ElementStatus.CANCEL_REQUESTED})

    def _follow(self, request: Request, queued: QueuedRequest) -> None:
        goal = status_shown_by(queued)
        if goal == "failed" and not route(request.spec.status, goal):
            goal = "completed"  # A request that has run can no longer fail. Its outcome says that work was left.
        if goal and route(request.spec.status, goal):
            self._move(request, queued, goal)

    def _move(self, request: Request, queued: QueuedRequest, goal: str) -> None:
        record = request.record
        documents = Draft(self.service)
        if goal in ("completed", "aborted-completed"):
            # The queue deletes the elements of a request that has ended, so this is the last chance to read them.
            has_run = moved_to("running-open", since_assignment(record.layers))
            is_all_done = queued.statuses == {ElementStatus.DONE}
            outcome = QueueOutcome(has_run or is_all_done or self._queue.reached_an_agent(record.name), is_all_done)
            documents.put(QUEUE_OUTCOME_KIND, record.name, orjson.dumps(outcome))
        reason = "the work queue has no elements of it"
        if queued.statuses:
            reason = f"its elements in the work queue are {', '.join(sorted(queued.statuses))}"
        move(self.service, request, goal, reason, documents)


def status_shown_by(queued: QueuedRequest) -> str | None:
    """Return the status that a live request's elements show, or None if they show none."""
    statuses = queued.statuses
    if not statuses:
        return None
    if statuses == {ElementStatus.FAILED}:
        return "failed"
    if statuses <= _STILL_IN_GLOBAL_QUEUE:
        return "acquired"
    if ElementStatus.CANCEL_REQUESTED in statuses and not statuses & CANCELLABLE:
        return None
    if statuses & WAITING or queued.is_open:
        return "running-open"
    if statuses <= ENDED:
        return "completed"
    return "running-closed"


def _was_edited(record: Record) -> bool:
    """Return whether a pushed parameter was set after the assignment, and so perhaps after the queue read the spec."""
    # ReqMgr2 has pushed its own edits, and may have made later ones that the import did not see.
    layers = since_import(since_assignment(record.layers))
    return any(name in layer.values for layer in layers for name in _PUSHED)
