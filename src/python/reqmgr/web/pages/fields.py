"""This module makes a form's controls from the declaration of the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reqmgr.compiler.in_force import settings_of
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Kind, Parameter
from reqmgr.model.parameters import JOB_SIZES, PARAMETERS
from reqmgr.model.setting import Setting
from reqmgr.model.spec import Spec, Task, TaskType
from reqmgr.model.splitting import EDITABLE, algorithms_for
from reqmgr.web.pages.words import typed

_CAN_BE_EMPTIED = (Kind.NAMES, Kind.RUNS, Kind.SIZES, Kind.NOTE)
_LONG = (Kind.NAMES, Kind.RUNS, Kind.NOTE, Kind.OBJECT, Kind.GPU, Kind.LUMI_MASK)
_NUMERIC = (Kind.WHOLE, Kind.NUMBER, Kind.MEMORY)


class Source(NamedTuple):
    """This is the compiled value that a control shows. The page looks it up again in each dry run."""

    parameter: str
    tasks: tuple[str, ...] = ()  # These are tasks or steps. With none, it is a value of the request as a whole.


@dataclass(frozen=True, slots=True)
class Field:
    """This is one control of a form."""

    parameter: Parameter
    path: (
        str  # This is its place in the body, by which errors name it too: `Team`, `Memory.Reco`, `Task2.EventsPerJob`.
    )
    value: str = ""  # The control starts with this, and sends nothing until it is edited.
    in_force: str = ""  # This is shown while the control is empty.
    source: Source | None = None
    reaches: tuple[str, ...] = ()  # These tasks get a single value, should it have to be sent as a map.
    algorithms: tuple[str, ...] = ()  # The control is shown only while its task has one of these.
    options: tuple[str, ...] = ()  # These are offered in place of the parameter's choices.

    @property
    def choices(self) -> tuple[str, ...]:
        """Return the values to choose from, or none if the control takes text."""
        if self.parameter.kind is Kind.FLAG:
            return ("false", "true")
        return self.options or self.parameter.choices

    @property
    def is_long(self) -> bool:
        """Return whether the value may need several lines."""
        return self.parameter.kind in _LONG

    @property
    def is_numeric(self) -> bool:
        """Return whether the value is a number."""
        return self.parameter.kind in _NUMERIC

    @property
    def can_be_emptied(self) -> bool:
        """Return whether emptying the control empties the value. Any other empty control keeps the value in force."""
        return _can_be_emptied(self.parameter)

    @property
    def edits_site_list(self) -> bool:
        """Return whether the control shows a list of sites in force, and sends only what is added and removed."""
        return self.parameter.is_site_list and self.source is not None


class GridRow(NamedTuple):
    """These are the controls of one task. The row for all tasks has an empty name."""

    task: str
    cells: Sequence[Field | None]


@dataclass(frozen=True, slots=True)
class Grid:
    """This is a table with a control for each task and parameter, where the parameter applies to the task."""

    columns: Sequence[Parameter]
    rows: Sequence[GridRow]

    def column(self, parameter: Parameter) -> list[Field]:
        """Return the controls of one parameter."""
        position = self.columns.index(parameter)
        cells = [row.cells[position] for row in self.rows]
        return [cell for cell in cells if cell]


@dataclass(frozen=True, slots=True)
class Splitting:
    """These are the controls for how one task is split into jobs."""

    task: str
    algorithm: Field
    sizes: list[Field]


def filled(parameter: Parameter, setting: Setting | None, source: Source | None = None) -> Field:
    """Return a top-level control. It starts with the value that was set, and is empty while a default is in force."""
    text = _text(setting)
    if not text and parameter.kind is Kind.FLAG:
        text = "false"
    if setting is None or not setting.was_set:
        return Field(parameter, parameter.name, in_force=text, source=source)
    in_force = "" if _can_be_emptied(parameter) else text
    return Field(parameter, parameter.name, text, in_force, source)


def for_task(spec: Spec, parameter: Parameter, task: str) -> Field:
    """Return the control for one entry of a map by task name."""
    in_force = _text(settings_of(spec, task).get(parameter.name))
    return Field(parameter, f"{parameter.name}.{task}", in_force=in_force, source=Source(parameter.name, (task,)))


def splitting_of(spec: Spec, task: Task) -> Splitting:
    """Return the controls for a worker's algorithm, and for the job size of each algorithm that it could have."""
    link_key = spec.links[task.link].key
    offered = (*PARAMETERS["SplittingAlgo"].choices, task.algorithm)
    choices = tuple(algorithm for algorithm in algorithms_for(task) if algorithm in offered)
    in_force = {name: task.splitting.get(key) for key, name in EDITABLE[task.algorithm].items()}

    sizes = []
    for name in JOB_SIZES:
        if name == "EventsPerLumi" and task.type is not TaskType.PRODUCTION:
            continue
        if algorithms := tuple(algorithm for algorithm in choices if name in EDITABLE[algorithm].values()):
            size = Field(
                PARAMETERS[name],
                wire_path(link_key, name),
                in_force=typed(in_force.get(name)),
                source=Source(name, (task.name,)),
                algorithms=algorithms,
            )
            sizes.append(size)

    algorithm = Field(
        PARAMETERS["SplittingAlgo"],
        wire_path(link_key, "SplittingAlgo"),
        task.algorithm,
        source=Source("SplittingAlgo", (task.name,)),
        options=choices,
    )
    return Splitting(task.name, algorithm, sizes)


def _can_be_emptied(parameter: Parameter) -> bool:
    return parameter.kind in _CAN_BE_EMPTIED or parameter.default == ""


def _text(setting: Setting | None) -> str:
    # ReqMgr2 spells "no GPU parameters" as the text null.
    if setting is None or setting.value in ("null", {}):
        return ""
    return typed(setting.value)
