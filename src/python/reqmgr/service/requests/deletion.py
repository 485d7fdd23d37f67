"""This module removes a request that should never have been made."""

from reqmgr.model.caller import Role
from reqmgr.model.problems import Clash, Problem
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holds import remove_hold
from reqmgr.service.core.writes import Outcome, Write, WriteReply, transact
from reqmgr.service.requests import kept_warnings
from reqmgr.store.interface import Query

# Caches here and in clients go by name and revision, so a name that has been deleted is never used again.
_DELETED = "deleted-request"


def delete_request(service: Service, write: Write, name: str) -> WriteReply:
    """Delete a request that was never assigned and has no resubmission."""
    write.caller.require(Role.ADMIN, "deleting a request")

    def decide() -> Outcome:
        draft = Draft(service)
        request = service.load(name)
        write.check_revision(request)
        draft.family(request.record.root)  # A resubmission that is made meanwhile must stop the deletion.
        _check_unused(service, request)
        draft.put(_DELETED, name, b"{}")
        draft.delete_request(request)
        draft.delete(kept_warnings.KIND, name)
        remove_hold(draft, "request", name)
        return Outcome([{name: "OK"}], draft=draft)

    return transact(service, write, decide)


def was_deleted(service: Service, name: str) -> bool:
    """Return whether a request of this name has been deleted."""
    return service.store.document(_DELETED, name) is not None


def _check_unused(service: Service, request: Request) -> None:
    name = request.record.name
    if request.record.was_assigned:
        raise Clash(Problem("RequestName", "was-assigned", f"{name} has been assigned, so it stays; cancel it instead"))
    if children := service.store.find(Query({"parent": [name]}, limit=1)):
        raise Clash(Problem("RequestName", "has-resubmission", f"{children[0]} resubmits it; delete that one first"))
