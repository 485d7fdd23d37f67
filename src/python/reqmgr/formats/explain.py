"""This module renders where each value came from, and each layer as it was sent."""

from collections.abc import Iterator
from typing import NamedTuple

from reqmgr.model.job import LARGEST_DISK_GB, LONGEST_JOB_HOURS, UNSET_MEMORY_MB, job_needs
from reqmgr.model.links import task_name
from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import HARDWARE, JOB_SIZES, PARAMETERS
from reqmgr.model.problems import NotFound, Problem, quoted, suggestion
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.replies.requests import Explanation, HistoryRow, LayerHeading, SourceLayer, ValueOrigin, ValueSource
from reqmgr.model.replies.writes import RequestValues, ValueInForce
from reqmgr.model.setting import Setting, Settings, value_of
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task
from reqmgr.model.splitting import EDITABLE, size_parameter

_RESOURCES = ("Memory", "MemoryLimit", "Multicore", "TimePerEvent", "SizePerEvent", *JOB_SIZES, "WallTime", "Disk")
_ALIASES = {
    **{key: name for editable in EDITABLE.values() for key, name in editable.items()},
    "maxPSS": "MemoryLimit",
    "watchdog": "MemoryLimit",
    "cores": "Multicore",
    "priority": "RequestPriority",
}
_REQUEST_WIDE = (Reach.REQUEST, Reach.RECORD)
# No person stands behind these layers, so they have a phrase of their own.
_LAYER_PHRASES = {LayerKind.DEFAULTS: "default", LayerKind.COPY: "copied at cloning"}


class _Value(NamedTuple):
    """This is one value in force. `task` is a task or a step, or None for the request as a whole."""

    task: str | None
    field: str
    setting: Setting


def explanation(spec: Spec, task: str | None = None, field: str | None = None) -> list[Explanation]:
    """Return the origins of one field, of all a task's fields, or by default of every task's resources."""
    values = list(_all_values(spec))
    # The command line takes TASK and FIELD by position, so a field alone arrives as the task.
    if task and not field and task not in (*spec.tasks, *spec.links) and _field_named(task, values):
        field = task
        task = None
    if task:
        task = _known_task(task, values)

    if field:
        chosen = _values_of_field(spec, values, task, field)
    elif task:
        chosen = [value for value in values if value.task == task]
    else:
        with_resources = {name for name, each in spec.tasks.items() if each.memory_mb}
        chosen = [value for value in values if value.task in with_resources and value.field in _RESOURCES]
    return [{"task": value.task, **_origin(value.field, value.setting)} for value in chosen]


def origin_text(setting: Setting) -> str:
    """Return a value's origin as a short phrase, such as `assignment by ops` or `JobTargetSeconds / TimePerEvent`."""
    parts = []
    if layer := setting.layer:
        parts.append(_LAYER_PHRASES.get(layer.kind, f"{layer.kind} by {layer.who}"))
    if setting.formula:
        parts.append(setting.formula)
    return ": ".join(parts) or "default"


def values_in_force(spec: Spec) -> RequestValues:
    """Return every value of a request and of the tasks that process its data, each with its origin in a phrase."""
    values = RequestValues(request=spec.name, request_wide=_with_origins(spec, spec.settings), tasks={}, steps={})
    for task in spec.tasks.values():
        if task.type not in HOUSEKEEPING:
            values["tasks"][task.name] = _with_origins(spec, _task_settings(spec, task))
        if len(task.steps) > 1:
            for step in task.steps:
                values["steps"][step.link] = _with_origins(spec, _step_settings(spec, step.link))
    return values


def _with_origins(spec: Spec, settings: Settings) -> dict[str, ValueInForce]:
    values = {}
    for name, setting in settings.items():
        origin = origin_text(setting)
        if setting.was_set and setting.layer and setting.layer.request != spec.name:
            origin = f"inherited: {origin}"
        values[name] = ValueInForce(value=setting.value, origin=origin)
    return values


def _step_settings(spec: Spec, step: str) -> dict[str, Setting]:
    """Return the values that a step of a StepChain has apart from the job that runs it."""
    settings = spec.links[step].settings
    # A resubmission's first step also has values that are no parameters, such as its parent's job size.
    own = [name for name in settings if name in PARAMETERS and PARAMETERS[name].reach is Reach.LINKS]
    return {name: settings[name] for name in own}


def history(record: Record) -> list[HistoryRow]:
    """Return each layer of a request as it was sent, oldest first."""
    return [_history_row(record, revision, layer) for revision, layer in enumerate(record.layers, start=1)]


def _history_row(record: Record, revision: int, layer: Layer) -> HistoryRow:
    sent = layer.sent
    if sent is None:
        sent = {**layer.values, **layer.links, **layer.tasks}
    return {
        "revision": revision,
        "write_id": layer.write_id,
        "can_undo": record.can_undo(layer),
        **_heading(layer),
        "dn": layer.dn,
        "status": layer.status,
        "reason": layer.reason,
        "sent": sent,
    }


