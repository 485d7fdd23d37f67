"""Resubmitting one task of a request, and everything below it."""

from dataclasses import replace
from typing import Any

from reqmgr.model.caller import Role
from reqmgr.model.parameter import Stage
from reqmgr.model.problems import Invalid, Problem, quoted, refuse, suggestion
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.spec import HOUSEKEEPING, Spec, Task
from reqmgr.schemas.published import RESUBMISSION_REQUIRES
from reqmgr.schemas.request import Arguments
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.creation import new_name, read_new_request
from reqmgr.service.requests.layering import checked
from reqmgr.service.requests.restating import copies_not_applied, drop_copies_of_parent, keep_what_may_change


def plan_resubmission(service: Service, write: Write, body: dict[str, Any], parent: Request | None = None) -> Plan:
    write.caller.require(Role.PPD, "resubmitting a request")
    parent = parent or _parent(service, body)
    write.check_revision(parent)
    said = read_new_request(body, parent.record.request_type)
    said.report(
        [Problem(f, "required", "required in a Resubmission") for f in RESUBMISSION_REQUIRES if f not in said.values]
    )
    top = _top_task(parent.spec, said)
    name = new_name(write, said.values.get("RequestString"), said)
    keep_what_may_change(said, parent.spec, Stage.RESUBMISSION)
    if top is None:
        raise Invalid(*said.problems)
    said.values["InitialTaskPath"] = top.path
    copies = drop_copies_of_parent(said, parent.spec)
    layer = write.layer(LayerKind.RESUBMISSION, name, status="new", values=said.values, links=said.links, sent=body)
    kept = (replace(each, sent=None) for each in parent.record.layers if each.kind is not LayerKind.STATISTICS)
    record = Record(
        name, parent.record.request_type, (layer,), parent.record.configs, (*parent.record.inherited, *kept)
    )
    request, warnings = checked(service, record, said, parent.spec, parent.resolver)
    return Plan(request, origin=parent, warnings=(*copies_not_applied(copies, request.spec), *warnings))


def _parent(service: Service, body: dict[str, Any]) -> Request:
    name = body.get("OriginalRequestName")
    parent = service.find(name.strip()) if isinstance(name, str) and name else None
    if parent is None:
        # Which other fields are valid depends on the parent's type.
        missing = [
            Problem(f, "required", "required in a Resubmission") for f in RESUBMISSION_REQUIRES if not body.get(f)
        ]
        refuse([] if name else missing)
        raise Invalid(
            Problem("OriginalRequestName", "not-found", f"there is no request named {quoted(name)}"), *missing
        )
    return parent


def _top_task(parent: Spec, said: Arguments) -> Task | None:
    path = said.values.get("InitialTaskPath")
    if path is None:
        return None
    task = parent.tasks.get(name := path.rstrip("/").rpartition("/")[2])
    if task is None:
        allowed = (each.name for each in parent.tasks.values() if each.type not in HOUSEKEEPING)
        why = f"{parent.name} has no task {quoted(name)}{suggestion(name, allowed)}"
    elif "/" in path and task.path != "/" + path.strip("/"):
        why = f"the path of {name} is {task.path}"
    elif task.type in HOUSEKEEPING:
        why = f"{name} is a {task.type} task, and agents record no failed work for those"
    else:
        return task
    said.problems.append(Problem("InitialTaskPath", "not-found" if task is None else "invalid", why))
    return None
