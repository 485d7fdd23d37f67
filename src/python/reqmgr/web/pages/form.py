"""This module says which controls a request's form has.

Assigning, editing, cloning and resubmitting differ only in their stage.
"""

from collections.abc import Sequence
from dataclasses import replace

from reqmgr.compiler.in_force import settings_of
from reqmgr.compiler.reach import Targets
from reqmgr.model.parameter import Parameter, Reach, Stage
from reqmgr.model.parameters import JOB_SIZES, LFN_BASES, NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.setting import Setting
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task
from reqmgr.web.pages.fields import Field, Grid, GridRow, Source, Splitting, filled, for_task, splitting_of
from reqmgr.web.pages.words import typed

_NOT_OFFERED = ("OriginalRequestName", "InitialTaskPath", "TaskChain", "StepChain")
# Each resubmission has its own, so the parent's would mislead.
_NOT_INHERITED = ("CollectionName",)


class Form:
    """These are the controls of one form.

    The template asks for those that it places itself, and `rest` gives the others.
    """

    def __init__(self, spec: Spec, stage: Stage, top: Task | None = None) -> None:
        self.spec = spec
        self.stage = stage
        self.top = top or spec.top
        if stage is Stage.RESUBMISSION:
            self._targets = Targets.of_resubmission(spec, self.top)
        else:
            self._targets = Targets.of_spec(spec)
        from_top = [spec.tasks[name] for name in self._targets.tasks]
        self._tasks = [task for task in from_top if task.type not in HOUSEKEEPING]
        self._workers = [task for task in self._tasks if task.type in WORKERS]
        self._offered = {name: parameter for name, parameter in PARAMETERS.items() if self._offers(parameter)}
        self._placed: set[str] = set()

    def fields(self, *names: str) -> list[Field]:
        """Return a top-level control for each of these parameters that the form offers."""
        return [self._top_level(parameter) for parameter in self._place(names)]

    def grid(self, *names: str) -> Grid | None:
        """Return the grid of `by_task`, below a row for all tasks."""
        grid = self.by_task(*names)
        if grid is None or not self._workers:
            return grid
        for_all = [self._for_all_tasks(parameter, grid.column(parameter)) for parameter in grid.columns]
        if len(grid.rows) == 1 and all(len(field.reaches) == 1 for field in for_all):
            return Grid(grid.columns, [GridRow(self.top.name, for_all)])
        return Grid(grid.columns, [GridRow("", for_all), *grid.rows])

    def by_task(self, *names: str) -> Grid | None:
        """Return a grid of these parameters, with a row for each worker, or for each step of a StepChain."""
        columns = self._place(names)
        steps = [step.link for task in self._workers for step in task.steps]
        rows = []
        for task in dict.fromkeys([self.top.name, *steps]):
            cells = [self._for_task(parameter, task) for parameter in columns]
            if any(cells):
                rows.append(GridRow(task, cells))
        return Grid(columns, rows) if rows else None

    def other_tasks(self) -> Grid | None:
        """Return a grid for the memory of merges and harvests."""
        others = [task.name for task in self._tasks[1:] if task.type not in WORKERS]
        if not others or "Memory" not in self._offered:
            return None
        memory = PARAMETERS["Memory"]
        return Grid([memory], [GridRow(name, [self._for_task(memory, name)]) for name in others])

    def splitting(self) -> list[Splitting]:
        """Return the controls for each worker's splitting."""
        self._place(("SplittingAlgo", *JOB_SIZES))
        if self.stage is Stage.FINISHED:
            return []
        return [splitting_of(self.spec, task) for task in self._workers]

    def rest(self) -> dict[str, list[Field]]:
        """Return the controls that have not been placed yet, by their group."""
        unplaced = [name for name in self._offered if name not in self._placed]
        groups: dict[str, list[Field]] = {}
        for field in self.fields(*unplaced):
            groups.setdefault(field.parameter.group, []).append(field)
        return groups

    def _offers(self, parameter: Parameter) -> bool:
        if self._targets.is_resubmission and parameter.name in (*NAME_PARTS, *LFN_BASES):
            return False
        return (
            self.stage in stages_of(parameter, self.spec.request_type)
            and self.spec.request_type in parameter.types
            and parameter.reach is not Reach.NOTHING
            and parameter.name not in _NOT_OFFERED
        )

    def _place(self, names: Sequence[str]) -> list[Parameter]:
        self._placed.update(names)
        return [self._offered[name] for name in names if name in self._offered]

    def _top_level(self, parameter: Parameter) -> Field:
        name = parameter.name
        if self.stage is Stage.RESUBMISSION and name in _NOT_INHERITED:
            return filled(parameter, None)
        reaches = self._reached(parameter) if parameter.by_task else ()
        source = self._source_of(parameter)
        settings = self._settings_at(source)
        texts = {typed(setting.value if setting else None) for setting in settings}
        if len(texts) > 1:
            return Field(parameter, name, in_force="differs by task", source=source, reaches=reaches)
        field = filled(parameter, settings[0], source)
        if source.parameter != name:
            # The value belongs to another parameter, so it is only a hint.
            field = Field(parameter, name, in_force=texts.pop(), source=source)
        return replace(field, reaches=reaches)

    def _source_of(self, parameter: Parameter) -> Source:
        """Return the values in force that one top-level value would replace."""
        reached = self._reached(parameter)
        if parameter.name == "HarvestingMemory" and reached:
            return Source("Memory", reached)
        having_it = tuple(task for task in reached if parameter.name in settings_of(self.spec, task))
        return Source(parameter.name, having_it)

    def _settings_at(self, source: Source) -> list[Setting | None]:
        if not source.tasks:
            return [self.spec.settings.get(source.parameter)]
        return [settings_of(self.spec, task).get(source.parameter) for task in source.tasks]

    def _for_all_tasks(self, parameter: Parameter, cells: list[Field]) -> Field:
        in_force = {cell.in_force for cell in cells}
        shared = in_force.pop() if len(in_force) == 1 else ""
        tasks = tuple(task for cell in cells if cell.source for task in cell.source.tasks)
        source = Source(parameter.name, tasks)
        return Field(parameter, parameter.name, in_force=shared, source=source, reaches=self._reached(parameter))

    def _reached(self, parameter: Parameter) -> tuple[str, ...]:
        """Return the tasks that a single value goes to."""
        is_clone_of_original = self.stage is Stage.CREATION and not self._targets.is_resubmission
        return self._targets.reached_by(parameter.name, at_creation=is_clone_of_original)

    def _for_task(self, parameter: Parameter, name: str) -> Field | None:
        if parameter.reach is Reach.LINKS:
            applies = name in self.spec.links
        elif task := self.spec.tasks.get(name):
            applies = task.type in WORKERS or parameter.name == "Memory"
        else:
            applies = False
        return for_task(self.spec, parameter, name) if applies else None
