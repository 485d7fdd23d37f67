"""This module changes an existing request: its status, its assignment, and its values while it runs."""

from dataclasses import replace
from typing import Any

from marshmallow import ValidationError

from reqmgr.compiler.restating import (
    Copies,
    copies_not_applied,
    drop_copies_of_document,
    drop_inherited_copies,
    drop_unchangeable,
)
from reqmgr.compiler.site_lists import changes_nothing
from reqmgr.model.addresses import ADDRESS_PARAMETERS, own_couch_url
from reqmgr.model.caller import Role
from reqmgr.model.parameter import Reach, Stage
from reqmgr.model.parameters import PARAMETERS, STATISTICS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.relative import ListEdit
from reqmgr.model.spec import Spec
from reqmgr.model.status import ACCEPTS_OUTPUT, AWAITING_ASSIGNMENT, LIVE, STATUSES, TRANSITIONS, role_for_status
from reqmgr.schemas.outputs import ACCEPT_INCOMPLETE, OUTPUTS_REMOVED, read_output_declaration
from reqmgr.schemas.request import Arguments, as_object, read_request
from reqmgr.schemas.values import choice
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.holders import work_is_cut
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.documents.campaigns import campaign_layers
from reqmgr.service.ledger.loading import outputs_were_removed
from reqmgr.service.ledger.moves import check_outputs_can_be_removed, clear_move
from reqmgr.service.requests.layering import check_new_layer
from reqmgr.service.requests.queue_warnings import stop_warnings
from reqmgr.service.requests.totals import totals_layer

_NOT_PARAMETERS = ("RequestStatus", "RequestType", "cascade", ACCEPT_INCOMPLETE, OUTPUTS_REMOVED, *STATISTICS)


def stage_of(service: Service, record: Record) -> Stage:
    """Return the stage that a request has come to, which decides what an edit may change."""
    if record.status in AWAITING_ASSIGNMENT:
        return Stage.ASSIGNMENT
    if record.status not in LIVE:
        return Stage.FINISHED
    return Stage.LIVE if work_is_cut(service, record) else Stage.WAITING


def target_status(body: dict[str, Any]) -> str | None:
    """Return the status that the body asks for, if it asks for one."""
    if body.get("RequestStatus") is None:
        return None
    try:
        return choice(body["RequestStatus"], STATUSES)
    except ValidationError as error:
        raise Invalid(Problem("RequestStatus", "invalid", str(error))) from None


def read_update(body: dict[str, Any], request_type: str) -> Arguments:
    """Return the parameters that the body of an update sets."""
    return read_request({key: value for key, value in body.items() if key not in _NOT_PARAMETERS}, request_type)


def plan_update(service: Service, write: Write, plan: Plan, body: Any) -> Plan:
    """Return the plan with the status and the values in `body` added to it. No status is changed anywhere else."""
    declared = read_output_declaration(as_object(body))
    plan = _plan_status_and_values(service, write, plan, body)
    if target_status(body):
        clearance = clear_move(service, plan.after, accepts_incomplete=declared.accept_incomplete is not None)
        if clearance.warnings or clearance.conditions:
            plan = plan.then(plan.after, clearance.warnings)
            plan = replace(plan, conditions=(*plan.conditions, *clearance.conditions))
    if declared.accept_incomplete is not None and target_status(body) not in ACCEPTS_OUTPUT:
        message = "it counts only in a call that closes out or announces"
        plan = plan.then(plan.after, [Problem(ACCEPT_INCOMPLETE, "no-effect", message)])
    if declared.outputs_removed:
        plan = _plan_removal_of_outputs(write, plan)
    return plan


def _plan_removal_of_outputs(write: Write, plan: Plan) -> Plan:
    write.caller.require(Role.OPS, "recording that outputs were removed")
    request = plan.after
    check_outputs_can_be_removed(request)
    if outputs_were_removed(request.record):
        return plan
    layer = write.layer(LayerKind.OUTPUTS_REMOVED, plan.name, sent={OUTPUTS_REMOVED: True})
    return plan.then(Request.of(request.record.with_layers(layer), request.resolver))


