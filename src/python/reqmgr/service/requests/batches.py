"""This module carries out one write on many requests, each of which succeeds or fails by itself.

Requests are decided outside the write lock, and stored in batches that are small enough to hold up no other write.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from reqmgr.formats.record_json import dump_record
from reqmgr.model.problems import Clash, Forbidden, Invalid, NotFound, Problem, Refusal, Stale
from reqmgr.model.replies.writes import BulkRow, ProblemRow
from reqmgr.service.core import previews
from reqmgr.service.core.context import Service
from reqmgr.service.core.giving_way import giving_way
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, plan_of_outcome, transact
from reqmgr.service.requests.digest import BulkReply

_MOST_IN_A_BATCH = 50
# A batch ends with the request that takes it past one of these.
_LARGEST_BATCH_BYTES = 2**20
_MOST_TASKS_IN_A_BATCH = 2000
_REFUSALS = (Invalid, NotFound, Clash, Forbidden)
_NO_EFFECT = previews.sum_of_plans([])

# It decides the write for the request of this name. The outcome's result is that request's one `BulkRow`.
DecideOne = Callable[[Write, str], Outcome]


class _Chosen(TypedDict):
    """This is one request of the write, with the plan that it must keep to if the write was previewed."""

    name: str
    plan: str | None


@dataclass
class SizeOfPlans:
    """This is how large some plans are together. Records take time to store, and compiled tasks take memory."""

    record_bytes: int = 0
    tasks: int = 0

    def add(self, plans: Sequence[Plan]) -> None:
        """Count these plans in."""
        for plan in plans:
            self.record_bytes += len(dump_record(plan.after.record))
            self.tasks += len(plan.after.spec.tasks)


def accepted_row(name: str) -> BulkRow:
    """Return the row of a request for which the write went through."""
    return BulkRow(request=name, ok=True, errors=[])


@giving_way()
def write_to_each(
    service: Service, write: Write, find_names: Callable[[], list[str]], decide: DecideOne, *, singly: bool = False
) -> WriteReply:
    """Carry out a write on each of the requests. A plan is checked for all of them before any is stored.

    With `singly`, each request has a transaction of its own, as it must if its outcome has a draft.
    """
    if write.if_match is not None:
        raise Invalid(Problem("If-Match", "invalid", "a revision belongs to one request, so this call takes none"))
    if write.dry_run:
        return _preview(service, write, find_names(), decide)

    def choose() -> Outcome:
        return Outcome(_choose(service, write, find_names(), decide))

    # The choice has a receipt of its own, so that a repeated call gets the same requests and the same id.
    choice = transact(service, _part_of(write, "requests"), choose)
    write = replace(write, id=choice["write_id"])
    batches = _Batches(service, write, choice["result"], decide)
    joined = BulkReply()
    for part in batches.store_all(1 if singly else _MOST_IN_A_BATCH):
        joined.add(part)
    reply = joined.finish()
    reply["write_id"] = write.id
    return reply


def _preview(service: Service, write: Write, names: list[str], decide: DecideOne) -> WriteReply:
    joined = BulkReply()
    plans = []
    for part in _rehearse(service, write, names, decide):
        joined.add(part)
        plans.append(part["plan"])
    reply = joined.finish()
    reply["plan"] = previews.sum_of_plans(plans)
    previews.check_plan(write.plan, reply["plan"])
    return reply


def _rehearse(service: Service, write: Write, names: list[str], decide: DecideOne) -> Iterator[WriteReply]:
    """Yield the reply to a dry run for each request. Each sees the datasets that the earlier ones would take."""
    rehearsal = replace(write, dry_run=True, plan=None)
    ownership = Ownership(service.store)

    def rehearse_one(name: str) -> WriteReply:
        try:
            return transact(service, rehearsal, lambda: _decide_one(rehearsal, name, decide, ownership))
        except _REFUSALS as refusal:
            return WriteReply(result=[_refused_row(name, refusal)], plan=_NO_EFFECT)

    return map(rehearse_one, names)


def _choose(service: Service, write: Write, names: list[str], decide: DecideOne) -> list[_Chosen]:
    """Return the requests of a write, or raise `Stale` if together they would not do what its preview showed."""
    if write.plan is None:
        return [_Chosen(name=name, plan=None) for name in names]
    plans = [part["plan"] for part in _rehearse(service, write, names, decide)]
    previews.check_plan(write.plan, previews.sum_of_plans(plans))
    return [_Chosen(name=name, plan=plan) for name, plan in zip(names, plans, strict=True)]


class _Batches:
    """This class stores the chosen requests in order. The receipt of a batch goes by its first request's position."""

    def __init__(self, service: Service, write: Write, chosen: Sequence[_Chosen], decide: DecideOne) -> None:
        self._service = service
        self._write = write
        self._chosen = chosen
        self._decide = decide

    def store_all(self, most: int) -> Iterator[WriteReply]:
        """Store the requests, at most this many at a time, and yield the reply for each batch."""
        start = 0
        singly_until = 0
        while start < len(self._chosen):
            size = 1 if start < singly_until else most
            try:
                part = self._store(start, size)
            except _REFUSALS as refusal:
                # The checks at the commit refuse a batch as a whole, so the request that is at fault has to be found.
                if size > 1:
                    singly_until = start + size
                    continue
                part = self._store_refusal(start, refusal)
            start += len(part["result"])
            yield part

    def _store(self, start: int, size: int) -> WriteReply:
        return transact(self._service, self._write_at(start), lambda: self._decide_batch(start, size))

    def _store_refusal(self, position: int, refusal: Refusal) -> WriteReply:
        """Keep a receipt for a refused request, so that a repeated call finds the later batches where they were."""
        row = _refused_row(self._chosen[position]["name"], refusal)
        return transact(self._service, self._write_at(position), lambda: Outcome([row]))

    def _write_at(self, position: int) -> Write:
        return _part_of(self._write, f"from {position}")

    def _decide_batch(self, start: int, most: int) -> Outcome:
        ownership = Ownership(self._service.store)
        outcomes = []
        size = SizeOfPlans()
        for chosen in self._chosen[start : start + most]:
            outcome = self._decide_chosen(chosen, ownership, nothing_is_stored=start == 0)
            outcomes.append(outcome)
            size.add(outcome.plans)
            if size.record_bytes > _LARGEST_BATCH_BYTES or size.tasks > _MOST_TASKS_IN_A_BATCH:
                break
        return _combined(outcomes)

    def _decide_chosen(self, chosen: _Chosen, ownership: Ownership, *, nothing_is_stored: bool) -> Outcome:
        """Return one request's outcome. It is refused if it has changed since the plan was checked."""
        name = chosen["name"]
        try:
            outcome = _decide_one(self._write, name, self._decide, ownership)
        except _REFUSALS as refusal:
            outcome = Outcome([_refused_row(name, refusal)])
        if chosen["plan"] is None or chosen["plan"] == plan_of_outcome(self._write, outcome):
            return outcome
        if nothing_is_stored and chosen["plan"] != _NO_EFFECT:
            raise Stale(previews.OUT_OF_DATE)
        return Outcome([_refused_row(name, Stale(previews.OUT_OF_DATE))])


def _decide_one(write: Write, name: str, decide: DecideOne, ownership: Ownership) -> Outcome:
    outcome = decide(write, name)
    for plan in outcome.plans:
        ownership.take(plan.stored, plan.after)
    return replace(outcome, about_many=True)


def _combined(outcomes: Sequence[Outcome]) -> Outcome:
    if len(outcomes) == 1:
        return outcomes[0]
    rows: list[BulkRow] = []
    plans: list[Plan] = []
    for outcome in outcomes:
        assert outcome.draft is None, "an outcome with a draft is stored singly"
        rows += outcome.result
        plans += outcome.plans
    return Outcome(rows, plans, about_many=True)


def _refused_row(name: str, refusal: Refusal) -> BulkRow:
    errors = [ProblemRow(field=each.field, code=each.code, message=each.message) for each in refusal.problems]
    return BulkRow(request=name, ok=False, errors=errors)


def _part_of(write: Write, label: str) -> Write:
    """Return the write for one transaction of the call, with an Idempotency-Key of its own."""
    key = write.idempotency_key and f"{write.idempotency_key}\n{label}"
    return replace(write, idempotency_key=key, plan=None)
