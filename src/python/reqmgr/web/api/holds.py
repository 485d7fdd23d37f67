"""These routes list holds, put them and release them."""

from typing import TypedDict, get_args

from reqmgr.model import names
from reqmgr.model.caller import Role
from reqmgr.model.replies.holds import HoldKind
from reqmgr.schemas.calls import Choice, Line, Name, Object
from reqmgr.service.agents import holding
from reqmgr.service.core import holds
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()

_PATH = f"{DATA}/hold/{{kind}}/{{name}}"
_TARGET = Object({"kind": Choice(get_args(HoldKind)), "name": Line(longest=250)})
_SITE = Object({"name": Name(names.SITE)}, open=True)
_REASON = Object({"reason": Line("Why the work is held, for people to read.", longest=1000, required=True)})
_RELEASE = Object({"reason": Line("A release takes the same body as a hold, but keeps no reason.", longest=1000)})


class _Target(TypedDict):
    kind: HoldKind
    name: str


@routes.add("GET", f"{DATA}/hold")
def list_holds(call: Call) -> Reply:
    """List every hold, with its reason."""
    return result(*holds.all_holds(call.service))


@routes.write("PUT", _PATH, role=Role.OPS, body=_REASON)
def hold(call: Call) -> Reply:
    """Hold a request, a campaign, a team or a site. Its work is not claimed, and starts no new job."""
    return holding.hold(call.service, call.write, reason=call.body["reason"], **_target(call))


@routes.write("DELETE", _PATH, role=Role.OPS, body=_RELEASE)
def release(call: Call) -> Reply:
    """Release a hold, so that the work goes on."""
    return holding.release(call.service, call.write, **_target(call))


def _target(call: Call) -> _Target:
    """Return the kind and the name that the path gives."""
    target: _Target = _TARGET.read(dict(call.path))
    if target["kind"] == "site":
        target = _SITE.read(target)
    return target