def _plan_status_and_values(service: Service, write: Write, plan: Plan, body: Any) -> Plan:
    request = plan.after
    spec = request.spec
    status = target_status(as_object(body))
    if status:
        write.caller.require(role_for_status(status), f"moving a request to {status}")
    else:
        write.caller.require(Role.PPD, "editing a request")
    arguments = read_update(body, spec.request_type)
    if status:
        _check_transition(spec, status, arguments)
    if body.get("RequestType") not in (None, spec.own_type):
        arguments.problems.append(Problem("RequestType", "immutable", f"it stays {spec.own_type}"))
    copies = _keep_only_changes(service, write, request, arguments, status)

    record = request.record
    if statistics := totals_layer(write, plan.name, body, arguments):
        record = record.with_layers(statistics)
    if not status and not arguments.problems and _only_restates(arguments, spec):
        after = Request.of(record, request.resolver) if statistics else request
        return plan.then(after, arguments.warnings)

    kind = _layer_kind(status, arguments)
    if kind is LayerKind.ASSIGNMENT:
        record = record.with_layers(*campaign_layers(service, write, request, arguments))
    layer = write.layer(kind, plan.name, status=status, values=arguments.values, links=arguments.links, sent=body)
    record = record.with_layers(layer)
    arguments.warnings += stop_warnings(service, record)
    if kind is LayerKind.STATUS and not arguments.problems:
        return plan.then(Request.of(record, request.resolver), arguments.warnings)
    after, warnings = check_new_layer(service, record, arguments, spec, request.resolver)
    return plan.then(after, (*copies_not_applied(copies, after.spec), *warnings))


def _check_transition(spec: Spec, status: str, arguments: Arguments) -> None:
    if status not in TRANSITIONS[spec.status]:
        allowed = " or ".join(TRANSITIONS[spec.status]) or "nothing"
        message = f"{spec.name} is {spec.status}, and can move to {allowed}, not to {status}"
        raise Invalid(Problem("RequestStatus", "transition", message), *arguments.problems)


def _keep_only_changes(
    service: Service, write: Write, request: Request, arguments: Arguments, status: str | None
) -> Copies:
    """Take out what can no longer change and what is only a copy. Return the copies that the caller may have meant."""
    if not (arguments.values or arguments.links):
        return Copies()
    spec = request.spec
    stage = stage_of(service, request.record)
    _drop_own_address(service, request, arguments)
    drop_unchangeable(arguments, spec, stage, exact=write.exact)
    copies = Copies()
    if not write.exact:
        if arguments.is_document:
            drop_copies_of_document(arguments, spec)
        elif spec.recovery and status == "assigned":
            copies = drop_inherited_copies(arguments, spec)
    if stage is Stage.WAITING and _corrects_assignment(arguments, spec):
        write.caller.require(role_for_status("assigned"), "correcting an assignment")
    return copies


def _drop_own_address(service: Service, request: Request, arguments: Arguments) -> None:
    """Take out a restated address of this server. Documents show where it is now, and records where it was."""
    for name in ADDRESS_PARAMETERS:
        names_this_server = arguments.values.get(name) == f"{service.settings.url}/couchdb"
        if names_this_server and request.spec.value(name) == own_couch_url(request.record):
            del arguments.values[name]


def _corrects_assignment(arguments: Arguments, spec: Spec) -> bool:
    """Return whether the call changes something that belongs to the assignment and that no live edit could change."""
    for entry in arguments.entries():
        is_restated = not entry.key and entry.value == spec.value(entry.name)
        if Stage.LIVE not in PARAMETERS[entry.name].stages and not is_restated:
            return True
    return False


def _layer_kind(status: str | None, arguments: Arguments) -> LayerKind:
    if status == "assigned":
        return LayerKind.ASSIGNMENT
    if arguments.values or arguments.links:
        return LayerKind.EDIT
    return LayerKind.STATUS


def _only_restates(arguments: Arguments, spec: Spec) -> bool:
    """Return whether the call would change nothing. Scripts resend priorities and site lists all day."""
    return not arguments.links and all(_is_in_force(spec, name, value) for name, value in arguments.values.items())


def _is_in_force(spec: Spec, name: str, value: Any) -> bool:
    setting = spec.settings.get(name)
    if setting is None or PARAMETERS[name].reach not in (Reach.REQUEST, Reach.RECORD):
        return False
    if isinstance(value, ListEdit):
        return changes_nothing(spec.settings, name, value)
    # Restating a default makes it the caller's own value, which a campaign no longer replaces.
    return setting.was_set and value == setting.value
