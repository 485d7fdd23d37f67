"""What a caller is offered: only what both the status and their role allow."""

from dataclasses import dataclass

from reqmgr.model.caller import Caller
from reqmgr.model.status import CANCELLED, TRANSITIONS, cancelling_status, role_for_status

# The moves that people make. Agents and services make the others.
_VERBS = {
    "assignment-approved": ("Approve", "Approved."),
    "assigned": ("Assign", "Assigned."),
    "force-complete": ("Force complete", "Told to complete."),
    "closed-out": ("Close out", "Closed out."),
    "announced": ("Announce", "Announced."),
    "rejected": ("Reject", "Rejected."),
    "aborted": ("Abort", "Aborted."),
}


@dataclass(frozen=True, slots=True)
class Move:
    status: str
    verb: str
    done: str
    cancels: bool = False


def move_to(caller: Caller, status: str) -> Move | None:
    if caller.role < role_for_status(status):
        return None
    return Move(status, *_VERBS[status], cancels=status in CANCELLED)


def moves(caller: Caller, status: str) -> list[Move]:
    """Those that carry the request on come before the one that ends it."""
    targets = sorted(TRANSITIONS[status], key=lambda target: target == cancelling_status(status))
    return [move for target in targets if target in _VERBS and (move := move_to(caller, target))]
