"""This module makes the JSON Schemas of request dicts, for editors and OpenAPI, from the marshmallow schemas."""

from collections.abc import Iterable

from marshmallow import Schema

from reqmgr.model.documents import JsonSchema
from reqmgr.model.links import LinkKind, wire_path
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, WRITTEN_BY_SERVICE, stages_of
from reqmgr.model.request_types import ORIGINAL_TYPES, RESUBMISSION, TYPES
from reqmgr.model.status import STATUSES
from reqmgr.schemas.fields import ParameterField
from reqmgr.schemas.request import link_schema, request_schema

RESUBMISSION_REQUIRES = ("RequestString", "OriginalRequestName", "InitialTaskPath")


def creation_schema(request_type: str) -> JsonSchema:
    """Return the schema of a new request of this type."""
    if request_type == RESUBMISSION:
        schema = _schema_for_stage(ORIGINAL_TYPES, Stage.RESUBMISSION)
        required = list(RESUBMISSION_REQUIRES)
    else:
        schema = _schema_for_stage([request_type], Stage.CREATION)
        required = [name for name, parameter in PARAMETERS.items() if request_type in parameter.required_in]
    schema["properties"]["RequestType"] = {"const": request_type}
    return {"title": request_type, **schema, "required": ["RequestType", *required]}


def clone_schema() -> JsonSchema:
    """Return the schema of the overrides that a clone takes."""
    return {"title": "Clone", **_schema_for_stage(ORIGINAL_TYPES, Stage.CREATION)}


def update_schema() -> JsonSchema:
    """Return the schema of an assignment, an edit or a change of status."""
    schema = _schema_for_stage(ORIGINAL_TYPES, Stage.ASSIGNMENT)
    schema["properties"] |= {
        "RequestStatus": {"enum": list(STATUSES)},
        "cascade": {"type": "boolean"},
        "AcceptIncomplete": {"type": "string", "description": "Why to close out or announce what is not complete."},
        "OutputsRemoved": {"type": "boolean", "description": "The request's merged files have been invalidated."},
    }
    return {"title": "Update", **schema}


def _schema_for_stage(request_types: Iterable[str], stage: Stage) -> JsonSchema:
    properties: JsonSchema = {name: {"readOnly": True} for name in sorted(WRITTEN_BY_SERVICE)}
    patterns: JsonSchema = {}
    for request_type in request_types:
        properties |= _properties(request_schema(request_type), request_type, stage)
        if kind := TYPES[request_type].link_kind:
            patterns |= _link_patterns(kind, _properties(link_schema(kind), request_type, stage))
    return {"type": "object", "properties": properties, "patternProperties": patterns, "additionalProperties": False}


def _link_patterns(kind: LinkKind, properties: JsonSchema) -> JsonSchema:
    """Return the schemas of the top-level keys that belong to links, by a pattern of those keys."""
    if kind.is_dict:
        return {f"^{kind.prefix}[0-9]+$": {"type": "object", "properties": properties, "additionalProperties": False}}
    patterns = {}
    for name, schema in properties.items():
        in_any_link = wire_path(kind.key(1), name).replace("1", "[0-9]+")
        patterns[f"^{in_any_link}$"] = schema
    return patterns


def _properties(schema: Schema, request_type: str, stage: Stage) -> JsonSchema:
    return {
        name: field.json_schema()
        for name, field in schema.fields.items()
        if isinstance(field, ParameterField) and stage in stages_of(field.parameter, request_type)
    }
