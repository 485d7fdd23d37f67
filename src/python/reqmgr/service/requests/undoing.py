"""This module undoes a write: a new layer gives each value that it changed its earlier value and origin back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import dropwhile
from typing import Any

from reqmgr.compiler.advice import advice
from reqmgr.compiler.checks import result_problems
from reqmgr.compiler.impossible import new_impossibilities
from reqmgr.compiler.restating import why_too_late
from reqmgr.compiler.undoing import Effect, effects_of
from reqmgr.model.caller import Role
from reqmgr.model.cut import work_was_cut
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import JOB_SIZES, PARAMETERS, stages_of
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted, refuse
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.setting import Scope, Setting
from reqmgr.model.spec import TaskType
from reqmgr.model.status import role_for_status
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.requests.batches import accepted_row, write_to_each
from reqmgr.service.requests.queue_limits import queue_problems
from reqmgr.service.requests.queue_warnings import queue_warnings
from reqmgr.service.requests.updates import stage_of
from reqmgr.store.interface import Query

# These decide a task's job size together, so they are given back together or not at all.
_SIZE_FIELDS = ("SplittingAlgo", *JOB_SIZES)
_NEEDED_TO_RUN = ("Team", "SiteWhitelist")
_IMMUTABLE = "immutable"
_NO_VALUE_CHANGED = Problem("", "no-effect", "that write changed no value, and statuses stay")


def undo(service: Service, write: Write, write_id: str) -> WriteReply:
    """Undo the values of a write in every request that it changed. Each request has its own result."""
    write.caller.require(Role.PPD, "undoing a write")
    names = service.store.find(Query({"write": [write_id]}))
    if not names:
        message = f"no request has a write with the id {quoted(write_id)} in its history"
        raise NotFound(Problem("write_id", "not-found", message))

    def undo_in(write: Write, name: str) -> Outcome:
        request = service.load(name)
        write.check_revision(request)
        return Outcome([accepted_row(name)], [plan_undo(service, write, request, write_id)])

    if len(names) == 1:
        return transact(service, write, partial(undo_in, write, names[0]))
    return write_to_each(service, write, lambda: names, undo_in)


def plan_undo(service: Service, write: Write, request: Request, write_id: str) -> Plan:
    """Return the plan that undoes a write in one request. It warns of each value that has to be left as it is."""
    plan = Plan.unchanged(request)
    record = request.record
    undone = _layers_to_undo(record, write_id)
    if not undone:
        return plan.then(request, [_NO_VALUE_CHANGED])
    effects = list(effects_of(record, undone))
    if not effects:
        # The undo is recorded all the same, since that ends the warnings about values which reached no task.
        record = record.with_layers(_undo_layer(write, record.name, write_id, undone, restored=()))
        return plan.then(Request.of(record), [_NO_VALUE_CHANGED])

    stage = stage_of(service, record)
    left = _reasons_to_leave(request, stage, undone, effects)
    restored = [effect for effect in effects if (effect.task, effect.field) not in left]
    warnings = [left[effect.task, effect.field] for effect in effects if _is_named(effect, left)]
    if not any(map(_counts_for_jobs, restored)):
        refuse(warning for warning in warnings if warning.code == _IMMUTABLE)
    if not restored:
        nothing_left = Problem("", "no-effect", "no value is still as that write left it")
        return plan.then(request, warnings or [nothing_left])
    if stage is Stage.WAITING and any(Stage.LIVE not in _stages(request, effect) for effect in restored):
        write.caller.require(role_for_status("assigned"), "correcting an assignment")

    record = record.with_layers(_undo_layer(write, record.name, write_id, undone, restored))
    after = Request.of(record)
    before = request.spec
    problems = list(result_problems(record, before, after.spec))
    problems += new_impossibilities(before, after.spec)
    problems += queue_problems(service, record, before, after.spec)
    refuse(problems)
    # Memory goes back with the cores if the write changed both, and otherwise the two were a pair before it.
    warnings += [each for each in advice(record, before, after.spec) if each.code != "cores-without-memory"]
    warnings += queue_warnings(service, record, before, after.spec)
    return plan.then(after, warnings)


def _layers_to_undo(record: Record, write_id: str) -> tuple[str, ...]:
    """Return the ids of the layers in which a write set values."""
    if record.layers[0].write_id == write_id:
        message = f"that write created {record.name}, which has no earlier values; cancel the request instead"
        raise Invalid(Problem("write_id", _IMMUTABLE, message))
    return tuple(layer.id for layer in record.layers if layer.write_id == write_id and record.can_undo(layer))


def _reasons_to_leave(
    request: Request, stage: Stage, undone: Sequence[str], effects: Sequence[Effect]
) -> dict[tuple[str | None, str], Problem]:
    """Return why each value that cannot be given back stays, by its task and field."""
    from_the_write_on = dropwhile(lambda layer: layer.id != undone[-1], request.record.layers)
    was_cut_since = work_was_cut(from_the_write_on)
    left = {}
    for effect in effects:
        if problem := _reason_to_leave(request, stage, effect, was_cut_since=was_cut_since):
            left[effect.task, effect.field] = problem
    for effect in effects:
        for other in _goes_with(effect, effects):
            if reason := left.get((other.task, other.field)):
                left.setdefault((effect.task, effect.field), replace(reason, field=_path(effect)))
    return left


def _reason_to_leave(request: Request, stage: Stage, effect: Effect, *, was_cut_since: bool) -> Problem | None:
    path = _path(effect)
    if not effect.still_holds:
        return Problem(path, "changed-since", f"it was changed again{_by_whom(effect.now)}, so it is left as it is")
    stages = _stages(request, effect)
    if stage not in stages:
        return Problem(path, _IMMUTABLE, why_too_late(stages))
    would_be_empty = effect.before is None or not effect.before.value
    if effect.field in _NEEDED_TO_RUN and request.record.was_assigned and would_be_empty:
        return Problem(path, _IMMUTABLE, "the request stays assigned, and so keeps it")
    task = request.spec.tasks.get(effect.task or "")
    if task and task.type is TaskType.PRODUCTION and effect.field in _SIZE_FIELDS and was_cut_since:
        return Problem(path, _IMMUTABLE, f"the work of {task.name} has been cut, and its job size fixes its lumis")
    return None


def _goes_with(effect: Effect, effects: Sequence[Effect]) -> Iterator[Effect]:
    """Yield the effects without which this one cannot be given back."""
    if effect.field in _SIZE_FIELDS:
        for other in effects:
            if other.field in _SIZE_FIELDS and effect.task in (None, other.task):
                yield other


def _stages(request: Request, effect: Effect) -> frozenset[Stage]:
    """Return the stages at which a value may change. A splitting edit may come later than the same field by itself."""
    stages = stages_of(PARAMETERS[effect.field], request.spec.request_type)
    if any(setting and setting.scope is Scope.TASK for setting in (effect.before, effect.after)):
        return stages | {Stage.ASSIGNMENT, Stage.WAITING, Stage.LIVE}
    return stages


def _counts_for_jobs(effect: Effect) -> bool:
    """Return whether the value differs, and is more than the top level's copy of what the tasks hold."""
    is_top_level_copy = effect.task is None and PARAMETERS[effect.field].goes_to_tasks
    return not is_top_level_copy and _value(effect.before) != _value(effect.after)


def _is_named(effect: Effect, left: dict[tuple[str | None, str], Problem]) -> bool:
    return (effect.task, effect.field) in left and _counts_for_jobs(effect) and not effect.is_undone


def _undo_layer(write: Write, name: str, write_id: str, undone: tuple[str, ...], restored: Sequence[Effect]) -> Layer:
    values = {}
    tasks: dict[str, dict[str, Any]] = {}
    for effect in restored:
        if effect.task is None:
            values[effect.field] = _value(effect.before)
        else:
            tasks.setdefault(effect.task, {})[effect.field] = _value(effect.before)
    return write.layer(LayerKind.UNDO, name, values=values, tasks=tasks, undoes=undone, sent={"undo": write_id})


def _path(effect: Effect) -> str:
    return f"{effect.task}.{effect.field}" if effect.task else effect.field


def _value(setting: Setting | None) -> Any:
    return setting.value if setting else None


def _by_whom(setting: Setting | None) -> str:
    if setting is None or setting.layer is None:
        return ""
    return f" and now has its value from the {setting.layer.kind} by {setting.layer.who}"
