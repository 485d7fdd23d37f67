"""How values read on a page. static/words.js says them the same way in previews."""

import json
import re
import time
from typing import Any

from reqmgr.model.status import ARCHIVED, AWAITING_ASSIGNMENT, CANCELLED, FORCED, LIVE


def number(value: float) -> str:
    return f"{value:,.6f}".rstrip("0").rstrip(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(value: float) -> str:
    return f"{value:.2f}%"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{number(round(seconds / 3600, 1))} h"


def moment(seconds: float) -> str:
    """In UTC. Agents report times, and one may be past the last year that datetime has."""
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))


def typed(value: Any) -> str:
    """A value as someone would type it into a field."""
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return ", ".join(map(typed, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pieces(name: str) -> list[str]:
    """A long name, cut where a line may break: after a separator, or where a capital starts a word."""
    return re.split(r"(?<=[_/])|(?<=[a-z])(?=[A-Z][a-z])", name)


def indented_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def tone(status: str) -> str:
    """The colour of a status's badge."""
    if status == "failed":
        return "bad"
    if status in AWAITING_ASSIGNMENT:
        return "waiting"
    if status in LIVE or status in FORCED:
        return "live"
    return "ended" if status in CANCELLED or status in ARCHIVED else "good"
