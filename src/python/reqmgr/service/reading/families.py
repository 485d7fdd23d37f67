"""This module finds a request's resubmissions and clones."""

from reqmgr.formats.search import Summary
from reqmgr.model.replies.requests import Relation, Relative
from reqmgr.model.status import CLOSED, COMPLETED, WITH_AGENT
from reqmgr.service.core.context import Request, Service
from reqmgr.service.ledger.loading import outputs_were_removed
from reqmgr.store.interface import Query

# Closing out a parent in one of these statuses is still to come, and that cascades to its resubmissions.
_STILL_TO_BE_CLOSED = WITH_AGENT | (COMPLETED - CLOSED)


def descendants(service: Service, request: Request) -> list[Summary]:
    """Return the request's resubmissions to any depth, each after its parent."""
    members = service.store.find(Query({"family": [request.record.root]}))
    children: dict[str | None, list[Summary]] = {}
    for member in service.store.summaries(members):
        children.setdefault(member.parent, []).append(member)

    found = list(children.get(request.record.name, ()))
    for member in found:  # The list grows while it is read, one generation after another.
        found += children.get(member.name, ())
    return found


def family(service: Service, name: str) -> list[Relative]:
    """Return every request related to this one by resubmission or cloning, each after the one it came from."""
    oldest = service.load(name)
    while source := service.find(oldest.record.parent or oldest.record.cloned_from or ""):
        oldest = source

    relatives: dict[str, Relative] = {}
    waiting = [(oldest.record.name, 0)]
    while waiting:
        member, depth = waiting.pop()
        request = service.find(member)
        if request is None or member in relatives:
            continue
        relatives[member] = _describe(request, depth)
        children = service.store.find(Query({"parent": [member]}))
        # The clone of a resubmission is listed under the parent that the two share.
        if not request.spec.recovery:
            children += service.store.find(Query({"cloned_from": [member]}))
        waiting += [(child, depth + 1) for child in reversed(children)]
    return list(relatives.values())


def _describe(request: Request, depth: int) -> Relative:
    record = request.record
    relation: Relation = "original"
    task = None
    if request.spec.recovery:
        relation = "resubmission"
        task = request.spec.top.name
    elif record.cloned_from:
        relation = "clone"
    return Relative(
        request=record.name,
        status=request.spec.status,
        relation=relation,
        parent=record.parent,
        cloned_from=record.cloned_from,
        task=task,
        depth=depth,
        outputs_removed=outputs_were_removed(record),
    )


def orphans(service: Service) -> list[str]:
    """Return the completed resubmissions whose parent was closed or cancelled without them."""
    store = service.store
    completed = store.summaries(store.find(Query({"request_type": ["Resubmission"], "status": ["completed"]})))
    parents = store.summaries(list({summary.parent for summary in completed if summary.parent}))
    open_parents = {parent.name for parent in parents if parent.status in _STILL_TO_BE_CLOSED}
    return [summary.name for summary in completed if summary.parent not in open_parents]
