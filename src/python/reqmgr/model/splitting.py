"""This module lists the splitting algorithms, by the names that agents use for them and their parameters."""

from typing import Literal, NamedTuple, cast

from reqmgr.model.published import SplittingParameters
from reqmgr.model.spec import WORKERS, Task, TaskType

_MERGE = {
    "min_merge_size": "MinMergeSize",
    "max_merge_size": "MaxMergeSize",
    "max_merge_events": "MaxMergeEvents",
    "max_wait_time": "MaxWaitTime",
}
_HALT = {"halt_job_on_file_boundaries": "HaltJobOnFileBoundaries"}

# For each algorithm, these are the keys that a splitting edit may set, each with its parameter. A job size comes first.
EDITABLE: dict[str, dict[str, str]] = {
    "EventAwareLumiBased": {"events_per_job": "EventsPerJob", "job_time_limit": "JobTimeLimit", **_HALT},
    "LumiBased": {"lumis_per_job": "LumisPerJob", **_HALT},
    "EventBased": {"events_per_job": "EventsPerJob", "events_per_lumi": "EventsPerLumi"},
    "FileBased": {"files_per_job": "FilesPerJob"},
    "TwoFileBased": {"two_files_per_job": "FilesPerJob"},
    "Harvest": {"periodic_harvest_interval": "PeriodicHarvestInterval"},
    "ParentlessMergeBySize": _MERGE,
    "WMBSMergeBySize": _MERGE,
    "SiblingProcessingBased": {"files_per_job": "FilesPerJob"},
    "MinFileBased": {"files_per_job": "FilesPerJob"},
}
WORKER_ALGORITHMS = ("EventAwareLumiBased", "LumiBased", "EventBased", "FileBased", "TwoFileBased")
_CUT_BY = {"EventBased": "events", "LumiBased": "lumis", "EventAwareLumiBased": "lumis", "Harvest": "lumis"}
_UNIT_OF_SIZE = {"EventsPerJob": "event", "LumisPerJob": "lumi", "FilesPerJob": "file"}
# Older operators' scripts use these names for the keys above.
OLD_SPELLINGS = {
    "avg_events_per_job": "events_per_job",
    "halt_job_on_file_boundaries_event_aware": "halt_job_on_file_boundaries",
}


SizeKey = Literal["events_per_job", "lumis_per_job", "files_per_job", "two_files_per_job"]


class SizeParameter(NamedTuple):
    """These are the two names of an algorithm's job size."""

    key: SizeKey  # The agents' name, such as `events_per_job`.
    name: str  # The parameter's name, such as `EventsPerJob`.


def cut_by(algorithm: str) -> str:
    """Return the unit that tells the work of one job from another's: events, lumis or files."""
    return _CUT_BY.get(algorithm, "files")


def size_parameter(algorithm: str) -> SizeParameter:
    """Return the names of the job size that a worker's algorithm takes."""
    key, name = next(iter(EDITABLE[algorithm].items()))
    return SizeParameter(cast(SizeKey, key), name)


def size_in_words(algorithm: str, splitting: SplittingParameters) -> str:
    """Return a worker's job size in words, such as `400 events`. For other tasks, return empty text."""
    if algorithm not in WORKER_ALGORITHMS:
        return ""
    parameter = size_parameter(algorithm)
    size = splitting[parameter.key]
    unit = _UNIT_OF_SIZE[parameter.name]
    return f"1 {unit}" if size == 1 else f"{size} {unit}s"


def job_size(task: Task) -> str:
    """Return the task's job size in words, or empty text if it is no worker."""
    return size_in_words(task.algorithm, task.splitting)


def algorithms_for(task: Task) -> tuple[str, ...]:
    """Return the algorithms that a splitting edit may give the task. Only a worker that reads files has a choice."""
    if task.type in WORKERS and task.type is not TaskType.PRODUCTION:
        return WORKER_ALGORITHMS
    return (task.algorithm,)
