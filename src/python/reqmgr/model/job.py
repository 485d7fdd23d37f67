"""This module says what one job asks of the batch system, by the formulas and default limits of CMS's agents."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from reqmgr.model.published import GpuRequirements, JobNeeds, Step, TaskType
from reqmgr.model.spec import Task

UNSET_MEMORY_MB = 1000
LONGEST_JOB_HOURS = 45
LARGEST_DISK_GB = 20
_KB_PER_GB = 1_000_000
# Finishing work that is under way goes before starting more.
_RANK = {TaskType.CLEANUP: 1, TaskType.LOG_COLLECT: 2, TaskType.SKIM: 3, TaskType.MERGE: 4, TaskType.HARVESTING: 5}
_PRIORITY_PER_RANK = 10_000_000


class CapabilityRange(NamedTuple):
    """This is a range of CUDA capabilities. No GPU is in it if `lowest` is above `highest`."""

    lowest: float
    highest: float


def wall_time_minutes(events: int, time_per_event_s: float) -> int:
    """Return the wall time to ask for, rounded up to whole hours and kept within the agents' limits."""
    hours = math.ceil(events * time_per_event_s / 3600)
    return 60 * min(max(hours, 1), LONGEST_JOB_HOURS)


def disk_kb(events: int, size_per_event_kb: float) -> int:
    """Return the disk to ask for, rounded up to whole GB and kept within the agents' limits."""
    gigabytes = math.ceil(events * size_per_event_kb / _KB_PER_GB)
    return _KB_PER_GB * min(max(gigabytes, 1), LARGEST_DISK_GB)


def processors_in_common(steps: tuple[Step, ...]) -> set[str]:
    """Return the processors, such as amd64, for which every step has an architecture. All steps run in one job."""
    return set.intersection(*({name.split("_")[1] for name in step.architectures} for step in steps))


def capabilities_in_common(needs: Sequence[GpuRequirements]) -> CapabilityRange:
    """Return the CUDA capabilities that lie within the range of each of these needs."""
    ranges = [[_capability(version) for version in each["CUDACapabilities"]] for each in needs]
    return CapabilityRange(lowest=max(map(min, ranges)), highest=min(map(max, ranges)))


def _capability(version: str) -> float:
    major, minor = version.split(".")[:2]
    return float(f"{major}.{minor}")


def job_needs(task: Task, request_priority: int) -> JobNeeds:
    """Return what one job of a task asks for. Time and disk are None if they depend on the input files."""
    events = task.splitting.get("events_per_job")
    minutes = None
    if events or not task.time_per_event_s:
        minutes = wall_time_minutes(events or 0, task.time_per_event_s or 0)
    disk = None
    if events or not task.size_per_event_kb:
        disk = disk_kb(events or 0, task.size_per_event_kb or 0)
    return JobNeeds(
        memory_mb=int(task.memory_mb or UNSET_MEMORY_MB),
        cores=task.cores,
        gpus=int(any(step.gpu == "required" for step in task.steps)),
        events=events,
        wall_time_minutes=minutes,
        disk_kb=disk,
        priority=request_priority + _PRIORITY_PER_RANK * _RANK.get(task.type, 0),
    )
