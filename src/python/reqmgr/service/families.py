"""A request's resubmissions and clones, and moves that take in a whole family."""

from collections.abc import Callable
from typing import Any

from reqmgr.formats.search import Summary
from reqmgr.model.problems import Clash, Forbidden, Invalid, Problem
from reqmgr.model.status import CANCELLED, cancelling_status
from reqmgr.service.context import Request, Service
from reqmgr.service.ownership import Ledger
from reqmgr.service.updates import plan_update
from reqmgr.service.writes import Outcome, Plan, Write
from reqmgr.store.interface import Query


def descendants(service: Service, request: Request) -> list[Summary]:
    """Its resubmissions to any depth, each after its parent."""
    children: dict[str | None, list[Summary]] = {}
    for member in service.store.summaries(service.store.find(Query({"family": [request.record.root]}))):
        children.setdefault(member.parent, []).append(member)
    found = list(children.get(request.record.name, ()))
    for member in found:
        found += children.get(member.name, ())
    return found


def family(service: Service, name: str) -> list[dict[str, Any]]:
    """Every request related by resubmission or cloning, each after the one that it came from."""
    oldest = service.load(name)
    while source := service.find(oldest.record.parent or oldest.record.cloned_from or ""):
        oldest = source
    members: dict[str, dict[str, Any]] = {}
    waiting = [(oldest.record.name, 0)]
    while waiting:
        member, depth = waiting.pop()
        if member in members or not (request := service.find(member)):
            continue
        members[member] = _member(request, depth)
        # The clone of a resubmission stands under the parent that they share.
        resubmissions = service.store.find(Query({"parent": [member]}))
        clones = [] if request.spec.recovery else service.store.find(Query({"cloned_from": [member]}))
        waiting += ((child, depth + 1) for child in reversed([*resubmissions, *clones]))
    return list(members.values())


def _member(request: Request, depth: int) -> dict[str, Any]:
    record, spec = request.record, request.spec
    return {
        "request": record.name,
        "status": spec.status,
        "relation": "resubmission" if spec.recovery else "clone" if record.cloned_from else "original",
        "parent": record.parent,
        "cloned_from": record.cloned_from,
        "task": spec.top.name if spec.recovery else None,
        "depth": depth,
    }


def orphans(service: Service) -> list[str]:
    """Completed resubmissions whose parent has moved on or ended, so that no cascade will close them."""
    store = service.store
    completed = store.summaries(store.find(Query({"request_type": ["Resubmission"], "status": ["completed"]})))
    parents = store.summaries(list({summary.parent for summary in completed if summary.parent}))
    still_open = {parent.name for parent in parents if parent.status in _NOT_CLOSED}
    return [summary.name for summary in completed if summary.parent not in still_open]


_NOT_CLOSED = ("acquired", "running-open", "running-closed", "force-complete", "completed")


def cascade(service: Service, write: Write, head: Plan, status_for: Callable[[str], str | None]) -> Outcome:
    """Move the resubmissions below a request that has moved, and say which could not."""
    plans, skipped, ledger = [head], [], Ledger(service.store)
    for member in descendants(service, head.after):
        request = service.load(member.name)
        status = status_for(request.spec.status)
        reason = f"it is {request.spec.status}, from where it cannot be rejected or aborted"
        try:
            if status:
                plan = plan_update(service, write, Plan.unchanged(request), {"RequestStatus": status})
                ledger.take(plan.stored, plan.after)
                plans.append(plan)
                continue
        except (Invalid, Clash, Forbidden) as refusal:
            reason = "; ".join(problem.message for problem in refusal.problems)
        skipped.append({"request": member.name, "status": request.spec.status, "reason": reason})
    moves = [
        (plan.name, plan.stored.spec.status, plan.after.spec.status)
        for plan in plans
        if plan.stored and plan.after is not plan.stored
    ]
    moved = [{"request": name, "from": old, "to": new} for name, old, new in moves]
    return Outcome([{head.name: "OK"}], plans, {"moved": moved, "skipped": skipped})


def cancellation(service: Service, write: Write, request: Request) -> Outcome:
    """Reject or abort a request and its resubmissions, whichever each one's status allows."""
    head = Plan.unchanged(request)
    if status := cancelling_status(request.spec.status):
        head = plan_update(service, write, head, {"RequestStatus": status})
    elif request.spec.status not in CANCELLED:
        message = f"{request.record.name} is {request.spec.status}; it can be rejected once it has completed"
        raise Invalid(Problem("RequestStatus", "transition", message))
    outcome = cascade(service, write, head, cancelling_status)
    if not status:
        outcome.beside["skipped"].insert(
            0, {"request": head.name, "status": request.spec.status, "reason": "it has ended"}
        )
    return outcome
