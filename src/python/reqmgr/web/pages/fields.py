"""A form's controls, made from the parameter declaration."""

from collections.abc import Sequence
from dataclasses import dataclass

from reqmgr.compiler.in_force import settings_of
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Kind, Parameter
from reqmgr.model.parameters import JOB_SIZES, PARAMETERS
from reqmgr.model.setting import Setting
from reqmgr.model.spec import Spec, Task, TaskType
from reqmgr.model.splitting import EDITABLE, algorithms_for
from reqmgr.web.pages.words import typed

# An emptied control of these kinds empties the value. Any other then says nothing, and shows what stays.
_CAN_BE_EMPTIED = (Kind.NAMES, Kind.RUNS, Kind.SIZES, Kind.NOTE, Kind.LABEL)
_LONG = (Kind.NAMES, Kind.RUNS, Kind.NOTE, Kind.OBJECT, Kind.GPU, Kind.LUMI_MASK)
_NUMERIC = (Kind.WHOLE, Kind.NUMBER, Kind.MEMORY)


@dataclass(frozen=True, slots=True)
class Field:
    parameter: Parameter
    path: str  # Where it goes in the body, and how errors name it: `Team`, `Memory.Reco`, `Task2.EventsPerJob`.
    value: str = ""  # What the control starts with. It is sent only if it is changed.
    in_force: str = ""  # Shown while the control is empty.
    reaches: tuple[str, ...] = ()  # The tasks that get a single value, should it have to be sent as a map.
    algorithms: tuple[str, ...] = ()  # It is shown only while its task has one of these.
    options: tuple[str, ...] = ()  # In place of the parameter's choices.

    @property
    def choices(self) -> tuple[str, ...]:
        return ("false", "true") if self.parameter.kind is Kind.FLAG else self.options or self.parameter.choices

    @property
    def is_long(self) -> bool:
        return self.parameter.kind in _LONG

    @property
    def is_numeric(self) -> bool:
        return self.parameter.kind in _NUMERIC


@dataclass(frozen=True, slots=True)
class Grid:
    """A control for each task and parameter, where it applies. A row without a name is for all tasks."""

    columns: Sequence[Parameter]
    rows: Sequence[tuple[str, Sequence[Field | None]]]

    def column(self, parameter: Parameter) -> list[Field]:
        return [field for _, cells in self.rows for field in cells if field and field.parameter is parameter]


@dataclass(frozen=True, slots=True)
class Splitting:
    task: str
    algorithm: Field
    sizes: list[Field]


def filled(parameter: Parameter, setting: Setting | None) -> Field:
    """A request-wide control. It starts with what someone said, and is empty while only a default is in force."""
    text = _text(setting) or ("false" if parameter.kind is Kind.FLAG else "")
    if setting is None or not setting.was_set:
        return Field(parameter, parameter.name, in_force=text)
    can_be_emptied = parameter.kind in _CAN_BE_EMPTIED or parameter.default == ""
    return Field(parameter, parameter.name, text, "" if can_be_emptied else text)


def for_task(spec: Spec, parameter: Parameter, task: str) -> Field:
    """One entry of a map by task name."""
    return Field(parameter, f"{parameter.name}.{task}", in_force=_text(settings_of(spec, task).get(parameter.name)))


def splitting_of(spec: Spec, task: Task) -> Splitting:
    """A worker's algorithm, and the job size of each algorithm that it could have. These go inside its link."""
    key, parameter = spec.links[task.link].key, PARAMETERS["SplittingAlgo"]
    choices = tuple(each for each in algorithms_for(task) if each in (*parameter.choices, task.algorithm))
    in_force = {name: task.splitting.get(spelt) for spelt, name in EDITABLE[task.algorithm].items()}
    sizes = []
    for name in JOB_SIZES:
        counting = tuple(each for each in choices if name in EDITABLE[each].values())
        if counting and (name != "EventsPerLumi" or task.type is TaskType.PRODUCTION):
            shown = typed(in_force.get(name))
            sizes.append(Field(PARAMETERS[name], wire_path(key, name), in_force=shown, algorithms=counting))
    algorithm = Field(parameter, wire_path(key, parameter.name), task.algorithm, options=choices)
    return Splitting(task.name, algorithm, sizes)


def _text(setting: Setting | None) -> str:
    # ReqMgr2 spells "no GPU parameters" as the text null.
    return "" if setting is None or setting.value in ("null", {}) else typed(setting.value)
