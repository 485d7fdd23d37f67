"""The splitting algorithms, by the names that agents use for them and their parameters."""

from reqmgr.model.record import Values
from reqmgr.model.spec import WORKERS, Task, TaskType

_MERGE = {
    "min_merge_size": "MinMergeSize",
    "max_merge_size": "MaxMergeSize",
    "max_merge_events": "MaxMergeEvents",
    "max_wait_time": "MaxWaitTime",
}
_HALT = {"halt_job_on_file_boundaries": "HaltJobOnFileBoundaries"}

# What a splitting edit may set for each algorithm, and the parameter that each is. A job size comes first.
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
# What older operators' scripts call them.
OLD_SPELLINGS = {
    "avg_events_per_job": "events_per_job",
    "halt_job_on_file_boundaries_event_aware": "halt_job_on_file_boundaries",
}


def cut_by(algorithm: str) -> str:
    """What tells the work of one of its jobs from another's: events, lumis or files."""
    return _CUT_BY.get(algorithm, "files")


def size_parameter(algorithm: str) -> tuple[str, str]:
    """The job size of a worker's algorithm: its name for agents, and the parameter."""
    return next(iter(EDITABLE[algorithm].items()))


def size_in_words(algorithm: str, splitting: Values) -> str:
    """A worker's job size, such as `400 events`; empty for other tasks."""
    if algorithm not in WORKER_ALGORITHMS:
        return ""
    name, _ = size_parameter(algorithm)
    size, unit = splitting[name], name.split("_")[-3]
    return f"{size} {unit[:-1] if size == 1 else unit}"


def job_size(task: Task) -> str:
    return size_in_words(task.algorithm, task.splitting)


def algorithms_for(task: Task) -> tuple[str, ...]:
    if task.type in WORKERS and task.type is not TaskType.PRODUCTION:
        return WORKER_ALGORITHMS
    return (task.algorithm,)
