"""This module says which tasks a value reaches.

The resolver, the checks, the warnings and the web forms all ask here.
"""

from collections.abc import Container, Mapping

from reqmgr.compiler.shape import Shape
from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import HARDWARE, JOB_SIZES, NAME_PARTS, PARAMETERS
from reqmgr.model.request_types import RequestType
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import EDITABLE

# A task that is no worker takes these from the link whose output it merges or harvests.
_TAKEN_FROM_LINK = (*NAME_PARTS, "CMSSWVersion", "ScramArch", "GlobalTag", "PrepID", "Campaign")


class Targets:
    """These are the tasks and links of one request, to which values can go."""

    def __init__(
        self,
        request_type: RequestType,
        links: tuple[str, ...],
        tasks: Mapping[str, TaskType],
        top: str,
        is_resubmission: bool,
    ) -> None:
        self.request_type = request_type
        self.links = links  # Their names, in order.
        self.tasks = tasks
        self.top = top  # The first task that the request runs.
        self.is_resubmission = is_resubmission
        self.workers = _names_of(tasks, WORKERS)
        self.merges = _names_of(tasks, {TaskType.MERGE})
        self.harvests = _names_of(tasks, {TaskType.HARVESTING})

    @classmethod
    def of_shape(cls, shape: Shape) -> "Targets":
        """Return the targets of an original request."""
        tasks = {name: node.type for name, node in shape.nodes.items()}
        return cls(shape.request_type, tuple(shape.links), tasks, shape.first.name, is_resubmission=False)

    @classmethod
    def of_spec(cls, spec: Spec) -> "Targets":
        """Return the targets of a request, with only the tasks that it runs."""
        tasks = {name: task.type for name, task in spec.tasks.items()}
        return cls(spec.type, tuple(spec.links), tasks, spec.top.name, spec.recovery is not None)

    @classmethod
    def of_resubmission(cls, parent: Spec, top: Task) -> "Targets":
        """Return the targets that a resubmission of one of the parent's tasks would have."""
        below = (task for task in parent.tasks.values() if f"{task.path}/".startswith(f"{top.path}/"))
        tasks = {task.name: task.type for task in below}
        return cls(parent.type, tuple(parent.links), tasks, top.name, is_resubmission=True)

    def resubmitted_at(self, top: str) -> "Targets":
        """Return the targets once a resubmission starts from this task. Its maps may still name all the tasks."""
        return Targets(self.request_type, self.links, self.tasks, top, is_resubmission=True)

    def reached_by(self, field: str, *, at_creation: bool) -> tuple[str, ...]:
        """Return the tasks or links that get a single top-level value. Cloning an original counts as a creation."""
        match PARAMETERS[field].reach:
            case Reach.LINKS:
                # The link of a request without workers is a merge or a harvest, and only a map gives those cores.
                return () if field in HARDWARE and not self.request_type.has_workers else self.links
            case Reach.FIRST:
                # A chain's tree is built from each link's own configuration, so no other may take its place.
                return () if field == "ConfigCacheID" and self.request_type.is_chain else self.links[:1]
            case Reach.MERGES:
                return self.merges
            case Reach.HARVESTS:
                return () if self.request_type.only_harvests else self.harvests
            case Reach.WORKERS:
                return self._reached_by_resource(field, at_creation)
            case _:
                return ()

    def nameable_in(self, field: str) -> set[str]:
        """Return the tasks and links that a map of this field may name."""
        if field in NAME_PARTS:
            return set(self.links)
        if field in HARDWARE:
            return {*self.links, *(name for name, task_type in self.tasks.items() if task_type not in HOUSEKEEPING)}
        if field in ("SplitFactor", "JobTimeLimit"):
            return set(self.workers)
        return set(self.tasks)

    def _reached_by_resource(self, field: str, at_creation: bool) -> tuple[str, ...]:
        reached = self.workers
        if field in ("Memory", "TimePerEvent") and not at_creation:
            reached += self.harvests
        first_task_takes_memory = self.is_resubmission or self.request_type.only_harvests
        if field == "Memory" and first_task_takes_memory and self.top not in reached:
            reached += (self.top,)
        return reached


def _names_of(tasks: Mapping[str, TaskType], types: Container[TaskType]) -> tuple[str, ...]:
    return tuple(name for name, task_type in tasks.items() if task_type in types)


def parameter_set_by(field: str) -> str:
    """Return the name under which a task holds the value of a field."""
    return "Memory" if field == "HarvestingMemory" else field


def runs_link(spec: Spec, link: str) -> bool:
    """Return whether a worker of this request runs the link's configuration."""
    task = spec.top if spec.type.steps_in_one_job else spec.tasks.get(link)
    return task is not None and task.type in WORKERS and any(step.link == link for step in task.steps)


def is_used(spec: Spec, target: str, field: str) -> bool:
    """Return whether any job of the request depends on the value that a task or link has for this field."""
    parameter = PARAMETERS[field]
    task = spec.tasks.get(target)
    if target == spec.top.link and field in _TAKEN_FROM_LINK:
        return True
    if task is None:
        # It is a later step of a StepChain, which is split as its first step says, or else it was cut off.
        return runs_link(spec, target) and not parameter.is_splitting
    if field in EDITABLE[task.algorithm].values():
        return True
    if task.type in WORKERS:
        return field not in (*JOB_SIZES, "JobTimeLimit")
    return parameter.is_resource and parameter.by_task
