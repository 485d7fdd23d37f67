"""These routes create, change and delete requests."""

from urllib.parse import parse_qs

import cherrypy

from reqmgr.formats.splitting import editable_splitting_list, splitting_form, splitting_list
from reqmgr.model.caller import Role
from reqmgr.model.problems import Invalid, Problem, Refusal
from reqmgr.schemas import bodies
from reqmgr.schemas.calls import ListOf, Object, Text
from reqmgr.schemas.json_input import parse_json
from reqmgr.service.requests import bulk, submission, undoing, use_cases
from reqmgr.service.requests.deletion import delete_request
from reqmgr.web.core.errors import PROBLEM_JSON
from reqmgr.web.core.replies import PLAIN_TEXT, typed
from reqmgr.web.core.routes import DATA, Call, RawBody, Reply, Routes, result

routes = Routes()

_DELETION = Object({"request_name": ListOf(Text(), "The request to delete.", or_one=True)})


@routes.write("POST", f"{DATA}/request", body=bodies.CREATION)
def create(call: Call) -> Reply:
    """Create a request, or resubmit a task of one."""
    return use_cases.create(call.service, call.write, call.body)


@routes.write("POST", f"{DATA}/request/clone/{{name}}", body=bodies.CLONE)
def clone(call: Call) -> Reply:
    """Make a fresh request from this one's values in force, with the changes in the body."""
    return use_cases.clone(call.service, call.write, call.path["name"], call.body)


@routes.write("PUT", f"{DATA}/request/{{name}}", f"{DATA}/request", body=bodies.UPDATE)
def update(call: Call) -> Reply:
    """Change a request's status, assign it, or override its values. Without a name in the path, RequestName counts."""
    name = call.path.get("name") or call.body.get("RequestName")
    if not isinstance(name, str):
        raise Invalid(Problem("RequestName", "required", "name the request in the path or in the body"))
    return use_cases.update(call.service, call.write, name, call.body)


@routes.write("POST", f"{DATA}/cancel/{{name}}")
def cancel(call: Call) -> Reply:
    """Reject or abort a request and its resubmissions, whichever each one's status allows."""
    return use_cases.cancel(call.service, call.write, call.path["name"])


@routes.write("POST", f"{DATA}/submit", body=bodies.SUBMISSION)
def submit(call: Call) -> Reply:
    """Create or clone a request, change its splitting, approve and assign it: all of it, or none."""
    return submission.submit(call.service, call.write, call.body)


@routes.write("POST", f"{DATA}/bulk", body=bodies.BULK_UPDATE)
def update_many(call: Call) -> Reply:
    """Apply one update to the requests named, or to those that a query finds. Each has its own result."""
    return bulk.bulk_update(call.service, call.write, call.body)


@routes.write("POST", f"{DATA}/bulk/cancel", body=bodies.BULK_CANCELLATION)
def cancel_many(call: Call) -> Reply:
    """Reject or abort the requests named, or those that a query finds, each with its resubmissions."""
    return bulk.bulk_cancel(call.service, call.write, call.body)


@routes.write("POST", f"{DATA}/bulk/clone", body=bodies.BULK_CLONE)
def clone_many(call: Call) -> Reply:
    """Clone the requests named, or those that a query finds. Each has its own result."""
    return bulk.bulk_clone(call.service, call.write, call.body)


@routes.write("POST", f"{DATA}/undo/{{write_id}}")
def undo(call: Call) -> Reply:
    """Give each value that a write changed its earlier value and origin back. Statuses stay."""
    return undoing.undo(call.service, call.write, call.path["write_id"])


@routes.write(
    "DELETE",
    f"{DATA}/request",
    f"{DATA}/request/{{name}}",
    role=Role.ADMIN,
    query=_DELETION.members,
    body=RawBody(_DELETION.json_schema()),
)
def delete(call: Call) -> Reply:
    """Remove a request that was never assigned. Name it in the path, or as request_name in the query or the body."""
    names = {*call.path.values(), *call.query.get("request_name", ()), *_names_in_body(call.raw_body)}
    if len(names) != 1:
        raise Invalid(Problem("request_name", "invalid", "name one request, in the path, the query or the body"))
    return delete_request(call.service, call.write, names.pop())


def _names_in_body(body: bytes) -> list[str]:
    """Read the body of a deletion. ReqMgr2's own client sends a form here, and others send JSON."""
    if not body.strip():
        return []
    form = parse_qs(body.decode(errors="replace"), keep_blank_values=True)
    members = _DELETION.read(form if "request_name" in form else parse_json(body))
    names: list[str] = members.get("request_name", [])
    return names


@routes.add("GET", f"{DATA}/splitting/{{name}}")
def list_splitting(call: Call) -> Reply:
    """List each task's splitting algorithm and all its parameters."""
    return result(*splitting_list(call.service.load(call.path["name"]).spec))


@routes.add("GET", f"{DATA}/splitting/update_only/{{name}}")
def list_editable_splitting(call: Call) -> Reply:
    """List only the tasks and the splitting parameters that people edit."""
    return result(*editable_splitting_list(call.service.load(call.path["name"]).spec))


@routes.add("GET", f"{DATA}/splitting/web_form/{{name}}")
def list_splitting_choices(call: Call) -> Reply:
    """List each task's splitting algorithm, and the others that it could have."""
    return result(*splitting_form(call.service.load(call.path["name"]).spec))


def _refusal_as_text(call: Call, refusal: Refusal) -> bytes | None:
    """Operators' scripts take any JSON for success, and would go on to approve the request."""
    if PROBLEM_JSON in cherrypy.request.headers.get("Accept", ""):
        return None
    return typed("".join(f"Refused: {problem}\n" for problem in refusal.problems).encode(), PLAIN_TEXT)


@routes.write("POST", f"{DATA}/splitting/{{name}}", body=bodies.SPLITTING, explain_refusal=_refusal_as_text)
def change_splitting(call: Call) -> Reply:
    """Change the splitting of the tasks listed. A refusal is plain text unless application/problem+json is accepted."""
    return use_cases.change_splitting(call.service, call.write, call.path["name"], call.body)
