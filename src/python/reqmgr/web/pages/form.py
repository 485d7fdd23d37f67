"""Which controls a request's form has. Assigning, editing, cloning and resubmitting differ only in their stage."""

from dataclasses import replace
from typing import Any

from reqmgr.compiler.diff import task_facts
from reqmgr.compiler.in_force import settings_of
from reqmgr.compiler.reach import Targets
from reqmgr.model.parameter import Parameter, Reach, Stage
from reqmgr.model.parameters import JOB_SIZES, LFN_BASES, NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.setting import Setting
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task
from reqmgr.web.pages.fields import Field, Grid, Splitting, filled, for_task, splitting_of
from reqmgr.web.pages.words import typed

_NOT_OFFERED = ("OriginalRequestName", "InitialTaskPath", "TaskChain", "StepChain")
# Each resubmission has its own, so the parent's would mislead.
_NOT_INHERITED = ("CollectionName",)
_PREVIEWED = ("Memory", "Multicore", "TimePerEvent")


class Form:
    """The template asks for the controls that it places itself, and `rest` then gives all the others."""

    def __init__(self, spec: Spec, stage: Stage, top: Task | None = None) -> None:
        self.spec, self.stage, self.top = spec, stage, top or spec.top
        if stage is Stage.RESUBMISSION:
            self._targets = Targets.of_resubmission(spec, self.top)
        else:
            self._targets = Targets.of_spec(spec)
        below = (spec.tasks[name] for name in self._targets.tasks)
        self.tasks = [task for task in below if task.type not in HOUSEKEEPING]
        self.workers = [task for task in self.tasks if task.type in WORKERS]
        self._offered = {name: parameter for name, parameter in PARAMETERS.items() if self._offers(parameter)}
        self._placed: set[str] = set()

    def fields(self, *names: str) -> list[Field]:
        return [self._request_wide(parameter) for parameter in self._place(names)]

    def grid(self, *names: str) -> Grid | None:
        """A row for each task that does the work, or each step of a StepChain, below one for all of them."""
        grid = self.by_task(*names)
        if grid is None or not self.workers:
            return grid
        whole = [self._for_all(parameter, grid.column(parameter)) for parameter in grid.columns]
        if len(grid.rows) == 1 and all(len(field.reaches) == 1 for field in whole):
            return Grid(grid.columns, [(self.top.name, whole)])
        return Grid(grid.columns, [("", whole), *grid.rows])

    def by_task(self, *names: str) -> Grid | None:
        columns = self._place(names)
        tasks = dict.fromkeys([self.top.name, *(step.link for task in self.workers for step in task.steps)])
        rows = [(task, [self._for_task(parameter, task) for parameter in columns]) for task in tasks]
        rows = [(task, cells) for task, cells in rows if any(cells)]
        return Grid(columns, rows) if rows else None

    def other_tasks(self) -> Grid | None:
        """Merges and harvests, whose memory a map can set."""
        others = [task.name for task in self.tasks[1:] if task.type not in WORKERS]
        if not others or "Memory" not in self._offered:
            return None
        memory = PARAMETERS["Memory"]
        return Grid([memory], [(name, [self._for_task(memory, name)]) for name in others])

    def splitting(self) -> list[Splitting]:
        self._place(("SplittingAlgo", *JOB_SIZES))
        return [splitting_of(self.spec, task) for task in self.workers] if self.stage is not Stage.FINISHED else []

    def rest(self) -> dict[str, list[Field]]:
        groups: dict[str, list[Field]] = {}
        for field in self.fields(*(name for name in self._offered if name not in self._placed)):
            groups.setdefault(field.parameter.group, []).append(field)
        return groups

    def before(self) -> dict[str, dict[str, Any]]:
        """What the preview lays a dry run's changes over."""
        return {task.name: _previewed(task) for task in self.tasks}

    def _offers(self, parameter: Parameter) -> bool:
        return (
            self.stage in stages_of(parameter, self.spec.request_type)
            and self.spec.request_type in parameter.types
            and parameter.reach is not Reach.NOTHING
            and parameter.name not in _NOT_OFFERED
            and not (self._targets.is_resubmission and parameter.name in (*NAME_PARTS, *LFN_BASES))
        )

    def _place(self, names: tuple[str, ...]) -> list[Parameter]:
        self._placed.update(names)
        return [self._offered[name] for name in names if name in self._offered]

    def _request_wide(self, parameter: Parameter) -> Field:
        name = parameter.name
        reached = self._reached(parameter) if parameter.by_task else ()
        if self.stage is Stage.RESUBMISSION and name in _NOT_INHERITED:
            return filled(parameter, None)
        if self.stage is Stage.CREATION and name == "ProcessingVersion":
            return Field(parameter, name, in_force="the next", reaches=reached)
        settings = self._replaced_by_single_value(parameter)
        if len({typed(setting and setting.value) for setting in settings}) > 1:
            return Field(parameter, name, in_force="differs by task", reaches=reached)
        return replace(filled(parameter, settings[0]), reaches=reached)

    def _replaced_by_single_value(self, parameter: Parameter) -> list[Setting | None]:
        """Return the values in force that one top-level value would replace."""
        links = self._reached(parameter) if parameter.reach in (Reach.LINKS, Reach.FIRST) else ()
        if not links:
            return [self.spec.settings.get(parameter.name)]
        return [settings_of(self.spec, link).get(parameter.name) for link in links]

    def _for_all(self, parameter: Parameter, cells: list[Field]) -> Field:
        in_force = {cell.in_force for cell in cells}
        shared = in_force.pop() if len(in_force) == 1 else ""
        return Field(parameter, parameter.name, in_force=shared, reaches=self._reached(parameter))

    def _reached(self, parameter: Parameter) -> tuple[str, ...]:
        """Return the tasks that a single value goes to."""
        is_clone_of_original = self.stage is Stage.CREATION and not self._targets.is_resubmission
        return self._targets.reached_by(parameter.name, at_creation=is_clone_of_original)

    def _for_task(self, parameter: Parameter, name: str) -> Field | None:
        task = self.spec.tasks.get(name)
        if parameter.reach is Reach.LINKS:
            applies = name in self.spec.links
        else:
            applies = task is not None and (task.type in WORKERS or parameter.name == "Memory")
        return for_task(self.spec, parameter, name) if applies else None


def _previewed(task: Task) -> dict[str, Any]:
    """The values that a preview's table has a column for, by the names that a reply's changes use."""
    facts = task_facts(task)
    return {name: value for name, value in facts.items() if name in _PREVIEWED or name.endswith("_per_job")}
