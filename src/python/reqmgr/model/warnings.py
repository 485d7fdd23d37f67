"""This module puts warnings in the order in which they are worth reading, and folds the minor ones into one line."""

from collections.abc import Iterable

from reqmgr.model.problems import MinorWarning, Problem
from reqmgr.model.replies.writes import ProblemRow

# These say that a value was not taken as it was given. Any other warning says that jobs may go badly.
_ABOUT_A_VALUE = ("no-effect", "adjusted", "inherited", "campaign-overridden")


def warning_rows(warnings: Iterable[Problem]) -> list[ProblemRow]:
    """Return the warnings as a reply lists them: each once, with what may hurt jobs first and the minor ones last."""
    rows = []
    for warning in sorted(dict.fromkeys(warnings), key=_rank):
        row = ProblemRow(field=warning.field, code=warning.code, message=warning.message)
        if isinstance(warning, MinorWarning):
            row["minor"] = True
        rows.append(row)
    return rows


def folded(warnings: Iterable[Problem]) -> list[Problem]:
    """Return the warnings as a person should read them, with all the minor ones named in one last line."""
    in_order = sorted(warnings, key=_rank)
    minor = [warning for warning in in_order if isinstance(warning, MinorWarning)]
    if len(minor) < 2:
        return in_order
    fields = ", ".join(dict.fromkeys(warning.field for warning in minor))
    summary = MinorWarning("", "minor", f"these fields are unused or rounded down, which does no harm: {fields}")
    return [*in_order[: -len(minor)], summary]


def _rank(warning: Problem) -> int:
    if isinstance(warning, MinorWarning):
        return 2
    return 1 if warning.code in _ABOUT_A_VALUE else 0
