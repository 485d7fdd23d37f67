"""The bodies that agents send to claim a request and to keep it."""

from collections.abc import Callable, Mapping
from typing import Any

from marshmallow import ValidationError

from reqmgr.model.problems import Problem, refuse, suggestion
from reqmgr.schemas.request import as_object
from reqmgr.schemas.values import expected

Readers = Mapping[str, Callable[[Any], Any]]


def text(longest: int) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        line = value.strip() if isinstance(value, str) else ""
        if not (0 < len(line) <= longest and line.isprintable()):
            expected(f"one line of text, of 1 to {longest} characters", value)
        return line

    return read


def read_body(body: Any, required: Readers, optional: Readers) -> dict[str, Any]:
    """Every field, with None for an optional one that was not given."""
    readers, fields = {**required, **optional}, {}
    unknown = [name for name in as_object(body) if name not in readers][:20]
    problems = [Problem(name[:100], "unknown", f"not a field here{suggestion(name, readers)}") for name in unknown]
    for name, read in readers.items():
        if body.get(name) is None and name in required:
            problems.append(Problem(name, "required", "required"))
        try:
            fields[name] = None if body.get(name) is None else read(body[name])
        except ValidationError as error:
            problems.append(Problem(name, "invalid", str(error)))
    refuse(problems)
    return fields
