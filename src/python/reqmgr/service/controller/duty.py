"""This module says what a duty of the controller is, and how it acts."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence

from reqmgr.model.caller import CONTROLLER
from reqmgr.model.status import route
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, Plan, Write, transact
from reqmgr.service.requests.updates import plan_update


class Duty(ABC):
    """A duty is one thing that the controller keeps as it should be.

    A duty is shown every request in its `statuses` when the server starts, and again after each write to one. It must
    decide from what is stored, never from what it remembers, so that a restart loses nothing.
    """

    name: str  # It labels the duty's metrics and log lines.
    statuses: Collection[str]

    def __init__(self, service: Service) -> None:
        self.service = service

    def changed_elsewhere(self) -> Iterable[str]:
        """Return the requests that need another look because something other than their own record has changed.

        This is called in every pass, so its cost must follow the changes. The requests may be in any status.
        """
        return ()

    def select(self, names: Sequence[str]) -> Sequence[str]:
        """Return those of a batch that are worth a look. A duty may read here, in one call, what the batch needs."""
        return names

    @abstractmethod
    def attend(self, name: str) -> float | None:
        """Mend one request, and return in how many seconds to look again if only time can change the answer.

        `Unavailable` means that the duty is out of service, and it keeps all its work for later. Any other exception
        is logged, and only this request is tried again later.
        """


def controller_write(reason: str) -> Write:
    """Return a write that stands in the history under the controller's name, with this reason."""
    return Write(CONTROLLER, reason=reason)


def move(service: Service, request: Request, goal: str, reason: str, documents: Draft | None = None) -> None:
    """Take a request through each status on the way to `goal`, and store the documents in the same commit.

    Nothing happens if the request has changed since it was read, because that change brings another look at it.
    """
    write = controller_write(reason)

    def decide() -> Outcome:
        if service.store.revision(request.record.name) != request.record.revision:
            return Outcome([])
        plan = Plan.unchanged(request)
        for status in route(request.spec.status, goal):
            plan = plan_update(service, write, plan, {"RequestStatus": status})
        return Outcome([], [plan], draft=documents)

    transact(service, write, decide)
