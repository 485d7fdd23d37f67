"""This module reads a document as people type it, given the JSON Schema that it has to fit.

Nothing is refused here. A value that cannot be read is left as it came, for the schema's validator to name.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from marshmallow import ValidationError

from reqmgr.model.problems import Invalid
from reqmgr.schemas.json_input import parse_json
from reqmgr.schemas.values import flag, number

WORD_LIST = "word-list"  # The format of an array that may also be typed as words with commas or spaces between.
# "1.000" is one to some people and a thousand to others, so it is not read as a whole number.
_THOUSANDS = re.compile(r"[0-9]{1,3}\.000")


def tidy(value: Any, schema: Mapping[str, Any]) -> Any:
    """Return the value with numbers, flags, lists and tables read from text, and choices in lower case."""
    if isinstance(value, str):
        value = _read_text(value, schema)
    if isinstance(value, dict):
        known = schema.get("properties", {})
        others = schema.get("additionalProperties") or {}
        return {key: tidy(member, known.get(key, others)) for key, member in value.items()}
    if isinstance(value, list):
        return [tidy(item, schema.get("items", {})) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON Schema lets NaN through its bounds.
    if isinstance(value, float) and value.is_integer() and schema.get("type") == "integer":
        return int(value)  # JSON Schema takes 5.0 for a whole number.
    return value


def _read_text(text: str, schema: Mapping[str, Any]) -> Any:
    if "enum" in schema:
        return text.strip().lower()
    try:
        match schema.get("type"):
            case "integer" if _THOUSANDS.fullmatch(text.strip()):
                return text
            case "integer" | "number":
                return number(text, -math.inf, math.inf)
            case "boolean":
                return flag(text)
            case "array" if schema.get("format") == WORD_LIST and not text.lstrip().startswith("["):
                return re.findall(r"[^\s,]+", text)
            case "array" | "object":
                return parse_json(text)
    except (ValidationError, Invalid, OverflowError):
        pass
    return text
