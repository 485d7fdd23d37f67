"""Takes each HTTP call through the guards and identity to its route."""

import logging
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from reqmgr.model.caller import Caller
from reqmgr.model.problems import NotFound, Problem, Refusal, Unavailable, quoted
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import one_call
from reqmgr.web.errors import problem_reply, refusal_reply
from reqmgr.web.guards import Guard
from reqmgr.web.http.request import Request, status_line
from reqmgr.web.identity import Identities
from reqmgr.web.logs import REQUEST_ID
from reqmgr.web.relay import Relay
from reqmgr.web.router import Router
from reqmgr.web.routing import Call, Reply, Route
from reqmgr.web.system.metrics import count_call
from reqmgr.web.table import ROUTES

REQUEST = "reqmgr.request"  # In the WSGI environment.

_GIVEN_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_HEADER_TEXT = re.compile(r"[ -~\xa0-\xff]*")
_log = logging.getLogger("reqmgr")


@dataclass(slots=True)
class _Trace:
    """What the log says of a call, filled in as it becomes known."""

    method: str
    target: str
    route: Route | None = None
    caller: Caller | None = None
    error: str | None = None


class Application:
    """A WSGI application."""

    def __init__(self, service: Service) -> None:
        self._service, self._guard, self._identities = service, Guard(service.settings), Identities(service)
        self._router = Router(ROUTES)
        self._relay = None if service.settings.is_writer else Relay(service, self._identities)

    def __call__(self, environ: Mapping[str, Any], start_response: Callable[..., object]) -> Iterator[bytes]:
        request: Request = environ[REQUEST]
        started, trace = time.perf_counter(), _Trace(environ["REQUEST_METHOD"], request.uri.decode(errors="replace"))
        given_id = request.headers.get("x-request-id", "")
        REQUEST_ID.set(request_id := given_id if _GIVEN_ID.fullmatch(given_id) else secrets.token_hex(8))
        reply = self._reply_or_error(request, environ, trace)
        start_response(status_line(reply.status), _headers(reply, request_id))
        try:
            if trace.method != "HEAD":
                yield from [reply.body] if isinstance(reply.body, bytes) else reply.body
        finally:
            # After the last byte has gone, so that the caller does not wait for it.
            _record(trace, reply.status, time.perf_counter() - started)
            REQUEST_ID.set(None)

    def _reply_or_error(self, request: Request, environ: Mapping[str, Any], trace: _Trace) -> Reply:
        try:
            with one_call():
                reply = self._reply(request, environ, trace)
            if not _HEADER_TEXT.fullmatch("".join(reply.headers.values()) + reply.content_type):
                raise ValueError("a header of the reply holds a line break, or is not Latin-1")
        except Refusal as refusal:
            reply = refusal_reply(refusal)
            if isinstance(refusal, Unavailable):
                reply.headers["Retry-After"] = "1"
                trace.error = str(refusal.__cause__ or refusal)
        except Exception:
            _log.exception("unexpected error")
            message = f"something went wrong here; the server's log has more under the id {REQUEST_ID.get()}"
            reply = problem_reply(500, Problem("", "internal", message))
        return reply

    def _reply(self, request: Request, environ: Mapping[str, Any], trace: _Trace) -> Reply:
        method, headers = trace.method, request.headers
        self._guard.check(method, headers)
        path, _, query = trace.target.partition("?")
        found = self._router.find("GET" if method == "HEAD" else method, path)
        if found is None:
            return self._no_route(method, path)
        route, placeholders = found
        trace.route = route
        trace.caller = self._identities.identify(headers, environ, required=route.role is not None)
        parameters = parse_qs(query, keep_blank_values=True) if query else {}
        call = Call(self._service, method, trace.target, placeholders, parameters, headers, b"", trace.caller)
        if route.role is not None:
            call.caller.require(route.role, "this call")
        call.body = request.read_body(route.body_limit)
        return self._relay.pass_on(call) if self._relay and route.writer_only else route.handler(call)

    def _no_route(self, method: str, path: str) -> Reply:
        allowed = self._router.methods(path)
        if not allowed:
            raise NotFound(Problem("", "not-found", f"nothing is served at {quoted(path)}"))
        reply = problem_reply(405, Problem("", "method", f"{quoted(method)} is not served at this address"))
        reply.headers["Allow"] = ", ".join(allowed)
        return reply


def _headers(reply: Reply, request_id: str) -> list[tuple[str, str]]:
    headers = {"Content-Type": reply.content_type, "X-Content-Type-Options": "nosniff", "X-Request-Id": request_id}
    if isinstance(reply.body, bytes) and reply.status not in (204, 304):
        headers["Content-Length"] = str(len(reply.body))
    return list((headers | reply.headers).items())


def _record(trace: _Trace, status: int, seconds: float) -> None:
    count_call(trace.route, status, seconds)
    fields = {
        "method": trace.method[:20],
        "path": trace.target.partition("?")[0][:500],  # A query may hold a token.
        "status": status,
        "ms": round(seconds * 1000, 2),
        "caller": trace.caller.login if trace.caller else None,
        "error": trace.error,
    }
    _log.log(logging.WARNING if status >= 500 else logging.INFO, "call", extra={"fields": fields})
