"""Changing an existing request: its status, its assignment, and its values while it runs."""

from typing import Any

from marshmallow import ValidationError

from reqmgr.model.caller import Role
from reqmgr.model.parameter import Reach, Stage
from reqmgr.model.parameters import PARAMETERS, STATISTICS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.record import LayerKind
from reqmgr.model.spec import Spec
from reqmgr.model.status import AWAITING_ASSIGNMENT, LIVE, STATUSES, TRANSITIONS, role_for_status
from reqmgr.schemas.request import Arguments, as_object, read_request
from reqmgr.schemas.values import choice, whole
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.documents.campaigns import campaign_layers
from reqmgr.service.requests.layering import checked
from reqmgr.service.requests.restating import drop_derived_sizes, keep_what_may_change

_NOT_PARAMETERS = ("RequestStatus", "RequestType", "cascade", *STATISTICS)


def stage_of(status: str) -> Stage:
    return Stage.ASSIGNMENT if status in AWAITING_ASSIGNMENT else Stage.LIVE if status in LIVE else Stage.FINISHED


def target_status(body: dict[str, Any]) -> str | None:
    try:
        return None if body.get("RequestStatus") is None else choice(body["RequestStatus"], STATUSES)
    except ValidationError as error:
        raise Invalid(Problem("RequestStatus", "invalid", str(error))) from None


def read_update(body: dict[str, Any], request_type: str) -> Arguments:
    return read_request({key: value for key, value in body.items() if key not in _NOT_PARAMETERS}, request_type)


def plan_update(service: Service, write: Write, plan: Plan, body: Any) -> Plan:
    """Add what `body` says to the request as `plan` leaves it. No status changes anywhere else."""
    record, spec, earlier = plan.after.record, plan.after.spec, plan.after.resolver
    status = target_status(as_object(body))
    write.caller.require(
        role_for_status(status) if status else Role.PPD,
        f"moving a request to {status}" if status else "editing a request",
    )
    said = read_update(body, record.request_type)
    if status and status not in TRANSITIONS[spec.status]:
        allowed = " or ".join(TRANSITIONS[spec.status]) or "nothing"
        message = f"{record.name} is {spec.status}, and can move to {allowed}, not to {status}"
        raise Invalid(Problem("RequestStatus", "transition", message), *said.problems)
    if body.get("RequestType") not in (None, own_type := "Resubmission" if spec.recovery else spec.request_type):
        said.problems.append(Problem("RequestType", "immutable", f"it stays {own_type}"))
    keep_what_may_change(said, spec, stage_of(spec.status))
    if "RequestTransition" in body:
        drop_derived_sizes(said, spec)
    if totals := _statistics(body, said):
        record = record.with_layers(write.layer(LayerKind.STATISTICS, record.name, values=totals))
    if not (status or said.problems) and _only_restates(said, spec):
        return plan.then(Request.of(record, earlier)) if totals else plan
    kind = LayerKind.EDIT if said.values or said.links else LayerKind.STATUS
    if status == "assigned":
        kind, record = LayerKind.ASSIGNMENT, record.with_layers(*campaign_layers(service, write, plan.after, said))
    layer = write.layer(kind, record.name, status=status, values=said.values, links=said.links, sent=body)
    if kind is LayerKind.STATUS and not said.problems:
        return plan.then(Request.of(record.with_layers(layer), earlier))
    return plan.then(*checked(service, record.with_layers(layer), said, spec, earlier))


def _statistics(body: dict[str, Any], said: Arguments) -> dict[str, int]:
    totals = {}
    for name in STATISTICS:
        try:
            totals.update({name: whole(body[name], minimum=0, maximum=10**15)} if body.get(name) is not None else {})
        except ValidationError as error:
            said.problems.append(Problem(name, "invalid", str(error)))
    return totals


def _only_restates(said: Arguments, spec: Spec) -> bool:
    """Scripts resend priorities and site lists all day, and that should not grow the history."""
    return not said.links and all(
        PARAMETERS[name].reach in (Reach.REQUEST, Reach.RECORD) and value == spec.value(name) and _is_said(spec, name)
        for name, value in said.values.items()
    )


def _is_said(spec: Spec, name: str) -> bool:
    layer = spec.settings[name].layer
    return layer is not None and layer.kind is not LayerKind.DEFAULTS
