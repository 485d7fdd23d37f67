"""This module turns a caller's bytes into JSON values that every store can keep."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import orjson

from reqmgr.model.problems import Invalid, Problem, TooLarge, quoted

MAX_DEPTH = 32
# A value takes up to a hundred bytes once it is parsed. A body of 4 MB has no room for more than this many.
MOST_VALUES = 2_100_000
_COUNTED_AT_ONCE = 2**20

_LIST_START = re.compile(r"[ \t\r\n]*\[[ \t\r\n]*")
_LIST_END = re.compile(r"[ \t\r\n]*\][ \t\r\n]*")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")


def parse_json(data: bytes | str) -> Any:
    """Return the value of a JSON document, or refuse it and say what is wrong."""
    with _refusing_bad_json():
        parsed = json.loads(data, **_HOOKS)
        check_depth(parsed)
        orjson.dumps(parsed)  # This refuses half a surrogate pair, and integers past 64 bits.
    return parsed


def parse_json_list(data: bytes, largest_item_mb: int) -> Iterator[Any]:
    """Yield the items of a JSON list one by one, so that the caller can stop early. Their depth is not checked."""
    decoder = json.JSONDecoder(**_HOOKS)
    largest_item = largest_item_mb * 2**20
    with _refusing_bad_json():
        text = data.decode(json.detect_encoding(data))
        list_start = _LIST_START.match(text)
        if not list_start:
            raise Invalid(Problem("", "invalid", f"expected a list, got {quoted(text[:100].strip())}"))
        position = list_start.end()
        if _LIST_END.fullmatch(text, position):
            return

        # The decoder sees only a window of the text, so that one huge item cannot fill the memory.
        window = ""
        window_start = 0
        number = 0
        while True:
            window_end = window_start + len(window)
            if window_end < min(position + 2 * largest_item, len(text)):
                window_start = position
                window = text[position : position + 3 * largest_item]
            try:
                item, item_end = decoder.raw_decode(window, position - window_start)
            except json.JSONDecodeError as error:
                if _is_well_formed(text):
                    raise _too_large(number, largest_item_mb) from None
                raise json.JSONDecodeError(error.msg, text, window_start + error.pos) from None
            if len(orjson.dumps(item)) > largest_item:
                raise _too_large(number, largest_item_mb)
            yield item

            position = window_start + item_end
            if comma := _COMMA.match(text, position):
                position = comma.end()
                number += 1
            elif _LIST_END.fullmatch(text, position):
                return
            else:
                raise json.JSONDecodeError("Expecting ',' or the end of the list", text, position)


def check_value_count(data: bytes, most: int) -> None:
    """Refuse a JSON document that holds more values than this."""
    if has_more_values(data, most):
        message = f"the JSON is past the limit of {most:,} values; send it in smaller parts"
        raise TooLarge(Problem("", "too-large", message))


def has_more_values(data: bytes, most: int) -> bool:
    """Return whether a JSON document holds more values than this, without building any of them."""
    if len(data) <= most or _count_value_marks(data) <= most:
        return False
    # The marks may be inside of texts, which are every other part between quotes.
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    values = 0
    quotes = 0
    for start in range(0, len(unescaped), _COUNTED_AT_ONCE):
        parts = unescaped[start : start + _COUNTED_AT_ONCE].split(b'"')
        values += _count_value_marks(b"".join(parts[quotes % 2 :: 2]))
        quotes += len(parts) - 1
        if values > most:
            return True
    return False


def _count_value_marks(data: bytes) -> int:
    """Count the commas and the opening brackets, one of which comes before each value of a list or an object."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def check_depth(parsed: Any) -> None:
    """Refuse a value that is nested too deeply."""
    level = [parsed]
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in level if type(value) in (dict, list)]
        if not containers:
            return
        level = []
        for container in containers:
            level.extend(container.values() if type(container) is dict else container)
    raise _too_deep()


@contextmanager
def _refusing_bad_json() -> Iterator[None]:
    """Turn the errors of the JSON libraries into refusals."""
    try:
        yield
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


def _is_well_formed(text: str) -> bool:
    """Check the syntax of a document without building its values."""
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        field = key.encode(errors="replace").decode()[:100]
        raise Invalid(Problem(field, "duplicate", f"{quoted(key)} is given twice"))
    return members


def _read_finite_number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise Invalid(Problem("", "malformed", f"{text[:40]} is not a finite number"))
    return number


_HOOKS: dict[str, Any] = {
    "object_pairs_hook": _refuse_repeated_keys,
    "parse_constant": _read_finite_number,
    "parse_float": _read_finite_number,
}


def _too_deep() -> Invalid:
    return Invalid(Problem("", "too-deep", f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels"))


def _too_large(number: int, limit_mb: int) -> Invalid:
    return Invalid(Problem(f"[{number}]", "too-large", f"an item of the list can take at most {limit_mb} MB"))
