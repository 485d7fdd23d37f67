"""One update for many requests, with a result for each."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypedDict

from reqmgr.model.problems import Clash, Forbidden, Invalid, NotFound, Problem, Refusal, Stale, refuse
from reqmgr.model.request_types import ORIGINAL_TYPES
from reqmgr.schemas.bodies import MOST_IN_BULK, BulkUpdate
from reqmgr.service.core import previews
from reqmgr.service.core.context import Service
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.reading.queries import query_of
from reqmgr.service.requests.updates import plan_update, read_update, target_status

_BATCH = 50  # Bounds the memory of one transaction, and how long it keeps other writers waiting.
# A previewed write of up to this many requests keeps other writers out from its check to its last batch.
_MOST_UNDER_ONE_LOCK = 500

# It decides one batch of names. The ownership is that of all earlier batches in a dry run, and fresh otherwise.
DecideBatch = Callable[[Write, list[str], Ownership], Outcome]


class _Batch(TypedDict):
    """The requests of one transaction, and the plan that it must keep to if the write was previewed."""

    names: list[str]
    plan: str | None


def bulk_update(service: Service, write: Write, body: BulkUpdate) -> WriteReply:
    """Apply `set` to the `names`, or to what the `query` finds, highest priority first."""
    if write.if_match is not None:
        raise Invalid(Problem("If-Match", "invalid", "a revision belongs to one request, so a bulk update takes none"))
    fields = body["set"]
    _refuse_what_fits_no_type(fields)
    return write_in_batches(service, write, partial(_names, service, body), partial(_decide, service, fields))


def write_in_batches(
    service: Service, write: Write, find_names: Callable[[], list[str]], decide: DecideBatch
) -> WriteReply:
    """Carry out a write on many requests, a batch at a time. A plan is checked for all before any is stored."""
    if write.dry_run:
        parts = list(_rehearse(service, write, _in_batches(find_names()), decide))
        reply = _joined(parts)
        reply["plan"] = previews.sum_of_plans(part["plan"] for part in parts)
        previews.check_plan(write.plan, reply["plan"])
        return reply

    with ExitStack() as locks:

        def choose() -> Outcome:
            names = find_names()
            if write.plan is not None and len(names) <= _MOST_UNDER_ONE_LOCK:
                locks.enter_context(service.write_lock)
            return Outcome(_checked_batches(service, write, names, decide))

        # This has a receipt of its own, so that a repeated call gets the same requests though they no longer match.
        batches: list[_Batch] = transact(service, replace(_part(write, "batches"), plan=None), choose)["result"]
        parts = []
        for number, batch in enumerate(batches):
            parts.append(_store_batch(service, _part(write, f"batch {number}"), batch, decide))
    return _joined(parts)


def _in_batches(names: list[str]) -> list[list[str]]:
    return [names[start : start + _BATCH] for start in range(0, len(names), _BATCH)]


def _rehearse(service: Service, write: Write, batches: list[list[str]], decide: DecideBatch) -> Iterator[WriteReply]:
    rehearsal = replace(write, dry_run=True, plan=None)
    ownership = Ownership(service.store)
    for names in batches:
        yield transact(service, rehearsal, partial(decide, rehearsal, names, ownership))


def _checked_batches(service: Service, write: Write, names: list[str], decide: DecideBatch) -> list[_Batch]:
    """Return the batches of a write, or raise `Stale` if together they would not do what its preview showed."""
    batches = _in_batches(names)
    if write.plan is None:
        return [_Batch(names=batch, plan=None) for batch in batches]
    plans = [part["plan"] for part in _rehearse(service, write, batches, decide)]
    previews.check_plan(write.plan, previews.sum_of_plans(plans))
    return [_Batch(names=batch, plan=plan) for batch, plan in zip(batches, plans, strict=True)]


def _store_batch(service: Service, write: Write, batch: _Batch, decide: DecideBatch) -> WriteReply:
    """Store one batch. If it has changed since the plan was checked, each of its requests is refused instead."""
    write = replace(write, plan=batch["plan"])
    try:
        with service.write_lock:
            return transact(service, write, lambda: decide(write, batch["names"], Ownership(service.store)))
    except Stale as refusal:
        rows = [_refused_row(name, refusal) for name in batch["names"]]
        return WriteReply(result=rows, warnings=[], changes=[])


def _joined(parts: list[WriteReply]) -> WriteReply:
    reply = WriteReply(result=[], warnings=[], changes=[])
    for part in parts:
        reply["result"] += part["result"]
        reply["warnings"] += part["warnings"]
        reply["changes"] += part["changes"]
    return reply


def _refused_row(name: str, refusal: Refusal) -> dict[str, Any]:
    return {"request": name, "ok": False, "errors": [asdict(problem) for problem in refusal.problems]}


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


def _decide(service: Service, fields: dict[str, Any], write: Write, names: list[str], ownership: Ownership) -> Outcome:
    plans = []
    rows = []
    for name in names:
        try:
            plan = plan_update(service, write, Plan.unchanged(service.load(name)), fields)
            ownership.take(plan.stored, plan.after)
        except (Invalid, NotFound, Clash, Forbidden) as refusal:
            rows.append(_refused_row(name, refusal))
        else:
            plans.append(plan)
            rows.append({"request": name, "ok": True, "errors": []})
    return Outcome(rows, plans, about_many=True)
