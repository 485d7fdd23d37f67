"""Moving a request and all of its resubmissions to a new status together."""

from collections.abc import Callable

from reqmgr.model.problems import Clash, Forbidden, Invalid, Problem
from reqmgr.model.status import CANCELLED, cancelling_status
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Outcome, Plan, Write
from reqmgr.service.reading.families import descendants
from reqmgr.service.requests.updates import plan_update


def decide_cascade(service: Service, write: Write, head: Plan, status_for: Callable[[str], str | None]) -> Outcome:
    """Move the resubmissions below a request that has moved, and say which could not."""
    plans, skipped, ownership = [head], [], Ownership(service.store)
    for member in descendants(service, head.after):
        request = service.load(member.name)
        status = status_for(request.spec.status)
        reason = f"it is {request.spec.status}, from where it cannot be rejected or aborted"
        try:
            if status:
                plan = plan_update(service, write, Plan.unchanged(request), {"RequestStatus": status})
                ownership.take(plan.stored, plan.after)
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


def decide_cancellation(service: Service, write: Write, request: Request) -> Outcome:
    """Reject or abort a request and its resubmissions, whichever each one's status allows."""
    head = Plan.unchanged(request)
    if status := cancelling_status(request.spec.status):
        head = plan_update(service, write, head, {"RequestStatus": status})
    elif request.spec.status not in CANCELLED:
        message = f"{request.record.name} is {request.spec.status}; it can be rejected once it has completed"
        raise Invalid(Problem("RequestStatus", "transition", message))
    outcome = decide_cascade(service, write, head, cancelling_status)
    if not status:
        outcome.beside["skipped"].insert(
            0, {"request": head.name, "status": request.spec.status, "reason": "it has ended"}
        )
    return outcome
