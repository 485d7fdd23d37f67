"""Normalises one value as people type it, or says what was expected."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn

from marshmallow import ValidationError

from reqmgr.model import names
from reqmgr.model.lumis import joined
from reqmgr.model.parameter import LARGEST_WHOLE, Kind, Parameter
from reqmgr.model.problems import Invalid, quoted, suggestion
from reqmgr.schemas.json_input import parse_json

_NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_SEPARATORS = re.compile(r"""[\s,;\[\]'"]+""")
_GPU_REQUIRED = ("GPUMemoryMB", "CUDARuntime", "CUDACapabilities")
GPU_KEYS = (*_GPU_REQUIRED, "GPUName", "CUDADriverVersion", "CUDARuntimeVersion")


def expected(what: str, value: Any, hint: str = "") -> NoReturn:
    raise ValidationError(f"expected {what}, got {quoted(value)}{hint}")


def number(value: Any, minimum: float, maximum: float, *, whole: bool = False, unit: str = "") -> float:
    what = ("a whole number" if whole else "a number") + (f" (in {unit})" if unit else "")
    parsed = value
    if isinstance(value, str) and len(value) < 100 and _NUMBER.fullmatch(value.strip()):
        parsed = float(value)
    if type(parsed) not in (int, float):
        expected(what, value, _number_hint(value) if isinstance(value, str) else "")
    if not minimum <= parsed <= maximum:
        highest = "2^53" if maximum == LARGEST_WHOLE else f"{maximum:.0f}"
        expected(f"{what} from {minimum:g} to {highest}", value)
    if whole and parsed != int(parsed):
        expected(what, value)
    return int(parsed) if parsed == int(parsed) else float(parsed)


def _number_hint(text: str) -> str:
    if text.strip().startswith("+"):
        return "; only Memory takes an increase, so give the value itself"
    return "; write it without commas, and with a point for decimals" if "," in text else ""


def whole(value: Any, minimum: float = 1, maximum: float = LARGEST_WHOLE) -> int:
    return int(number(value, minimum, maximum, whole=True))


def flag(value: Any) -> bool:
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    return value if isinstance(value, bool) else expected("true or false", value)


def choice(value: Any, choices: tuple[str, ...]) -> str:
    said = value.strip().lower() if isinstance(value, str) else ""
    match = next((option for option in choices if option.lower() == said), None)
    return match or expected(f"one of {', '.join(choices)}", value, suggestion(said, choices))


def formed(value: Any, form: names.Form) -> str:
    if not isinstance(value, str):
        expected("text", value)
    text = value.strip()
    if form in (names.URL, names.COUCH_URL, names.LFN_BASE):
        text = text.rstrip("/")
    return text if form.matches(text) else expected(form.expected, value)


def items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item for item in _SEPARATORS.split(value) if item]
    if type(value) is int:
        return [value]
    return value if isinstance(value, list) else expected("a list", value)


def lumi_mask(value: Any) -> dict[str, list[list[int]]]:
    what = 'runs with their lumi ranges, such as {"356164": [[11, 15]]}'
    mask = _maybe_json(value, what)
    if not isinstance(mask, dict):
        expected(what, value)
    by_run: dict[int, list[tuple[int, int]]] = {}
    for run, ranges in mask.items():
        if not isinstance(ranges, list) or not ranges:
            expected(f"a list of [first, last] for run {run[:20]}", ranges)
        by_run.setdefault(whole(run), []).extend(map(_lumi_range, ranges))
    return {str(run): joined(by_run[run]) for run in sorted(by_run)}


def _lumi_range(pair: Any) -> tuple[int, int]:
    if not isinstance(pair, list) or len(pair) != 2:
        expected("a lumi range [first, last]", pair)
    first, last = whole(pair[0]), whole(pair[1])
    return (first, last) if first <= last else expected("a lumi range whose first is not after its last", pair)


def _maybe_json(value: Any, what: str) -> Any:
    try:
        return parse_json(value) if isinstance(value, str) else value
    except Invalid:
        expected(what, value)


def _gpu(value: Any, _: Parameter) -> str | None:
    """As JSON text, which is how ReqMgr2's documents hold it."""
    what = f"an object with {', '.join(_GPU_REQUIRED)}"
    said = _maybe_json(value, what)
    if said is None:
        return None
    if not isinstance(said, dict) or not said.keys() >= set(_GPU_REQUIRED):
        expected(what, value)
    readers: dict[str, Callable[[Any], Any]] = {
        "GPUMemoryMB": whole,
        "GPUName": lambda name: formed(name, names.LINE),
        "CUDACapabilities": lambda each: [formed(one, names.CUDA_VERSION) for one in items(each) or [each]],
    }
    for key in said.keys() - GPU_KEYS:
        expected(f"only {', '.join(GPU_KEYS)}", key, suggestion(key, GPU_KEYS))
    return json.dumps({k: readers[k](v) if k in readers else formed(v, names.CUDA_VERSION) for k, v in said.items()})


def _text(value: Any, parameter: Parameter) -> str:
    return choice(value, parameter.choices) if parameter.choices else formed(value, parameter.form or names.LINE)


def _number(value: Any, parameter: Parameter) -> float:
    return number(value, parameter.minimum, parameter.maximum, whole=parameter.kind is Kind.WHOLE, unit=parameter.unit)


def _memory(value: Any, parameter: Parameter) -> float | str:
    if isinstance(value, str) and value.strip().startswith("+"):
        return f"+{number(value.strip()[1:], 0, parameter.maximum, unit=parameter.unit)}"
    return _number(value, parameter)


def _object(value: Any, _: Parameter) -> dict[str, Any]:
    said = _maybe_json(value, "an object")
    if not isinstance(said, dict):
        expected("an object", value)
    return {formed(key, names.SETTING): member for key, member in said.items()}


def _priority(value: Any, parameter: Parameter) -> int:
    return math.floor(_number(value, parameter))


_READERS: dict[Kind, Callable[[Any, Parameter], Any]] = {
    Kind.TEXT: _text,
    Kind.LABEL: lambda value, parameter: _text(str(value) if type(value) in (int, float) else value, parameter),
    Kind.WHOLE: _number,
    Kind.NUMBER: _number,
    Kind.PRIORITY: _priority,
    Kind.MEMORY: _memory,
    Kind.FLAG: lambda value, _: flag(value),
    Kind.NAMES: lambda value, parameter: list(dict.fromkeys(_text(item, parameter) for item in items(value))),
    Kind.RUNS: lambda value, _: list(dict.fromkeys(map(whole, items(value)))),
    Kind.LUMI_MASK: lambda value, _: lumi_mask(value),
    Kind.GPU: _gpu,
    Kind.OBJECT: _object,
    Kind.NOTE: lambda value, _: value,
}
# Where blank text is a value of its own. Elsewhere it is how a form says "not given".
_BLANK_COUNTS = (Kind.NAMES, Kind.RUNS, Kind.NOTE, Kind.LABEL)


def normalised(value: Any, parameter: Parameter) -> Any:
    """The value in its one spelling, or None where it says nothing."""
    if isinstance(value, str) and not value.strip():
        if parameter.default == "":
            return ""
        if parameter.kind not in _BLANK_COUNTS:
            return None
    return None if value is None else _READERS[parameter.kind](value, parameter)
