"""This module resubmits one task of a request, with everything below it. Operators call such a request an ACDC."""

from collections.abc import Container
from typing import Any

from reqmgr.compiler.restating import Copies, copies_not_applied, drop_copies_of_parent, drop_unchangeable
from reqmgr.model.caller import Role
from reqmgr.model.imports import before_import
from reqmgr.model.links import is_name_or_path, task_name
from reqmgr.model.parameter import Stage
from reqmgr.model.problems import Invalid, Problem, quoted, suggestion
from reqmgr.model.record import LayerKind
from reqmgr.model.spec import HOUSEKEEPING, Spec, Task
from reqmgr.schemas.published import RESUBMISSION_REQUIRES
from reqmgr.schemas.request import Arguments
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.creation import first_layer, new_name, read_new_request
from reqmgr.service.requests.layering import check_new_layer


def plan_resubmission(service: Service, write: Write, body: dict[str, Any], parent: Request | None = None) -> Plan:
    """Return the plan that creates a resubmission. Unless `parent` is given, it is the request that the body names."""
    write.caller.require(Role.PPD, "resubmitting a request")
    parent = parent or _load_parent(service, body)
    write.check_revision(parent)
    arguments = read_new_request(body, parent.record.request_type)
    arguments.report(_missing_fields(given=arguments.values))
    top = _first_task(parent.spec, arguments)
    name = new_name(write, arguments.values.get("RequestString"), arguments)
    drop_unchangeable(arguments, parent.spec, Stage.RESUBMISSION, exact=write.exact)
    if top is None:
        raise Invalid(*arguments.problems)
    arguments.values["InitialTaskPath"] = top.path
    copies = Copies() if write.exact else drop_copies_of_parent(arguments, parent.spec)
    if parent.spec.recovery and before_import(parent.record.layers):
        # The parent read its failed work from ReqMgr2's side. Its own failures are where this server's requests' are.
        arguments.values.setdefault("ACDCServer", parent.record.inherited[0].values["ACDCServer"])
    layer = first_layer(write, LayerKind.RESUBMISSION, name, arguments, sent=body)
    record = parent.record.resubmitted(layer)
    request, warnings = check_new_layer(service, record, arguments, parent.spec, parent.resolver)
    return Plan(request, origin=parent, warnings=(*copies_not_applied(copies, request.spec), *warnings))


def _missing_fields(given: Container[str]) -> list[Problem]:
    missing = [field for field in RESUBMISSION_REQUIRES if field not in given]
    return [Problem(field, "required", "required in a Resubmission") for field in missing]


def _load_parent(service: Service, body: dict[str, Any]) -> Request:
    name = body.get("OriginalRequestName")
    if isinstance(name, str) and name and (parent := service.find(name.strip())):
        return parent
    # Which other fields are valid depends on the parent's type, so only the required ones can be checked.
    problems = _missing_fields(given=[field for field in RESUBMISSION_REQUIRES if body.get(field)])
    if name:
        problems.insert(0, Problem("OriginalRequestName", "not-found", f"there is no request named {quoted(name)}"))
    raise Invalid(*problems)


def _first_task(parent: Spec, arguments: Arguments) -> Task | None:
    """Return the task at InitialTaskPath. If it cannot be resubmitted, add a problem and return None."""
    path = arguments.values.get("InitialTaskPath")
    if path is None:
        return None
    name = task_name(path)
    task = parent.tasks.get(name)
    if task is None:
        allowed = (each.name for each in parent.tasks.values() if each.type not in HOUSEKEEPING)
        message = f"{parent.name} has no task {quoted(name)}{suggestion(name, allowed)}"
        arguments.problems.append(Problem("InitialTaskPath", "not-found", message))
    elif not is_name_or_path(path, task.path):
        arguments.problems.append(Problem("InitialTaskPath", "invalid", f"the path of {name} is {task.path}"))
    elif task.type in HOUSEKEEPING:
        message = f"{name} is a {task.type} task, and agents record no failed work for those"
        arguments.problems.append(Problem("InitialTaskPath", "invalid", message))
    else:
        return task
    return None
