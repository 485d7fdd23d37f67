"""Everything is written in this one way: decide from what was read, check, then store all of it or none."""

import hashlib
import secrets
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict, cast

import orjson

from reqmgr.compiler.diff import changes
from reqmgr.formats.document import flat_document
from reqmgr.formats.explain import values_in_force
from reqmgr.formats.record_json import dump_record
from reqmgr.formats.search import claims, search_keys, summarise
from reqmgr.formats.spec_json import job_rows
from reqmgr.model.caller import Caller
from reqmgr.model.problems import Clash, Invalid, NotFound, Problem, Stale, Unavailable
from reqmgr.model.record import WRITE_ID_LENGTH, Layer, LayerKind
from reqmgr.model.replies.jobs import DeclinedRow
from reqmgr.model.replies.writes import ChangeRow, Move, ProblemRow, Skipped
from reqmgr.model.replies.writes import WriteReply as WriteReply
from reqmgr.model.warnings import warning_rows
from reqmgr.service.core import previews
from reqmgr.service.core.allowances import unless_large
from reqmgr.service.core.commits import Transaction
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.digests import DIGEST_TOOK_S
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.ownership import check_claims
from reqmgr.store.interface import MAY_HAVE_WRITTEN, Conflict, DocumentEdit, Receipt, Row

LARGEST_TRANSACTION_MB = 64  # All other writes wait while it is stored.
_TRIES = 8
_QUICK_DECISION_S = 0.25  # A write that takes longer than this to decide never does so under the write lock.


