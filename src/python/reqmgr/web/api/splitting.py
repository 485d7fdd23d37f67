"""Reading and editing how each task is cut into jobs."""

from reqmgr.formats.splitting import editable_splitting_list, splitting_form, splitting_list
from reqmgr.model.problems import Refusal
from reqmgr.service.requests import use_cases
from reqmgr.web.errors import PROBLEM_JSON, refusal_reply
from reqmgr.web.routing import DATA, Call, Reply, Routes, json_reply, result

routes = Routes()

_ROW = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("taskName", "taskType", "splitAlgo")}
    | {"splitParams": {"type": "object"}},
    "required": ["taskName"],
}


@routes.add("GET", f"{DATA}/splitting/{{name}}")
def listing(call: Call) -> Reply:
    """Each task's algorithm and all its parameters."""
    return result(*splitting_list(call.service.load(call.path["name"]).spec))


@routes.add("GET", f"{DATA}/splitting/update_only/{{name}}")
def editable(call: Call) -> Reply:
    """Only the tasks and parameters that people edit."""
    return result(*editable_splitting_list(call.service.load(call.path["name"]).spec))


@routes.add("GET", f"{DATA}/splitting/web_form/{{name}}")
def form(call: Call) -> Reply:
    """Each task's algorithm, and the others that it could have."""
    return result(*splitting_form(call.service.load(call.path["name"]).spec))


@routes.write("POST", f"{DATA}/splitting/{{name}}", body={"type": "array", "items": _ROW})
def edit(call: Call) -> Reply:
    """Change the splitting of the tasks listed. A refusal is plain text unless application/problem+json is accepted."""
    try:
        return json_reply(use_cases.change_splitting(call.service, call.write(), call.path["name"], call.json()))
    except Refusal as refusal:
        reply = refusal_reply(refusal)
        # Operators' scripts take any JSON for success, and would go on to approve the request.
        if PROBLEM_JSON not in call.headers.get("accept", ""):
            reply.body = "".join(f"Refused: {problem}\n" for problem in refusal.problems).encode()
            reply.content_type = "text/plain; charset=utf-8"
        return reply
