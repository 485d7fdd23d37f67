"""Turns a caller's bytes into JSON values that every store can keep."""

import json
import math
from collections import Counter
from typing import Any

import orjson

from reqmgr.model.problems import Invalid, Problem, quoted

MAX_DEPTH = 32


def parse_json(data: bytes | str) -> Any:
    try:
        parsed = json.loads(data, object_pairs_hook=_without_repeats, parse_constant=_finite, parse_float=_finite)
        _check_depth(parsed)
        orjson.dumps(parsed)  # Refuses half a surrogate pair and integers past 64 bits.
    except RecursionError:
        raise _too_deep() from None
    except json.JSONDecodeError as error:
        message = f"not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        raise Invalid(Problem("", "malformed", message)) from None
    except UnicodeError:
        raise Invalid(Problem("", "malformed", "the JSON is not valid UTF-8 text; save it as UTF-8")) from None
    except (ValueError, orjson.JSONEncodeError):
        message = "the JSON holds an integer past 64 bits, or text that is not valid Unicode"
        raise Invalid(Problem("", "malformed", message)) from None
    return parsed


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise Invalid(
            Problem(key.encode(errors="replace").decode()[:100], "duplicate", f"{quoted(key)} is given twice")
        )
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise Invalid(Problem("", "malformed", f"{text[:40]} is not a finite number"))
    return number


def _check_depth(parsed: Any) -> None:
    level = [parsed]
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in level if type(value) in (dict, list)]
        if not containers:
            return
        level = [value for each in containers for value in (each.values() if type(each) is dict else each)]
    raise _too_deep()


def _too_deep() -> Invalid:
    return Invalid(Problem("", "too-deep", f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels"))
