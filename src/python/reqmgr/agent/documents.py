"""Checks what the agent reads against JSON Schemas."""

from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from reqmgr.model.problems import Invalid, Problem

Schema = dict[str, Any]

TEXT: Schema = {"type": "string", "minLength": 1}
TEXTS: Schema = {"type": "array", "items": TEXT}
WHOLE: Schema = {"type": "integer", "minimum": 0, "maximum": 2**53}
LUMIS: Schema = {
    "type": "object",
    "propertyNames": {"pattern": "^[1-9][0-9]{0,9}$"},
    "additionalProperties": {
        "type": "array",
        "minItems": 1,
        "items": {"type": "array", "items": WHOLE, "minItems": 2, "maxItems": 2},
    },
}


def closed_object(*required: str, **properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}


def check(document: Any, schema: Schema, source: str) -> None:
    if error := best_match(Draft202012Validator(schema).iter_errors(document)):
        where = " ".join([source, ".".join(map(str, error.absolute_path))]).strip()
        # A message begins with the value, which can be long, and ends with what is wrong.
        message = error.message if len(error.message) < 300 else f"{error.message[:100]}...{error.message[-150:]}"
        raise Invalid(Problem(where, "invalid", message))
