"""Warns of jobs that are likely to go badly, and of changes that the caller may not have meant.

`spec_warnings` needs only a spec, so it holds for as long as the spec stays as it is. `change_warnings` is about one
write.
"""

from collections.abc import Iterator

from reqmgr.compiler.checks import missing_name_parts
from reqmgr.compiler.job_size import filter_efficiency
from reqmgr.model.cut import work_was_cut
from reqmgr.model.job import LARGEST_DISK_GB, LONGEST_JOB_HOURS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, Record
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import job_size, size_parameter

_FEWEST_EVENTS_IN_A_LUMI = 20  # Below this, the bookkeeping for each lumi outweighs its events.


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


def spec_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings that are true of a request as it stands."""
    for task in spec.tasks.values():
        if task.memory_mb is not None:
            yield from _badly_sized_jobs(task)
        if task.retry_memory_mb and task.retry_memory_mb[-1] <= task.memory_limit_mb:
            message = f"no size is above the {task.memory_limit_mb:g} MB of {task.name}, so no retry would get more"
            yield Problem(task.settings["RetryMemory"].sent_as, "no-effect", message)
    if spec.value("MinMergeSize") > spec.value("MaxMergeSize"):
        yield Problem("MinMergeSize", "inconsistent", "it is above MaxMergeSize, so merges wait for MaxWaitTime")
    for missing in missing_name_parts(spec):
        yield Problem(missing.field, "incomplete", f"{missing.message}, so the assignment has to give one")


def change_warnings(record: Record, before: Spec, after: Spec) -> Iterator[Problem]:
    """Yield the warnings about what the record's last layer changes."""
    layer = record.layers[-1]
    for task in after.tasks.values():
        old = before.tasks.get(task.name)
        if old is None or task.memory_mb is None:
            continue
        yield from _memory_and_cores(layer, old, task)
        if task.type in WORKERS and _was_split_in_vain(layer, old, task):
            message = f"{task.name} stays at {job_size(task)} a job, which cannot shrink"
            yield Problem("SplitFactor", "adjusted", message)
        has_new_time = task.time_per_event_s != old.time_per_event_s
        if task.type is TaskType.PRODUCTION and has_new_time and work_was_cut(record.layers):
            stays = f"its jobs stay at {task.splitting['events_per_job']} events and only their estimates change"
            yield Problem("TimePerEvent", "size-fixed", f"the work of {task.name} has been cut, so {stays}")


def _badly_sized_jobs(task: Task) -> Iterator[Problem]:
    events = task.splitting.get("events_per_job")
    if not events:
        return  # The input files decide how large a job is.
    hours = events * (task.time_per_event_s or 0) / 3600
    if hours > LONGEST_JOB_HOURS:
        message = f"a job of {task.name} would take {hours:.1f} hours, above {LONGEST_JOB_HOURS}; split it finer"
        yield Problem("TimePerEvent", "long-job", message)
    gigabytes = events * (task.size_per_event_kb or 0) / 1e6
    if gigabytes > LARGEST_DISK_GB:
        message = f"a job of {task.name} would write {gigabytes:.1f} GB, above {LARGEST_DISK_GB}; split it finer"
        yield Problem("SizePerEvent", "large-job", message)
    if task.generation:
        kept = task.splitting["events_per_lumi"] * filter_efficiency(task.settings)
        if kept < _FEWEST_EVENTS_IN_A_LUMI:
            message = f"a lumi of {task.name} would keep {kept:g} events, under {_FEWEST_EVENTS_IN_A_LUMI}"
            yield Problem("EventsPerLumi", "small-lumi", f"{message}; raise EventsPerLumi")


def _memory_and_cores(layer: Layer, old: Task, task: Task) -> Iterator[Problem]:
    memory = task.settings["Memory"]
    if layer.came_with(memory.layer):
        had = old.memory_mb or old.memory_limit_mb
        if memory.value < had:
            yield Problem(memory.sent_as, "lower-memory", f"it lowers {task.name} from {had:g} to {memory.value:g} MB")
    elif task.cores != old.cores:
        change = f"{task.name} goes from {old.cores} to {task.cores} cores, and keeps {memory.value:g} MB"
        yield Problem("Multicore", "cores-without-memory", f"{change}; set Memory too, or ScaleWithCores")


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
