"""This module hands each ready request to one agent, and carries out what that agent then asks under its lease."""

import dataclasses
import heapq
import time
import uuid
from collections.abc import Iterator

from msgspec.structs import replace

from reqmgr.formats.search import Summary
from reqmgr.model.caller import CONTROLLER, Role
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.replies.agents import GrantedLease
from reqmgr.model.sites import SiteLists
from reqmgr.model.status import WITH_AGENT, route
from reqmgr.model.totals import input_totals
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.schemas.leases import AGENT_MOVES, ClaimBody, RenewalBody
from reqmgr.schemas.request import Arguments
from reqmgr.service.agents import leases
from reqmgr.service.agents.leases import Lease, Unrunnable
from reqmgr.service.core import holds
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holders import LEASE_KIND, Holder, acquisition_of, holder_of
from reqmgr.service.core.sightings import note_sighting
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.requests.kept_warnings import KeptWarning, Lasts, keep_warnings, kept_warnings
from reqmgr.service.requests.totals import totals_layer
from reqmgr.service.requests.updates import plan_update
from reqmgr.store.interface import Query

_PAGE = 100


def claim(service: Service, write: Write, body: ClaimBody) -> WriteReply:
    """Hand an agent the next request that it can run. The request's new status and its lease are stored together."""
    write.caller.require_team(body.team)
    passed_over: set[str] = set()
    chosen: list[str] = []

    def decide() -> Outcome:
        for name in _candidates(service, body):
            draft = Draft(service)
            request = service.find(name)
            if request is None or name in passed_over:
                continue
            earlier_lease = leases.lease_of(service, request, draft)
            if not _is_claimable(service, request, earlier_lease, body):
                continue
            plan = Plan.unchanged(request)
            if request.spec.status not in WITH_AGENT:
                plan = _move(service, write, plan, "acquired")
            lease = _new_lease(service, plan.after, body, earlier_lease)
            leases.put_lease(draft, name, _with_caller(lease, write))
            note_sighting(draft, body.team, body.agent, body.sites)
            chosen.append(name)
            return Outcome([_grant(service, plan.after, lease)], [plan], draft=draft)
        draft = Draft(service)
        note_sighting(draft, body.team, body.agent, body.sites)
        return Outcome([], draft=draft)

    while True:
        try:
            return _start_timers(service, transact(service, write, decide))
        except FamilyTooLarge as refusal:
            # This resubmission cannot be given its work, and must not stand in the way of the team's other requests.
            name = chosen.pop()
            passed_over.add(name)
            if not write.dry_run:
                _warn_of_passing_over(service, name, refusal)


def renew(service: Service, write: Write, name: str, body: RenewalBody) -> WriteReply:
    """Extend a lease or end it now. If asked, also record the request's input totals and move it on."""

    def decide() -> Outcome:
        draft = Draft(service)
        request = service.load(name)
        lease = leases.held_lease(service, request, body.lease, draft)
        write.check_revision(request)
        plan = Plan.unchanged(request)
        if body.totals:
            plan = _replace_totals(write, plan, body.totals)
        if body.status and body.status != request.spec.status:
            if request.spec.status not in AGENT_MOVES[body.status]:
                message = f"{name} is {request.spec.status}, from where an agent cannot move it to {body.status}"
                raise Invalid(Problem("status", "transition", message))
            plan = _move(service, write, plan, body.status)
        lease = _renewed_lease(service, plan.after, body, lease)
        leases.put_lease(draft, name, _with_caller(lease, write))
        note_sighting(draft, request.spec.value("Team"), lease.agent, lease.sites)
        return Outcome([_grant(service, plan.after, lease)], [plan], draft=draft)

    return _start_timers(service, transact(service, write, decide))


def _warn_of_passing_over(service: Service, name: str, refusal: FamilyTooLarge) -> None:
    """Keep with a request why claims pass it over. Agents claim all day, so this is stored only once."""
    warning = Problem("", "too-large", f"no agent can be given its work: {refusal}")

    def decide() -> Outcome:
        draft = Draft(service)
        request = service.load(name)
        if warning not in kept_warnings(service, request):
            keep_warnings(draft, request.record, [KeptWarning.of(warning, Lasts.WHILE_IT_AWAITS_AN_AGENT)])
        return Outcome([], draft=draft)

    transact(service, Write(CONTROLLER), decide)


def _candidates(service: Service, body: ClaimBody) -> Iterator[str]:
    """Yield the requests that seem claimable: highest priority first, and then the oldest."""
    ready = _ready_requests(service, body)
    expired = sorted(_requests_with_expired_leases(service, body), key=_place_in_queue)
    for summary in heapq.merge(ready, expired, key=_place_in_queue):
        yield summary.name


def _place_in_queue(summary: Summary) -> tuple[int, float]:
    return -summary.priority, summary.created


def _ready_requests(service: Service, body: ClaimBody) -> Iterator[Summary]:
    """Yield the team's ready requests in order. Most claims take one of the first few, so the pages start small."""
    keys = {"team": [body.team], "status": _ready_statuses(service)}
    offset = 0
    limit = _PAGE
    while True:
        names = service.store.find(
            Query(keys, sort="priority", descending=True, ties="created", offset=offset, limit=limit)
        )
        yield from sorted(service.store.summaries(_worth_a_look(service, names, body)), key=_place_in_queue)
        if len(names) < limit:
            return
        offset += limit
        limit *= 10


