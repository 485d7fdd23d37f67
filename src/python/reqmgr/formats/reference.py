"""The reference page of parameters. `python -m reqmgr.formats.reference` prints it."""

import json
from itertools import groupby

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
    Kind.GPU: "object, or its JSON text",
    Kind.NOTE: "anything",
}


def reference_page() -> str:
    groups = list(dict.fromkeys(parameter.group for parameter in PARAMETERS.values()))
    ordered = sorted(PARAMETERS.values(), key=lambda parameter: groups.index(parameter.group))
    lines = [_INTRODUCTION]
    for group, members in groupby(ordered, key=lambda parameter: parameter.group):
        lines += [f"## {group}", "", "| Name | Meaning | Value | Default | Where | When |", "|---|---|---|---|---|---|"]
        lines += [*map(_row, members), ""]
    return "\n".join(lines)


def _row(parameter: Parameter) -> str:
    meaning = parameter.help + " It is only recorded." * (parameter.reach is Reach.RECORD)
    default = "" if parameter.default in (NO_DEFAULT, None, "", "null") else f"`{json.dumps(parameter.default)}`"
    when = "".join(stage.name[0] for stage in Stage if stage in parameter.stages)
    return f"| `{parameter.name}` | {meaning} | {_value(parameter)} | {default} | {_where(parameter)} | {when} |"


def _value(parameter: Parameter) -> str:
    if parameter.kind in _NUMBERS:
        limit = "" if parameter.maximum == LARGEST_WHOLE else f" to {parameter.maximum:.0f}"
        words = (
            "whole " * (parameter.kind is Kind.WHOLE)
            + f"number from {parameter.minimum:g}{limit} {parameter.unit}".strip()
        )
        if parameter.rounds_down:
            words += "; a fraction is rounded down"
    elif parameter.form:
        words = "list; each is " * (parameter.kind is Kind.NAMES) + parameter.form.expected
    else:
        words = ", ".join(parameter.choices) or _KIND_WORDS.get(parameter.kind, "object")
    return words.strip() + "; by task" * parameter.by_task


def _where(parameter: Parameter) -> str:
    places = {name: name in parameter.required_in for name in parameter.types}
    if parameter.types == ORIGINAL_TYPES:
        required = {} if parameter.required_in == ORIGINAL_TYPES else dict.fromkeys(parameter.required_in, True)
        places = {"all": parameter.required_in == ORIGINAL_TYPES, **required}
    for prefix in parameter.in_links:
        spelling = wire_path("Skim1", parameter.name).replace("1", "N") if prefix == "Skim" else f"{prefix}N"
        places[spelling] = prefix in parameter.required_in_links
    return ", ".join(f"**{place}**" if is_required else place for place, is_required in places.items())


if __name__ == "__main__":
    print(reference_page(), end="")
