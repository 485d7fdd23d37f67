"""Warnings about what a layer does to the jobs."""

from collections.abc import Iterator

from reqmgr.compiler.job_size import filter_efficiency
from reqmgr.model.job import LARGEST_DISK_GB, LONGEST_JOB_HOURS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, Record, moved_to
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import job_size, size_parameter

_FEWEST_IN_A_LUMI = 20  # Below this, bookkeeping for each lumi outweighs its events.


def advice(record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """`record` ends in the new layer. `before` is the same request, or a new one's parent or source."""
    is_new_to_caller = before is None or before.name != after.name or record.layers[-1].status == "assigned"
    for task in after.tasks.values():
        if task.memory_mb is None:
            continue
        old = before.tasks.get(task.name) if before else None
        if is_new_to_caller or old is None or _job(old) != _job(task):
            yield from _oversized(task)
        if old:
            yield from _changed(record, old, task)
    if after.value("MinMergeSize") > after.value("MaxMergeSize") and record.layers[-1].sets_values:
        yield Problem("MinMergeSize", "inconsistent", "it is above MaxMergeSize, so merges wait for MaxWaitTime")


def _job(task: Task) -> tuple[float, float]:
    """Hours and GB of output, or zeros where the input files decide."""
    events = task.splitting.get("events_per_job", 0)
    return events * (task.time_per_event_s or 0) / 3600, events * (task.size_per_event_kb or 0) / 1e6


def _oversized(task: Task) -> Iterator[Problem]:
    hours, gigabytes = _job(task)
    if hours > LONGEST_JOB_HOURS:
        message = f"a job of {task.name} would take {hours:.1f} hours, above {LONGEST_JOB_HOURS}; split it finer"
        yield Problem("TimePerEvent", "long-job", message)
    if gigabytes > LARGEST_DISK_GB:
        message = f"a job of {task.name} would write {gigabytes:.1f} GB, above {LARGEST_DISK_GB}; split it finer"
        yield Problem("SizePerEvent", "large-job", message)
    if (
        task.generation
        and (kept := task.splitting["events_per_lumi"] * filter_efficiency(task.settings)) < _FEWEST_IN_A_LUMI
    ):
        message = f"a lumi of {task.name} would keep {kept:g} events, under {_FEWEST_IN_A_LUMI}; raise EventsPerLumi"
        yield Problem("EventsPerLumi", "small-lumi", message)


def _changed(record: Record, old: Task, task: Task) -> Iterator[Problem]:
    layer, memory = record.layers[-1], task.settings["Memory"]
    had = old.memory_mb or old.memory_limit_mb
    if layer.came_with(memory.layer) and memory.value < had:
        yield Problem(memory.sent_as, "lower-memory", f"it lowers {task.name} from {had:g} to {memory.value:g} MB")
    if task.cores != old.cores and not layer.came_with(memory.layer):
        change = f"{task.name} goes from {old.cores} to {task.cores} cores, and keeps {memory.value:g} MB"
        yield Problem("Multicore", "cores-without-memory", f"{change}; set Memory too, or ScaleWithCores")
    if task.type in WORKERS and _was_split_in_vain(layer, old, task):
        yield Problem("SplitFactor", "adjusted", f"{task.name} stays at {job_size(task)} a job, which cannot shrink")
    is_acquired = moved_to("acquired", record.layers)
    if task.type is TaskType.PRODUCTION and is_acquired and task.time_per_event_s != old.time_per_event_s:
        size = task.splitting["events_per_job"]
        message = f"{task.name} has been acquired, so its jobs stay at {size} events and only their estimates change"
        yield Problem("TimePerEvent", "size-fixed", message)


def _was_split_in_vain(layer: Layer, old: Task, task: Task) -> bool:
    factor = layer.values.get("SplitFactor", 1)
    if (factor.get(task.name, 1) if isinstance(factor, dict) else factor) == 1:
        return False
    key, field = size_parameter(task.algorithm)
    unsplit = task.settings[field].replaced
    return bool(task.splitting[key] == (unsplit.value if unsplit else old.splitting.get(key)))
