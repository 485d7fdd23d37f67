"""These are the bodies that agents send to claim a request and to keep it."""

from dataclasses import dataclass
from typing import Any

from reqmgr.model import names
from reqmgr.model.parameters import STATISTICS
from reqmgr.model.status import WITH_AGENT
from reqmgr.schemas.calls import Choice, Flag, Line, ListOf, Name, Number, Object, Whole

# An agent may move its request to each of these statuses, from the ones listed.
AGENT_MOVES = {
    "running-open": ("acquired",),
    "running-closed": ("acquired", "running-open"),
    "completed": tuple(sorted(WITH_AGENT)),
    "failed": ("acquired",),
    "aborted-completed": ("aborted",),
}
LONGEST_NOTE = 1000
_TOTALS = {name: Number() if name == "input_events" else Whole() for name in STATISTICS}

CLAIM = Object(
    {
        "team": Line("The team whose requests the agent runs.", required=True),
        "agent": Line("The agent's name.", required=True),
        "sites": ListOf(
            Name(names.SITE), "The request must be able to run at one of these sites, if any.", most=1000, or_one=True
        ),
        "setup": Line("Any text. When it changes, the agent is again given the requests that it found unrunnable."),
        "reports_every_task": Flag("The agent reports attempts for every task, so a task without any has run nothing."),
    }
)
RENEWAL = Object(
    {
        "lease": Line("The id that the claim gave.", required=True),
        "status": Choice(AGENT_MOVES, "The status to move the request to."),
        "note": Line("Why, for people to read.", longest=LONGEST_NOTE),
        "release": Flag("End the lease, so that any agent may claim the request now."),
        "unrunnable": Line(
            "Why this agent cannot run the request. It is released, and kept from this agent until something changes.",
            longest=LONGEST_NOTE,
        ),
        "totals": Object(_TOTALS, "The size of the input, in place of earlier totals."),
    }
)


@dataclass(frozen=True, slots=True)
class ClaimBody:
    """These are the members of `CLAIM`, with their types."""

    team: str
    agent: str
    sites: tuple[str, ...] = ()
    setup: str | None = None
    reports_every_task: bool = False

    @classmethod
    def of(cls, members: dict[str, Any]) -> "ClaimBody":
        """Return the body whose members `CLAIM` has read."""
        sites = tuple(sorted(set(members.get("sites", ()))))
        return cls(**{**members, "sites": sites})


@dataclass(frozen=True, slots=True)
class RenewalBody:
    """These are the members of `RENEWAL`, with their types."""

    lease: str
    status: str | None = None
    note: str | None = None
    release: bool = False
    unrunnable: str | None = None
    totals: dict[str, float] | None = None
