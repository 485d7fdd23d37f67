"""This module stands in for a request's cleanup tasks. It finds the unmerged files that nothing needs any more."""

from collections.abc import Iterator, Mapping

from reqmgr.agent.inputs.family import Family
from reqmgr.agent.inputs.files import left_over
from reqmgr.agent.inputs.finding import later_input
from reqmgr.agent.jobs.task_run import State, TaskRun, runs_jobs
from reqmgr.model.attempt import OutputFile
from reqmgr.model.published import TaskType


def spent_files(family: Family, task_runs: Mapping[str, TaskRun]) -> Iterator[str]:
    """Yield the LFN of each unmerged file that a request wrote or read, and that all its readers have finished.

    A file's readers may finish it in different members of the family, and whichever member ends last deletes it.
    """
    first = next(iter(task_runs.values()))
    for producer in family.original.tasks:
        children = [family.tasks[name] for name in producer.children]
        # The step is not compared because, as in ReqMgr2, a StepChain's cleanup tasks all name its first step.
        modules = {child.input.module for child in children if child.type is TaskType.CLEANUP}
        if not modules:
            continue
        if producer.name in task_runs:
            outputs = task_runs[producer.name].outputs
        elif first.task.name in producer.children:
            outputs = list(family.outputs_of(producer.name, first.files))
        else:
            continue
        unmerged = [output for output in outputs if output.module in modules]
        yield from _finished_by_all_readers(family, producer.name, unmerged, task_runs)


def _finished_by_all_readers(
    family: Family, producer: str, outputs: list[OutputFile], task_runs: Mapping[str, TaskRun]
) -> set[str]:
    read: set[str] = set()
    still_needed: set[str] = set()
    for name in family.tasks[producer].children:
        reader = family.tasks[name]
        if not runs_jobs(reader):
            continue
        finished = list(family.finished_work(name))
        if name in task_runs:
            finished += [job.work for job in task_runs[name].jobs.values() if job.state is State.SUCCEEDED]
        slices = later_input(family.original, reader, outputs).slices
        read.update(part.file.lfn for part in slices)
        still_needed.update(part.file.lfn for part in left_over(slices, finished))
    return read - still_needed
