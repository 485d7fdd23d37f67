"""Creating and changing requests."""

from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.schemas.published import clone_schema, creation_schema, update_schema
from reqmgr.schemas.request import as_object
from reqmgr.service.requests import bulk, submission, use_cases
from reqmgr.web.routing import DATA, Call, Reply, Routes, json_reply

routes = Routes()

_OBJECT, _FLAG = {"type": "object"}, {"type": "boolean"}
_SUBMISSION = {
    "type": "object",
    "properties": dict.fromkeys(submission.SECTIONS, _OBJECT) | {"approve": _FLAG, "cancelSource": _FLAG},
}
_BULK = {
    "type": "object",
    "properties": {"names": {"type": "array", "items": {"type": "string"}}, "query": _OBJECT, "set": update_schema()},
    "required": ["set"],
}


@routes.write("POST", f"{DATA}/request", body={"oneOf": [creation_schema(each) for each in REQUEST_TYPES]})
def create(call: Call) -> Reply:
    """Create a request, or resubmit a task of one."""
    return json_reply(use_cases.create(call.service, call.write(), call.json()))


@routes.write("POST", f"{DATA}/request/clone/{{name}}", body=clone_schema())
def clone(call: Call) -> Reply:
    """Make a fresh request from this one's values in force, with the changes in the body."""
    return json_reply(use_cases.clone(call.service, call.write(), call.path["name"], call.json()))


@routes.write("PUT", f"{DATA}/request/{{name}}", f"{DATA}/request", body=update_schema())
def update(call: Call) -> Reply:
    """Change a request's status, assign it, or override its values. Without a name in the path, RequestName counts."""
    body = as_object(call.json())
    name = call.path.get("name") or body.get("RequestName")
    if not isinstance(name, str):
        raise Invalid(Problem("RequestName", "required", "name the request in the path or in the body"))
    return json_reply(use_cases.update(call.service, call.write(), name, body))


@routes.write("POST", f"{DATA}/cancel/{{name}}")
def cancel(call: Call) -> Reply:
    """Reject or abort a request and its resubmissions, whichever each one's status allows."""
    if call.json():
        raise Invalid(Problem("", "invalid", "this call takes no body; a dry run is ?dry_run=true"))
    return json_reply(use_cases.cancel(call.service, call.write(), call.path["name"]))


@routes.write("POST", f"{DATA}/submit", body=_SUBMISSION)
def submit(call: Call) -> Reply:
    """Create or clone a request, change its splitting, approve and assign it: all of it, or none."""
    return json_reply(submission.submit(call.service, call.write(), call.json()))


@routes.write("POST", f"{DATA}/bulk", body=_BULK)
def update_many(call: Call) -> Reply:
    """Apply one update to the requests named, or to those that a query finds. Each has its own result."""
    return json_reply(bulk.bulk_update(call.service, call.write(), call.json()))
