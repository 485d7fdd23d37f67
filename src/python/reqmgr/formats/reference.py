"""This module writes the reference page of parameters. `python -m reqmgr.formats.reference` prints it."""

import json

from reqmgr.model.links import wire_path
from reqmgr.model.parameter import LARGEST_WHOLE, NO_DEFAULT, Kind, Parameter, Reach, Stage
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.request_types import ORIGINAL_TYPES

_INTRODUCTION = """# Parameters

This page is generated from the declarations: `python -m reqmgr.formats.reference > docs/parameters.md`.

- **Where** is the request types that take a parameter at the top level, then the links that take it. Bold means
  required. "By task" means that it may be a map from task name to value.
- **When** is C for creation and cloning, R for resubmission, A for assignment and any edit before it, W for an
  assigned request that waits for its work to be cut, L for live edits from then until the request completes, and F
  for afterwards.
- Numbers may be sent as text, flags as `"true"` or `"false"` in any case, and lists as text split at commas,
  semicolons or spaces. Null means "not given". So does blank text, but it empties a list or a text that may be empty.
"""
_NUMBERS = (Kind.WHOLE, Kind.NUMBER, Kind.MEMORY)
_KIND_WORDS = {
    Kind.FLAG: "flag",
    Kind.RUNS: "list of runs",
    Kind.SIZES: "list of rising whole numbers, in MB",
    Kind.GPU: "object, or its JSON text",
    Kind.NOTE: "anything",
}


def reference_page() -> str:
    """Return the page as Markdown, with a table for each group of parameters."""
    rows_by_group: dict[str, list[str]] = {}
    for parameter in PARAMETERS.values():
        rows_by_group.setdefault(parameter.group, []).append(_row(parameter))
    lines = [_INTRODUCTION]
    for group, rows in rows_by_group.items():
        lines += [f"## {group}", "", "| Name | Meaning | Value | Default | Where | When |", "|---|---|---|---|---|---|"]
        lines += [*rows, ""]
    return "\n".join(lines)


def _row(parameter: Parameter) -> str:
    meaning = parameter.help
    if parameter.reach is Reach.RECORD:
        meaning += " It is only recorded."
    value = _value(parameter)
    if parameter.by_task:
        value += "; by task"
    default = ""
    if parameter.default not in (NO_DEFAULT, None, "", "null"):
        default = f"`{json.dumps(parameter.default)}`"
    when = "".join(stage.name[0] for stage in Stage if stage in parameter.stages)
    return f"| `{parameter.name}` | {meaning} | {value} | {default} | {_where(parameter)} | {when} |"


def _value(parameter: Parameter) -> str:
    if parameter.kind in _NUMBERS:
        return _number(parameter)
    if parameter.form and parameter.kind is Kind.NAMES:
        return f"list; each is {parameter.form.expected}"
    if parameter.form:
        return parameter.form.expected
    if parameter.choices:
        return ", ".join(parameter.choices)
    return _KIND_WORDS.get(parameter.kind, "object")


def _number(parameter: Parameter) -> str:
    words = "whole number" if parameter.kind is Kind.WHOLE else "number"
    words += f" from {parameter.minimum:g}"
    if parameter.maximum != LARGEST_WHOLE:
        words += f" to {parameter.maximum:.0f}"
    if parameter.unit:
        words += f" {parameter.unit}"
    if parameter.rounds_down:
        words += "; a fraction is rounded down"
    return words


def _where(parameter: Parameter) -> str:
    """Return the request types and links that take a parameter, in bold where it is required."""
    if parameter.required_in == ORIGINAL_TYPES:
        places = ["**all**"]
    elif parameter.types == ORIGINAL_TYPES:
        places = ["all", *(f"**{name}**" for name in parameter.required_in)]
    else:
        places = [_bold_if(name in parameter.required_in, name) for name in parameter.types]
    for prefix in parameter.in_links:
        spelling = f"{prefix}N"
        if prefix == "Skim":
            spelling = wire_path("Skim1", parameter.name).replace("1", "N")
        places.append(_bold_if(prefix in parameter.required_in_links, spelling))
    return ", ".join(places)


def _bold_if(is_required: bool, place: str) -> str:
    return f"**{place}**" if is_required else place


if __name__ == "__main__":
    print(reference_page(), end="")
