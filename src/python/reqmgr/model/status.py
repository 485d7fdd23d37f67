"""This module lists ReqMgr2's statuses: the moves between them, and what each one says about a request.

Every group of statuses that the code asks about is read from the one table here.
"""

from collections import deque
from enum import Flag, auto
from typing import NamedTuple

from reqmgr.model.caller import Role


class Trait(Flag):
    """A trait is a fact that holds for every request in a status."""

    AWAITS_ASSIGNMENT = auto()  # It is not assigned, or it failed and can be assigned again.
    LIVE = auto()  # It is assigned, and new jobs may still start.
    WITH_AGENT = auto()  # An agent or a work queue has acquired it and not finished with it.
    FORCED = auto()  # It starts no new work, but what it has made is still merged.
    ENDING = auto()  # It was told to stop, and whoever runs it has not yet said that it has.
    COMPLETED = auto()  # Its agent has finished with it, and nobody has rejected it since.
    CLOSED = auto()  # Operators have accepted its output.
    ABORTED = auto()
    REJECTED = auto()
    ARCHIVED = auto()


class Status(NamedTuple):
    """This is one row of the table of statuses."""

    traits: Trait
    set_by: Role  # The least role that may move a request to this status.
    moves_to: tuple[str, ...]


# fmt: off
_TABLE = {
    "new":                 Status(Trait.AWAITS_ASSIGNMENT, Role.PPD, ("new", "assignment-approved", "rejected")),
    "assignment-approved": Status(Trait.AWAITS_ASSIGNMENT, Role.PPD, ("assigned", "rejected")),
    "assigned":            Status(Trait.LIVE, Role.OPS, ("staging", "aborted")),
    "staging":             Status(Trait.LIVE, Role.OPS, ("staged", "aborted")),
    "staged":              Status(Trait.LIVE, Role.OPS, ("acquired", "aborted", "failed")),
    "acquired":            Status(Trait.LIVE | Trait.WITH_AGENT, Role.ADMIN, ("running-open", "aborted", "failed")),
    "running-open":        Status(Trait.LIVE | Trait.WITH_AGENT, Role.ADMIN,
                                  ("running-closed", "force-complete", "aborted")),
    "running-closed":      Status(Trait.LIVE | Trait.WITH_AGENT, Role.ADMIN,
                                  ("force-complete", "completed", "aborted")),
    "force-complete":      Status(Trait.FORCED | Trait.ENDING | Trait.WITH_AGENT, Role.OPS, ("completed",)),
    "failed":              Status(Trait.AWAITS_ASSIGNMENT, Role.ADMIN, ("rejected", "assigned")),
    "completed":           Status(Trait.COMPLETED, Role.ADMIN, ("closed-out", "rejected")),
    "closed-out":          Status(Trait.COMPLETED | Trait.CLOSED, Role.OPS, ("announced", "rejected")),
    "announced":           Status(Trait.COMPLETED | Trait.CLOSED, Role.OPS, ("rejected", "normal-archived")),
    "aborted":             Status(Trait.ABORTED | Trait.ENDING, Role.PPD, ("aborted-completed",)),
    "aborted-completed":   Status(Trait.ABORTED, Role.ADMIN, ("aborted-archived",)),
    "rejected":            Status(Trait.REJECTED, Role.PPD, ("rejected-archived",)),
    "normal-archived":     Status(Trait.COMPLETED | Trait.CLOSED | Trait.ARCHIVED, Role.ADMIN, ("rejected-archived",)),
    "aborted-archived":    Status(Trait.ABORTED | Trait.ARCHIVED, Role.ADMIN, ()),
    "rejected-archived":   Status(Trait.REJECTED | Trait.ARCHIVED, Role.ADMIN, ()),
}
# fmt: on


def _having(traits: Trait) -> frozenset[str]:
    """Return the statuses that have any of these traits."""
    return frozenset(name for name, status in _TABLE.items() if status.traits & traits)


STATUSES = tuple(_TABLE)
TRANSITIONS = {name: status.moves_to for name, status in _TABLE.items()}

AWAITING_ASSIGNMENT = _having(Trait.AWAITS_ASSIGNMENT)
LIVE = _having(Trait.LIVE)
WITH_AGENT = _having(Trait.WITH_AGENT)
FORCED = _having(Trait.FORCED)
ENDING = _having(Trait.ENDING)
COMPLETED = _having(Trait.COMPLETED)
STARTED = WITH_AGENT | COMPLETED  # Its jobs are running or have run, so some may have failed.
CLOSED = _having(Trait.CLOSED)
ABORTED = _having(Trait.ABORTED)
REJECTED = _having(Trait.REJECTED)
CANCELLED = ABORTED | REJECTED
ARCHIVED = _having(Trait.ARCHIVED)
ACTIVE = tuple(name for name in STATUSES if name not in ARCHIVED)
UNDER_WAY = LIVE | ENDING  # These requests are assigned, and have not ended.
ACCEPTS_OUTPUT = CLOSED - ARCHIVED  # A move to one of these has to pass the close-out gate.
NOT_YET_STAGED = frozenset({"assigned", "staging"})
# The input of these requests must stay on disk: they may yet run, or be recovered.
KEEPING_INPUT = frozenset(ACTIVE) - CANCELLED - {"new", "announced"}

# Passing through these says that something went wrong, so a route to another status avoids them.
_DETOURS = ("failed", "force-complete")


def role_for_status(target: str) -> Role:
    """Return the least role that may move a request to this status."""
    return _TABLE[target].set_by


def cancelling_status(status: str) -> str | None:
    """Return "rejected" or "aborted", whichever this status allows, or None if it allows neither."""
    if status in CANCELLED:
        return None
    for target in TRANSITIONS[status]:
        if target in CANCELLED:
            return target
    return None


def route(start: str, goal: str) -> tuple[str, ...]:
    """Return the fewest legal moves that lead from `start` to `goal`, or none if there is no way."""
    paths: deque[tuple[str, ...]] = deque([(start,)])
    while paths:
        path = paths.popleft()
        for target in TRANSITIONS[path[-1]]:
            if target == goal:
                return (*path[1:], goal)
            if target not in path and target not in _DETOURS:
                paths.append((*path, target))
    return ()
