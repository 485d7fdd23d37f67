"""Where each value came from, and each layer as it was sent."""

from collections.abc import Iterator
from typing import Any

from reqmgr.model.job import LARGEST_DISK_GB, LONGEST_JOB_HOURS, job_needs
from reqmgr.model.links import task_name
from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import HARDWARE, JOB_SIZES, PARAMETERS
from reqmgr.model.problems import NotFound, Problem, quoted, suggestion
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.setting import Setting
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task
from reqmgr.model.splitting import EDITABLE

_RESOURCES = ("Memory", "MemoryLimit", "Multicore", "TimePerEvent", "SizePerEvent", *JOB_SIZES, "WallTime", "Disk")
_ALIASES = {
    **{key: name for editable in EDITABLE.values() for key, name in editable.items()},
    "maxPSS": "MemoryLimit",
    "watchdog": "MemoryLimit",
    "cores": "Multicore",
    "priority": "RequestPriority",
}
_FOLLOWERS = {"Memory": ("MemoryLimit",)}
_REQUEST_WIDE = (Reach.REQUEST, Reach.RECORD)

Found = tuple[str | None, str, Setting]
_UNSIGNED = {LayerKind.DEFAULTS: "default", LayerKind.COPY: "as in the original"}


def explanation(spec: Spec, task: str | None = None, field: str | None = None) -> list[dict[str, Any]]:
    """One field, all of one task's, or with neither the resources of every task that has any."""
    every = list(_all_settings(spec))
    if task and not field and task not in (*spec.tasks, *spec.links) and _field_named(task, every):
        task, field = None, task
    if task:
        task = task_name(task)
        if task not in (known := {name for name, _, _ in every if name}):
            raise NotFound(Problem("task", "unknown-task", f"no task is named {quoted(task)}{suggestion(task, known)}"))
    if field:
        name = _field_named(field, every)
        wanted = (name, *_FOLLOWERS.get(name or "", ()))
        found = [each for each in every if each[1] in wanted and (not task or each[0] in (task, None))]
        if not task:
            having_it = {each[0] for each in found if each[1] == name}
            found = [each for each in found if each[0] in having_it]
        if not found:
            hint = suggestion(field, (each[1] for each in every)) if name is None else ""
            raise NotFound(Problem("field", "unknown", f"{task or spec.name} has no value for {quoted(field)}{hint}"))
    elif task:
        found = [each for each in every if each[0] == task]
    else:
        sized = {each.name for each in spec.tasks.values() if each.memory_mb}
        found = [each for each in every if each[0] in sized and each[1] in _RESOURCES]
    return [{"task": name, "field": field, **_origin(setting)} for name, field, setting in found]


def origin_text(setting: Setting) -> str:
    """A short phrase, such as `assignment by ops` or `JobTargetSeconds / TimePerEvent`."""
    layer = setting.layer
    said = "" if layer is None else _UNSIGNED.get(layer.kind, f"{layer.kind} by {layer.who}")
    return ": ".join(filter(None, (said, setting.formula))) or "default"


def history(record: Record) -> list[dict[str, Any]]:
    return [
        {
            "revision": revision,
            **_about(layer),
            "dn": layer.dn,
            "status": layer.status,
            "reason": layer.reason,
            "sent": {**layer.values, **layer.links, **layer.tasks} if layer.sent is None else layer.sent,
        }
        for revision, layer in enumerate(record.layers, start=1)
    ]


def _field_named(said: str, every: list[Found]) -> str | None:
    names = {name.lower(): name for _, name, _ in every} | {alias.lower(): name for alias, name in _ALIASES.items()}
    return names.get(said.lower())


def _all_settings(spec: Spec) -> Iterator[Found]:
    for task in spec.tasks.values():
        settings = _in_force(spec, task)
        order = [*(name for name in _RESOURCES if name in settings), *(n for n in settings if n not in _RESOURCES)]
        yield from ((task.name, name, settings[name]) for name in order)
        for step in task.steps[1:]:
            own = spec.links[step.link].settings.items()
            yield from ((step.link, name, each) for name, each in own if not PARAMETERS[name].is_splitting)
    for name, setting in spec.settings.items():
        if name not in PARAMETERS or PARAMETERS[name].reach in _REQUEST_WIDE:
            yield None, name, setting


def _in_force(spec: Spec, task: Task) -> dict[str, Setting]:
    unused = set(JOB_SIZES) - set(EDITABLE[task.algorithm].values())
    settings = {
        name: setting for name, setting in task.settings.items() if name not in unused and setting.value is not None
    }
    if task.type not in WORKERS and task.type not in HOUSEKEEPING:
        settings |= {name: Setting(PARAMETERS[name].default) for name in HARDWARE if name not in settings}
    if task.type in WORKERS and settings.get("SplittingAlgo", Setting(None)).value != task.algorithm:
        settings["SplittingAlgo"] = Setting(task.algorithm, formula=f"the algorithm of a {task.type} task")
    needs = job_needs(task, 0)
    if needs.events:
        size = "SizePerGeneratedEvent" if "SizePerGeneratedEvent" in settings else "SizePerEvent"
        for name, value, per_event, formula in (
            (
                "WallTime",
                needs.wall_time_minutes,
                "TimePerEvent",
                f"in minutes, as 1 to {LONGEST_JOB_HOURS} whole hours",
            ),
            ("Disk", needs.disk_kb, size, f"in kB, as 1 to {LARGEST_DISK_GB} whole GB"),
        ):
            inputs = tuple((each, settings[each]) for each in ("EventsPerJob", per_event))
            settings[name] = Setting(value, formula=f"EventsPerJob x {per_event} {formula}", inputs=inputs)
    return settings


def _origin(setting: Setting) -> dict[str, Any]:
    replaced, earlier = [], setting.replaced
    while earlier:
        replaced.append(_source(earlier))
        earlier = earlier.replaced
    return {
        **_source(setting),
        "inputs": [{"field": name, **_origin(each)} for name, each in setting.inputs],
        "replaced": replaced,
    }


def _source(setting: Setting) -> dict[str, Any]:
    layer = setting.layer and {**_about(setting.layer), "said_as": setting.sent_as}
    return {"value": setting.value, "layer": layer, "formula": setting.formula or None}


def _about(layer: Layer) -> dict[str, Any]:
    return {"kind": layer.kind.value, "request": layer.request, "who": layer.who, "when": layer.when}
