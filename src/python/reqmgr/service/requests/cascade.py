"""This module moves a request and all of its resubmissions to a new status together."""

from collections.abc import Callable
from typing import Any

from reqmgr.model.problems import Clash, Forbidden, Invalid, Problem
from reqmgr.model.replies.writes import Move, Skipped
from reqmgr.model.status import CANCELLED, cancelling_status
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Outcome, Plan, Write
from reqmgr.service.reading.families import descendants
from reqmgr.service.requests.updates import plan_update

Body = dict[str, Any]


def decide_cascade(service: Service, write: Write, head: Plan, body_for: Callable[[str], Body | None]) -> Outcome:
    """Update the resubmissions below a request that has moved, each by its status, and say which could not be."""
    draft = Draft(service)
    draft.family(head.after.record.root)  # A resubmission that is made meanwhile must not be left out.
    ownership = Ownership(service.store)
    plans = [head]
    skipped = []
    for member in descendants(service, head.after):
        request = draft.load(member.name)
        body = body_for(request.spec.status)
        if body is None:
            reason = f"it is {request.spec.status}, from where it cannot be rejected or aborted"
            skipped.append(_skipped_row(request, reason))
            continue
        try:
            plan = plan_update(service, write, Plan.unchanged(request), body)
            ownership.take(plan.stored, plan.after)
        except (Invalid, Clash, Forbidden) as refusal:
            skipped.append(_skipped_row(request, "; ".join(problem.message for problem in refusal.problems)))
        else:
            plans.append(plan)
    moved: list[Move] = [
        {"request": plan.name, "from": plan.stored.spec.status, "to": plan.after.spec.status}
        for plan in plans
        if plan.stored and plan.after is not plan.stored
    ]
    skipped_names = [row["request"] for row in skipped]
    return Outcome([{head.name: "OK"}], plans, {"moved": moved, "skipped": skipped}, draft=draft, binds=skipped_names)


def decide_cancellation(service: Service, write: Write, request: Request) -> Outcome:
    """Reject or abort a request and its resubmissions, whichever each one's status allows."""
    head = Plan.unchanged(request)
    if status := cancelling_status(request.spec.status):
        head = plan_update(service, write, head, {"RequestStatus": status})
    elif request.spec.status not in CANCELLED:
        message = f"{request.record.name} is {request.spec.status}; it can be rejected once it has completed"
        raise Invalid(Problem("RequestStatus", "transition", message))
    outcome = decide_cascade(service, write, head, _cancelling_body)
    if not status:
        outcome.extra_keys["skipped"].insert(0, _skipped_row(request, "it has ended"))
    return outcome


def _skipped_row(request: Request, reason: str) -> Skipped:
    return {"request": request.record.name, "status": request.spec.status, "reason": reason}


def _cancelling_body(status: str) -> Body | None:
    target = cancelling_status(status)
    return {"RequestStatus": target} if target else None
