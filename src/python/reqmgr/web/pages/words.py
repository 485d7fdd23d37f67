"""This module says how values read on a page. static/words.js writes them in the same way in previews."""

import json
import math
import re
import time

import orjson

from reqmgr.model.status import ARCHIVED, AWAITING_ASSIGNMENT, CANCELLED, FORCED, LIVE

_LONGEST_JSON_KB = 500


def number(value: float) -> str:
    """Return a number with commas between its thousands, and no zeros at the end of its decimals."""
    return f"{value:,.6f}".rstrip("0").rstrip(".")


def rounded(value: float) -> str:
    """Return a number without decimals, unless it is small enough for one to matter."""
    return number(round(value, 1 if value < 10 else 0))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, as in `1 lumi` or `1,200 lumis`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def percent(value: float) -> str:
    """Return a position in a chart as SVG takes it."""
    return f"{value:.2f}%"


def share(fraction: float) -> str:
    """Return a fraction in whole per cent. It is rounded down, so that 100% means all."""
    return f"{math.floor(round(100 * fraction, 9))}%"


def duration(seconds: float) -> str:
    """Return a length of time in the unit that suits it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 72 * 3600:
        return f"{number(round(seconds / 3600, 1))} h"
    return f"{number(round(seconds / 86400, 1))} days"


def age(moment_s: float) -> str:
    """Return how long ago a moment was."""
    return duration(max(0, time.time() - moment_s))


def moment(seconds: float) -> str:
    """Return a time in UTC. Agents report times, and one may be past the last year that datetime has."""
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))


def sentence(message: str) -> str:
    """Return one of the API's messages with a full stop, and with a capital unless it starts with a name."""
    first_word = message.partition(" ")[0]
    if first_word.isalpha() and first_word.islower():
        message = message[0].upper() + message[1:]
    return message if message.endswith((".", "?", "!")) else f"{message}."


def typed(value: object) -> str:
    """Return a value as someone would type it into a field."""
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return ", ".join(map(typed, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pieces(name: str) -> list[str]:
    """Cut a long name where a line may break: after a separator, or where a capital starts a word."""
    return re.split(r"(?<=[_/])|(?<=[a-z])(?=[A-Z][a-z])", name)


def indented_json(value: object) -> str:
    """Return a value as JSON with one member to a line, or a note if that would be too long for a browser."""
    size_kb = len(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)) // 1000
    if size_kb > _LONGEST_JSON_KB:
        return f"This is {size_kb:,} kB of JSON, which is too long to show here. The command line and the API give it."
    return json.dumps(value, indent=2, ensure_ascii=False)


def one_line_json(value: object) -> str:
    """Return a value as JSON on one line, which is how lumi masks are passed around."""
    return json.dumps(value, ensure_ascii=False)


def tone(status: str) -> str:
    """Return the class that colours a status's badge."""
    if status == "failed":
        return "bad"
    if status in AWAITING_ASSIGNMENT:
        return "waiting"
    if status in LIVE or status in FORCED:
        return "live"
    return "ended" if status in CANCELLED or status in ARCHIVED else "good"
