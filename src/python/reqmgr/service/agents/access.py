"""The role `agent` may read only the families in which it has held a lease, and hears only of its teams' requests."""

from reqmgr.model.caller import Caller
from reqmgr.model.problems import Forbidden, Problem
from reqmgr.model.replies.requests import ChangedRequest
from reqmgr.service.agents.leases import parse_lease
from reqmgr.service.core.context import Service
from reqmgr.service.core.holders import LEASE_KIND
from reqmgr.store.interface import Query


def require_lease_in_family(service: Service, caller: Caller, name: str) -> None:
    """Refuse a caller that has held no lease on this request or on another of its family.

    A resubmission's input comes from the other members. An earlier holder has to find out which of its outputs count.
    """
    if _has_held_any(service, caller, [name]):
        return
    for summary in service.store.summaries([name]):  # There is nothing to hide of a request that does not exist.
        if not _has_held_any(service, caller, service.store.find(Query({"family": [summary.root]}))):
            message = f"{caller.login} has the role agent, and has claimed no request of the family of {name}"
            raise Forbidden(Problem("", "forbidden", message))


def changes_for(service: Service, caller: Caller, changes: list[ChangedRequest]) -> list[ChangedRequest]:
    """Return those of the changes that the caller may hear of."""
    if not (caller.teams and changes):
        return changes
    summaries = service.store.summaries([change["request"] for change in changes])
    of_its_teams = {summary.name for summary in summaries if summary.team in caller.teams}
    return [change for change in changes if change["request"] in of_its_teams]


def _has_held_any(service: Service, caller: Caller, names: list[str]) -> bool:
    documents = service.store.documents_with_keys(LEASE_KIND, names)
    return any(caller.dn in parse_lease(document).callers for document in documents)
