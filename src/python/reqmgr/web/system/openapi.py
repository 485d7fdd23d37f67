"""The API's description, made from the routes and the published schemas."""

import inspect
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import orjson
from apispec import APISpec

from reqmgr.formats.search import FILTERS
from reqmgr.formats.spec_schema import SPEC_SCHEMA
from reqmgr.web.errors import PROBLEM_JSON
from reqmgr.web.routing import DATA, Call, Reply, Route, Routes
from reqmgr.web.signin import SESSION_COOKIE

routes = Routes()

Json = dict[str, Any]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_TEXT: Json = {"type": "string"}
_QUERY_SCHEMAS: dict[str, Json] = {
    **{name: {"type": "array", "items": _TEXT} for name in (*FILTERS, "mask")},
    **{name: {"type": "boolean"} for name in ("dry_run", "detail", "common_dict", "transition", "include_docs")},
    **{name: {"type": "integer", "minimum": 0} for name in ("offset", "limit", "skip", "wait")},
}
_WRITE_HEADERS = {
    "If-Match": "The revision that was read. If the request has changed since, the reply is 412.",
    "Idempotency-Key": "A write of requests that repeats a key gets the first reply, and writes nothing.",
}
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
    """This description of the API."""
    return Reply(_document())


@cache
def _document() -> bytes:
    from reqmgr.web.table import ROUTES  # The table imports this module.

    return orjson.dumps(describe(route for route in ROUTES if _family(route) != "pages"))


def describe(served: Iterable[Route]) -> Json:
    about = {"description": "ReqMgr2's API, with additions. Bodies are read as JSON whatever their Content-Type."}
    api = APISpec("reqmgr", version("reqmgr"), "3.1.0", info=about, security=[{name: []} for name in _SIGN_INS])
    for name, scheme in _SIGN_INS.items():
        api.components.security_scheme(name, scheme)
    for name, schema in _REPLY_SCHEMAS.items():
        api.components.schema(name, schema)
    api.components.response("Refusal", _REFUSAL)
    for route in served:
        api.path(route.path, operations={route.method.lower(): _operation(api, route)})
    return api.to_dict()


def _operation(api: APISpec, route: Route) -> Json:
    summary, *rest = re.split(r"(?<=\.)\s+", inspect.getdoc(route.handler) or "", maxsplit=1)
    needs = "Open to anyone." if route.role is None else f"Needs at least the role {route.role.name.lower()}."
    operation: Json = {
        "operationId": re.sub(r"\W+", "_", f"{route.method.lower()} {route.path.removeprefix(DATA)}").strip("_"),
        "tags": [route.path.removeprefix(DATA).split("/")[1] if _family(route) == "api" else _family(route)],
        "summary": summary,
        "description": " ".join((*rest, needs)),
        "parameters": _parameters(route),
        "responses": {"2XX": _success(route), "default": "Refusal"},
    }
    if route.method == "GET":
        operation["responses"]["304"] = {"description": "The ETag in If-None-Match still holds."}
    if route.role is None:
        operation["security"] = []
    if route.body is not None:
        operation["requestBody"] = {"content": {"application/json": {"schema": _shared(api, route.body)}}}
    return operation


def _parameters(route: Route) -> list[Json]:
    headers = _WRITE_HEADERS if "dry_run" in route.query else {}
    return [
        *({"name": name, "in": "path", "schema": _TEXT} for name in _PLACEHOLDER.findall(route.path)),
        *({"name": name, "in": "query", "schema": _QUERY_SCHEMAS.get(name, _TEXT)} for name in route.query),
        *({"name": name, "in": "header", "schema": _TEXT, "description": text} for name, text in headers.items()),
    ]


def _success(route: Route) -> Json:
    schema = _REPLIES_THAT_DIFFER.get(route.path, "Result" if _family(route) == "api" else None)
    return {"description": "Success.", "content": {"application/json": {"schema": schema}} if schema else {"*/*": {}}}


def _shared(api: APISpec, schema: Any) -> Any:
    """Each schema that has a title becomes a component, which gives generated clients a class of that name."""
    if isinstance(schema, list | tuple):
        return [_shared(api, each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    inlined = {key: _shared(api, value) for key, value in schema.items()}
    if not isinstance(title := schema.get("title"), str) or schema.get("type") != "object":
        return inlined
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", title))
    if name not in api.components.schemas:
        api.components.schema(name, inlined)
    return {"$ref": f"#/components/schemas/{name}"} if api.components.schemas[name] == inlined else inlined


def _family(route: Route) -> str:
    """api, couch, pages or system."""
    return route.handler.__module__.split(".")[2]
