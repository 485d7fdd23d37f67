"""This module reads the rows of a splitting edit, and finds the warnings about earlier ones that are still true."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from marshmallow import ValidationError

from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.standing import layers_from_callers
from reqmgr.formats.splitting import splitting_parameters
from reqmgr.model.links import is_name_or_path, task_name
from reqmgr.model.parameters import JOB_SIZES, PARAMETERS
from reqmgr.model.problems import Invalid, Problem, quoted, suggestion
from reqmgr.model.record import LayerKind, Record, Values
from reqmgr.model.spec import Spec, Task
from reqmgr.model.splitting import EDITABLE, OLD_SPELLINGS, algorithms_for
from reqmgr.schemas.bodies import SplittingEdit
from reqmgr.schemas.request import Arguments
from reqmgr.schemas.values import choice, normalised, rounding_warning

_MOST_PARAMETERS = 100  # Of one row. The rest are unknown ones, which would only repeat the refusal.


def standing_splitting_warnings(record: Record) -> Iterator[Problem]:
    """Yield the warnings about the latest row that was sent for each task."""
    seen: set[str] = set()
    for layer in layers_from_callers(record.layers):
        if layer.kind is not LayerKind.SPLITTING:
            continue
        rows = [row for row in layer.sent if task_name(row["taskName"]) not in seen]
        if rows:
            seen.update(task_name(row["taskName"]) for row in rows)
            arguments = Arguments()
            read_rows(rows, compile_record(record.before(layer)), arguments, exact=layer.exact)
            yield from arguments.warnings


def read_rows(rows: list[SplittingEdit], spec: Spec, arguments: Arguments, *, exact: bool) -> dict[str, Values]:
    """Return the parameters that the rows set, by task. Problems and warnings are added to `arguments`."""
    if len(rows) > len(spec.tasks):
        message = f"the list has {len(rows)} rows, and the request {len(spec.tasks)} tasks"
        raise Invalid(Problem("", "too-many", message))
    edits: dict[str, Values] = {}
    for row in rows:
        task = _find_task(spec, row["taskName"], arguments)
        if task is None:
            continue
        if task.name in edits:
            arguments.problems.append(Problem(task.name, "duplicate", "the task is listed twice"))
        else:
            edits[task.name] = _RowReader(spec, task, arguments).read(row, exact=exact)
    return {name: edit for name, edit in edits.items() if edit}


def _find_task(spec: Spec, name_or_path: str, arguments: Arguments) -> Task | None:
    task = spec.find_task(name_or_path)
    if task is None:
        name = task_name(name_or_path)
        message = f"{spec.name} has no task {quoted(name)}{suggestion(name, spec.tasks)}"
    elif not is_name_or_path(name_or_path, task.path):
        message = f"{spec.name} has no task {quoted(name_or_path)}; its path is {task.path}"
    else:
        return task
    arguments.problems.append(Problem("taskName", "unknown-task", message))
    return None


class _RowReader:
    """This class reads the row of one task, which may be an edited copy of its row in the splitting list."""

    def __init__(self, spec: Spec, task: Task, arguments: Arguments) -> None:
        self.task = task
        self.arguments = arguments
        self.listed = splitting_parameters(spec, task)

    def read(self, row: SplittingEdit, *, exact: bool) -> Values:
        """Return the values that the row sets, by parameter name."""
        task = self.task
        sent = row.get("splitParams", {})
        try:
            algorithm = choice(row.get("splitAlgo") or sent.get("algorithm") or task.algorithm, algorithms_for(task))
        except ValidationError as error:
            self.arguments.problems.append(Problem(f"{task.name}.splitAlgo", "invalid", str(error)))
            return {}
        values = self._read_values(sent, algorithm)
        is_copied_from_listing = "taskType" in row and not exact
        if is_copied_from_listing and algorithm == task.algorithm:
            values = self._edited(values)
        edit = {EDITABLE[algorithm][key]: value for key, value in values.items()}
        if algorithm != task.algorithm:
            return {"SplittingAlgo": algorithm, **edit}
        return edit

    def _read_values(self, sent: dict[str, Any], algorithm: str) -> dict[str, Any]:
        """Return the valid values among those that the algorithm takes, by their present keys."""
        editable = EDITABLE[algorithm]
        values: dict[str, Any] = {}
        for sent_key, sent_value in islice(sent.items(), _MOST_PARAMETERS):
            key = OLD_SPELLINGS.get(sent_key, sent_key)
            path = f"{self.task.name}.{sent_key[:200]}"
            if key not in editable:
                self._report_unused(path, sent_key, sent_value, algorithm)
                continue
            listed = self.listed.get(key)
            if sent_key != key and sent.get(key, listed) != listed:
                continue  # Both spellings were sent, and the present one was edited.
            value = self._normalise(path, sent_value, editable[key])
            if value is not None and (key not in values or value != listed):
                values[key] = value
        return values

    def _normalise(self, path: str, sent: Any, parameter_name: str) -> Any:
        parameter = PARAMETERS[parameter_name]
        try:
            value = normalised(sent, parameter)
        except ValidationError as error:
            self.arguments.problems.append(Problem(path, "invalid", str(error)))
            return None
        if parameter.rounds_down and value is not None:
            self.arguments.warnings += rounding_warning(path, sent, value)
        return value

    def _report_unused(self, path: str, key: str, value: Any, algorithm: str) -> None:
        """Warn of a key that another algorithm would take, and refuse any other unless it restates the listing."""
        is_restated = key in self.listed and str(value).lower() == str(self.listed[key]).lower()
        if key == "algorithm" or is_restated:
            return
        editable = EDITABLE[algorithm]
        present_key = OLD_SPELLINGS.get(key, key)
        if key == "max_events_per_lumi" or any(present_key in EDITABLE[other] for other in algorithms_for(self.task)):
            message = f"it reaches no task: {algorithm} takes {', '.join(editable)}"
            self.arguments.warnings.append(Problem(path, "no-effect", message))
        elif key in self.listed:
            self.arguments.problems.append(Problem(path, "immutable", "it cannot be edited"))
        else:
            message = f"not a parameter of {algorithm}{suggestion(key, editable)}"
            self.arguments.problems.append(Problem(path, "unknown", message))

    def _edited(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return the values that differ from the listing. If a job size does, the other sizes are kept with it."""
        editable = EDITABLE[self.task.algorithm]
        edited = {key for key, value in values.items() if value != self.listed.get(key)}
        sizes = {key for key in values if editable[key] in JOB_SIZES}
        if edited & sizes:
            edited |= sizes
        return {key: value for key, value in values.items() if key in edited}
