"""This module makes the API's description from the routes and the published schemas."""

import inspect
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import orjson
from apispec import APISpec

from reqmgr.formats.spec_schema import SPEC_SCHEMA
from reqmgr.schemas.calls import Value
from reqmgr.web import api, couch
from reqmgr.web.auth.signin import SESSION_COOKIE
from reqmgr.web.core.errors import PROBLEM_JSON
from reqmgr.web.core.routes import DATA, Call, Reply, Route, Routes
from reqmgr.web.core.write_options import WRITE_HEADERS
from reqmgr.web.system import health, metrics

routes = Routes()

Json = dict[str, Any]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_TEXT: Json = {"type": "string"}
_SIGN_INS: dict[str, Json] = {
    "token": {"type": "http", "scheme": "bearer"},
    "basic": {"type": "http", "scheme": "basic", "description": "Any user name, with a token as the password."},
    "session": {"type": "apiKey", "in": "cookie", "name": SESSION_COOKIE},
    "frontend": {"type": "apiKey", "in": "header", "name": "cms-authn-hmac", "description": "Set by the front end."},
    "certificate": {"type": "mutualTLS"},
}


def _object(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


_PROBLEMS = _list(_object("field", "code", "message", field=_TEXT, code=_TEXT, message=_TEXT))
_CHANGES = _list(_object("task", "field", "before", "after", task={"type": ["string", "null"]}, field=_TEXT))
_REPLY_SCHEMAS = {
    "Result": _object("result", result=_list({}), warnings=_PROBLEMS, changes=_CHANGES),
    "SpecResult": _object("result", result=_list({"$ref": "#/components/schemas/Spec"})),
    "Spec": SPEC_SCHEMA,
    "Refusal": _object("status", "errors", title=_TEXT, status={"type": "integer"}, detail=_TEXT, errors=_PROBLEMS),
}
_REPLIES_THAT_DIFFER = {f"{DATA}/spec/{{name}}": "SpecResult", f"{DATA}/schema/{{name}}": None}
_REFUSAL = {
    "description": "Nothing changed. 400 bad input or an illegal transition; 401 no credentials; 403 not allowed; "
    "404 no such thing; 409 a clash; 412 a stale revision; 413 past a limit; 503 the store or a catalogue is down.",
    "content": {PROBLEM_JSON: {"schema": "Refusal"}, "*/*": {}},
}


@routes.add("GET", "/openapi.json")
def openapi(call: Call) -> Reply:
    """Give this description of the API."""
    return _encoded_description()


@cache
def _encoded_description() -> bytes:
    return orjson.dumps(describe([*api.ROUTES, *couch.ROUTES, *health.routes, *metrics.routes, *routes]))


def describe(served: Iterable[Route]) -> Json:
    """Return the OpenAPI document of some routes."""
    about = {"description": "ReqMgr2's API, with additions. Bodies are read as JSON whatever their Content-Type."}
    spec = APISpec("reqmgr", version("reqmgr"), "3.1.0", info=about, security=[{name: []} for name in _SIGN_INS])
    for name, scheme in _SIGN_INS.items():
        spec.components.security_scheme(name, scheme)
    for name, schema in _REPLY_SCHEMAS.items():
        spec.components.schema(name, schema)
    spec.components.response("Refusal", _REFUSAL)
    for route in served:
        spec.path(route.path, operations={route.method.lower(): _operation(spec, route)})
    return spec.to_dict()


def _operation(spec: APISpec, route: Route) -> Json:
    summary, *rest = re.split(r"(?<=\.)\s+", inspect.getdoc(route.handler) or "", maxsplit=1)
    operation: Json = {
        "operationId": re.sub(r"\W+", "_", f"{route.method.lower()} {route.path.removeprefix(DATA)}").strip("_"),
        "tags": [_tag(route)],
        "summary": summary,
        "description": " ".join((*rest, _who_may_call(route))),
        "parameters": _parameters(route),
        "responses": {"2XX": _success(route), "default": "Refusal"},
    }
    if route.method == "GET":
        operation["responses"]["304"] = {"description": "The ETag in If-None-Match still holds."}
    if route.role is None:
        operation["security"] = []
    if body := _body_schema(route):
        operation["requestBody"] = {"content": {"application/json": {"schema": _shared(spec, body)}}}
    return operation


def _tag(route: Route) -> str:
    if route.path.startswith(DATA):
        return route.path.removeprefix(DATA).split("/")[1]
    return "couch" if route.path.startswith("/couchdb") else "system"


def _who_may_call(route: Route) -> str:
    if route.role is None:
        return "Open to anyone."
    or_agent = ", or the role agent" if route.for_agents else ""
    if route.for_holders:
        or_agent = ", or the role agent for a family in which it has held a lease"
    return f"Needs at least the role {route.role.name.lower()}{or_agent}."


def _parameters(route: Route) -> list[Json]:
    parameters: list[Json] = []
    for name in _PLACEHOLDER.findall(route.path):
        parameters.append({"name": name, "in": "path", "schema": _TEXT})
    for name, member in route.query.members.items():
        parameters.append({"name": name, "in": "query", "required": member.required, "schema": member.json_schema()})
    if route.is_write:
        for name, meaning in WRITE_HEADERS.items():
            parameters.append({"name": name, "in": "header", "schema": _TEXT, "description": meaning})
    return parameters


def _body_schema(route: Route) -> Mapping[str, Any] | None:
    if isinstance(route.body, Value):
        return route.body.json_schema()
    return route.body.published if route.body else None


def _success(route: Route) -> Json:
    usual = "Result" if route.path.startswith(DATA) else None
    schema = _REPLIES_THAT_DIFFER.get(route.path, usual)
    content = {"application/json": {"schema": schema}} if schema else {"*/*": {}}
    return {"description": "Success.", "content": content}


def _shared(spec: APISpec, schema: Any) -> Any:
    """Make each schema that has a title a component, which gives generated clients a class of that name."""
    if isinstance(schema, list | tuple):
        return [_shared(spec, each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    inlined = {key: _shared(spec, value) for key, value in schema.items()}
    if not isinstance(title := schema.get("title"), str) or schema.get("type") != "object":
        return inlined
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", title))
    if name not in spec.components.schemas:
        spec.components.schema(name, inlined)
    return {"$ref": f"#/components/schemas/{name}"} if spec.components.schemas[name] == inlined else inlined
