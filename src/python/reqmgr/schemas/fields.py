"""The marshmallow field and the JSON Schema of a parameter."""

from typing import Any

from marshmallow import ValidationError, fields

from reqmgr.model.parameter import NO_DEFAULT, Kind, Parameter
from reqmgr.schemas.values import GPU_KEYS, normalised


class ParameterField(fields.Field[Any]):
    def __init__(self, parameter: Parameter, *, by_task: bool) -> None:
        super().__init__(allow_none=True, metadata={"description": parameter.help})
        self.parameter, self.by_task = parameter, by_task and parameter.by_task

    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> Any:
        if not (self.by_task and isinstance(value, dict)) or (
            self.parameter.kind is Kind.GPU and value.keys() & GPU_KEYS
        ):
            return normalised(value, self.parameter)
        entries, errors = {}, {}
        for task, said in value.items():
            try:
                if (entry := normalised(said, self.parameter)) is not None:
                    entries[task.strip()] = entry
            except ValidationError as error:
                errors[task] = error.messages
        if errors:
            raise ValidationError(errors)
        return entries or None

    def json_schema(self) -> dict[str, Any]:
        """The clean spelling. Looser ones, such as numbers as text, are accepted too."""
        parameter, single = self.parameter, _single_value_schema(self.parameter)
        schema = {"anyOf": [single, {"type": "object", "additionalProperties": single}]} if self.by_task else single
        default = {} if parameter.default in (NO_DEFAULT, None, "") else {"default": parameter.default}
        unit = f" In {parameter.unit}." if parameter.unit else ""
        return {**schema, **default, "description": parameter.help + unit}


def _single_value_schema(parameter: Parameter) -> dict[str, Any]:
    bounds = {"minimum": parameter.minimum, "maximum": parameter.maximum}
    text: dict[str, Any] = {"type": "string"}
    if parameter.form:
        text["pattern"] = f"^({parameter.form.pattern})$"
    if parameter.choices:
        text["enum"] = list(parameter.choices)
    count = {"type": "integer", "minimum": 1}
    lumi_range = {"type": "array", "items": count, "minItems": 2, "maxItems": 2}
    by_kind: dict[Kind, dict[str, Any]] = {
        Kind.WHOLE: {"type": "integer", **bounds},
        Kind.NUMBER: {"type": "number", **bounds},
        Kind.PRIORITY: {"type": "number", **bounds},
        Kind.MEMORY: {"anyOf": [{"type": "number", **bounds}, {"type": "string", "pattern": r"^\+[0-9]+$"}]},
        Kind.FLAG: {"type": "boolean"},
        Kind.NAMES: {"type": "array", "items": text},
        Kind.RUNS: {"type": "array", "items": count},
        Kind.LUMI_MASK: {"type": "object", "additionalProperties": {"type": "array", "items": lumi_range}},
        Kind.GPU: {"type": ["string", "object"]},
        Kind.OBJECT: {"type": "object"},
        Kind.NOTE: {},
    }
    return by_kind.get(parameter.kind, text)
