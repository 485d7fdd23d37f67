"""This module carries out a policy's acts, through the same use cases that a person calls."""

from dataclasses import replace

from reqmgr.model.caller import CONTROLLER
from reqmgr.model.policy import Act
from reqmgr.model.problems import Clash, Invalid, Problem
from reqmgr.service.core.context import Service
from reqmgr.service.core.outlooks import DueAct
from reqmgr.service.core.writes import Write, WriteReply
from reqmgr.service.recovery.recovering import recover
from reqmgr.service.requests.use_cases import update


def carry_out(service: Service, due: DueAct, *, dry_run: bool = False, if_match: int | None = None) -> WriteReply:
    """Make an act's call under the controller's name, with its reason for the history."""
    write = Write(CONTROLLER, dry_run=dry_run, if_match=if_match, exact=True, reason=due.reason)
    if due.act is Act.RECOVER:
        return recover(service, write, due.request, due.body)
    return update(service, write, due.request, due.body)


def describe_change(field: str, before: object, after: object) -> str:
    """Return a change as an act's reason gives it, such as `Memory 2000 -> 2600`."""
    return f"{field} {_in_words(before)} -> {_in_words(after)}"


def _in_words(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def rehearse(service: Service, due: DueAct) -> tuple[DueAct, WriteReply | None]:
    """Return the act with the reply to its dry run. If that is refused, the act has the refusal as its obstacle."""
    try:
        return due, carry_out(service, due, dry_run=True)
    except (Invalid, Clash) as refusal:
        return refused(due, refusal), None


def refused(due: DueAct, refusal: Invalid | Clash) -> DueAct:
    """Return the act with a refusal as its obstacle. A clash is with another request, which may yet give way."""
    return replace(due, obstacle=str(refusal), obstacle_may_pass=isinstance(refusal, Clash))


def warnings_in(reply: WriteReply) -> list[Problem]:
    """Return the warnings of a reply."""
    return [Problem(row["field"], row["code"], row["message"]) for row in reply["warnings"]]
