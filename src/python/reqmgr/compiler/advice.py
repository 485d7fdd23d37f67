"""This module warns whoever sends a write of the risks that it brings, and of changes that they may not have meant."""

from collections.abc import Iterator

from reqmgr.compiler.risks import spec_warnings
from reqmgr.model.cut import work_was_cut
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, Record
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import job_size, size_parameter


def advice(record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """Yield the warnings for the reply to the write that added the record's last layer.

    `before` is the spec without that layer. For a new request it is the parent's or the source's, if there is one.
    """
    standing = list(spec_warnings(after))
    # Whoever creates or assigns a request hears everything. An edit is told only what is new.
    if standing and before and before.name == after.name and record.layers[-1].status != "assigned":
        already_told = set(spec_warnings(before))
        standing = [warning for warning in standing if warning not in already_told]
    yield from standing
    if before:
        yield from change_warnings(record, before, after)


def change_warnings(record: Record, before: Spec, after: Spec) -> Iterator[Problem]:
    """Yield the warnings about what the record's last layer changes."""
    layer = record.layers[-1]
    for task in after.tasks.values():
        old = before.tasks.get(task.name)
        if old is None or task.memory_mb is None:
            continue
        yield from memory_and_cores(layer, old, task)
        yield from split_in_vain(layer, old, task)
        if work_was_cut(record.layers):
            yield from size_that_stays(old, task)


def split_in_vain(layer: Layer, old: Task, task: Task) -> Iterator[Problem]:
    """Warn if the layer's SplitFactor leaves a task's jobs as they were. `old` is the task without that layer."""
    if task.type in WORKERS and _was_split_in_vain(layer, old, task):
        yield Problem("SplitFactor", "adjusted", f"{task.name} stays at {job_size(task)} a job, which cannot shrink")


def size_that_stays(old: Task, task: Task) -> Iterator[Problem]:
    """Warn if a generator whose work has been cut has a new TimePerEvent."""
    if task.type is TaskType.PRODUCTION and task.time_per_event_s != old.time_per_event_s:
        stays = f"its jobs stay at {task.splitting['events_per_job']} events and only their estimates change"
        yield Problem("TimePerEvent", "size-fixed", f"the work of {task.name} has been cut, so {stays}")


def memory_and_cores(layer: Layer, old: Task, task: Task) -> Iterator[Problem]:
    """Warn if the layer lowers a task's memory, or changes its cores alone. `old` is the task without that layer."""
    memory = task.settings["Memory"]
    if layer.came_with(memory.layer):
        had = old.memory_mb or old.memory_limit_mb
        if memory.value < had:
            yield Problem(memory.sent_as, "lower-memory", f"it lowers {task.name} from {had:g} to {memory.value:g} MB")
        yield from _cores_lowered_by_one_value(layer, old, task)
    elif task.cores != old.cores:
        change = f"{task.name} goes from {old.cores} to {task.cores} cores, and keeps {memory.value:g} MB"
        yield Problem("Multicore", "cores-without-memory", f"{change}; set Memory too, or ScaleWithCores")


def _cores_lowered_by_one_value(layer: Layer, old: Task, task: Task) -> Iterator[Problem]:
    """Warn if a script's single Multicore takes cores away. It may be a copy of the top level of the document."""
    if layer.exact or not isinstance(layer.values.get("Multicore"), int) or layer.values.get("ScaleWithCores"):
        return
    for had, step in zip(old.steps, task.steps, strict=False):
        if step.cores < had.cores:
            message = f"a single value is for every task, so it lowers {step.link} from {had.cores} to {step.cores}"
            yield Problem("Multicore", "lower-cores", message)


def _was_split_in_vain(layer: Layer, old: Task, task: Task) -> bool:
    factor = layer.values.get("SplitFactor", 1)
    if isinstance(factor, dict):
        factor = factor.get(task.name, 1)
    if factor == 1:
        return False
    key, field = size_parameter(task.algorithm)
    unsplit = task.settings[field].replaced
    size_before = unsplit.value if unsplit else old.splitting.get(key)
    return bool(task.splitting[key] == size_before)
