"""JSON Schemas of request dicts, for editors and OpenAPI, made from the marshmallow schemas."""

from typing import Any

from marshmallow import Schema

from reqmgr.model.links import LINK_PREFIX, wire_path
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, WRITTEN_BY_SERVICE, stages_of
from reqmgr.model.request_types import ORIGINAL_TYPES, RESUBMISSION
from reqmgr.model.status import STATUSES
from reqmgr.schemas.fields import ParameterField
from reqmgr.schemas.request import link_schema, request_schema

JsonSchema = dict[str, Any]
RESUBMISSION_REQUIRES = ("RequestString", "OriginalRequestName", "InitialTaskPath")


def creation_schema(request_type: str) -> JsonSchema:
    if request_type == RESUBMISSION:
        schema, required = _for_stage(ORIGINAL_TYPES, Stage.RESUBMISSION), list(RESUBMISSION_REQUIRES)
    else:
        schema = _for_stage((request_type,), Stage.CREATION)
        required = [p.name for p in PARAMETERS.values() if request_type in p.required_in]
    schema["properties"]["RequestType"] = {"const": request_type}
    return {"title": request_type, **schema, "required": ["RequestType", *required]}


def clone_schema() -> JsonSchema:
    return {"title": "Clone", **_for_stage(ORIGINAL_TYPES, Stage.CREATION)}


def update_schema() -> JsonSchema:
    schema = _for_stage(ORIGINAL_TYPES, Stage.ASSIGNMENT)
    schema["properties"] |= {"RequestStatus": {"enum": list(STATUSES)}, "cascade": {"type": "boolean"}}
    return {"title": "Update", **schema}


def _for_stage(request_types: tuple[str, ...], stage: Stage) -> JsonSchema:
    properties: JsonSchema = {name: {"readOnly": True} for name in sorted(WRITTEN_BY_SERVICE)}
    patterns: JsonSchema = {}
    for request_type in request_types:
        properties |= _properties(request_schema(request_type), request_type, stage)
        if prefix := LINK_PREFIX.get(request_type):
            inside = _properties(link_schema(prefix), request_type, stage)
            if prefix == "Skim":
                patterns |= {f"^{wire_path('Skim1', name).replace('1', '[0-9]+')}$": inside[name] for name in inside}
            else:
                patterns[f"^{prefix}[0-9]+$"] = {"type": "object", "properties": inside, "additionalProperties": False}
    return {"type": "object", "properties": properties, "patternProperties": patterns, "additionalProperties": False}


def _properties(schema: Schema, request_type: str, stage: Stage) -> JsonSchema:
    return {
        name: field.json_schema()
        for name, field in schema.fields.items()
        if isinstance(field, ParameterField) and stage in stages_of(field.parameter, request_type)
    }