def _requests_with_expired_leases(service: Service, body: ClaimBody) -> Iterator[Summary]:
    store = service.store
    running = store.find(Query({"team": [body.team], "status": sorted(WITH_AGENT)}))
    expired = {}
    for document in store.documents_with_keys(LEASE_KIND, running):
        lease = leases.parse_lease(document)
        if leases.has_expired(service, document.key, lease):
            expired[document.key] = lease
    for summary in store.summaries(_worth_a_look(service, list(expired), body)):
        if not _found_unrunnable(body, expired[summary.name], summary.generation, summary.status):
            yield summary


def _worth_a_look(service: Service, names: list[str], body: ClaimBody) -> list[str]:
    """Leave out the requests that are held or are for other sites, as far as that shows without compiling them."""
    if not names:
        return []
    names = holds.without_held(service, names)
    held_sites = holds.held_sites(service)
    if not (body.sites or held_sites):
        return names
    return [name for name, lists in holds.site_lists(service, names) if _has_open_site(lists, body, held_sites)]


def _has_open_site(lists: SiteLists, body: ClaimBody, held_sites: list[str]) -> bool:
    """Return whether the agent could run a request at a site that its lists allow and that is not held."""
    if body.sites:
        return lists.allow_any(site for site in body.sites if site not in held_sites)
    return not lists.allow_only(held_sites)


def _found_unrunnable(body: ClaimBody, lease: Lease, generation: int, status: str) -> bool:
    """Return whether the claiming agent has released the request as unrunnable, with nothing changed since."""
    return any(
        each.agent == body.agent and each.setup == body.setup and each.stands_at(generation, status)
        for each in lease.unrunnable
    )


def _is_claimable(service: Service, request: Request, lease: Lease | None, body: ClaimBody) -> bool:
    """Return whether a candidate can really be claimed, since another write may have come after the search."""
    spec = request.spec
    if spec.value("Team") != body.team or holds.hold_on(service, spec):
        return False
    lists = SiteLists(spec.value("SiteWhitelist", ()), spec.value("SiteBlacklist", ()))
    if not _has_open_site(lists, body, holds.held_sites(service)):
        return False
    if spec.status not in WITH_AGENT:
        return spec.status in _ready_statuses(service) and holder_of(service, request.record) is not Holder.WORK_QUEUE
    if lease is None or not leases.has_expired(service, spec.name, lease):
        return False
    return not _found_unrunnable(body, lease, spec.generation, spec.status)


def _ready_statuses(service: Service) -> tuple[str, ...]:
    if service.settings.staging_service:
        return ("staged",)
    return ("assigned", "staging", "staged")


def _move(service: Service, write: Write, plan: Plan, goal: str) -> Plan:
    """Take the request to a status, by way of each one between."""
    # It is the lease that allows these moves. The role agent allows none by itself.
    lease_holder = dataclasses.replace(write.caller, role=Role.ADMIN)
    write = dataclasses.replace(write, caller=lease_holder)
    for status in route(plan.after.spec.status, goal):
        plan = plan_update(service, write, plan, {"RequestStatus": status})
    return plan


def _replace_totals(write: Write, plan: Plan, totals: dict[str, float]) -> Plan:
    request = plan.after
    arguments = Arguments()
    layer = totals_layer(write, plan.name, totals, arguments, replaces=True)
    if layer and not layer.values.items() <= input_totals(request.record).items():
        request = Request.of(request.record.with_layers(layer), request.resolver)
    return plan.then(request, arguments.warnings)


def _new_lease(service: Service, request: Request, body: ClaimBody, earlier: Lease | None) -> Lease:
    now = time.time()
    lease = Lease(
        id=uuid.uuid4().hex,
        agent=body.agent,
        acquisition=acquisition_of(request.record) or "",
        claimed=now,
        expires=now + service.settings.lease_s,
        earlier_agents=[],
        sites=body.sites,
        setup=body.setup,
        reports_every_task=body.reports_every_task,
    )
    if earlier is None:
        return lease
    return replace(
        lease,
        earlier_agents=sorted({*earlier.earlier_agents, earlier.agent} - {body.agent}),
        callers=earlier.callers,
        reports_every_task=body.reports_every_task and earlier.reports_every_task,
        unrunnable=tuple(each for each in earlier.unrunnable if each.agent != body.agent),
    )


def _renewed_lease(service: Service, request: Request, body: RenewalBody, lease: Lease) -> Lease:
    now = time.time()
    if body.unrunnable or body.note or body.status:
        lease = replace(lease, note=body.unrunnable or body.note)  # A request that moves on has outlived its note.
    if not (body.release or body.unrunnable):
        return replace(lease, expires=now + service.settings.lease_s, released=False)
    lease = replace(lease, expires=now, released=True)
    if not body.unrunnable:
        return lease
    entry = Unrunnable(
        agent=lease.agent,
        reason=body.unrunnable,
        since=now,
        setup=lease.setup,
        generation=request.spec.generation,
        status=request.spec.status,
    )
    of_other_agents = [each for each in lease.unrunnable if each.agent != lease.agent]
    return replace(lease, unrunnable=(*of_other_agents, entry))


def _with_caller(lease: Lease, write: Write) -> Lease:
    return replace(lease, callers=tuple(sorted({*lease.callers, write.caller.dn})))


def _grant(service: Service, request: Request, lease: Lease) -> GrantedLease:
    return GrantedLease(
        request=request.record.name,
        lease=lease.id,
        agent=lease.agent,
        expires=lease.expires,
        lease_s=service.settings.lease_s,
        status=request.spec.status,
        revision=request.record.revision,
    )


def _start_timers(service: Service, reply: WriteReply) -> WriteReply:
    """Start timing the lease that a write has stored, before the wall clock can be stepped, and return the reply."""
    for grant in reply["result"]:
        if document := service.store.document(LEASE_KIND, grant["request"]):
            leases.seconds_left(service, document.key, leases.parse_lease(document))
    return reply
