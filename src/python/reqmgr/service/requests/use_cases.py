"""The writes on one request. Each gives the reply that the API sends."""

from typing import Any

from marshmallow import ValidationError

from reqmgr.model.problems import Invalid, Problem, quoted
from reqmgr.model.request_types import RESUBMISSION
from reqmgr.schemas.request import as_object
from reqmgr.schemas.values import flag
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.requests.cascade import cancellation, cascade
from reqmgr.service.requests.cloning import plan_clone
from reqmgr.service.requests.creation import plan_creation, request_type_of
from reqmgr.service.requests.resubmission import plan_resubmission
from reqmgr.service.requests.splitting import plan_splitting
from reqmgr.service.requests.updates import plan_update, target_status


def plan_new_request(service: Service, write: Write, body: Any) -> Plan:
    if request_type_of(as_object(body)) == RESUBMISSION:
        return plan_resubmission(service, write, body)
    return plan_creation(service, write, body)


def made(plan: Plan) -> Outcome:
    return Outcome([{"request": plan.name}], [plan])


def create(service: Service, write: Write, body: Any) -> WriteReply:
    return transact(service, write, lambda: made(plan_new_request(service, write, body)))


def clone(service: Service, write: Write, name: str, body: Any) -> WriteReply:
    return transact(service, write, lambda: made(plan_clone(service, write, service.load(name), body)))


def decide_update(service: Service, write: Write, name: str, body: Any) -> Outcome:
    if as_object(body).get("RequestName") not in (None, name):
        message = f"the body is about {quoted(body['RequestName'])}, and the call about {name}"
        raise Invalid(Problem("RequestName", "invalid", message))
    plan = plan_update(service, write, Plan.unchanged(_at_expected_revision(service, write, name)), body)
    try:
        cascades = body.get("cascade") is not None and flag(body["cascade"])
    except ValidationError as error:
        raise Invalid(Problem("cascade", "invalid", str(error))) from None
    if not cascades:
        return Outcome([{name: "OK"}], [plan])
    if (status := target_status(body)) is None:
        raise Invalid(Problem("cascade", "invalid", "only a RequestStatus cascades; change a family's values in bulk"))
    return cascade(service, write, plan, lambda _: status)


def update(service: Service, write: Write, name: str, body: Any) -> WriteReply:
    return transact(service, write, lambda: decide_update(service, write, name, body))


def cancel(service: Service, write: Write, name: str) -> WriteReply:
    return transact(service, write, lambda: cancellation(service, write, _at_expected_revision(service, write, name)))


def change_splitting(service: Service, write: Write, name: str, body: Any) -> WriteReply:
    def decide() -> Outcome:
        plan = plan_splitting(service, write, Plan.unchanged(_at_expected_revision(service, write, name)), body)
        return Outcome([f"{service.settings.url}/couchdb/reqmgr_workload_cache/{name}/spec"], [plan])

    return transact(service, write, decide)


def _at_expected_revision(service: Service, write: Write, name: str) -> Request:
    request = service.load(name)
    write.check_revision(request)
    return request
