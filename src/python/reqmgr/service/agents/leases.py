"""A lease says which agent holds a request. It is a document beside the request, so renewing it rewrites nothing else.

A lease that has expired only makes the request claimable. It turns stale when another claim replaces it, so an agent
that was cut off for a while loses nothing unless its work has really been handed on.
"""

import time
from collections.abc import Collection

import msgspec
from msgspec import Struct

from reqmgr.formats.record_json import load_record
from reqmgr.formats.search import Summary
from reqmgr.model.problems import Clash, Problem
from reqmgr.model.replies.agents import LeaseRow, UnrunnableRow
from reqmgr.model.replies.holds import HoldRow
from reqmgr.model.spec import Spec
from reqmgr.model.status import WITH_AGENT
from reqmgr.service.core import holds
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holders import LEASE_KIND, acquisition_of
from reqmgr.service.ledger.hand_out import resubmitted_since_end
from reqmgr.store.interface import Document, Query

_GRACE_AFTER_START_S = 30
# A stored expiry that is further than this from the timed one was written before the wall clock was stepped.
_CLOCK_STEP_S = 2


class Unrunnable(Struct, frozen=True, kw_only=True):
    """This is an agent's word that it cannot run a request.

    It stands until the request or the agent's setup changes.
    """

    agent: str
    reason: str
    since: float
    setup: str | None
    generation: int
    status: str

    def stands_at(self, generation: int, status: str) -> bool:
        """Return whether a request with this generation and status is still the one that the agent could not run."""
        return generation == self.generation and status == self.status


class Lease(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A lease is the latest claim on a request."""

    id: str
    agent: str
    acquisition: str  # This is the id of the layer that made the request acquired.
    claimed: float
    expires: float
    earlier_agents: list[str]
    callers: tuple[str, ...] = ()  # These are the DNs that have claimed or renewed this lease or an earlier one.
    note: str | None = None
    released: bool = False
    sites: tuple[str, ...] = ()
    setup: str | None = None
    reports_every_task: bool = False  # Every holder so far has promised attempts for each task that ran jobs.
    unrunnable: tuple[Unrunnable, ...] = ()  # It has at most one entry for each agent, this holder or an earlier one.


def parse_lease(document: Document) -> Lease:
    """Return the lease that a stored document holds."""
    return msgspec.json.decode(document.body, type=Lease)


def lease_of(service: Service, request: Request, draft: Draft | None = None) -> Lease | None:
    """Return the lease of the request's latest acquisition. With a draft, the commit depends on that lease."""
    document = (draft or service.store).document(LEASE_KIND, request.record.name)
    if document is None:
        return None
    lease = parse_lease(document)
    return lease if lease.acquisition == acquisition_of(request.record) else None


def put_lease(draft: Draft, name: str, lease: Lease) -> None:
    """Store a request's lease with the draft's commit."""
    draft.put(LEASE_KIND, name, msgspec.json.encode(lease))


def held_lease(service: Service, request: Request, lease_id: str, draft: Draft | None = None) -> Lease:
    """Return the request's lease if it has this id, and otherwise refuse the caller's lease as stale."""
    lease = lease_of(service, request, draft)
    if lease is None or lease.id != lease_id:
        raise _stale(request, lease)
    return lease


def check_report(service: Service, request: Request, lease_id: str | None, agents: Collection[str]) -> None:
    """Refuse attempts sent under a stale lease. Where no lease is named, the agents' names stand for theirs."""
    if lease_id is not None:
        held_lease(service, request, lease_id)
        if heir := resubmitted_since_end(service, request):
            message = f"this lease on {request.record.name} is stale: it has ended, and {heir} was given its work"
            raise Clash(Problem("lease", "stale-lease", message))
        return
    lease = lease_of(service, request)
    if lease and not set(lease.earlier_agents).isdisjoint(agents):
        raise _stale(request, lease)


def seconds_left(service: Service, name: str, lease: Lease) -> float:
    """Return how long the lease on a request has left, which is negative once it has expired."""
    left_s = service.timers.seconds_left(LEASE_KIND, name, lease.expires, service.settings.lease_s)
    if lease.released:
        return min(left_s, 0)
    return left_s


def has_expired(service: Service, name: str, lease: Lease) -> bool:
    """Return whether the lease has been released, or has run out and its holder has had the chance to renew it."""
    if lease.released:
        return True
    # Nobody could renew while the server was down, so for a while after its start the holders keep their requests.
    is_starting = service.timers.uptime_s < min(service.settings.lease_s, _GRACE_AFTER_START_S)
    return seconds_left(service, name, lease) <= 0 and not is_starting


def shown_lease(service: Service, request: Request) -> LeaseRow | None:
    """Return what any reader may see of a request's lease, which leaves out the lease's id."""
    lease = lease_of(service, request)
    if lease is None:
        return None
    return _row(service, request.spec, lease, holds.hold_on(service, request.spec), holds.held_sites(service))


def running_leases(service: Service) -> list[LeaseRow]:
    """Return the lease of every request that an agent has claimed and not finished. No request is compiled."""
    store = service.store
    statuses = sorted(WITH_AGENT)
    running = store.find(Query({"status": statuses}))
    leases = {document.key: parse_lease(document) for document in store.documents_with_keys(LEASE_KIND, running)}
    held = {name: hold for name, hold in holds.held_requests(service, statuses).items() if hold["kind"] != "site"}
    held_sites = holds.held_sites(service)
    rows = []
    for summary in store.summaries([name for name in running if name in leases]):
        lease = leases[summary.name]
        stored = store.record(summary.name)
        if stored and lease.acquisition == acquisition_of(load_record(stored)):
            rows.append(_row(service, summary, lease, held.get(summary.name), held_sites))
    return rows


def _row(
    service: Service, request: Spec | Summary, lease: Lease, hold: HoldRow | None, held_sites: list[str]
) -> LeaseRow:
    has_ended = request.status not in WITH_AGENT
    left_s = seconds_left(service, request.name, lease)
    expires = time.time() + left_s
    if abs(expires - lease.expires) < _CLOCK_STEP_S:
        expires = lease.expires
    standing = [each for each in lease.unrunnable if each.stands_at(request.generation, request.status)]
    return LeaseRow(
        request=request.name,
        agent=lease.agent,
        claimed=lease.claimed,
        expires=expires,
        expired=not has_ended and left_s <= 0,
        released=lease.released,
        ended=has_ended,
        note=lease.note,
        unrunnable=[UnrunnableRow(agent=each.agent, reason=each.reason, since=each.since) for each in standing],
        hold=hold["reason"] if hold else None,
        held_sites=held_sites,
    )


def _stale(request: Request, lease: Lease | None) -> Clash:
    holder = f"the agent {lease.agent} has claimed it since" if lease else "no agent holds it"
    return Clash(Problem("lease", "stale-lease", f"this lease on {request.record.name} is stale: {holder}"))