def _known_task(name_or_path: str, values: list[_Value]) -> str:
    name = task_name(name_or_path)
    known = {value.task for value in values if value.task}
    if name not in known:
        raise NotFound(Problem("task", "unknown-task", f"no task is named {quoted(name)}{suggestion(name, known)}"))
    return name


def _field_named(typed: str, values: list[_Value]) -> str | None:
    """Return the field that the user means, whatever the letter case, and by any of its other names."""
    fields = {value.field.lower(): value.field for value in values}
    fields |= {alias.lower(): field for alias, field in _ALIASES.items()}
    return fields.get(typed.lower())


def _values_of_field(spec: Spec, values: list[_Value], task: str | None, typed: str) -> list[_Value]:
    """Return a field's value in one task, or in every task that has it. Memory comes with the watchdog's limit."""
    field = _field_named(typed, values)
    fields = (field, "MemoryLimit") if field == "Memory" else (field,)
    tasks = {task, None} if task else {value.task for value in values if value.field == field}
    chosen = [value for value in values if value.task in tasks and value.field in fields]
    if not chosen:
        message = f"{task or spec.name} has no value for {quoted(typed)}"
        if field is None:
            message += suggestion(typed, (value.field for value in values))
        raise NotFound(Problem("field", "unknown", message))
    return chosen


def _all_values(spec: Spec) -> Iterator[_Value]:
    """Yield the values of each task with its resources first, then of its later steps, and last of the request."""
    for task in spec.tasks.values():
        settings = _task_settings(spec, task)
        for name in dict.fromkeys((*_RESOURCES, *settings)):
            if name in settings:
                yield _Value(task.name, name, settings[name])
        for step in task.steps[1:]:
            for name, setting in spec.links[step.link].settings.items():
                if not PARAMETERS[name].is_splitting:
                    yield _Value(step.link, name, setting)
    for name, setting in spec.settings.items():
        if name not in PARAMETERS or PARAMETERS[name].reach in _REQUEST_WIDE:
            yield _Value(None, name, setting)


def _task_settings(spec: Spec, task: Task) -> dict[str, Setting]:
    """Return the values that a task's jobs get, including those that no layer holds."""
    unused_sizes = set(JOB_SIZES) - set(EDITABLE[task.algorithm].values())
    settings = {}
    for name, setting in task.settings.items():
        if name not in unused_sizes and setting.value is not None:
            settings[name] = setting

    if task.type in WORKERS:
        if value_of(settings, "SplittingAlgo") != task.algorithm:
            settings["SplittingAlgo"] = Setting(task.algorithm, formula=f"the algorithm of a {task.type} task")
        size = size_parameter(task.algorithm)
        settings.setdefault(size.name, Setting(task.splitting[size.key]))
    elif task.type not in HOUSEKEEPING:
        for name in HARDWARE:
            settings.setdefault(name, Setting(PARAMETERS[name].default))

    if len(task.steps) > 1:
        cores = tuple((f"{step.link}.Multicore", spec.links[step.link].settings["Multicore"]) for step in task.steps)
        settings["Multicore"] = Setting(task.cores, formula="the largest Multicore of its steps", inputs=cores)
    if not task.memory_mb:
        settings["Memory"] = Setting(UNSET_MEMORY_MB, formula="what a job asks for when its task has no Memory")

    needs = job_needs(task, 0)
    if needs.events:
        rounding = f"in minutes, as 1 to {LONGEST_JOB_HOURS} whole hours"
        settings["WallTime"] = _estimate(needs.wall_time_minutes, settings, "TimePerEvent", rounding)
        per_event = "SizePerGeneratedEvent" if "SizePerGeneratedEvent" in settings else "SizePerEvent"
        settings["Disk"] = _estimate(needs.disk_kb, settings, per_event, f"in kB, as 1 to {LARGEST_DISK_GB} whole GB")
    return settings


def _estimate(value: int | None, settings: dict[str, Setting], per_event: str, rounding: str) -> Setting:
    inputs = (("EventsPerJob", settings["EventsPerJob"]), (per_event, settings[per_event]))
    return Setting(value, formula=f"EventsPerJob x {per_event} {rounding}", inputs=inputs)


def _origin(field: str, setting: Setting) -> ValueOrigin:
    _, *replaced = setting.history()
    return {
        "field": field,
        **_source(setting),
        "inputs": [_origin(name, formula_input) for name, formula_input in setting.inputs],
        "replaced": [_source(earlier) for earlier in replaced],
    }


def _source(setting: Setting) -> ValueSource:
    layer: SourceLayer | None = None
    if setting.layer:
        layer = {**_heading(setting.layer), "said_as": setting.sent_as}
    return ValueSource(value=setting.value, layer=layer, formula=setting.formula or None)


def _heading(layer: Layer) -> LayerHeading:
    return LayerHeading(kind=layer.kind.value, request=layer.request, who=layer.who, when=layer.when)
