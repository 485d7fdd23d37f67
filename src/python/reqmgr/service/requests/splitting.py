"""This module edits the splitting of tasks, in ReqMgr2's shape: a list of `{taskName, splitAlgo, splitParams}`."""

from dataclasses import replace

from reqmgr.model.caller import Role
from reqmgr.model.parameter import Stage
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.record import LayerKind
from reqmgr.model.splitting import EDITABLE
from reqmgr.schemas.bodies import SplittingEdit
from reqmgr.schemas.request import Arguments
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.layering import check_new_layer
from reqmgr.service.requests.splitting_rows import read_rows
from reqmgr.service.requests.updates import stage_of

# The checks name these by their parameters, and a splitting edit by these keys.
_KEY_OF_PARAMETER = {parameter: key for key, parameter in EDITABLE["EventBased"].items()}


def plan_splitting(service: Service, write: Write, plan: Plan, rows: list[SplittingEdit]) -> Plan:
    """Return the plan with the splitting edits added to it."""
    write.caller.require(Role.PPD, "changing splitting")
    request = plan.after
    arguments = Arguments()
    edits = read_rows(rows, request.spec, arguments, exact=write.exact)
    if not (edits or arguments.warnings):  # A row that only draws a warning is recorded, so that the warning stays.
        refuse(arguments.problems)
        return plan
    if stage_of(service, request.record) is Stage.FINISHED:
        message = f"{plan.name} is {request.spec.status}, so its splitting cannot change"
        arguments.problems.append(Problem("", "immutable", message))
    record = request.record.with_layers(write.layer(LayerKind.SPLITTING, plan.name, tasks=edits, sent=rows))
    try:
        checked = check_new_layer(service, record, arguments, request.spec, request.resolver)
    except Invalid as refusal:
        raise Invalid(*map(_named_as_sent, refusal.problems)) from None
    return plan.then(checked.request, checked.warnings)


def _named_as_sent(problem: Problem) -> Problem:
    task, dot, parameter = problem.field.rpartition(".")
    return replace(problem, field=task + dot + _KEY_OF_PARAMETER.get(parameter, parameter))
