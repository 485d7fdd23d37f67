"""A caller is offered those moves between statuses that both the status and their role allow."""

from dataclasses import dataclass

from reqmgr.model.caller import Caller
from reqmgr.model.status import CANCELLED, TRANSITIONS, cancelling_status, role_for_status


@dataclass(frozen=True, slots=True)
class Move:
    """This is a move to a status, with the words for its button and for the notice that follows it."""

    status: str
    verb: str
    done: str

    @property
    def cancels(self) -> bool:
        """Return whether the move rejects or aborts the request."""
        return self.status in CANCELLED


# People make these moves. Agents and services make the others.
MOVES = {
    move.status: move
    for move in (
        Move("assignment-approved", "Approve", "Approved."),
        Move("assigned", "Assign", "Assigned."),
        Move("force-complete", "Force complete", "Told to complete."),
        Move("closed-out", "Close out", "Closed out."),
        Move("announced", "Announce", "Announced."),
        Move("rejected", "Reject", "Rejected."),
        Move("aborted", "Abort", "Aborted."),
    )
}


def move_to(caller: Caller, status: str) -> Move | None:
    """Return the move to a status, or None if people do not make it or the caller's role does not allow it."""
    if caller.role < role_for_status(status):
        return None
    return MOVES.get(status)


def moves(caller: Caller, status: str) -> list[Move]:
    """Return the moves that the caller can make from a status. The one that ends the request comes last."""
    targets = sorted(TRANSITIONS[status], key=lambda target: target == cancelling_status(status))
    return [move for target in targets if (move := move_to(caller, target))]
