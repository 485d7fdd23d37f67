"""This module normalises one value as people type it, or raises a ValidationError that says what was expected."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NoReturn

from marshmallow import ValidationError

from reqmgr.model import names
from reqmgr.model.lumis import joined
from reqmgr.model.parameter import LARGEST_WHOLE, Kind, Parameter
from reqmgr.model.problems import Invalid, MinorWarning, Problem, quoted, suggestion
from reqmgr.model.relative import ListEdit, MemoryIncrease
from reqmgr.schemas.json_input import parse_json

MOST_SIZES = 20

_NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_SEPARATORS = re.compile(r"""[\s,;\[\]'"]+""")
_GPU_REQUIRED = ("GPUMemoryMB", "CUDARuntime", "CUDACapabilities")
GPU_KEYS = (*_GPU_REQUIRED, "GPUName", "CUDADriverVersion", "CUDARuntimeVersion")
_EDIT_KEYS = ("add", "remove")
# For these kinds, blank text is a value of its own. For the others it is how a form says "not given".
_BLANK_COUNTS = (Kind.NAMES, Kind.RUNS, Kind.SIZES, Kind.NOTE, Kind.LABEL)


def normalised(value: Any, parameter: Parameter) -> Any:
    """Return a parameter's value in its one spelling, or None if the value means "not given"."""
    if value is None:
        return None
    if isinstance(value, str) and not value.strip():
        if parameter.default == "":
            return ""
        if parameter.kind not in _BLANK_COUNTS:
            return None
    return _READERS[parameter.kind](value, parameter)


def expected(what: str, value: Any, hint: str = "") -> NoReturn:
    """Refuse a value, and say what was expected in its place."""
    raise ValidationError(f"expected {what}, got {quoted(value)}{hint}")


def number(value: Any, minimum: float, maximum: float, *, whole: bool = False, unit: str = "") -> float:
    """Return a number within its bounds, as an int if it is whole. It may have been sent as text."""
    what = "a whole number" if whole else "a number"
    if unit:
        what += f" (in {unit})"
    parsed = value
    if isinstance(value, str) and len(value) < 100 and _NUMBER.fullmatch(value.strip()):
        parsed = float(value)
    if type(parsed) not in (int, float):
        expected(what, value, _number_hint(value))
    if not minimum <= parsed <= maximum:
        highest = "2^53" if maximum == LARGEST_WHOLE else f"{maximum:.0f}"
        expected(f"{what} from {minimum:g} to {highest}", value)
    if parsed == int(parsed):
        return int(parsed)
    if whole:
        expected(what, value)
    return float(parsed)


def whole(value: Any, minimum: float = 1, maximum: float = LARGEST_WHOLE) -> int:
    """Return a whole number within its bounds."""
    return int(number(value, minimum, maximum, whole=True))


def rounded_down(value: Any, minimum: float = 1, maximum: float = LARGEST_WHOLE) -> int:
    """Return a count that may have been sent as a quotient, such as a number of events divided by an efficiency."""
    return math.floor(number(value, minimum, maximum))


def rounding_warning(path: str, sent: Any, taken: int) -> list[Problem]:
    """Return the warning that a valid number was rounded down, or no warning if it was whole."""
    if float(sent) == taken:
        return []
    return [MinorWarning(path, "rounded", f"it has to be whole, so {float(sent)} is rounded down to {taken}")]


def flag(value: Any) -> bool:
    """Return true or false, which may have been sent as text in any letter case."""
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    expected("true or false", value)


def choice(value: Any, choices: tuple[str, ...]) -> str:
    """Return the one of the choices that the value spells, in any letter case."""
    text = value.strip().lower() if isinstance(value, str) else ""
    for option in choices:
        if option.lower() == text:
            return option
    expected(f"one of {', '.join(choices)}", value, suggestion(text, choices))


def formed(value: Any, form: names.Form) -> str:
    """Return text of the given form, without the spaces around it or the slash that may end an address."""
    if not isinstance(value, str):
        expected("text", value)
    text = value.strip()
    if form in (names.URL, names.COUCH_URL, names.LFN_BASE):
        text = text.rstrip("/")
    if not form.matches(text):
        expected(form.expected, value)
    return text


def items(value: Any) -> list[Any]:
    """Return a list, which may have been sent as text with separators, or as a single number."""
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        return [item for item in _SEPARATORS.split(value) if item]
    if type(value) is int:
        return [value]
    expected("a list", value)


def lumi_mask(value: Any) -> dict[str, list[list[int]]]:
    """Return lumi ranges by run, sorted and joined. They may have been sent as JSON text."""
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


def _number_hint(value: Any) -> str:
    if not isinstance(value, str):
        return ""
    if value.strip().startswith("+"):
        return "; only Memory takes an increase, so give the value itself"
    if "," in value:
        return "; write it without commas, and with a point for decimals"
    return ""


def _lumi_range(pair: Any) -> tuple[int, int]:
    if not isinstance(pair, list) or len(pair) != 2:
        expected("a lumi range [first, last]", pair)
    first, last = map(whole, pair)
    if first > last:
        expected("a lumi range whose first is not after its last", pair)
    return first, last


def _maybe_json(value: Any, what: str) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value)
    except Invalid:
        expected(what, value)


