"""This module makes the marshmallow field and the JSON Schema of a parameter from its declaration."""

from typing import Any

from marshmallow import ValidationError, fields

from reqmgr.model.documents import JsonSchema
from reqmgr.model.parameter import NO_DEFAULT, Kind, Parameter
from reqmgr.schemas.values import GPU_KEYS, normalised


class ParameterField(fields.Field[Any]):
    """This is the field of one parameter.

    With `by_task`, it also takes a map by task name if the parameter allows one.
    """

    def __init__(self, parameter: Parameter, *, by_task: bool) -> None:
        super().__init__(allow_none=True, metadata={"description": parameter.help})
        self.parameter = parameter
        self.by_task = by_task and parameter.by_task

    def json_schema(self) -> JsonSchema:
        """Return the schema of the clean spelling. Looser ones, such as numbers as text, are accepted too."""
        parameter = self.parameter
        schema = _single_value_schema(parameter)
        if self.by_task:
            schema = {"anyOf": [schema, {"type": "object", "additionalProperties": schema}]}
        if parameter.default not in (NO_DEFAULT, None, ""):
            schema["default"] = parameter.default
        schema["description"] = f"{parameter.help} In {parameter.unit}." if parameter.unit else parameter.help
        return schema

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Any:
        if not self._is_map(value):
            return normalised(value, self.parameter)
        entries = {}
        errors = {}
        for task, sent in value.items():
            try:
                entry = normalised(sent, self.parameter)
            except ValidationError as error:
                errors[task] = error.messages
                continue
            if entry is not None:
                entries[task.strip()] = entry
        if errors:
            raise ValidationError(errors)
        return entries or None

    def _is_map(self, value: Any) -> bool:
        if not (self.by_task and isinstance(value, dict)):
            return False
        # One GPU's description is an object too, and is known by its keys.
        return self.parameter.kind is not Kind.GPU or value.keys().isdisjoint(GPU_KEYS)


def _single_value_schema(parameter: Parameter) -> JsonSchema:
    bounds = {"minimum": parameter.minimum, "maximum": parameter.maximum}
    count = {"type": "integer", "minimum": 1}
    match parameter.kind:
        case Kind.WHOLE:
            return {"type": "number" if parameter.rounds_down else "integer", **bounds}
        case Kind.NUMBER:
            return {"type": "number", **bounds}
        case Kind.MEMORY:
            return {"anyOf": [{"type": "number", **bounds}, {"type": "string", "pattern": r"^\+[0-9]+$"}]}
        case Kind.SIZES:
            return {"type": "array", "items": {"type": "integer", **bounds}, "uniqueItems": True}
        case Kind.FLAG:
            return {"type": "boolean"}
        case Kind.NAMES:
            return _names_schema(parameter)
        case Kind.RUNS:
            return {"type": "array", "items": count}
        case Kind.LUMI_MASK:
            lumi_range = {"type": "array", "items": count, "minItems": 2, "maxItems": 2}
            return {"type": "object", "additionalProperties": {"type": "array", "items": lumi_range}}
        case Kind.GPU:
            return {"type": ["string", "object"]}
        case Kind.OBJECT:
            return {"type": "object"}
        case Kind.NOTE:
            return {}
        case Kind.TEXT | Kind.LABEL:
            return _text_schema(parameter)


def _names_schema(parameter: Parameter) -> JsonSchema:
    names = {"type": "array", "items": _text_schema(parameter)}
    if not parameter.is_site_list:
        return names
    edit = {"type": "object", "properties": {"add": names, "remove": names}, "additionalProperties": False}
    return {"anyOf": [names, edit]}


def _text_schema(parameter: Parameter) -> JsonSchema:
    schema: JsonSchema = {"type": "string"}
    if parameter.form:
        schema["pattern"] = f"^({parameter.form.pattern})$"
    if parameter.choices:
        schema["enum"] = list(parameter.choices)
    return schema
