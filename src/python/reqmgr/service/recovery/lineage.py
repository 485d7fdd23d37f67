"""Which resubmissions run whose failures."""

from collections.abc import Iterator

from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import CANCELLED, COMPLETED
from reqmgr.service.core.context import Request, Service
from reqmgr.store.interface import Query


class Lineage:
    """It remembers what it has read, so make one for each call."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._children: dict[str, list[Request]] = {}

    def source(self, spec: Spec) -> Spec | None:
        """The request whose failures a resubmission runs, if it is here."""
        found = self._service.find(spec.recovery.collection) if spec.recovery else None
        return found.spec if found and spec.top.name in found.spec.tasks else None

    def recoveries(self, spec: Spec, task: Task) -> list[Request]:
        """The resubmissions of this task's failures, oldest first, cancelled ones too."""
        return [child for child in self._of_any_task(spec) if child.spec.top.name == task.name]

    def line(self, spec: Spec, task: Task) -> Iterator[Spec]:
        """Those, and the same task's in every later generation."""
        for child in self.recoveries(spec, task):
            yield child.spec
            yield from self.line(child.spec, child.spec.top)

    def cancelled_lines(self, spec: Spec, task: Task, but_for: str | None = None) -> Iterator[Spec]:
        """The cancelled resubmissions of the task, each with its line."""
        for child in (each.spec for each in self.recoveries(spec, task)):
            if child.name != but_for and child.status in CANCELLED:
                yield child
                yield from self.line(child, child.top)

    def offshoots(self, spec: Spec) -> Iterator[Spec]:
        """The resubmissions of its later tasks that can write a dataset, and all of theirs."""
        waiting = [each.spec for each in self._of_any_task(spec) if each.spec.top.name != spec.top.name]
        while waiting:
            if (offshoot := waiting.pop()).output_datasets:
                yield offshoot
                waiting += (each.spec for each in self._of_any_task(offshoot))

    def still_held_by(self, spec: Spec, task: Task) -> list[str]:
        """Unfinished resubmissions of a cancelled one. Until they end, what they will leave is not known."""
        cancelled = [each for each in self.cancelled_lines(spec, task) if each.status in CANCELLED]
        theirs = [child.spec for each in cancelled for child in self.recoveries(each, each.top)]
        theirs += (offshoot for each in cancelled for offshoot in self.offshoots(each))
        return [each.name for each in theirs if each.status not in CANCELLED and each.status not in COMPLETED]

    def cancelled_above(self, spec: Spec) -> str | None:
        """A cancelled resubmission of which this one is an offshoot. Its parent gives that work out again."""
        while (source := self.source(spec)) and source.recovery:
            if source.status in CANCELLED and source.top.name != spec.top.name:
                return source.name
            spec = source
        return None

    def _of_any_task(self, spec: Spec) -> list[Request]:
        if spec.name not in self._children:
            found = filter(None, map(self._service.find, self._service.store.find(Query({"parent": [spec.name]}))))
            self._children[spec.name] = [
                child for child in found if child.spec.recovery and child.spec.recovery.collection == spec.name
            ]
        return self._children[spec.name]
