"""These are the replies about claims and leases, and the totals that a renewal may send."""

from typing import TypedDict


class InputTotals(TypedDict, total=False):
    """This is the size of a request's input, by the names of WMCore's statistics."""

    total_jobs: int
    input_events: int
    input_lumis: int
    input_num_files: int


class GrantedLease(TypedDict):
    """This is what an agent is told when it claims a request or renews its lease. The lease lasts `lease_s` seconds."""

    request: str
    lease: str
    agent: str
    expires: float
    lease_s: float
    status: str
    revision: int


class UnrunnableRow(TypedDict):
    """This says why an agent has released a request that it could not run."""

    agent: str
    reason: str
    since: float


class LeaseRow(TypedDict):
    """This is a lease as anyone may see it, without its id."""

    request: str
    agent: str
    claimed: float
    expires: float
    expired: bool
    released: bool
    ended: bool
    note: str | None
    unrunnable: list[UnrunnableRow]
    hold: str | None  # While the request is held, this gives the reason, and its agent starts no job of it.
    held_sites: list[str]  # No job may start at these.
