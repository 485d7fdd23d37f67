"""Splitting edits, in ReqMgr2's shape: a list of `{taskName, splitAlgo, splitParams}`."""

from dataclasses import replace
from typing import Any

from marshmallow import ValidationError

from reqmgr.formats.splitting import splitting_parameters
from reqmgr.model.caller import Role
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import JOB_SIZES, PARAMETERS
from reqmgr.model.problems import Invalid, Problem, quoted, refuse, suggestion
from reqmgr.model.record import LayerKind
from reqmgr.model.spec import Spec, Task
from reqmgr.model.splitting import EDITABLE, OLD_SPELLINGS, algorithms_for
from reqmgr.schemas.request import Arguments, as_object
from reqmgr.schemas.values import choice, normalised
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.layering import checked
from reqmgr.service.requests.updates import stage_of

_ROW_KEYS = ("taskName", "taskType", "splitAlgo", "splitParams")


def plan_splitting(service: Service, write: Write, plan: Plan, body: Any) -> Plan:
    write.caller.require(Role.PPD, "changing splitting")
    record, spec, said = plan.after.record, plan.after.spec, Arguments()
    if not isinstance(body, list):
        raise Invalid(
            Problem("", "invalid", f"expected a list of {{taskName, splitAlgo, splitParams}}, got {quoted(body)}")
        )
    if len(body) > len(spec.tasks):
        raise Invalid(
            Problem("", "too-many", f"the list has {len(body)} rows, and the request {len(spec.tasks)} tasks")
        )
    edits: dict[str, dict[str, Any]] = {}
    for position, row in enumerate(body):
        task = _task_of(as_object(row, f"[{position}]"), spec, said)
        if task and task.name in edits:
            said.problems.append(Problem(task.name, "duplicate", "the task is listed twice"))
        elif task:
            edits[task.name] = _edit(row, task, spec, said)
    edits = {name: edit for name, edit in edits.items() if edit}
    if edits and stage_of(spec.status) is Stage.FINISHED:
        said.problems.append(
            Problem("", "immutable", f"{record.name} is {spec.status}, so its splitting cannot change")
        )
    if not edits:
        refuse(said.problems)
        return plan.then(plan.after, said.warnings)
    layer = write.layer(LayerKind.SPLITTING, record.name, tasks=edits, sent=body)
    try:
        return plan.then(*checked(service, record.with_layers(layer), said, spec, plan.after.resolver))
    except Invalid as refusal:
        raise Invalid(*(replace(problem, field=_as_sent(problem.field)) for problem in refusal.problems)) from None


def _as_sent(path: str) -> str:
    return path.replace("EventsPerJob", "events_per_job").replace("EventsPerLumi", "events_per_lumi")


def _task_of(row: dict[str, Any], spec: Spec, said: Arguments) -> Task | None:
    for key in [key for key in row if key not in _ROW_KEYS][:10]:
        said.problems.append(Problem(key[:200], "unknown", f"unknown field{suggestion(key, _ROW_KEYS)}"))
    path = row.get("taskName")
    task = spec.tasks.get(name := str(path).rstrip("/").rpartition("/")[2])
    if task and (path == name or task.path == "/" + str(path).strip("/")):
        return task
    hint = f"; its path is {task.path}" if task else suggestion(name, spec.tasks)
    said.problems.append(
        Problem("taskName", "unknown-task", f"{spec.name} has no task {quoted(name if not task else path)}{hint}")
    )
    return None


def _edit(row: dict[str, Any], task: Task, spec: Spec, said: Arguments) -> dict[str, Any]:
    parameters, listed = (
        as_object(row.get("splitParams") or {}, f"{task.name}.splitParams"),
        splitting_parameters(spec, task),
    )
    try:
        algorithm = choice(row.get("splitAlgo") or parameters.get("algorithm") or task.algorithm, algorithms_for(task))
    except ValidationError as error:
        said.problems.append(Problem(f"{task.name}.splitAlgo", "invalid", str(error)))
        return {}
    editable, edit, current = EDITABLE[algorithm], {}, {}
    for key, value in list(parameters.items())[:100]:
        path, name = f"{task.name}.{key[:200]}", OLD_SPELLINGS.get(key, key)
        if name in editable and name != key and parameters.get(name, listed.get(name)) != listed.get(name):
            continue  # Both spellings were sent, and the present one was edited.
        if name in editable:
            try:
                parsed = normalised(value, PARAMETERS[editable[name]])
                if parsed is not None and (editable[name] not in edit or parsed != listed.get(name)):
                    edit[editable[name]], current[editable[name]] = parsed, listed.get(name)
            except ValidationError as error:
                said.problems.append(Problem(path, "invalid", str(error)))
        elif key == "algorithm" or (key in listed and str(value).lower() == str(listed[key]).lower()):
            continue
        elif key == "max_events_per_lumi" or any(name in EDITABLE[other] for other in algorithms_for(task)):
            said.warnings.append(
                Problem(path, "no-effect", f"it reaches no task: {algorithm} takes {', '.join(editable)}")
            )
        else:
            why = (
                "it cannot be edited" if key in listed else f"not a parameter of {algorithm}{suggestion(key, editable)}"
            )
            said.problems.append(Problem(path, "immutable" if key in listed else "unknown", why))
    if algorithm != task.algorithm:
        return {"SplittingAlgo": algorithm, **edit}
    if "taskType" not in row:
        return edit
    # A row copied from the listing restates everything. Only an edited job size becomes a chosen one.
    is_resized = any(edit[name] != current[name] for name in edit if name in JOB_SIZES)
    return {name: value for name, value in edit.items() if value != current[name] or (is_resized and name in JOB_SIZES)}
