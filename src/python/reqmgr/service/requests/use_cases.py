"""These are the writes on one request. Each carries out its write, and returns the reply that the API sends."""

from typing import Any

from marshmallow import ValidationError

from reqmgr.model.problems import Invalid, Problem, quoted
from reqmgr.model.request_types import RESUBMISSION
from reqmgr.schemas.bodies import SplittingEdit
from reqmgr.schemas.outputs import ACCEPT_INCOMPLETE, OUTPUTS_REMOVED
from reqmgr.schemas.request import as_object
from reqmgr.schemas.values import flag
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.ownership import datasets_of_others
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.requests.cascade import decide_cancellation, decide_cascade
from reqmgr.service.requests.cloning import plan_clone
from reqmgr.service.requests.creation import plan_creation, request_type_of
from reqmgr.service.requests.resubmission import plan_resubmission
from reqmgr.service.requests.splitting import plan_splitting
from reqmgr.service.requests.updates import plan_update

_CASCADING = ("RequestStatus", ACCEPT_INCOMPLETE, OUTPUTS_REMOVED)


def create(service: Service, write: Write, body: Any) -> WriteReply:
    """Create a request of any type."""
    return transact(service, write, lambda: _new_request_outcome(plan_new_request(service, write, body)))


def clone(service: Service, write: Write, name: str, body: Any) -> WriteReply:
    """Create a clone of the named request, with the overrides in `body`."""

    def decide() -> Outcome:
        plan = plan_clone(service, write, service.load(name), body)
        # Datasets are taken only at assignment, but by then the clone's names would have to be changed by hand.
        clashes = datasets_of_others(service.store, plan.after)
        return _new_request_outcome(plan.then(plan.after, clashes[:1]))

    return transact(service, write, decide)


def update(service: Service, write: Write, name: str, body: Any) -> WriteReply:
    """Change a request's status, its values, or both."""
    return transact(service, write, lambda: decide_update(service, write, name, body))


def cancel(service: Service, write: Write, name: str) -> WriteReply:
    """Reject or abort a request and its resubmissions."""
    return transact(service, write, lambda: decide_cancellation(service, write, _load(service, write, name)))


def change_splitting(service: Service, write: Write, name: str, rows: list[SplittingEdit]) -> WriteReply:
    """Change how a request's tasks are split. As in ReqMgr2, the result is the address of its spec."""

    def decide() -> Outcome:
        plan = plan_splitting(service, write, Plan.unchanged(_load(service, write, name)), rows)
        return Outcome([f"{service.settings.url}/couchdb/reqmgr_workload_cache/{name}/spec"], [plan])

    return transact(service, write, decide)


def plan_new_request(service: Service, write: Write, body: Any) -> Plan:
    """Return the plan that creates an original request or a resubmission, as the body's RequestType says."""
    if request_type_of(as_object(body)) == RESUBMISSION:
        return plan_resubmission(service, write, body)
    return plan_creation(service, write, body)


def decide_update(service: Service, write: Write, name: str, body: Any) -> Outcome:
    """Return the outcome of an update, which with `cascade` takes in the request's resubmissions."""
    if as_object(body).get("RequestName") not in (None, name):
        message = f"the body is about {quoted(body['RequestName'])}, and the call about {name}"
        raise Invalid(Problem("RequestName", "invalid", message))
    plan = plan_update(service, write, Plan.unchanged(_load(service, write, name)), body)
    if not _cascades(body):
        return Outcome([{name: "OK"}], [plan])
    passed_on = {key: body[key] for key in _CASCADING if body.get(key) is not None}
    if passed_on.keys() <= {ACCEPT_INCOMPLETE}:
        message = "only RequestStatus and OutputsRemoved cascade; change a family's values in bulk"
        raise Invalid(Problem("cascade", "invalid", message))
    return decide_cascade(service, write, plan, lambda _: passed_on)


def _new_request_outcome(plan: Plan) -> Outcome:
    return Outcome([{"request": plan.name}], [plan])


def _cascades(body: dict[str, Any]) -> bool:
    try:
        return body.get("cascade") is not None and flag(body["cascade"])
    except ValidationError as error:
        raise Invalid(Problem("cascade", "invalid", str(error))) from None


def _load(service: Service, write: Write, name: str) -> Request:
    """Return the request, or refuse the write if the caller expects another revision of it."""
    request = service.load(name)
    write.check_revision(request)
    return request
