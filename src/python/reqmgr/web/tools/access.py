"""These tools decide whether a call may go on."""

from collections.abc import Callable

import cherrypy
from routes import Mapper

from reqmgr.model.caller import Role
from reqmgr.model.problems import NotFound, Problem, Refusal, quoted
from reqmgr.service.agents.access import require_lease_in_family
from reqmgr.web.auth.identity import Identities
from reqmgr.web.auth.origin import Guard
from reqmgr.web.core.errors import Refused, WrongMethod
from reqmgr.web.core.routes import Call, current_call

_METHODS = ("DELETE", "GET", "POST", "PUT")


def check_origin(guard: Guard) -> None:
    """Refuse a foreign Host, and a write from another site's page."""
    request = cherrypy.serving.request
    try:
        guard.check(request.method, request.headers)
    except Refusal as refusal:
        raise Refused(refusal) from None


def require_route(mapper: Mapper, explain: Callable[[Call, Refusal], bytes | None]) -> None:
    """Refuse a call that matched no route. CherryPy's dispatcher would answer 404 for a wrong method too."""
    if current_call().route:
        return
    request = cherrypy.serving.request
    allowed = [method for method in _METHODS if mapper.match(request.path_info, {"REQUEST_METHOD": method})]
    if not allowed:
        path = request.target.partition("?")[0]
        refusal = NotFound(Problem("", "not-found", f"nothing is served at {quoted(path)}"))
        raise Refused(refusal, lambda: explain(current_call(), refusal))
    cherrypy.serving.response.headers["Allow"] = ", ".join(allowed)
    raise Refused(WrongMethod(Problem("", "method", f"{quoted(request.method)} is not served at this address")))


def identify_caller(identities: Identities) -> None:
    """Find out who is calling, and refuse a caller whose role may not use the route."""
    request = cherrypy.serving.request
    call = current_call()
    route = call.route
    assert route is not None
    try:
        call.identity = identities.identify(request.headers, request.wsgi_environ, required=route.role is not None)
        if route.role is None or (route.for_agents and call.caller.role is Role.AGENT):
            return
        if route.for_holders and call.caller.role is Role.AGENT:
            require_lease_in_family(call.service, call.caller, call.path["name"])
        else:
            action = "unless its caller has the role agent, this call" if route.for_agents else "this call"
            call.caller.require(route.role, action)
    except Refusal as refusal:
        raise call.refused(refusal) from None
