"""One update for many requests, with a result for each."""

from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from reqmgr.model.problems import Clash, Forbidden, Invalid, NotFound, Problem, refuse, suggestion
from reqmgr.model.request_types import ORIGINAL_TYPES
from reqmgr.schemas.request import as_object
from reqmgr.service.core.context import Service
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.reading.queries import query_of
from reqmgr.service.requests.updates import plan_update, read_update, target_status

MOST_REQUESTS = 10_000
_BATCH = 50  # Bounds the memory of one transaction, and how long it keeps other writers waiting.
_MEMBERS = ("names", "query", "set")


def bulk_update(service: Service, write: Write, body: Any) -> WriteReply:
    """`set` is applied to the `names`, or to what the `query` finds, highest priority first."""
    refuse(
        Problem(k[:200], "unknown", f"unknown field{suggestion(k, _MEMBERS)}")
        for k in list(as_object(body))[:50]
        if k not in _MEMBERS
    )
    if write.if_match is not None:
        raise Invalid(Problem("If-Match", "invalid", "a revision belongs to one request, so a bulk update takes none"))
    fields = _fields(body)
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


def _fields(body: dict[str, Any]) -> dict[str, Any]:
    """What is wrong for every type of request is refused once, rather than for each request."""
    fields = as_object(body.get("set"), "set")
    if not fields or "cascade" in fields:
        raise Invalid(Problem("set", "invalid", "give the fields to set, without cascade; a query can name a family"))
    target_status(fields)
    by_type = [read_update(fields, request_type).problems for request_type in ORIGINAL_TYPES]
    refuse(problem for problem in by_type[0] if all(problem.field in (p.field for p in others) for others in by_type))
    return fields


def _names(service: Service, body: dict[str, Any]) -> list[str]:
    names, query = body.get("names"), body.get("query")
    if (names is None) == (query is None):
        raise Invalid(Problem("names", "invalid", "give either names or a query"))
    if names is None:
        filters = {
            key: value if isinstance(value, list) else [value] for key, value in as_object(query, "query").items()
        }
        if not (filters and all(values and all(str(each).strip() for each in values) for values in filters.values())):
            raise Invalid(Problem("query", "invalid", "an empty query or a blank filter could choose every request"))
        names = service.store.find(query_of(filters, "-priority", limit=MOST_REQUESTS + 1))
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Invalid(Problem("names", "invalid", "expected a list of request names"))
    if len(names) > MOST_REQUESTS:
        raise Invalid(Problem("names", "too-many", f"one call can change at most {MOST_REQUESTS} requests"))
    return list(dict.fromkeys(name.strip() for name in names))


def _decide(
    service: Service, write: Write, names: list[str], fields: dict[str, Any], rehearsal: Ownership | None
) -> Outcome:
    ownership, plans, rows = rehearsal or Ownership(service.store), [], []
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
