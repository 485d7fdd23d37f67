"""Checks what the agent reads against JSON Schemas."""

import re
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from reqmgr.model.problems import Invalid, Problem

Schema = dict[str, Any]

# As text. "1.000" is a thousand to some, so it is no whole number.
_NUMBERS = {"integer": r"[0-9]{1,30}", "number": r"[0-9]{1,30}(\.[0-9]{1,30})?"}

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


def read(document: Any, schema: Schema, source: str) -> Any:
    """What a person or a payload wrote, checked, with numbers as numbers and choices in lower case."""
    tidied = _tidied(document, schema)
    check(tidied, schema, source)
    return tidied


def _tidied(value: Any, schema: Schema) -> Any:
    if isinstance(value, dict):
        known, other = schema.get("properties", {}), schema.get("additionalProperties") or {}
        return {key: _tidied(each, known.get(key, other)) for key, each in value.items()}
    if isinstance(value, list):
        return [_tidied(each, schema.get("items", {})) for each in value]
    if isinstance(value, str) and "enum" in schema:
        return value.strip().lower()
    if isinstance(value, str) and (form := _NUMBERS.get(schema.get("type", ""))) and re.fullmatch(form, value.strip()):
        value = float(value) if "." in value else int(value)
    # JSON Schema takes 5.0 for a whole number.
    return int(value) if isinstance(value, float) and value.is_integer() and schema.get("type") == "integer" else value


def check(document: Any, schema: Schema, source: str) -> None:
    if error := best_match(Draft202012Validator(schema).iter_errors(document)):
        where = " ".join([source, ".".join(map(str, error.absolute_path))]).strip()
        # A message begins with the value, which can be long, and ends with what is wrong.
        message = error.message if len(error.message) < 300 else f"{error.message[:100]}...{error.message[-150:]}"
        raise Invalid(Problem(where, "invalid", message))
