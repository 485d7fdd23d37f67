"""This module says how a route is declared, and what its handler is given.

CherryPy dispatches to a `Route`. By the time that it calls one, the tools have identified the caller and checked the
query and the body against the route's schemas. A handler reads headers from `cherrypy.request`, and sets any status or
header of its reply on `cherrypy.response`.
"""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar, Unpack

import cherrypy
import orjson

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Problem, Refusal, Unauthenticated
from reqmgr.schemas.calls import Object, Value
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Write, one_call
from reqmgr.web.core.errors import Refused
from reqmgr.web.core.write_options import WRITE_QUERY, read_write_options

DATA = "/reqmgr2/data"
BODY_LIMIT = 4 * 2**20
BULK_BODY_LIMIT = 32 * 2**20

# Bytes are sent as they are, an iterator of bytes is streamed, and anything else is sent as JSON.
Reply = Mapping[str, object] | Sequence[object] | bytes | Iterator[bytes]


@dataclass(slots=True)
class Call:
    """This is what the tools have found out about one call."""

    service: Service
    route: "Route | None"  # None if nothing is served at the address.
    path: dict[str, str]  # The values of the route's placeholders.
    identity: Caller | None = None
    query: dict[str, Any] = field(default_factory=dict)  # As the route's schema has read it.
    body: Any = None  # Likewise.
    raw_body: bytes = b""

    @property
    def caller(self) -> Caller:
        """Return who is calling, or refuse a call that has no credentials."""
        if self.identity is None:
            how = "send `Authorization: Bearer TOKEN`, or set REQMGR_TOKEN; the first is in the server's data folder"
            raise Unauthenticated(Problem("", "unauthenticated", f"this call needs credentials: {how}"))
        return self.identity

    @property
    def write(self) -> Write:
        """Return the caller together with the options that every write takes."""
        return read_write_options(self.caller, self.query, self.raw_body)

    def refused(self, refusal: Refusal) -> Refused:
        """Return a refusal as the error that CherryPy turns into the reply."""
        # The error ends up in a reference cycle, which would keep all that the call had read until the collector runs.
        traceback.clear_frames(refusal.__traceback__)
        if self.route and self.route.explain_refusal:
            explain = self.route.explain_refusal
            return Refused(refusal, lambda: explain(self, refusal))
        return Refused(refusal)


Handler = Callable[[Call], Reply]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True, slots=True)
class RawBody:
    """This is a body that the handler reads for itself from `Call.raw_body`, such as a file or a form."""

    published: Mapping[str, Any] | None = None  # Its JSON Schema, if it is JSON.


@dataclass(frozen=True, slots=True)
class Route:
    """This is one method at one path, with all that the tools and the OpenAPI description need to know of it."""

    method: str
    path: str  # Each placeholder, such as `{name}`, takes one segment.
    handler: Handler  # Its docstring describes the route in OpenAPI.
    query: Object
    body: Value | RawBody | None = None
    body_limit: int = BODY_LIMIT
    role: Role | None = Role.READER  # The lowest that may call it. None opens it to anyone.
    for_agents: bool = False  # The role `agent` may call it too.
    for_holders: bool = False  # The role `agent` may call it for a `{name}` in whose family it has held a lease.
    is_write: bool = False  # It takes the options of a write.
    writer_only: bool = False  # A replica passes it on to the process that writes.
    explain_refusal: Callable[[Call, Refusal], bytes | None] | None = None  # A body to send in place of problem+json.

    def __call__(self) -> bytes | Iterator[bytes]:
        """Run the handler on the present call. This is CherryPy's page handler."""
        call = current_call()
        try:
            with one_call():
                reply = self.handler(call)
        except Refusal as refusal:
            raise call.refused(refusal) from None
        if isinstance(reply, bytes):
            return reply
        if isinstance(reply, Iterator):
            cherrypy.serving.response.stream = True
            return reply
        return orjson.dumps(reply)


class RouteOptions(TypedDict, total=False):
    """This is what may be declared of a route. `Route` explains each."""

    body: Value | RawBody | None
    body_limit: int
    role: Role | None
    for_agents: bool
    for_holders: bool
    is_write: bool
    writer_only: bool
    explain_refusal: Callable[[Call, Refusal], bytes | None] | None


class Routes(list[Route]):
    """These are the routes of one module. Its package lists them in `ROUTES`."""

    def add(
        self,
        method: str,
        *paths: str,
        query: Mapping[str, Value] | None = None,
        any_query: bool = False,
        **options: Unpack[RouteOptions],
    ) -> Callable[[H], H]:
        """Declare a handler. A query key that is not in `query` is refused, unless the route takes `any_query`."""
        query_schema = Object(query or {}, open=any_query)

        def register(handler: H) -> H:
            self.extend(Route(method, path, handler, query_schema, **options) for path in paths)
            return handler

        return register

    def write(
        self,
        method: str,
        *paths: str,
        query: Mapping[str, Value] | None = None,
        any_query: bool = False,
        **options: Unpack[RouteOptions],
    ) -> Callable[[H], H]:
        """Declare a handler that writes. Unless told otherwise, it needs the role ppd and takes no body."""
        no_body = Object({})
        defaults = RouteOptions(role=Role.PPD, body=no_body, is_write=True, writer_only=True)
        query = {**WRITE_QUERY, **(query or {})}
        return self.add(method, *paths, query=query, any_query=any_query, **(defaults | options))


def current_call() -> Call:
    """Return the call that this thread is serving."""
    call: Call = cherrypy.serving.request.call
    return call


def result(*items: Any, **extra_keys: Any) -> Reply:
    """Return a reply in ReqMgr2's envelope."""
    return {"result": items, **extra_keys}
