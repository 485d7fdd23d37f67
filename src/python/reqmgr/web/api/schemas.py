"""These routes serve the JSON Schemas that we publish."""

from reqmgr.formats.spec_schema import SPEC_SCHEMA
from reqmgr.model.problems import NotFound, Problem, quoted, suggestion
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.schemas.campaign import CAMPAIGN_SCHEMA
from reqmgr.schemas.published import clone_schema, creation_schema, update_schema
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()

_SCHEMAS = {
    "spec": SPEC_SCHEMA,
    "campaign": CAMPAIGN_SCHEMA,
    "update": update_schema(),
    "clone": clone_schema(),
    **{request_type: creation_schema(request_type) for request_type in REQUEST_TYPES},
}


@routes.add("GET", f"{DATA}/schema")
def schema_names(call: Call) -> Reply:
    """List the names of the published JSON Schemas."""
    return result(*_SCHEMAS)


@routes.add("GET", f"{DATA}/schema/{{name}}", for_agents=True)
def schema(call: Call) -> Reply:
    """Read one JSON Schema. It has no envelope, so that tools can refer to it."""
    name = call.path["name"]
    if name not in _SCHEMAS:
        raise NotFound(Problem("", "not-found", f"there is no schema {quoted(name)}{suggestion(name, _SCHEMAS)}"))
    return _SCHEMAS[name]
