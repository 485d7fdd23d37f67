"""The compiled request: a frozen task tree in which every value knows where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from reqmgr.model.links import task_name
from reqmgr.model.record import Values
from reqmgr.model.request_types import RESUBMISSION, TYPES, RequestType
from reqmgr.model.setting import Settings, value_of

LumiMask = Mapping[str, list[list[int]]]


class TaskType(StrEnum):
    PRODUCTION = "Production"
    PROCESSING = "Processing"
    SKIM = "Skim"
    MERGE = "Merge"
    HARVESTING = "Harvesting"
    CLEANUP = "Cleanup"
    LOG_COLLECT = "LogCollect"


WORKERS = frozenset({TaskType.PRODUCTION, TaskType.PROCESSING, TaskType.SKIM})
HOUSEKEEPING = frozenset({TaskType.CLEANUP, TaskType.LOG_COLLECT})


@dataclass(frozen=True, slots=True)
class Output:
    module: str
    primary: str
    processed: str
    tier: str
    filter_name: str
    lfn_base: str  # Where the step writes.
    merged_lfn_base: str
    is_merged: bool  # Its files end up in the dataset, rather than only feeding a later task or step.

    @property
    def dataset(self) -> str:
        return f"/{self.primary}/{self.processed}/{self.tier}"


@dataclass(frozen=True, slots=True)
class Step:
    """One run of the experiment's software. Staging out and archiving logs are the agent's business."""

    name: str
    link: str
    release: str
    architectures: tuple[str, ...]
    global_tag: str | None = None
    config_id: str | None = None
    cores: int = 1
    event_streams: int = 0
    gpu: str = "forbidden"
    gpu_requirements: Values | None = None
    keeps_output: bool = True
    input_step: str | None = None
    input_module: str | None = None
    mc_pileup: str | None = None
    data_pileup: str | None = None
    outputs: tuple[Output, ...] = ()


@dataclass(frozen=True, slots=True)
class DatasetInput:
    name: str
    run_whitelist: tuple[int, ...]
    run_blacklist: tuple[int, ...]
    block_whitelist: tuple[str, ...]
    block_blacklist: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Generation:
    """The events that a task with no input makes."""

    total_events: int
    first_event: int
    first_lumi: int


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    path: str
    type: TaskType
    parent: str | None
    children: tuple[str, ...]
    link: str  # The link whose names, release and PrepID it takes.
    dataset: DatasetInput | None
    generation: Generation | None
    input_step: str | None  # The step of the parent task that it reads.
    input_module: str | None
    lumi_mask: LumiMask
    algorithm: str
    splitting: Values  # By the agents' names: events_per_job, min_merge_size and so on.
    memory_mb: float | None
    memory_limit_mb: float  # Where the watchdog kills a job.
    time_per_event_s: float | None
    size_per_event_kb: float | None
    steps: tuple[Step, ...]  # Empty for cleanup.
    prep_id: str | None
    extra_requirements: str
    settings: Settings  # By parameter name, and MemoryLimit.

    @property
    def cores(self) -> int:
        return max((step.cores for step in self.steps), default=1)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return tuple(output for step in self.steps for output in step.outputs)


@dataclass(frozen=True, slots=True)
class Link:
    """A chain's TaskN or StepN, a skim, or the one task of the other types. A cut leaves all links in place."""

    key: str  # `Task2`, `Step1`, `Skim1`, or empty where the request's own fields describe it.
    name: str
    input_link: str | None
    input_module: str | None
    outputs: tuple[Output, ...]
    settings: Settings


@dataclass(frozen=True, slots=True)
class Recovery:
    """Where a resubmission's failed work is listed."""

    parent: str
    task_path: str  # In the parent.
    collection: str
    server: str
    database: str
    depth: int  # 1 for a resubmission of an original request.


@dataclass(frozen=True, slots=True)
class Spec:
    name: str
    request_type: str  # Of the first ancestor, so never Resubmission.
    status: str
    revision: int  # Rises with every write.
    generation: int  # Rises with every write that sets a value.
    assigned: bool  # It or an ancestor was, so the assignment's defaults are in force.
    soft_timeout_s: int
    hard_timeout_s: int
    recovery: Recovery | None
    tasks: Mapping[str, Task]  # By name, each parent before its children.
    links: Mapping[str, Link]  # By name, in the order given.
    settings: Settings  # The request-wide values, as last said.

    @property
    def type(self) -> RequestType:
        """Return what requests of this type are like. A resubmission has the type of its first ancestor."""
        return TYPES[self.request_type]

    @property
    def own_type(self) -> str:
        """Return the RequestType that the request was created with, which may be Resubmission."""
        return RESUBMISSION if self.recovery else self.request_type

    @property
    def top(self) -> Task:
        return next(iter(self.tasks.values()))

    @property
    def output_datasets(self) -> list[str]:
        return [task.outputs[0].dataset for task in self.tasks.values() if task.type is TaskType.MERGE]

    def value(self, parameter: str, default: Any = None) -> Any:
        return value_of(self.settings, parameter, default)

    def find_task(self, name_or_path: str) -> Task | None:
        """Return the task that has this name or whose path ends in it, or None."""
        return self.tasks.get(task_name(name_or_path))
