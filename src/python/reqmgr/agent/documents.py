"""File lists and job reports come from people and their programs, so they are checked against JSON Schemas."""

from typing import TypeVar

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from reqmgr.model.documents import JsonSchema
from reqmgr.model.problems import Invalid, Problem
from reqmgr.schemas.json_input import parse_json
from reqmgr.schemas.tidying import tidy

T = TypeVar("T")

TEXT: JsonSchema = {"type": "string", "minLength": 1}
WHOLE: JsonSchema = {"type": "integer", "minimum": 0, "maximum": 2**53}
LUMIS: JsonSchema = {
    "type": "object",
    "propertyNames": {"pattern": "^[1-9][0-9]{0,9}$"},
    "additionalProperties": {
        "type": "array",
        "minItems": 1,
        "items": {"type": "array", "items": WHOLE, "minItems": 2, "maxItems": 2},
    },
}


def closed_object(*required: str, **properties: JsonSchema) -> JsonSchema:
    """Return the schema of an object that has only these properties."""
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}


def read_document(content: bytes, schema: JsonSchema, kind: type[T]) -> T:
    """Return the JSON document as `kind`, or raise `Invalid` with the place of its first fault."""
    document = tidy(parse_json(content), schema)
    error = best_match(Draft202012Validator(schema).iter_errors(document))
    if error is None:
        return msgspec.convert(document, kind)
    message = error.message
    if len(message) > 300:
        # A message begins with the value, which can be long, and ends with what is wrong.
        message = f"{message[:100]}...{message[-150:]}"
    raise Invalid(Problem(".".join(map(str, error.absolute_path)), "invalid", message))
