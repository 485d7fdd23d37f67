"""This module reads what an update says about a request's output: that it may be incomplete, or has been removed."""

from typing import Any, NamedTuple

from marshmallow import ValidationError

from reqmgr.model.problems import Problem, quoted, refuse
from reqmgr.schemas.values import flag

ACCEPT_INCOMPLETE = "AcceptIncomplete"
OUTPUTS_REMOVED = "OutputsRemoved"
_LONGEST_REASON = 1000


class OutputDeclaration(NamedTuple):
    """This is an operator's reason for accepting incomplete output, and their word that its files were invalidated."""

    accept_incomplete: str | None
    outputs_removed: bool


def read_output_declaration(body: dict[str, Any]) -> OutputDeclaration:
    """Return what the body of an update says about the output, or raise `Invalid`."""
    problems = []
    reason = body.get(ACCEPT_INCOMPLETE)
    if reason is not None and not (isinstance(reason, str) and 0 < len(reason.strip()) <= _LONGEST_REASON):
        message = f"expected your reason, in 1 to {_LONGEST_REASON} characters, got {quoted(reason)}"
        problems.append(Problem(ACCEPT_INCOMPLETE, "invalid", message))
    removed = body.get(OUTPUTS_REMOVED)
    try:
        if removed is not None and not flag(removed):
            problems.append(Problem(OUTPUTS_REMOVED, "invalid", "it can only be true, and cannot be taken back"))
    except ValidationError as error:
        problems.append(Problem(OUTPUTS_REMOVED, "invalid", str(error)))
    refuse(problems)
    return OutputDeclaration(reason, removed is not None)
