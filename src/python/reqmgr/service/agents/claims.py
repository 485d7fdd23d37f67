"""Handing each ready request to one agent, and what that agent may then do under its lease."""

import time
import uuid
from collections.abc import Iterator
from typing import Any

from cachetools import LRUCache

from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.status import WITH_AGENT, route
from reqmgr.service.agents import leases
from reqmgr.service.agents.leases import Lease
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.holders import acquisition_of
from reqmgr.service.core.writes import Outcome, Plan, Write, transact
from reqmgr.service.requests.updates import plan_update
from reqmgr.store.interface import Query

# Where an agent may take its request, and from which statuses.
MOVES = {
    "running-open": ("acquired",),
    "running-closed": ("acquired", "running-open"),
    "completed": sorted(WITH_AGENT),
    "failed": ("acquired",),
    "aborted-completed": ("aborted",),
}
_GRACE_AFTER_START_S = 30


class _Expiries:
    """When each running request's lease is next worth reading, so that a claim does not read them all."""

    def __init__(self, service: Service) -> None:
        self.not_before: LRUCache[str, float] = LRUCache(100_000)
        self.started = time.time()
        # Nobody could renew while the server was down, so holders get the first turn.
        self.grace_ends = self.started + min(service.settings.lease_s, _GRACE_AFTER_START_S)

    def has_expired(self, service: Service, name: str) -> bool:
        now = time.time()
        if now < self.not_before.get(name, 0):
            return False
        lease = leases.stored_lease(service, name)
        if lease is None:
            self.not_before[name] = now + service.settings.lease_s
            return False
        self.not_before[name] = self.grace_ends if lease.expires < self.started else lease.expires
        return self.not_before[name] <= now


def claim(service: Service, write: Write, team: str, agent: str) -> dict[str, Any]:
    def decide() -> Outcome:
        request = next(_claimable(service, team), None)
        if request is None:
            return Outcome([], [])
        plan = Plan.unchanged(request)
        if request.spec.status not in WITH_AGENT:
            plan = _moved(service, write, plan, "acquired")
        lease = _new_lease(service, plan.after, agent)
        _keep(service, write, plan.name, lease)
        return Outcome([_grant(service, plan.after, lease)], [plan])

    with service.write_lock:
        return transact(service, write, decide)


def renew(
    service: Service, write: Write, name: str, lease_id: str, *, status: str | None, note: str | None, release: bool
) -> dict[str, Any]:
    """Extend a lease, or end it now, and move the request on if asked."""

    def decide() -> Outcome:
        request = service.load(name)
        lease = leases.held_lease(service, request, lease_id)
        write.check_revision(request)
        plan = Plan.unchanged(request)
        if status and status != request.spec.status:
            if request.spec.status not in MOVES[status]:
                message = f"{name} is {request.spec.status}, from where an agent cannot move it to {status}"
                raise Invalid(Problem("status", "transition", message))
            plan = _moved(service, write, plan, status)
        lease = leases.extended(lease, 0 if release else service.settings.lease_s, note)
        _keep(service, write, name, lease)
        return Outcome([_grant(service, plan.after, lease)], [plan])

    with service.write_lock:
        return transact(service, write, decide)


def _claimable(service: Service, team: str) -> Iterator[Request]:
    """Highest priority first, and among equals the oldest."""
    store, expiries = service.store, service.part(_Expiries)
    ready = ("staged",) if service.settings.staging_service else ("assigned", "staging", "staged")
    waiting = store.find(Query({"team": [team], "status": ready}, sort="priority", descending=True, limit=100))
    running = store.find(Query({"team": [team], "status": sorted(WITH_AGENT)}))
    expired = [name for name in running if expiries.has_expired(service, name)]
    for summary in sorted(store.summaries([*waiting, *expired]), key=lambda each: (-each.priority, each.created)):
        request = service.load(summary.name)
        if request.spec.status in ready or (request.spec.status in WITH_AGENT and leases.lease_of(service, request)):
            yield request


def _moved(service: Service, write: Write, plan: Plan, goal: str) -> Plan:
    for status in route(plan.after.spec.status, goal):
        plan = plan_update(service, write, plan, {"RequestStatus": status})
    return plan


def _new_lease(service: Service, request: Request, agent: str) -> Lease:
    before = leases.lease_of(service, request)
    earlier = {*before.earlier_agents, before.agent} - {agent} if before else set()
    now, acquisition = time.time(), acquisition_of(request.record) or ""
    return Lease(uuid.uuid4().hex, agent, acquisition, now, now + service.settings.lease_s, sorted(earlier))


def _keep(service: Service, write: Write, name: str, lease: Lease) -> None:
    if not write.dry_run:
        leases.store_lease(service, name, lease)
        service.part(_Expiries).not_before[name] = lease.expires


def _grant(service: Service, request: Request, lease: Lease) -> dict[str, Any]:
    return {
        "request": request.record.name,
        "lease": lease.id,
        "agent": lease.agent,
        "expires": lease.expires,
        "lease_s": service.settings.lease_s,
        "status": request.spec.status,
        "revision": request.record.revision,
    }
