"""This module makes the CherryPy application: its routes, its tools and its error handling."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import cherrypy

from reqmgr.service.core.context import Service
from reqmgr.web import api, couch, pages, system
from reqmgr.web.auth.identity import Identities
from reqmgr.web.auth.origin import Guard
from reqmgr.web.core.errors import reply_to_failure
from reqmgr.web.core.routes import Route
from reqmgr.web.pages.rendering import explain_wrong_address
from reqmgr.web.tools import access, input, monitoring
from reqmgr.web.tools.relay import Relay, relay_writes

ROUTES = [*api.ROUTES, *couch.ROUTES, *pages.ROUTES, *system.ROUTES]


class _Request(cherrypy.Application.request_class):  # type: ignore[misc]
    """This is CherryPy's request, without the parsing that changes what a caller sent or fails on it."""

    process_request_body = False  # The tool read_body does.
    is_relayed = False
    outage: str | None = None  # Why the reply is 503, for the log.

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.started = time.perf_counter()

    @property
    def target(self) -> str:
        """Return the path and the query as they arrived."""
        uri: str = self.wsgi_environ["REQUEST_URI"]
        return uri

    def process_headers(self) -> None:
        """Take the headers as they came.

        CherryPy would decode `=?...?=` in them, which breaks the front end's signature. It would also refuse every
        call from a browser that holds a malformed cookie of some other service on this host.
        """
        for name, value in self.header_list:
            self.headers[name] = value
        self.headers.pop("Content-Disposition", None)  # CherryPy fails on a malformed one, and we have no use for it.

    def get_resource(self, path: str) -> None:
        """Dispatch without any final slash, which CouchDB's clients often send."""
        self.path_info = path.removesuffix("/") or "/"
        del self.wsgi_environ["PATH_INFO"]  # Given this too, the dispatcher's library would match every path twice.
        super().get_resource(self.path_info)

    def process_query_string(self) -> None:
        """Leave the query to the tool check_input. CherryPy would split it at semicolons, even inside a view's key."""


def mount(service: Service) -> None:
    """Mount the application at the root of CherryPy's tree."""
    # These tools are on by default. Handlers return bytes, and a final slash makes no difference to a route.
    for tool in ("encode", "trailing_slash", "log_headers", "log_tracebacks"):
        cherrypy.config.pop(f"tools.{tool}.on", None)
    application = cherrypy.Application(None, "", {"/": _configuration(service)})
    application.request_class = _Request
    # The tool log_call does this job. CherryPy's access log takes 34 µs a call even when it is written nowhere.
    application.log.access = lambda: None
    application.log.error_log.disabled = True  # reply_to_failure logs the same errors, with the id of the call.
    cherrypy.tree.mount(application)


def _configuration(service: Service) -> dict[str, Any]:
    dispatcher = _dispatcher(ROUTES)
    identities = Identities(service)
    configuration = {
        "request.dispatch": dispatcher,
        "request.error_response": reply_to_failure,
        "response.headers.Content-Type": "application/json",
        "response.headers.X-Content-Type-Options": "nosniff",
        "response.headers.Server": "reqmgr",
    }

    def use(point: str, tool: Callable[..., None], **arguments: Any) -> None:
        """Switch a tool on. The tools at one hook point run in the order in which they are listed here."""
        name = tool.__name__
        setattr(cherrypy.tools, name, cherrypy.Tool(point, tool))
        for key, value in {"on": True, **arguments}.items():
            configuration[f"tools.{name}.{key}"] = value

    use("on_start_resource", input.begin_call, service=service)
    use("on_start_resource", monitoring.assign_request_id)
    use("on_start_resource", access.check_origin, guard=Guard(service.settings))
    use("on_start_resource", access.require_route, mapper=dispatcher.mapper, explain=explain_wrong_address)
    use("on_start_resource", access.identify_caller, identities=identities)
    use("before_handler", input.read_body)
    if service.settings.couch_url or not service.settings.is_writer:
        use("before_handler", relay_writes, relay=Relay(service, identities))
    use("before_handler", input.check_input)
    use("on_end_request", input.drop_body)
    use("on_end_request", monitoring.count_call)
    use("on_end_request", monitoring.log_call)
    return configuration


def _dispatcher(routes: Iterable[Route]) -> Any:
    dispatcher = cherrypy.dispatch.RoutesDispatcher()
    for route in sorted(routes, key=_placeholders_last):
        methods = ["GET", "HEAD"] if route.method == "GET" else [route.method]
        dispatcher.connect(f"{route.method} {route.path}", route.path, route, conditions={"method": methods})
    dispatcher.mapper.create_regs()
    return dispatcher


def _placeholders_last(route: Route) -> list[bool]:
    """Sort fixed segments before placeholders, so that `request/bynames` is not taken for the name of a request."""
    return [segment.startswith("{") for segment in route.path.split("/")]
