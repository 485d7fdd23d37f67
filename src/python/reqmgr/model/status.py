"""ReqMgr2's statuses and the moves between them."""

from collections import deque

TRANSITIONS: dict[str, tuple[str, ...]] = {
    "new": ("new", "assignment-approved", "rejected"),
    "assignment-approved": ("assigned", "rejected"),
    "assigned": ("staging", "aborted"),
    "staging": ("staged", "aborted"),
    "staged": ("acquired", "aborted", "failed"),
    "acquired": ("running-open", "aborted", "failed"),
    "running-open": ("running-closed", "force-complete", "aborted"),
    "running-closed": ("force-complete", "completed", "aborted"),
    "force-complete": ("completed",),
    "failed": ("rejected", "assigned"),
    "completed": ("closed-out", "rejected"),
    "closed-out": ("announced", "rejected"),
    "announced": ("rejected", "normal-archived"),
    "aborted": ("aborted-completed",),
    "aborted-completed": ("aborted-archived",),
    "rejected": ("rejected-archived",),
    "normal-archived": ("rejected-archived",),
    "aborted-archived": (),
    "rejected-archived": (),
}
STATUSES = tuple(TRANSITIONS)
ACTIVE = tuple(status for status in STATUSES if not status.endswith("-archived"))
AWAITING_ASSIGNMENT = frozenset({"new", "assignment-approved", "failed"})
LIVE = frozenset({"assigned", "staging", "staged", "acquired", "running-open", "running-closed"})
CANCELLED = frozenset({"aborted", "aborted-completed", "aborted-archived", "rejected", "rejected-archived"})


def cancelling_status(status: str) -> str | None:
    """The move that ends a request from here, if there is one."""
    if status in CANCELLED:
        return None
    return next((target for target in TRANSITIONS[status] if target in CANCELLED), None)


def route(start: str, goal: str) -> tuple[str, ...]:
    """The fewest legal moves that end at `goal` without failing or forcing anything on the way; empty if none do."""
    paths: deque[tuple[str, ...]] = deque([(start,)])
    while paths:
        path = paths.popleft()
        for target in TRANSITIONS[path[-1]]:
            if target == goal:
                return (*path[1:], goal)
            if target not in (*path, "failed", "force-complete"):
                paths.append((*path, target))
    return ()
