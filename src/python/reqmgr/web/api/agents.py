"""What agents call: the change feed, claims and leases."""

from marshmallow import ValidationError

from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.status import role_for_status
from reqmgr.schemas.leases import read_body, text
from reqmgr.schemas.values import choice, flag, number
from reqmgr.service.agents import claims, leases
from reqmgr.web.routing import DATA, Call, Reply, Routes, json_reply, result

routes = Routes()

_AGENT = role_for_status("acquired")
_TEXT = {"type": "string", "minLength": 1}
_CLAIM = {"type": "object", "properties": {"team": _TEXT, "agent": _TEXT}, "required": ["team", "agent"]}
_RENEWAL = {
    "type": "object",
    "properties": {"lease": _TEXT, "status": {"enum": [*claims.MOVES]}, "note": _TEXT, "release": {"type": "boolean"}},
    "required": ["lease"],
}


@routes.add("GET", f"{DATA}/changes", query=("since", "wait"))
def changed(call: Call) -> Reply:
    """Up to 1000 requests written after the cursor `since` ("0" or "now" at first), waiting up to `wait` seconds."""
    call.allow_query("since", "wait")
    try:
        wait_s = number(call.text("wait", "0"), 0, 10**9, unit="seconds")
    except ValidationError as error:
        raise Invalid(Problem("wait", "invalid", str(error))) from None
    page = call.service.change_feed.read(call.text("since") or "0", wait_s)
    return json_reply({"result": page.rows, "cursor": page.cursor})


@routes.add("POST", f"{DATA}/claim", role=_AGENT, writer_only=True, query=("dry_run",), body=_CLAIM)
def claim(call: Call) -> Reply:
    """Take the team's highest-priority request that is ready or whose lease has expired. There may be none."""
    fields = read_body(call.json(), {"team": text(200), "agent": text(200)}, {})
    return json_reply(claims.claim(call.service, call.write(), fields["team"], fields["agent"]))


@routes.add("PUT", f"{DATA}/lease/{{name}}", role=_AGENT, writer_only=True, query=("dry_run",), body=_RENEWAL)
def renew(call: Call) -> Reply:
    """Renew a lease. `status` moves the request on, `note` says why, and `release` lets another agent claim it now."""
    optional = {"status": lambda value: choice(value, tuple(claims.MOVES)), "note": text(1000), "release": flag}
    fields = read_body(call.json(), {"lease": text(200)}, optional)
    return json_reply(claims.renew(call.service, call.write(), call.path["name"], fields.pop("lease"), **fields))


@routes.add("GET", f"{DATA}/lease/{{name}}")
def lease(call: Call) -> Reply:
    """Which agent has claimed a request, and whether its lease has expired. The result is empty if none has."""
    shown = leases.shown_lease(call.service, call.service.load(call.path["name"]))
    return result(shown) if shown else result()


@routes.add("GET", f"{DATA}/lease")
def running_leases(call: Call) -> Reply:
    """The leases of all requests that agents are running."""
    return result(*leases.running_leases(call.service))
