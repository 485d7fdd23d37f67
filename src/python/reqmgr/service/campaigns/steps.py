"""This module carries out a policy's steps, through the same use cases that a person calls."""

from dataclasses import replace

from reqmgr.model.caller import CONTROLLER
from reqmgr.model.policy import Act
from reqmgr.model.problems import Clash, Invalid, Problem
from reqmgr.service.core.context import Service
from reqmgr.service.core.outlooks import Step
from reqmgr.service.core.writes import Write, WriteReply
from reqmgr.service.recovery.recovering import recover
from reqmgr.service.requests.use_cases import update


def carry_out(service: Service, step: Step, *, dry_run: bool = False, if_match: int | None = None) -> WriteReply:
    """Make a step's call under the controller's name, with its reason for the history."""
    write = Write(CONTROLLER, dry_run=dry_run, if_match=if_match, exact=True, reason=step.reason)
    if step.act is Act.RECOVER:
        return recover(service, write, step.request, step.body)
    return update(service, write, step.request, step.body)


def describe_change(field: str, before: object, after: object) -> str:
    """Return a change as a step's reason gives it, such as `Memory 2000 -> 2600`."""
    return f"{field} {_in_words(before)} -> {_in_words(after)}"


def _in_words(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def rehearse(service: Service, step: Step) -> tuple[Step, WriteReply | None]:
    """Return the step with the reply to its dry run. If that is refused, the step has the refusal as its obstacle."""
    try:
        return step, carry_out(service, step, dry_run=True)
    except (Invalid, Clash) as refusal:
        return refused(step, refusal), None


def refused(step: Step, refusal: Invalid | Clash) -> Step:
    """Return the step with a refusal as its obstacle. A clash is with another request, which may yet give way."""
    return replace(step, obstacle=str(refusal), obstacle_may_pass=isinstance(refusal, Clash))


def warnings_in(reply: WriteReply) -> list[Problem]:
    """Return the warnings of a reply."""
    return [Problem(row["field"], row["code"], row["message"]) for row in reply["warnings"]]