def _read_text(value: Any, parameter: Parameter) -> str:
    if parameter.choices:
        return choice(value, parameter.choices)
    return formed(value, parameter.form or names.LINE)


def _read_label(value: Any, parameter: Parameter) -> str:
    is_number = type(value) in (int, float)
    return _read_text(str(value) if is_number else value, parameter)


def _read_whole(value: Any, parameter: Parameter) -> int:
    must_be_whole = not parameter.rounds_down
    return math.floor(number(value, parameter.minimum, parameter.maximum, whole=must_be_whole, unit=parameter.unit))


def _read_number(value: Any, parameter: Parameter) -> float:
    return number(value, parameter.minimum, parameter.maximum, unit=parameter.unit)


def _read_memory(value: Any, parameter: Parameter) -> float | MemoryIncrease:
    if isinstance(value, str) and value.strip().startswith("+"):
        amount = number(value.strip().removeprefix("+"), 0, parameter.maximum, unit=parameter.unit)
        return MemoryIncrease(f"+{amount}")
    return _read_number(value, parameter)


def _read_names(value: Any, parameter: Parameter) -> list[str] | ListEdit | None:
    if parameter.is_site_list:
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = _maybe_json(value, 'a list, or {"add": [...], "remove": [...]}')
        if isinstance(value, dict):
            return _list_edit(value, parameter)
    return _distinct_names(value, parameter)


def _distinct_names(value: Any, parameter: Parameter) -> list[str]:
    return list(dict.fromkeys(_read_text(item, parameter) for item in items(value)))


def _list_edit(sent: dict[str, Any], parameter: Parameter) -> ListEdit | None:
    """Return the sites to add and to remove, or None if there are none."""
    edit = ListEdit()
    for key, sites in sent.items():
        action = choice(key, _EDIT_KEYS)
        if sites is not None and (listed := _distinct_names(sites, parameter)):
            edit[action] = [*edit.get(action, ()), *listed]
    if both := sorted(set(edit.added) & set(edit.removed)):
        raise ValidationError(f"{', '.join(both[:10])} cannot be both added and removed")
    return edit or None


def _read_gpu(value: Any, _: Parameter) -> str | None:
    """Return a GPU's description as JSON text, which is how ReqMgr2's documents hold it."""
    what = f"an object with {', '.join(_GPU_REQUIRED)}"
    sent = _maybe_json(value, what)
    if sent is None:
        return None
    if not isinstance(sent, dict) or not sent.keys() >= set(_GPU_REQUIRED):
        expected(what, value)
    return json.dumps({key: _gpu_member(key, member) for key, member in sent.items()})


def _gpu_member(key: str, value: Any) -> Any:
    if key not in GPU_KEYS:
        expected(f"only {', '.join(GPU_KEYS)}", key, suggestion(key, GPU_KEYS))
    if key == "GPUMemoryMB":
        return whole(value)
    if key == "GPUName":
        return formed(value, names.LINE)
    if key == "CUDACapabilities":
        versions = items(value) or expected("at least one CUDA capability", value)
        return [formed(version, names.CUDA_VERSION) for version in versions]
    return formed(value, names.CUDA_VERSION)


def _read_sizes(value: Any, parameter: Parameter) -> list[int]:
    sent = items(value)
    if len(sent) > MOST_SIZES:
        expected(f"at most {MOST_SIZES} sizes", value)
    sizes = [int(number(size, parameter.minimum, parameter.maximum, whole=True, unit=parameter.unit)) for size in sent]
    if sizes != sorted(set(sizes)):
        expected("sizes that rise, such as [3000, 4000], with no commas inside a number", value)
    return sizes


def _read_object(value: Any, _: Parameter) -> dict[str, Any]:
    sent = _maybe_json(value, "an object")
    if not isinstance(sent, dict):
        expected("an object", value)
    return {formed(key, names.SETTING): member for key, member in sent.items()}


_READERS: dict[Kind, Callable[[Any, Parameter], Any]] = {
    Kind.TEXT: _read_text,
    Kind.LABEL: _read_label,
    Kind.WHOLE: _read_whole,
    Kind.NUMBER: _read_number,
    Kind.MEMORY: _read_memory,
    Kind.SIZES: _read_sizes,
    Kind.FLAG: lambda value, _: flag(value),
    Kind.NAMES: _read_names,
    Kind.RUNS: lambda value, _: list(dict.fromkeys(map(whole, items(value)))),
    Kind.LUMI_MASK: lambda value, _: lumi_mask(value),
    Kind.GPU: _read_gpu,
    Kind.OBJECT: _read_object,
    Kind.NOTE: lambda value, _: value,
}
