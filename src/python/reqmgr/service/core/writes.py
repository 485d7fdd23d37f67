"""The one way that requests are written: decide from what was read, check, then store all of it or none."""

import hashlib
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from reqmgr.compiler.diff import changes
from reqmgr.formats.document import flat_document
from reqmgr.formats.record_json import dump_record
from reqmgr.formats.search import search_keys, summarise
from reqmgr.formats.spec_json import job_rows
from reqmgr.model.caller import Caller
from reqmgr.model.problems import Clash, Invalid, Problem, Stale, Unavailable
from reqmgr.model.record import Layer, LayerKind
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.ownership import check_claims
from reqmgr.store.interface import MAY_HAVE_WRITTEN, Conflict, Receipt, Row

_TRIES = 8


@dataclass(frozen=True, slots=True)
class Write:
    """Who writes, and the options that every write takes."""

    caller: Caller
    dry_run: bool = False
    if_match: int | None = None
    idempotency_key: str | None = None
    fingerprint: str = ""  # Of the call, to notice a key that is used for two different ones.

    def layer(self, kind: LayerKind, request: str, **content: Any) -> Layer:
        return Layer(uuid.uuid4().hex, kind, request, self.caller.login, self.caller.dn, time.time(), **content)

    def check_revision(self, request: Request) -> None:
        if self.if_match not in (None, revision := request.record.revision):
            message = f"{request.record.name} has changed since it was read: it is now at revision {revision}"
            raise Stale(Problem("If-Match", "stale", message))


@dataclass(frozen=True, slots=True)
class Plan:
    """One request as a write would leave it. Plans chain, so that one write can create, approve and assign."""

    after: Request
    stored: Request | None = None  # The same request as it was read; None if it is new.
    origin: Request | None = None  # A new request's parent or source, which its changes are told against.
    warnings: tuple[Problem, ...] = ()

    @classmethod
    def unchanged(cls, request: Request) -> "Plan":
        return cls(request, request)

    @property
    def name(self) -> str:
        return self.after.record.name

    def then(self, after: Request, warnings: Sequence[Problem] = ()) -> "Plan":
        return Plan(after, self.stored, self.origin, tuple(dict.fromkeys((*self.warnings, *warnings))))


@dataclass(frozen=True, slots=True)
class Outcome:
    result: list[Any]
    plans: Sequence[Plan]
    beside: dict[str, Any] = field(default_factory=dict)  # More members of the reply.
    about_many: bool = False  # Name the request in each warning and change, even if there is only one.


def transact(service: Service, write: Write, decide: Callable[[], Outcome]) -> dict[str, Any]:
    """Carry out a write and give its reply. `decide` runs again if what it read has changed."""
    with suppress(Conflict):
        return _attempt(service, write, decide)
    # Having lost one race, queue instead of racing again.
    with service.write_lock:
        for _ in range(_TRIES):
            with suppress(Conflict):
                return _attempt(service, write, decide)
    raise Clash(Problem("", "busy", "the request kept changing while this write was being checked; try again"))


@contextmanager
def one_call() -> Iterator[None]:
    """An outage means that nothing changed. Where a part of the call was stored before it, the error says so."""
    MAY_HAVE_WRITTEN.set(False)
    try:
        yield
    except Unavailable as outage:
        if not MAY_HAVE_WRITTEN.get() or outage.problems[0].code == "outcome-unknown":
            raise
        message = f"{outage}, and a part of this call may be stored; repeat it, with the same Idempotency-Key if any"
        raise Unavailable(Problem("", "outcome-unknown", message)) from None


def row_of(request: Request, replaces: int | None) -> Row:
    record, spec = request.record, request.spec
    keys = search_keys(record, spec)
    document = orjson.dumps(flat_document(record, spec))
    return Row(summarise(record, spec, keys), dump_record(record), document, keys, replaces)


def _attempt(service: Service, write: Write, decide: Callable[[], Outcome]) -> dict[str, Any]:
    if not write.idempotency_key or write.dry_run:
        return _carry_out(service, write, decide(), None)
    key = hashlib.sha256(f"{write.caller.dn}\n{write.idempotency_key}".encode()).hexdigest()
    if (receipt := service.store.receipt(key)) is None:
        try:
            return _carry_out(service, write, decide(), key)
        except (Invalid, Clash, Stale):
            # What stands in the way may be this very call, sent twice and first.
            with service.write_lock:
                if (receipt := service.store.receipt(key)) is None:
                    raise
    if receipt.fingerprint != write.fingerprint:
        raise Clash(Problem("Idempotency-Key", "reused", "this key was already used for a different call"))
    first_reply: dict[str, Any] = orjson.loads(receipt.reply)
    return first_reply


def _carry_out(service: Service, write: Write, outcome: Outcome, receipt_key: str | None) -> dict[str, Any]:
    plans = [plan for plan in outcome.plans if plan.after is not plan.stored]
    reply = _reply(outcome)
    rows = [row_of(plan.after, plan.stored.record.revision if plan.stored else None) for plan in plans]
    receipt = Receipt(receipt_key, write.fingerprint, orjson.dumps(reply)) if receipt_key else None
    with service.write_lock:
        check_claims(service.store, [(plan.stored, plan.after) for plan in plans])
        if write.dry_run or not (rows or receipt):
            return reply
        service.store.commit(rows, receipt)
        for plan, row in zip(plans, rows, strict=True):
            service.remember(plan.after, len(row.record))
    with service.written:
        service.written.notify_all()
    return reply


def _reply(outcome: Outcome) -> dict[str, Any]:
    warnings: list[dict[str, Any]] = []
    changed: list[dict[str, Any]] = []
    for plan in outcome.plans:
        about = {"request": plan.name} if outcome.about_many or len(outcome.plans) > 1 else {}
        before = plan.stored or plan.origin
        warnings += ({**about, "field": w.field, "code": w.code, "message": w.message} for w in plan.warnings)
        changed += (
            {**about, **change._asdict()} for change in changes(before.spec if before else None, plan.after.spec)
        )
    reply = {"result": outcome.result, "warnings": warnings, "changes": changed, **outcome.beside}
    if len(outcome.plans) == 1 and not outcome.about_many:
        reply["jobs"] = list(job_rows(outcome.plans[0].after.spec))
    return reply
