"""Handing each ready request to one agent, and what that agent may then do under its lease."""

import time
import uuid
from typing import Any

from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.status import WITH_AGENT, route
from reqmgr.service.agents import leases
from reqmgr.service.agents.leases import Lease
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holders import LEASE_KIND, acquisition_of
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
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


def claim(service: Service, write: Write, team: str, agent: str) -> WriteReply:
    """Hand the team's next request to an agent. Its new status and its lease are stored together."""

    def decide() -> Outcome:
        for name in _candidates(service, team):
            draft = Draft(service)
            request = service.load(name)
            earlier_lease = leases.lease_of(service, request, draft)
            if not _is_claimable(service, request, earlier_lease, team):
                continue
            plan = Plan.unchanged(request)
            if request.spec.status not in WITH_AGENT:
                plan = _moved(service, write, plan, "acquired")
            lease = _new_lease(service, plan.after, agent, earlier_lease)
            leases.put_lease(draft, name, lease)
            return Outcome([_grant(service, plan.after, lease)], [plan], draft=draft)
        return Outcome([])

    return transact(service, write, decide)


def renew(
    service: Service, write: Write, name: str, lease_id: str, *, status: str | None, note: str | None, release: bool
) -> WriteReply:
    """Extend a lease, or end it now, and move the request on if asked."""

    def decide() -> Outcome:
        draft = Draft(service)
        request = service.load(name)
        lease = leases.held_lease(service, request, lease_id, draft)
        write.check_revision(request)
        plan = Plan.unchanged(request)
        if status and status != request.spec.status:
            if request.spec.status not in MOVES[status]:
                message = f"{name} is {request.spec.status}, from where an agent cannot move it to {status}"
                raise Invalid(Problem("status", "transition", message))
            plan = _moved(service, write, plan, status)
        lease = leases.extended(lease, 0 if release else service.settings.lease_s, note)
        leases.put_lease(draft, name, lease)
        return Outcome([_grant(service, plan.after, lease)], [plan], draft=draft)

    return transact(service, write, decide)


def _candidates(service: Service, team: str) -> list[str]:
    """Return the requests that are ready or whose lease has expired: highest priority first, and then the oldest."""
    store = service.store
    ready = {"team": [team], "status": _ready_statuses(service)}
    waiting = store.find(Query(ready, sort="priority", descending=True, ties="created", limit=100))
    running = store.find(Query({"team": [team], "status": sorted(WITH_AGENT)}))
    stored_leases = store.documents_with_keys(LEASE_KIND, running)
    expired = [document.key for document in stored_leases if _has_expired(service, leases.parse_lease(document))]
    summaries = sorted(store.summaries([*waiting, *expired]), key=lambda each: (-each.priority, each.created))
    return [summary.name for summary in summaries]


def _is_claimable(service: Service, request: Request, lease: Lease | None, team: str) -> bool:
    """Return whether a candidate can still be claimed, since another write may have come after the search."""
    if request.spec.value("Team") != team:
        return False
    if request.spec.status in WITH_AGENT:
        return lease is not None and _has_expired(service, lease)
    return request.spec.status in _ready_statuses(service)


def _ready_statuses(service: Service) -> tuple[str, ...]:
    return ("staged",) if service.settings.staging_service else ("assigned", "staging", "staged")


def _has_expired(service: Service, lease: Lease) -> bool:
    if lease.expires < service.started:
        # Nobody could renew while the server was down, so the holder gets the first turn.
        return time.time() >= service.started + min(service.settings.lease_s, _GRACE_AFTER_START_S)
    return time.time() >= lease.expires


def _moved(service: Service, write: Write, plan: Plan, goal: str) -> Plan:
    for status in route(plan.after.spec.status, goal):
        plan = plan_update(service, write, plan, {"RequestStatus": status})
    return plan


def _new_lease(service: Service, request: Request, agent: str, before: Lease | None) -> Lease:
    earlier = {*before.earlier_agents, before.agent} - {agent} if before else set()
    now, acquisition = time.time(), acquisition_of(request.record) or ""
    return Lease(uuid.uuid4().hex, agent, acquisition, now, now + service.settings.lease_s, sorted(earlier))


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
