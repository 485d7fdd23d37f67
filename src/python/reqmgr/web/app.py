"""Takes each HTTP call through the guards and identity to its route."""

import logging
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import cherrypy

from reqmgr.model.problems import Invalid, NotFound, Problem, Refusal, TooLarge, quoted
from reqmgr.service.context import Service
from reqmgr.web.errors import problem_reply, refusal_reply
from reqmgr.web.guards import Guard
from reqmgr.web.identity import Identities
from reqmgr.web.routing import Call, Reply, Route
from reqmgr.web.table import ROUTES

_log = logging.getLogger("reqmgr")


class Application:
    def __init__(self, service: Service) -> None:
        self.service, self.guard, self.identities = service, Guard(service.settings), Identities(service)
        # Fixed segments go before placeholders, so `request/bynames` is not taken for a request's name.
        ordered = sorted(ROUTES, key=lambda route: [part.startswith("{") for part in route.path.split("/")])
        self._routes = [
            (re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(r.path.rstrip("/"))) + "/?"), r)
            for r in ordered
        ]

    def dispatch(self, path: str) -> None:
        request = cherrypy.serving.request
        request.config, request.process_request_body, request.handler = {}, False, self._respond

    def _respond(self) -> bytes | Iterable[bytes]:
        request, response = cherrypy.serving.request, cherrypy.serving.response
        try:
            reply = self._reply(request)
        except Refusal as refusal:
            reply = refusal_reply(refusal)
        except Exception:
            _log.exception("unexpected error")
            reply = problem_reply(500, Problem("", "internal", "something went wrong here; the server's log has more"))
        response.status, response.stream = reply.status, not isinstance(reply.body, bytes)
        response.headers.update(
            {"Content-Type": reply.content_type, "X-Content-Type-Options": "nosniff", **reply.headers}
        )
        return reply.body

    def _reply(self, request: Any) -> Reply:
        environ = request.wsgi_environ
        method, target = request.method, environ["REQUEST_URI"]
        headers = {name.lower(): value for name, value in request.header_list}
        self.guard.check(method, headers)
        address = urlsplit(target)
        found = [(match, route) for pattern, route in self._routes if (match := pattern.fullmatch(address.path))]
        if not found:
            raise NotFound(Problem("", "not-found", f"nothing is served at {quoted(address.path)}"))
        match, route = next(((m, r) for m, r in found if r.method == method.replace("HEAD", "GET")), (None, None))
        if match is None or route is None:
            reply = problem_reply(405, Problem("", "method", f"{method} is not served at this address"))
            reply.headers["Allow"] = ", ".join(sorted({route.method for _, route in found}))
            return reply
        path = {name: unquote(value) for name, value in match.groupdict().items()}
        query = parse_qs(address.query, keep_blank_values=True)
        call = Call(self.service, method, target, path, query, headers, b"", self.identities.identify(headers, environ))
        if route.role is not None:
            call.caller.require(route.role, "this call")
        call.body = _body(request, headers, route)
        return route.handler(call)


def _body(request: Any, headers: dict[str, str], route: Route) -> bytes:
    declared = headers.get("content-length") or "0"
    if not declared.isdigit():
        raise Invalid(Problem("Content-Length", "invalid", "expected a whole number"))
    body = b"" if int(declared) > route.body_limit else request.rfile.read(route.body_limit + 1)
    if max(int(declared), len(body)) > route.body_limit:
        raise TooLarge(Problem("", "too-large", f"the body is past the limit of {route.body_limit // 2**20} MB"))
    return body
