"""Which work a request has lost, which of it its resubmissions have made good, and what is left for them to run."""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from reqmgr.model.attempt import Work
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import AWAITING_ASSIGNMENT, CANCELLED, LIVE
from reqmgr.recovery.acdc import Document, work_in
from reqmgr.recovery.verdicts import Verdict
from reqmgr.recovery.work import Coverage, is_named
from reqmgr.service import aborts, acdc
from reqmgr.service.attempts import attempts_of
from reqmgr.service.context import Request, Service
from reqmgr.store.interface import Query

_COMPLETED = frozenset({"completed", "closed-out", "announced", "normal-archived"})


def lost_verdicts(spec: Spec) -> tuple[Verdict, ...]:
    """Once a request has ended, no agent is going to retry anything."""
    may_still_run = spec.status in LIVE or spec.status in AWAITING_ASSIGNMENT
    return (Verdict.FAILED,) if may_still_run else (Verdict.FAILED, Verdict.RETRYING)


class Losses:
    """It remembers what it has read, so make one for each call."""

    def __init__(self, service: Service) -> None:
        self._service, self._attempts = service, attempts_of(service)
        self._documents: dict[str, dict[str, list[Document]]] = {}
        self._children: dict[str, list[Request]] = {}

    def documents(self, collection: str) -> dict[str, list[Document]]:
        if collection not in self._documents:
            self._documents[collection] = acdc.by_task(self._service, collection)
        return self._documents[collection]

    def recoveries(self, spec: Spec, task: Task) -> list[Request]:
        """The resubmissions of this task's failures, oldest first, cancelled ones too."""
        return [child for child in self._of_any_task(spec) if child.spec.top.name == task.name]

    def _of_any_task(self, spec: Spec) -> list[Request]:
        if spec.name not in self._children:
            found = filter(None, map(self._service.find, self._service.store.find(Query({"parent": [spec.name]}))))
            self._children[spec.name] = [
                c for c in found if c.spec.recovery and c.spec.recovery.collection == spec.name
            ]
        return self._children[spec.name]

    def missing(self, spec: Spec, task: Task) -> Iterator[Work]:
        """What the task has lost, less what its resubmissions of every generation have made good."""
        line = list(self._line(spec, task))
        if not line:
            return self._lost(spec, task)
        covered = Coverage(task)
        for child in line:
            for work in self._made_good(child):
                covered.add(work, child.top)
        # The latest failures go first, because they know best which files and how many events are left.
        latest = (self._failed(child, child.top) for child in reversed(line) if child.status not in CANCELLED)
        return chain(covered.take(chain(*latest), task), covered.outside(self._lost(spec, task)))

    def to_run(self, resubmission: Spec) -> Iterator[Work]:
        """The input of a resubmission's first task. It does not shrink as that resubmission runs."""
        if resubmission.recovery is None:
            raise Invalid(Problem("RequestName", "invalid", f"{resubmission.name} is not a resubmission"))
        top, source = resubmission.top, self._source(resubmission)
        if source is None:
            return Coverage(top).take(self._uploaded(resubmission.recovery.collection, top), top)
        return self.to_recover(source, source.tasks[top.name], resubmission.name)

    def to_recover(self, spec: Spec, task: Task, by: str | None = None) -> Iterator[Work]:
        """What a resubmission of this task is given, whether it exists yet or not."""
        return self._salvaged(spec, task, by).take(self._lost(spec, task), task)

    def beyond_documents(self, spec: Spec, task: Task) -> Iterator[Work]:
        """What a resubmission has to run that no uploaded document lists, with somewhere to look for its files."""
        covered = self._salvaged(spec, task)
        for work in self._uploaded(spec.name, task):
            covered.add(work, task)
        return covered.take(chain(self._reported(spec, task, locate=True), self._never_run(spec, task)), task)

    def unreported_documents(self, spec: Spec, task: Task) -> int:
        """How many failed jobs are known from an ACDC document alone."""
        documents, covered = self.documents(spec.name).get(task.name, ()), Coverage(task)
        for work in self._reported(spec, task) if documents else ():
            covered.add(work, task)
        return sum(bool(list(covered.take(work_in(document, task), task))) for document in documents)

    def still_held_by(self, spec: Spec, task: Task) -> list[str]:
        """Unfinished resubmissions of a cancelled one. Until they end, what they will leave is not known."""
        cancelled = [each for each in self._left_by_cancelled(spec, task) if each.status in CANCELLED]
        theirs = [child.spec for each in cancelled for child in self.recoveries(each, each.top)]
        theirs += (offshoot for each in cancelled for offshoot in self._offshoots(each))
        return [each.name for each in theirs if each.status not in CANCELLED and each.status not in _COMPLETED]

    def merged_in_vain(self, spec: Spec, task: Task) -> list[str]:
        """What has put work in a dataset that does not count as done, because a resubmission was cancelled."""
        found: list[str] = []
        for member in (each for each in self._left_by_cancelled(spec, task) if each.status in CANCELLED):
            for each in (member, *self._offshoots(member)):
                if each.status in _COMPLETED and not self._attempts.tallies(each.name):
                    found.append(each.name)  # WMCore's agents do not report what they wrote.
                elif not each.status.startswith("rejected"):
                    found += aborts.merged_in_vain(self._attempts, each, counts_as_done=each is member)
        return found

    def cancelled_above(self, spec: Spec) -> str | None:
        """A cancelled resubmission of whose later task this one descends. Its parent gives that work out again."""
        while (source := self._source(spec)) and source.recovery:
            if source.status in CANCELLED and source.top.name != spec.top.name:
                return source.name
            spec = source
        return None

    def _offshoots(self, spec: Spec) -> Iterator[Spec]:
        """The resubmissions of its later tasks that can write a dataset, and all of theirs."""
        waiting = [each.spec for each in self._of_any_task(spec) if each.spec.top.name != spec.top.name]
        while waiting:
            if (offshoot := waiting.pop()).output_datasets:
                yield offshoot
                waiting += (each.spec for each in self._of_any_task(offshoot))

    def failed_too_late(self, spec: Spec, task: Task) -> Iterator[Spec]:
        """The ancestors whose failures this finished resubmission left unrun, as when they came after it began."""
        while next(self._never_run(spec, task), None) is not None and (source := self._source(spec)):
            spec, task = source, source.tasks[task.name]
            yield spec

    def _source(self, spec: Spec) -> Spec | None:
        """The request whose failures a resubmission runs, if it is here."""
        found = self._service.find(spec.recovery.collection) if spec.recovery else None
        return found.spec if found and spec.top.name in found.spec.tasks else None

    def _lost(self, spec: Spec, task: Task) -> Iterator[Work]:
        if task.name not in self.documents(spec.name) and not _is_finished_recovery(spec, task):
            return self._reported(spec, task)
        return Coverage(task).take(chain(self._failed(spec, task), self._never_run(spec, task)), task)

    def _failed(self, spec: Spec, task: Task) -> Iterator[Work]:
        return chain(self._reported(spec, task), self._uploaded(spec.name, task))

    def _reported(self, spec: Spec, task: Task, locate: bool = False) -> Iterator[Work]:
        for verdict in lost_verdicts(spec):
            for setback in self._attempts.setbacks(spec.name, task.name, verdict):
                if (work := setback.work) and is_named(work):
                    yield replace(work, locations=setback.sites) if locate and not work.locations else work

    def _uploaded(self, collection: str, task: Task) -> Iterator[Work]:
        documents = self.documents(collection).get(task.name, ())
        return (work for document in documents for work in work_in(document, task) if is_named(work))

    def _never_run(self, spec: Spec, task: Task) -> Iterator[Work]:
        """What a finished resubmission left: it was cut short, or its parent lost more after it had begun."""
        if not _is_finished_recovery(spec, task):
            return iter(())
        source = self._source(spec)
        if source and source.recovery and source.status in CANCELLED:
            return iter(())  # It goes back to the request that the cancelled one recovered.
        covered = Coverage(task)
        for work in self._made_good(spec):
            covered.add(work, task)
        return covered.take(self.to_run(spec), task)

    def _line(self, spec: Spec, task: Task) -> Iterator[Spec]:
        for child in self.recoveries(spec, task):
            yield child.spec
            yield from self._line(child.spec, child.spec.top)

    def _left_by_cancelled(self, spec: Spec, task: Task, but_for: str | None = None) -> Iterator[Spec]:
        """The cancelled resubmissions of the task, and theirs of every generation."""
        for child in (each.spec for each in self.recoveries(spec, task)):
            if child.name != but_for and child.status in CANCELLED:
                yield child
                yield from self._line(child, child.top)

    def _salvaged(self, spec: Spec, task: Task, but_for: str | None = None) -> Coverage:
        """What cancelled resubmissions and theirs have achieved, and what those that stand are still to answer for."""
        covered = Coverage(task)
        for member in self._left_by_cancelled(spec, task, but_for):
            held: Iterable[Work] = ()
            if member.status not in CANCELLED:
                held = self._failed(member, member.top) if member.status in _COMPLETED else self.to_run(member)
            for work in chain(self._made_good(member), held):
                covered.add(work, member.top)
        return covered

    def _made_good(self, child: Spec) -> Iterator[Work]:
        if child.status.startswith("rejected"):
            return iter(())
        if child.status.startswith("aborted"):
            return aborts.gone_all_the_way(self._attempts, child)
        if child.status in _COMPLETED and child.top.name not in self._attempts.tallies(child.name):
            return self._not_listed_as_failed(child)
        return aborts.succeeded(self._attempts, child, child.top)

    def _not_listed_as_failed(self, child: Spec) -> Iterator[Work]:
        """WMCore's agents report failures only, so what they completed without one is done."""
        failed = Coverage(child.top)
        for work in self._uploaded(child.name, child.top):
            failed.add(work, child.top)
        return failed.outside(self.to_run(child))


def _is_finished_recovery(spec: Spec, task: Task) -> bool:
    return spec.recovery is not None and task.parent is None and spec.status in _COMPLETED
