"""Which agent holds a request. A lease is a document beside the request, so renewing it rewrites nothing else.

A lease that has expired only makes the request claimable. It turns stale when another claim replaces it, so an agent
that was cut off for a while loses nothing unless its work has really been handed on.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import orjson

from reqmgr.model.problems import Clash, Problem
from reqmgr.model.status import WITH_AGENT
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holders import LEASE_KIND, acquisition_of
from reqmgr.store.interface import Document, Query


@dataclass(frozen=True, slots=True)
class Lease:
    id: str
    agent: str
    acquisition: str  # The id of the layer that made the request acquired.
    claimed: float
    expires: float
    earlier_agents: list[str]
    note: str | None = None


def parse_lease(document: Document) -> Lease:
    """Return the lease that a stored document holds."""
    return Lease(**orjson.loads(document.body))


def lease_of(service: Service, request: Request, draft: Draft | None = None) -> Lease | None:
    """Return the lease of the request's latest acquisition. With a draft, the commit depends on that lease."""
    document = (draft or service.store).document(LEASE_KIND, request.record.name)
    if document is None:
        return None
    lease = parse_lease(document)
    return lease if lease.acquisition == acquisition_of(request.record) else None


def put_lease(draft: Draft, name: str, lease: Lease) -> None:
    """Store a request's lease with the draft's commit."""
    draft.put(LEASE_KIND, name, orjson.dumps(lease))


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
    elif (lease := lease_of(service, request)) and not set(lease.earlier_agents).isdisjoint(agents):
        raise _stale(request, lease)


def extended(lease: Lease, seconds: float, note: str | None) -> Lease:
    return replace(lease, expires=time.time() + seconds, note=note or lease.note)


def shown_lease(service: Service, request: Request) -> dict[str, Any] | None:
    """What any reader may see, which leaves out the lease's id."""
    lease = lease_of(service, request)
    if lease is None:
        return None
    ended = request.spec.status not in WITH_AGENT
    return {
        "request": request.record.name,
        "agent": lease.agent,
        "claimed": lease.claimed,
        "expires": lease.expires,
        "expired": not ended and lease.expires <= time.time(),
        "ended": ended,
        "note": lease.note,
    }


def running_leases(service: Service) -> list[dict[str, Any]]:
    claimed = (
        name
        for name in service.store.find(Query({"status": sorted(WITH_AGENT)}))
        if service.store.document(LEASE_KIND, name)
    )
    return [shown for name in claimed if (shown := shown_lease(service, service.load(name)))]


def _stale(request: Request, lease: Lease | None) -> Clash:
    holder = f"the agent {lease.agent} has claimed it since" if lease else "no agent holds it"
    return Clash(Problem("lease", "stale-lease", f"this lease on {request.record.name} is stale: {holder}"))
