"""How a module declares its routes, and what a handler takes and gives."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Invalid, Problem, Unauthenticated, quoted, suggestion
from reqmgr.schemas.json_input import parse_json
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Write

DATA = "/reqmgr2/data"
BODY_LIMIT = 4 * 2**20
BULK_BODY_LIMIT = 32 * 2**20


@dataclass(slots=True)
class Call:
    service: Service
    method: str
    target: str  # The path and query, as they arrived.
    path: Mapping[str, str]  # The route's placeholders.
    query: Mapping[str, list[str]]
    headers: Mapping[str, str]  # By lower-case name.
    body: bytes
    identity: Caller | None

    @property
    def caller(self) -> Caller:
        if self.identity is None:
            how = "send `Authorization: Bearer TOKEN`, or set REQMGR_TOKEN; the first is in the server's data folder"
            raise Unauthenticated(Problem("", "unauthenticated", f"this call needs credentials: {how}"))
        return self.identity

    def json(self) -> Any:
        """The body, whatever its Content-Type says. An empty one is an empty object."""
        return parse_json(self.body) if self.body.strip() else {}

    def text(self, name: str, default: str = "") -> str:
        first, *others = self.query.get(name, [default])
        if any(other != first for other in others):
            raise Invalid(Problem(name, "duplicate", "it is given twice, with different values"))
        return first

    def flag(self, name: str, default: bool = False) -> bool:
        said = self.text(name, str(default)).lower()
        if said not in ("true", "false", "1", "0"):
            raise Invalid(Problem(name, "invalid", f"expected true or false, got {quoted(said)}"))
        return said in ("true", "1")

    def whole(self, name: str, default: int) -> int:
        said = self.text(name, str(default))
        if not re.fullmatch(r"[0-9]{1,15}", said):
            raise Invalid(Problem(name, "invalid", f"expected a whole number, got {quoted(said)}"))
        return int(said)

    def allow_query(self, *known: str) -> None:
        unknown = [name for name in self.query if name not in known][:20]
        if unknown:
            raise Invalid(
                *(Problem(n, "unknown", f"not a query parameter here{suggestion(n, known)}") for n in unknown)
            )

    def write(self, *other_query: str) -> Write:
        """The options that every write takes. Unknown ones are refused, so a misspelt dry_run writes nothing."""
        self.allow_query("dry_run", *other_query)
        key = self.headers.get("idempotency-key")
        sent = hashlib.sha256(f"{self.method} {self.target} ".encode() + self.body).hexdigest() if key else ""
        return Write(self.caller, self.flag("dry_run"), self._revision_to_match(), key, sent)

    def _revision_to_match(self) -> int | None:
        said = self.headers.get("if-match", "*").strip()
        if said == "*":
            return None
        if match := re.fullmatch(r'(?:W/)?"?([0-9]{1,15})"?', said):
            return int(match[1])
        return 0  # No request has this revision, as none has the tag that was sent.


@dataclass(slots=True)
class Reply:
    body: bytes | Iterable[bytes] = b""  # Anything but bytes is streamed.
    status: int = 200
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)


def json_reply(data: Any, status: int = 200) -> Reply:
    return Reply(orjson.dumps(data), status)


def result(*items: Any, **beside: Any) -> Reply:
    return json_reply({"result": items, **beside})


Handler = Callable[[Call], Reply]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str  # With placeholders: `{name}` takes one segment.
    handler: Handler  # Its docstring is the route's description in OpenAPI.
    role: Role | None  # The least that may call it; None is open to anyone.
    body_limit: int
    writer_only: bool  # A replica passes it to the process that writes requests.
    query: tuple[str, ...]  # For OpenAPI, like `body`.
    body: Mapping[str, Any] | None  # A JSON Schema.


class Routes(list[Route]):
    """A module's routes: `@routes.add("GET", f"{DATA}/spec/{{name}}")`."""

    def add(
        self,
        method: str,
        *paths: str,
        role: Role | None = Role.READER,
        body_limit: int = BODY_LIMIT,
        writer_only: bool = False,
        query: tuple[str, ...] = (),
        body: Mapping[str, Any] | None = None,
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.extend(Route(method, path, handler, role, body_limit, writer_only, query, body) for path in paths)
            return handler

        return register

    def write(
        self, method: str, *paths: str, query: tuple[str, ...] = (), body: Mapping[str, Any] | None = None
    ) -> Callable[[H], H]:
        """A route that writes requests. The service asks for a higher role where the target status needs one."""
        return self.add(method, *paths, role=Role.PPD, writer_only=True, query=("dry_run", *query), body=body)
