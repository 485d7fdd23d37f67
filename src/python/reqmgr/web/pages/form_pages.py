"""These pages hold a form: assign, edit, clone, resubmit and create."""

from dataclasses import dataclass, field

from reqmgr.model.caller import Role
from reqmgr.model.parameter import Stage
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.request_types import RESUBMISSION
from reqmgr.model.spec import HOUSEKEEPING, Spec
from reqmgr.model.status import TRANSITIONS, role_for_status
from reqmgr.service.admin.demo import example_configs, example_requests
from reqmgr.service.requests.updates import stage_of
from reqmgr.web.core.routes import DATA, Call, Reply
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.pages.form import Form
from reqmgr.web.pages.rendering import Pages, render
from reqmgr.web.pages.request import REQUEST, named_task

routes = Pages()


@dataclass(frozen=True, slots=True)
class _Target:
    """This is the call of the API that a form makes. `given` is sent with whatever is typed."""

    method: str
    url: str
    given: dict[str, str] = field(default_factory=dict)


@routes.page(f"{REQUEST}/assign", role=role_for_status("assigned"))
def assign(call: Call) -> Reply:
    """Show the form that assigns a request."""
    spec = _spec(call)
    if "assigned" not in TRANSITIONS[spec.status]:
        message = f"{spec.name} is {spec.status}; a request can be assigned when it is assignment-approved or failed"
        raise Invalid(Problem("", "transition", message))
    target = _Target("PUT", f"{DATA}/request/{spec.name}", {"RequestStatus": "assigned"})
    return _form_page(call, "assign", Form(spec, Stage.ASSIGNMENT), target)


@routes.page(f"{REQUEST}/edit", role=Role.PPD)
def edit(call: Call) -> Reply:
    """Show the form for whatever the request's status still lets change."""
    request = call.service.load(call.path["name"])
    target = _Target("PUT", f"{DATA}/request/{request.spec.name}")
    return _form_page(call, "edit", Form(request.spec, stage_of(call.service, request.record)), target)


@routes.page(f"{REQUEST}/clone", role=Role.PPD)
def clone(call: Call) -> Reply:
    """Show the form for a fresh copy of a request."""
    spec = _spec(call)
    stage = Stage.RESUBMISSION if spec.recovery else Stage.CREATION
    return _form_page(call, "clone", Form(spec, stage), _Target("POST", f"{DATA}/request/clone/{spec.name}"))


@routes.page(f"{REQUEST}/tasks/{{task}}/resubmit", role=Role.PPD)
def resubmit(call: Call) -> Reply:
    """Show the form for resubmitting one task and everything below it."""
    spec = _spec(call)
    task = named_task(spec, call.path["task"])
    if task.type in HOUSEKEEPING:
        raise Invalid(Problem("", "invalid", f"agents record no failed work for a {task.type} task"))
    given = {
        "RequestType": RESUBMISSION,
        "RequestString": spec.value("RequestString"),
        "OriginalRequestName": spec.name,
        "InitialTaskPath": task.path,
    }
    target = _Target("POST", f"{DATA}/request", given)
    return _form_page(call, "resubmit", Form(spec, Stage.RESUBMISSION, task), target)


@routes.page(f"{HOME}/create", role=Role.PPD)
def create(call: Call) -> Reply:
    """Show the form for a new request, from JSON that is pasted, uploaded or taken from an example."""
    return render(call, "create.html", examples=example_requests(), configs=example_configs())


def _spec(call: Call) -> Spec:
    return call.service.load(call.path["name"]).spec


def _form_page(call: Call, purpose: str, form: Form, target: _Target) -> Reply:
    return render(call, "form.html", purpose=purpose, form=form, spec=form.spec, target=target)
