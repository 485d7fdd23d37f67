"""This module hands work to a resubmission.

It is recorded in the same commit as the assignment, and never changes afterwards.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from reqmgr.model.acdc_collections import parent_of_collection
from reqmgr.model.cut import since_assignment, work_was_cut
from reqmgr.model.problems import Clash, Invalid, Problem
from reqmgr.model.spec import Spec
from reqmgr.model.status import CANCELLED, NOT_YET_STAGED
from reqmgr.recovery.acdc import work_in
from reqmgr.recovery.ledger.chains import AcdcChain
from reqmgr.recovery.work import Piece, WorkSet, is_named, kept
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Plan
from reqmgr.service.ledger import acdc_documents, given
from reqmgr.service.ledger.loading import Family, read_family, still_holds, time_of_assignment, time_of_end
from reqmgr.store.interface import Query


def hand_out_work(draft: Draft, plans: Sequence[Plan]) -> None:
    """Record the work of each resubmission that the plans assign. This is a commit hook."""
    by_root: defaultdict[str, list[Plan]] = defaultdict(list)
    for plan in plans:
        if _needs_its_work(draft, plan):
            by_root[plan.after.record.root].append(plan)
    for root, of_one_family in by_root.items():
        with read_family(draft.service, root) as family:
            _hand_out_in(family, draft, of_one_family)
        del family  # The next one may be as large.


def _hand_out_in(family: Family, draft: Draft, plans: Sequence[Plan]) -> None:
    depend_on_family(draft, family)
    emptied: set[int] = set()  # These chains have had their missing work taken by an earlier plan.
    for plan in plans:
        spec = plan.after.spec
        chain = chain_for(family, spec)
        force = draft.document(given.FORCED_KIND, spec.name) is not None
        pieces = _work_for(draft.service, family, spec, force)
        if not (plan.stored and plan.stored.record.was_assigned):
            if chain.already_merged_by and not force:
                raise Clash(already_merged(chain))
            if id(chain) in emptied:
                pieces = []
            emptied.add(id(chain))
        # One that is assigned before anything has failed waits for its work until an agent or a queue can read it.
        if pieces or spec.status not in NOT_YET_STAGED:
            given.record_given(draft, spec.name, pieces)


def depend_on_family(draft: Draft, family: Family) -> None:
    """Make the draft's commit depend on the family as it was read."""
    root = family.ledger.original.name
    draft.require(partial(still_holds, draft.service, root, family.stamps, family.active))


def work_of(service: Service, family: Family, spec: Spec) -> list[Piece]:
    """Return the input of a resubmission's first task. Until it is assigned, that is what it would be given now."""
    if spec.recovery is None:
        raise Invalid(Problem("RequestName", "invalid", f"{spec.name} is not a resubmission"))
    force = service.store.document(given.FORCED_KIND, spec.name) is not None
    return _work_for(service, family, spec, force)


def missing_pieces(chain: AcdcChain, force: bool) -> list[Piece]:
    """Return the work that the chain's next resubmission gets. Only with `force` can any be in a dataset already."""
    if force:
        return chain.list_pieces(chain.missing | chain.rerunnable_unknown)
    if chain.already_merged_by:
        return []
    return chain.list_pieces(chain.missing)


def already_merged(chain: AcdcChain) -> Problem:
    """Return the reason why the work that a removal has left missing cannot be run again yet."""
    message = (
        f"the outputs of {', '.join(chain.already_merged_by[:3])} hold some of this work too, "
        "and it would be in a dataset twice unless those are removed first"
    )
    return Problem(chain.task.name, "already-merged", message)


def chain_for(family: Family, resubmission: Spec) -> AcdcChain:
    """Return the chain that a resubmission belongs to, even if it is not stored yet."""
    return family.ledger.chain_of(family.ledger.source_of(resubmission), resubmission.top.name)


def resubmitted_since_end(service: Service, request: Request) -> str | None:
    """Return a resubmission that was assigned after this request had ended, and so may have been given what it left."""
    ended_at = time_of_end(request.record)
    if ended_at is None:
        return None
    for name in service.store.find(Query({"family": [request.record.root]})):
        other = service.find(name)
        if other is None or not other.spec.recovery or other.spec.top.name not in request.spec.tasks:
            continue
        if (time_of_assignment(other.record) or 0) > ended_at:
            return name
    return None


def _needs_its_work(draft: Draft, plan: Plan) -> bool:
    spec = plan.after.spec
    if spec.recovery is None or spec.status in CANCELLED or not plan.after.record.was_assigned:
        return False
    if plan.stored and plan.stored.spec.status == spec.status:
        return False
    # One that is older than these records, or is imported, may have had its work already. The ledger works that out.
    if work_was_cut(since_assignment((plan.stored or plan.after).record.layers)):
        return False
    if draft.service.store.revision(spec.recovery.parent) is None:
        return False
    return draft.document(given.KIND, spec.name) is None


def _work_for(service: Service, family: Family, spec: Spec, force: bool) -> list[Piece]:
    member = family.ledger.members.get(spec.name)
    is_recorded = member is not None and member.given is not None
    if not is_recorded and (foreign := _foreign_collection(family, spec)):
        return _work_in_foreign_collection(service, foreign, spec)
    chain = chain_for(family, spec)
    if member and member.assigned_at is not None:
        return chain.given[spec.name].pieces
    return missing_pieces(chain, force)


def _foreign_collection(family: Family, spec: Spec) -> str | None:
    """Return the resubmission's collection if an operator has named one from outside the family."""
    assert spec.recovery is not None
    collection = spec.recovery.collection
    if collection in family.ledger.members or parent_of_collection(collection) == spec.recovery.parent:
        return None
    return collection


def _work_in_foreign_collection(service: Service, collection: str, spec: Spec) -> list[Piece]:
    task = spec.top
    other = service.find(collection)
    if other and task.name in other.spec.tasks:
        with read_family(service, other.record.root) as family:
            chain = family.ledger.chain_of(collection, task.name)
            return chain.list_pieces(chain.missing)
    documents = acdc_documents.by_task(service, collection).get(task.name, ())
    works = (work for document in documents for work in work_in(document, task, None) if is_named(work))
    return list(WorkSet(pieces=tuple(kept(Piece.of(work, task) for work in works))).distinct().pieces)
