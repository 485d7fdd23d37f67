"""One update for many requests, with a result for each."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from reqmgr.model.problems import Clash, Forbidden, Invalid, NotFound, Problem, refuse
from reqmgr.model.request_types import ORIGINAL_TYPES
from reqmgr.schemas.bodies import MOST_IN_BULK, BulkUpdate
from reqmgr.service.core.context import Service
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.reading.queries import query_of
from reqmgr.service.requests.updates import plan_update, read_update, target_status

_BATCH = 50  # Bounds the memory of one transaction, and how long it keeps other writers waiting.


def bulk_update(service: Service, write: Write, body: BulkUpdate) -> WriteReply:
    """Apply `set` to the `names`, or to what the `query` finds, highest priority first."""
    if write.if_match is not None:
        raise Invalid(Problem("If-Match", "invalid", "a revision belongs to one request, so a bulk update takes none"))
    fields = body["set"]
    _refuse_what_fits_no_type(fields)
    # With a receipt of its own, so that a repeated call gets the same requests though they no longer match.
    names = transact(service, _part(write, "names"), lambda: Outcome(_names(service, body), []))["result"]
    reply = WriteReply(result=[], warnings=[], changes=[])
    rehearsal = Ownership(service.store) if write.dry_run else None
    for start in range(0, len(names), _BATCH):
        decide = partial(_decide, service, write, names[start : start + _BATCH], fields, rehearsal)
        with nullcontext() if write.dry_run else service.write_lock:
            part = transact(service, _part(write, str(start)), decide)
        reply["result"] += part["result"]
        reply["warnings"] += part["warnings"]
        reply["changes"] += part["changes"]
    return reply


def _part(write: Write, label: str) -> Write:
    return replace(write, idempotency_key=write.idempotency_key and f"{write.idempotency_key}\n{label}")


def _refuse_what_fits_no_type(fields: dict[str, Any]) -> None:
    """Refuse a field that is wrong for every type of request once, rather than for each request."""
    target_status(fields)
    by_type = [read_update(fields, request_type).problems for request_type in ORIGINAL_TYPES]
    wrong_for_all = set.intersection(*({problem.field for problem in problems} for problems in by_type))
    refuse(problem for problem in by_type[0] if problem.field in wrong_for_all)


def _names(service: Service, body: BulkUpdate) -> list[str]:
    if "names" in body:
        return list(dict.fromkeys(body["names"]))
    names = service.store.find(query_of(body["query"], "-priority", limit=MOST_IN_BULK + 1))
    if len(names) > MOST_IN_BULK:
        raise Invalid(Problem("names", "too-many", f"one call can change at most {MOST_IN_BULK} requests"))
    return names


def _decide(
    service: Service, write: Write, names: list[str], fields: dict[str, Any], rehearsal: Ownership | None
) -> Outcome:
    ownership = rehearsal or Ownership(service.store)
    plans = []
    rows = []
    for name in names:
        try:
            plan = plan_update(service, write, Plan.unchanged(service.load(name)), fields)
            ownership.take(plan.stored, plan.after)
        except (Invalid, NotFound, Clash, Forbidden) as refusal:
            rows.append({"request": name, "ok": False, "errors": [asdict(problem) for problem in refusal.problems]})
        else:
            plans.append(plan)
            rows.append({"request": name, "ok": True, "errors": []})
    return Outcome(rows, plans, about_many=True)
