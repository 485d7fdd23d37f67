"""Which work a request has lost, which of it its resubmissions have made good, and what is left for them to run."""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from reqmgr.model.attempt import Work
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import ABORTED, AWAITING_ASSIGNMENT, CANCELLED, COMPLETED, LIVE, REJECTED
from reqmgr.recovery.acdc import Document, work_in
from reqmgr.recovery.verdicts import Verdict
from reqmgr.recovery.work import Coverage, is_named
from reqmgr.service.agents.attempts import attempts_of
from reqmgr.service.core.context import Service
from reqmgr.service.recovery import aborts, acdc
from reqmgr.service.recovery.lineage import Lineage


def lost_verdicts(spec: Spec) -> tuple[Verdict, ...]:
    """Once a request has ended, no agent is going to retry anything."""
    may_still_run = spec.status in LIVE or spec.status in AWAITING_ASSIGNMENT
    return (Verdict.FAILED,) if may_still_run else (Verdict.FAILED, Verdict.RETRYING)


class Losses:
    """It remembers what it has read, so make one for each call."""

    def __init__(self, service: Service) -> None:
        self._service, self._attempts = service, attempts_of(service)
        self._documents: dict[str, dict[str, list[Document]]] = {}
        self.lineage = Lineage(service)

    def documents(self, collection: str) -> dict[str, list[Document]]:
        if collection not in self._documents:
            self._documents[collection] = acdc.by_task(self._service, collection)
        return self._documents[collection]

    def missing(self, spec: Spec, task: Task) -> Iterator[Work]:
        """What the task has lost, less what its resubmissions of every generation have made good."""
        line = list(self.lineage.line(spec, task))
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
        top, source = resubmission.top, self.lineage.source(resubmission)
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

    def merged_in_vain(self, spec: Spec, task: Task) -> list[str]:
        """What has put work in a dataset that does not count as done, because a resubmission was cancelled."""
        found: list[str] = []
        for member in (each for each in self.lineage.cancelled_lines(spec, task) if each.status in CANCELLED):
            for each in (member, *self.lineage.offshoots(member)):
                if each.status in COMPLETED and not self._attempts.tallies(each.name):
                    found.append(each.name)  # WMCore's agents do not report what they wrote.
                elif each.status not in REJECTED:
                    found += aborts.merged_in_vain(self._attempts, each, counts_as_done=each is member)
        return found

    def failed_too_late(self, spec: Spec, task: Task) -> Iterator[Spec]:
        """The ancestors whose failures this finished resubmission left unrun, as when they came after it began."""
        while next(self._never_run(spec, task), None) is not None and (source := self.lineage.source(spec)):
            spec, task = source, source.tasks[task.name]
            yield spec

    def _lost(self, spec: Spec, task: Task) -> Iterator[Work]:
        if task.name not in self.documents(spec.name) and not _is_finished_recovery(spec, task):
            return self._reported(spec, task)
        return Coverage(task).take(chain(self._failed(spec, task), self._never_run(spec, task)), task)

    def _failed(self, spec: Spec, task: Task) -> Iterator[Work]:
        return chain(self._reported(spec, task), self._uploaded(spec.name, task))

    def _reported(self, spec: Spec, task: Task, locate: bool = False) -> Iterator[Work]:
        for verdict in lost_verdicts(spec):
            for setback in self._attempts.unfinished_jobs(spec.name, task.name, verdict):
                if (work := setback.work) and is_named(work):
                    yield replace(work, locations=setback.sites) if locate and not work.locations else work

    def _uploaded(self, collection: str, task: Task) -> Iterator[Work]:
        documents = self.documents(collection).get(task.name, ())
        return (work for document in documents for work in work_in(document, task) if is_named(work))

    def _never_run(self, spec: Spec, task: Task) -> Iterator[Work]:
        """What a finished resubmission left: it was cut short, or its parent lost more after it had begun."""
        if not _is_finished_recovery(spec, task):
            return iter(())
        source = self.lineage.source(spec)
        if source and source.recovery and source.status in CANCELLED:
            return iter(())  # It goes back to the request that the cancelled one recovered.
        covered = Coverage(task)
        for work in self._made_good(spec):
            covered.add(work, task)
        return covered.take(self.to_run(spec), task)

    def _salvaged(self, spec: Spec, task: Task, but_for: str | None = None) -> Coverage:
        """What cancelled resubmissions and theirs have achieved, and what those that stand are still to answer for."""
        covered = Coverage(task)
        for member in self.lineage.cancelled_lines(spec, task, but_for):
            held: Iterable[Work] = ()
            if member.status not in CANCELLED:
                held = self._failed(member, member.top) if member.status in COMPLETED else self.to_run(member)
            for work in chain(self._made_good(member), held):
                covered.add(work, member.top)
        return covered

    def _made_good(self, child: Spec) -> Iterator[Work]:
        if child.status in REJECTED:
            return iter(())
        if child.status in ABORTED:
            return aborts.gone_all_the_way(self._attempts, child)
        if child.status in COMPLETED and child.top.name not in self._attempts.tallies(child.name):
            return self._not_listed_as_failed(child)
        return aborts.succeeded(self._attempts, child, child.top)

    def _not_listed_as_failed(self, child: Spec) -> Iterator[Work]:
        """WMCore's agents report failures only, so what they completed without one is done."""
        failed = Coverage(child.top)
        for work in self._uploaded(child.name, child.top):
            failed.add(work, child.top)
        return failed.outside(self.to_run(child))


def _is_finished_recovery(spec: Spec, task: Task) -> bool:
    return spec.recovery is not None and task.parent is None and spec.status in COMPLETED
