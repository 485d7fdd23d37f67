"""Values that a ReqMgr2 request has only in its spec: taken from its server's account of that, or pointed out."""

from collections.abc import Iterator
from typing import Any

from marshmallow import ValidationError

from reqmgr.model.links import wire_path
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import EDITABLE, algorithms_for
from reqmgr.schemas.values import normalised

# A task's or step's name (empty for the request), a parameter, its value by the document, and its value in the spec.
Difference = tuple[str, str, Any, Any]


def spec_values(spec: Spec, facts: dict[str, Any], notes: list[Problem]) -> dict[str, dict[str, Any]]:
    """What the spec has in place of what the document gives: by task, and under "" for the whole request."""
    found: dict[str, dict[str, Any]] = {}
    for name, field, documented, true in (*_splitting(spec, facts["splitting"]), *_resources(spec, facts["resources"])):
        if true in (None, documented) or field in found.get(name, ()):
            continue
        if (taken := true if field == "SplittingAlgo" else _valid(name, field, true)) not in (None, documented):
            found.setdefault(name, {})[field] = taken
            message = f"its spec has {taken}, which is taken; its document alone would give {documented}"
            notes.append(Problem(f"{name}.{field}".lstrip("."), "from-spec", message))
    return found


def doubts(spec: Spec) -> Iterator[Problem]:
    """For an assigned request whose spec was not read."""
    for field in ("Memory", "Multicore", "EventStreams"):
        top_level = spec.settings[field]
        if not top_level.was_set:
            continue
        for link in spec.links.values():
            own = link.settings.get(field)
            if own is None or not link.key or (field == "Memory" and spec.type.steps_in_one_job):
                continue
            if not isinstance(top_level.value, dict) and own.value != top_level.value:
                why = f"if {top_level.value} was given at assignment, its jobs got that"
            elif own.is_default:
                why = "the map leaves it out, and has replaced the single value that its jobs got"
            else:
                continue
            yield Problem(wire_path(link.key, field), "uncertain", f"{own.value} is taken, but {why}")


def _splitting(spec: Spec, rows: list[dict[str, Any]] | None) -> Iterator[Difference]:
    for row in rows or ():
        task, algorithm = spec.find_task(row["taskName"]), row["splitAlgo"]
        if task and algorithm in algorithms_for(task):
            yield task.name, "SplittingAlgo", task.algorithm, algorithm
            for key, field in EDITABLE[algorithm].items():
                yield task.name, field, task.splitting.get(key), row["splitParams"].get(key)


def _resources(spec: Spec, rows: list[dict[str, Any]] | None) -> Iterator[Difference]:
    for row in rows or ():
        task, field = spec.tasks.get(row["task"]), row["field"]
        if task and field == "Memory":
            yield task.name, field, task.memory_mb, row["value"]
        elif task and task.type is TaskType.MERGE and field == "MergedLFNBase":
            base = spec.value(field)
            yield "", field, base, row["value"].removesuffix(task.outputs[0].merged_lfn_base.removeprefix(base))
        elif task and task.type in WORKERS:
            yield from _of_step(task, row["step"], field, row["value"])


def _of_step(task: Task, step_name: str, field: str, value: Any) -> Iterator[Difference]:
    for step in task.steps:
        documented = {"Multicore": step.cores, "EventStreams": step.event_streams, "RequiresGPU": step.gpu}
        if step.name == step_name and field in documented:
            yield step.link, field, documented[field], value


def _valid(name: str, field: str, value: Any) -> Any:
    try:
        return normalised(value, PARAMETERS[field])
    except ValidationError as error:
        raise Invalid(Problem(f"{name}.{field}".lstrip("."), "invalid", f"in its spec: {error}")) from None
