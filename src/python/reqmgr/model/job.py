"""What one job asks of the batch system, by the formulas and default limits of CMS's agents."""

import math
from dataclasses import dataclass

from reqmgr.model.spec import Task, TaskType

UNSET_MEMORY_MB = 1000
LONGEST_JOB_HOURS = 45
LARGEST_DISK_GB = 20
_KB_PER_GB = 1_000_000
# Finishing work that is under way goes before starting more.
_RANK = {TaskType.CLEANUP: 1, TaskType.LOG_COLLECT: 2, TaskType.SKIM: 3, TaskType.MERGE: 4, TaskType.HARVESTING: 5}


@dataclass(frozen=True, slots=True)
class JobNeeds:
    """Time and disk are None where they depend on how many events the input files hold."""

    memory_mb: int
    cores: int
    gpus: int
    events: int | None
    wall_time_minutes: int | None
    disk_kb: int | None
    priority: int


def wall_time_minutes(events: int, time_per_event_s: float) -> int:
    return 60 * min(max(math.ceil(events * time_per_event_s / 3600), 1), LONGEST_JOB_HOURS)


def disk_kb(events: int, size_per_event_kb: float) -> int:
    return _KB_PER_GB * min(max(math.ceil(events * size_per_event_kb / _KB_PER_GB), 1), LARGEST_DISK_GB)


def job_needs(task: Task, request_priority: int) -> JobNeeds:
    events = task.splitting.get("events_per_job")
    time, size = task.time_per_event_s, task.size_per_event_kb
    return JobNeeds(
        memory_mb=int(task.memory_mb or UNSET_MEMORY_MB),
        cores=task.cores,
        gpus=int(any(step.gpu == "required" for step in task.steps)),
        events=events,
        wall_time_minutes=None if time and not events else wall_time_minutes(events or 0, time or 0),
        disk_kb=None if size and not events else disk_kb(events or 0, size or 0),
        priority=request_priority + 10_000_000 * _RANK.get(task.type, 0),
    )
