"""What the jobs of a resubmission that was cut short have really put in the datasets."""

from collections.abc import Iterator

from reqmgr.model.attempt import Work
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.recovery.verdicts import Verdict
from reqmgr.recovery.work import Coverage
from reqmgr.store.attempts.interface import Attempts


def succeeded(attempts: Attempts, spec: Spec, task: Task) -> Iterator[Work]:
    jobs = attempts.jobs(spec.name, task.name)
    return (job.work for job in jobs if job.verdict is Verdict.SUCCEEDED and job.work)


def gone_all_the_way(attempts: Attempts, spec: Spec) -> Iterator[Work]:
    """An abort stops the later tasks too. A job of the first counts only if its lumis got through all of them."""
    later = [task for task in spec.tasks.values() if task.parent and task.type in (*WORKERS, TaskType.MERGE)]
    passed = [_whole_lumis(attempts, spec, task) for task in (spec.top, *later)] if later else []
    for work in succeeded(attempts, spec, spec.top):
        if all(covered and work.lumis and not covered.remainder(Work(lumis=work.lumis)) for covered in passed):
            yield work


def merged_in_vain(attempts: Attempts, spec: Spec, *, counts_as_done: bool) -> Iterator[str]:
    """The paths of its merges that have written work which would be given out again."""
    counted = Coverage(spec.top)
    for work in gone_all_the_way(attempts, spec) if counts_as_done else ():
        counted.add(work, spec.top)
        counted.add(Work(lumis=work.lumis), spec.top)
    for merge in (task for task in spec.tasks.values() if task.type is TaskType.MERGE):
        written = (Work(lumis=work.lumis) if merge.parent else work for work in succeeded(attempts, spec, merge))
        if any(map(counted.remainder, written)):
            yield merge.path


def _whole_lumis(attempts: Attempts, spec: Spec, task: Task) -> Coverage | None:
    """None where jobs share lumis, since one job's success then says nothing of a lumi."""
    if task.algorithm == "EventBased" and task.type is not TaskType.PRODUCTION:
        return None
    covered = Coverage(spec.top)
    for work in succeeded(attempts, spec, task):
        if covered.remainder(lumis := Work(lumis=work.lumis)) != [lumis]:
            return None
        covered.add(lumis, task)
    return covered