def _random_id() -> str:
    return secrets.token_hex(WRITE_ID_LENGTH // 2)


@dataclass(frozen=True, slots=True)
class Write:
    """This is the caller of a write, and the options that every write takes."""

    caller: Caller
    dry_run: bool = False
    if_match: int | None = None
    idempotency_key: str | None = None
    fingerprint: str = ""  # This stands for the call, to notice a key that is used for two different calls.
    exact: bool = False  # Every value counts as typed, even one that looks like a copy from a document.
    reason: str | None = None  # The controller says here why it acts.
    explain: bool = False  # The reply gives every value that results, with its origin.
    plan: str | None = None  # The write must do just what the dry run with this plan showed.
    call: str = ""  # This stands for the method, path and body, which a write shares with its dry run.
    id: str = field(default_factory=_random_id)  # Its layers carry this, so make a new `Write` for each write.

    def layer(self, kind: LayerKind, request: str, **content: Any) -> Layer:
        """Return a new layer of a request's record, signed by the caller and stamped with the time."""
        who = self.caller
        return Layer(
            self.id + _random_id(),
            kind,
            request,
            who.login,
            who.dn,
            time.time(),
            reason=self.reason,
            exact=self.exact,
            **content,
        )

    def check_revision(self, request: Request) -> None:
        """Raise `Stale` if the caller has named a revision, and the request is at another."""
        revision = request.record.revision
        if self.if_match not in (None, revision):
            message = f"{request.record.name} has changed since it was read: it is now at revision {revision}"
            raise Stale(Problem("If-Match", "stale", message))


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan is one request as a write would leave it. Plans chain, so one write can create, approve and assign.

    It is not the `plan` of a dry run, which is a hash of all that the write would do (see `previews`).
    """

    after: Request
    stored: Request | None = None  # This is the same request as it was read, or None if it is new.
    origin: Request | None = None  # A new request's changes are reported against this, its parent or source.
    warnings: tuple[Problem, ...] = ()
    conditions: tuple[Callable[[], bool], ...] = ()  # The plan is stored only if these still hold at the commit.

    @classmethod
    def unchanged(cls, request: Request) -> "Plan":
        """Return a plan that starts from a stored request."""
        return cls(request, request)

    @property
    def name(self) -> str:
        """Return the request's name."""
        return self.after.record.name

    def then(self, after: Request, warnings: Sequence[Problem] = ()) -> "Plan":
        """Return this plan carried one step further, with the warnings of both steps."""
        all_warnings = tuple(dict.fromkeys((*self.warnings, *warnings)))
        return Plan(after, self.stored, self.origin, all_warnings, self.conditions)


class ExtraKeys(TypedDict, total=False):
    """Some writes have these keys in their reply, next to `result`."""

    moved: list[Move]
    skipped: list[Skipped]
    owns: list[str]
    declined: list[DeclinedRow]


@dataclass(frozen=True, slots=True)
class Outcome:
    """An outcome is what a use case has decided: what to store, and what to reply."""

    result: list[Any]
    plans: Sequence[Plan] = ()
    extra_keys: ExtraKeys = field(default_factory=ExtraKeys)
    about_many: bool = False  # Name the request in each warning and change, even if there is only one.
    draft: Draft | None = None  # This has the documents to store, and whatever else the decision rests on.
    warnings: Sequence[Problem] = ()  # These are about the call as a whole, and come before those of the plans.
    result_if_repeated: list[Any] | None = None  # A receipt keeps this in place of a result that holds a secret.
    is_import: bool = False  # An import records what has happened already, so it runs no hook and no ownership check.
    binds: Sequence[Any] = ()  # If these facts differ from the dry run's, a write that names its plan is refused.


# A hook gets the plans that change a request, and may put documents in the draft or refuse the write. It runs outside
# the write lock, in dry runs too, and again when the write is decided again. So it changes nothing but the draft.
CommitHook = Callable[[Draft, Sequence[Plan]], None]


def transact(service: Service, write: Write, decide: Callable[[], Outcome]) -> WriteReply:
    """Carry out a write, or rehearse it in a dry run, and return its reply.

    `decide` must store nothing itself. It runs again if what it read has changed before the commit.
    """
    started = time.thread_time()
    DIGEST_TOOK_S.set(0)
    with suppress(Conflict), service.committer.turns.take():
        return _attempt(service, write, decide)
    # Having lost one race, a quick write queues so that it cannot lose again. A slow one would hold up all the others.
    is_quick = time.thread_time() - started + DIGEST_TOOK_S.get() < _QUICK_DECISION_S
    if is_quick and not write.dry_run:
        # This time it may come upon a large family, as a claim does that goes on to the next request.
        with unless_large(), service.write_lock:
            return _attempt_until_stored(service, write, decide)
    return _attempt_until_stored(service, write, decide)


def _attempt_until_stored(service: Service, write: Write, decide: Callable[[], Outcome]) -> WriteReply:
    for _ in range(_TRIES):
        with suppress(Conflict):
            return _attempt(service, write, decide)
    raise Clash(Problem("", "busy", "the request kept changing while this write was being checked; try again"))


def bind_to_result(write: Write, carry_out: Callable[[Write], list[Any]]) -> WriteReply:
    """Carry out a write that does not go through one `transact`, with a plan that stands for its result rows."""
    if not write.dry_run and write.plan is None:
        return WriteReply(result=carry_out(write), warnings=[], changes=[], write_id=write.id)
    with previews.refusals_as_stale(write.plan):
        rehearsed = carry_out(replace(write, dry_run=True, plan=None))
    plan = previews.plan_of(write.call, rehearsed)
    previews.check_plan(write.plan, plan)
    if write.dry_run:
        return WriteReply(result=rehearsed, warnings=[], changes=[], plan=plan)
    return bind_to_result(replace(write, plan=None), carry_out)


@contextmanager
def one_call() -> Iterator[None]:
    """Wrap one call to the service. If an outage comes after a part of the call was stored, the error says so."""
    MAY_HAVE_WRITTEN.set(False)
    try:
        yield
    except Unavailable as outage:
        if not MAY_HAVE_WRITTEN.get() or outage.problems[0].code == "outcome-unknown":
            raise
        message = f"{outage}, and a part of this call may be stored; repeat it, with the same Idempotency-Key if any"
        raise Unavailable(Problem("", "outcome-unknown", message)) from None


def row_of(request: Request, replaces: int | None) -> Row:
    """Return a request with its renderings, to be stored in place of the revision `replaces`."""
    record = request.record
    spec = request.spec
    keys = search_keys(record, spec)
    document = orjson.dumps(flat_document(record, spec))
    return Row(summarise(record, spec, keys), dump_record(record), document, keys, replaces)


def _attempt(service: Service, write: Write, decide: Callable[[], Outcome]) -> WriteReply:
    if not write.idempotency_key or write.dry_run:
        return _decide_and_carry_out(service, write, decide, None)
    key = hashlib.sha256(f"{write.caller.dn}\n{write.idempotency_key}".encode()).hexdigest()
    receipt = service.store.receipt(key)
    if receipt is None:
        try:
            return _decide_and_carry_out(service, write, decide, key)
        except (Invalid, Clash, Stale, NotFound):
            # What stands in the way may be this very call, sent twice and stored first.
            with service.write_lock:
                receipt = service.store.receipt(key)
            if receipt is None:
                raise
    if receipt.fingerprint != write.fingerprint:
        raise Clash(Problem("Idempotency-Key", "reused", "this key was already used for a different call"))
    return cast(WriteReply, orjson.loads(receipt.reply))


def _decide_and_carry_out(
    service: Service, write: Write, decide: Callable[[], Outcome], receipt_key: str | None
) -> WriteReply:
    with previews.refusals_as_stale(write.plan):
        return _carry_out(service, write, decide(), receipt_key)


def _carry_out(service: Service, write: Write, outcome: Outcome, receipt_key: str | None) -> WriteReply:
    plans = [plan for plan in outcome.plans if plan.after is not plan.stored]
    if len(plans) > 1:
        _check_size(plans)
    draft = outcome.draft or Draft(service)
    _depend_on_requests_read(draft, outcome.plans)
    plan_text = ""
    if write.dry_run or write.plan is not None:
        # This comes before the hooks, whose documents follow from the rest and are never shown.
        plan_text = plan_of_outcome(write, outcome)
        previews.check_plan(write.plan, plan_text)
    if plans and not outcome.is_import:
        for hook in service.commit_hooks:
            hook(draft, plans)
    reply = _reply(outcome)
    if write.explain and not outcome.about_many:
        reply["values"] = [values_in_force(plan.after.spec) for plan in outcome.plans]
    if write.dry_run:
        _check_ownership(service, outcome, plans)
        reply["plan"] = plan_text
        return reply
    reply["write_id"] = write.id
    receipts = [_receipt(receipt_key, write, outcome, reply)] if receipt_key else []
    if not (plans or receipts or draft.edits or draft.deletions):
        return reply

    def check() -> None:
        if not draft.is_current():
            raise Conflict
        _check_ownership(service, outcome, plans)

    for edit in draft.edits_ahead:
        _store_ahead(service, edit)
    rows = [row_of(plan.after, plan.stored.record.revision if plan.stored else None) for plan in plans]
    writes = draft.writes | _changed_by(plans) | {("receipt", receipt.key) for receipt in receipts}
    service.committer.commit(Transaction(rows, receipts, draft.edits, draft.deletions, check, draft.reads, writes))
    for plan, row in zip(plans, rows, strict=True):
        service.remember(plan.after, len(row.record))
    with service.written:
        service.written.notify_all()
    return reply


def _store_ahead(service: Service, edit: DocumentEdit) -> None:
    """Store a document in a transaction of its own, unless an earlier write has stored the same."""

    def check() -> None:
        if service.store.document_version(edit.kind, edit.key):
            raise Conflict

    touched: set[Hashable] = {("document", edit.kind, edit.key)}
    try:
        service.committer.commit(Transaction([], [], [edit], [], check, touched, touched))
    except Conflict:
        if not service.store.document_version(edit.kind, edit.key):
            raise


def plan_of_outcome(write: Write, outcome: Outcome) -> str:
    """Return the text that stands for what an outcome does. A warning counts by its code, not by its wording."""
    effects = list(outcome.binds)
    if outcome.draft:
        effects += previews.effects_on_documents(outcome.draft)
    effects += [[warning.field, warning.code] for warning in outcome.warnings]
    for plan in outcome.plans:
        effects.append(previews.effect_on_request(plan.stored, plan.after))
        effects += [[plan.name, warning.field, warning.code] for warning in plan.warnings]
    new_names = [plan.name for plan in outcome.plans if plan.stored is None]
    return previews.plan_of(write.call, effects, new_names)


def _check_size(plans: Sequence[Plan]) -> None:
    """Refuse to store too much at once, as when each of a hundred resubmissions inherits a huge lumi mask."""
    size_bytes = 0
    for plan in plans:
        size_bytes += len(dump_record(plan.after.record))
        if size_bytes > LARGEST_TRANSACTION_MB * 2**20:
            message = (
                f"together, the {len(plans)} requests of this write are past the limit of {LARGEST_TRANSACTION_MB} MB; "
                "recover fewer tasks at once, or change the resubmissions one by one"
            )
            raise Invalid(Problem("", "too-large", message))


def _check_ownership(service: Service, outcome: Outcome, plans: Sequence[Plan]) -> None:
    if not outcome.is_import:
        check_claims(service.store, [(plan.stored, plan.after) for plan in plans])


def _changed_by(plans: Sequence[Plan]) -> set[Hashable]:
    """Return a name for each thing that the plans change, in the terms of `Draft.reads`."""
    changed: set[Hashable] = set()
    for plan in plans:
        changed.add(("request", plan.name))
        if plan.stored is None:
            changed.add(("family", plan.after.record.root))
        for key, values in claims(plan.after.record, plan.after.spec).items():
            changed.update((key, value) for value in values)
    return changed


def _depend_on_requests_read(draft: Draft, plans: Sequence[Plan]) -> None:
    """Make the commit depend on each planned request as it was read, and on a new request's parent or source."""
    planned = {plan.name for plan in plans}
    for plan in plans:
        for condition in plan.conditions:
            draft.require(condition)
        if plan.stored:
            draft.depend_on(plan.stored)
        elif plan.origin and plan.origin.record.name not in planned:
            draft.depend_on(plan.origin)


def _receipt(key: str, write: Write, outcome: Outcome, reply: WriteReply) -> Receipt:
    kept = reply.copy()
    if outcome.result_if_repeated is not None:
        kept["result"] = outcome.result_if_repeated
    return Receipt(key, write.fingerprint, orjson.dumps(kept))


def _reply(outcome: Outcome) -> WriteReply:
    reply = WriteReply(result=outcome.result, warnings=warning_rows(outcome.warnings), changes=[])
    about_many = outcome.about_many or len(outcome.plans) > 1
    for plan in outcome.plans:
        about = {"request": plan.name} if about_many else {}
        for row in warning_rows(plan.warnings):
            reply["warnings"].append(cast(ProblemRow, about | row))
        before = plan.stored or plan.origin
        for change in changes(before.spec if before else None, plan.after.spec):
            reply["changes"].append(cast(ChangeRow, about | change._asdict()))
    reply.update(cast(WriteReply, outcome.extra_keys))
    if outcome.plans and not about_many:
        reply["jobs"] = list(job_rows(outcome.plans[0].after.spec))
    return reply
