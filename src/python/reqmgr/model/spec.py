"""A spec is a compiled request: a frozen task tree in which every value knows where it came from.

What agents get is declared in `published`. The types here add what only the service needs.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from reqmgr.model.links import task_name
from reqmgr.model.published import (
    DatasetInput,
    Generation,
    LumiMask,
    Output,
    SpecFields,
    SplittingParameters,
    TaskFields,
)
from reqmgr.model.published import TaskType as TaskType
from reqmgr.model.record import OutputModule
from reqmgr.model.request_types import RESUBMISSION, TYPES, RequestType
from reqmgr.model.setting import Settings, value_of

WORKERS = frozenset({TaskType.PRODUCTION, TaskType.PROCESSING, TaskType.SKIM})
HOUSEKEEPING = frozenset({TaskType.CLEANUP, TaskType.LOG_COLLECT})


class Task(TaskFields, frozen=True, kw_only=True):
    """This is one task of a compiled request."""

    link: str  # The link whose names, release and PrepID it takes.
    dataset: DatasetInput | None
    generation: Generation | None
    input_step: str | None  # The step of the parent task that it reads.
    input_module: str | None
    lumi_mask: LumiMask
    algorithm: str
    splitting: SplittingParameters
    settings: Settings  # Each value with its origin, by parameter name. MemoryLimit is among them.

    @property
    def cores(self) -> int:
        """Return the cores that a job needs, which are those of its widest step."""
        return max((step.cores for step in self.steps), default=1)

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Return the outputs of all the task's steps."""
        return tuple(output for step in self.steps for output in step.outputs)


class Link(Struct, frozen=True):
    """A link is a chain's TaskN or StepN, a skim, or the one task of the other types.

    A cut leaves all links in place.
    """

    key: str  # `Task2`, `Step1`, `Skim1`, or empty where the request's own fields describe it.
    name: str
    input_link: str | None
    input_module: str | None
    outputs: tuple[Output, ...]
    settings: Settings
    modules: tuple[OutputModule, ...]  # The output modules of its configuration.


class Spec(SpecFields, frozen=True, kw_only=True):
    """A spec is a compiled request."""

    assigned: bool  # It or an ancestor was assigned, so the assignment's defaults are in force.
    tasks: Mapping[str, Task]  # By name, each parent before its children.
    top: Task  # The first task, which in a resubmission is the one that failed.
    output_datasets: list[str]  # The merge tasks write these.
    links: Mapping[str, Link]  # By name, in the order given.
    settings: Settings  # The request-wide values in force.

    @property
    def type(self) -> RequestType:
        """Return what requests of this type are like. A resubmission has the type of its first ancestor."""
        return TYPES[self.request_type]

    @property
    def own_type(self) -> str:
        """Return the RequestType that the request was created with, which may be Resubmission."""
        return RESUBMISSION if self.recovery else self.request_type

    def value(self, parameter: str, default: Any = None) -> Any:
        """Return the request-wide value of a parameter, or `default` if it has none."""
        return value_of(self.settings, parameter, default)

    def find_task(self, name_or_path: str) -> Task | None:
        """Return the task that has this name or whose path ends in it, or None."""
        return self.tasks.get(task_name(name_or_path))
