"""Specs, and the schemas that we publish."""

import orjson

from reqmgr.formats.spec_json import spec_json
from reqmgr.formats.spec_schema import SPEC_SCHEMA
from reqmgr.model.problems import NotFound, Problem, quoted, suggestion
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.schemas.published import clone_schema, creation_schema, update_schema
from reqmgr.service.documents.campaigns import CAMPAIGN_SCHEMA
from reqmgr.web.renderings import Rendering
from reqmgr.web.routing import DATA, Call, Reply, Routes, json_reply, result

routes = Routes()

_SPEC = Rendering("application/json", lambda _, request: orjson.dumps({"result": [spec_json(request.spec)]}))
_SCHEMAS = {
    "spec": SPEC_SCHEMA,
    "campaign": CAMPAIGN_SCHEMA,
    "update": update_schema(),
    "clone": clone_schema(),
    **{request_type: creation_schema(request_type) for request_type in REQUEST_TYPES},
}


@routes.add("GET", f"{DATA}/spec/{{name}}")
def spec(call: Call) -> Reply:
    """The compiled task tree, with what one job of each task will ask for. Its ETag is the revision."""
    return _SPEC.reply(call, call.path["name"])


@routes.add("GET", f"{DATA}/schema")
def schema_names(call: Call) -> Reply:
    """The names of the published JSON Schemas."""
    return result(*_SCHEMAS)


@routes.add("GET", f"{DATA}/schema/{{name}}")
def schema(call: Call) -> Reply:
    """One JSON Schema, bare, so that tools can refer to it."""
    if (name := call.path["name"]) not in _SCHEMAS:
        raise NotFound(Problem("", "not-found", f"there is no schema {quoted(name)}{suggestion(name, _SCHEMAS)}"))
    return json_reply(_SCHEMAS[name])
