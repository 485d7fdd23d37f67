"""Removing a request that should never have been made."""

from typing import Any

from reqmgr.model.caller import Role
from reqmgr.model.problems import Clash, Problem
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Outcome, Write, transact
from reqmgr.store.interface import Document, Query

# Caches here and in clients go by name and revision, so a name that has been deleted is never used again.
_DELETED = "deleted-request"


def delete_request(service: Service, write: Write, name: str) -> dict[str, Any]:
    write.caller.require(Role.ADMIN, "deleting a request")

    def decide() -> Outcome:
        request = service.load(name)
        write.check_revision(request)
        _check_unused(service, request)
        if not write.dry_run:
            if not was_deleted(service, name):
                service.store.put_document(Document(_DELETED, name, 1, b"{}"), None)
            service.store.delete(name, request.record.revision)
        return Outcome([{name: "OK"}], ())

    with service.write_lock:
        reply = transact(service, write, decide)
    with service.written:
        service.written.notify_all()
    return reply


def was_deleted(service: Service, name: str) -> bool:
    return service.store.document(_DELETED, name) is not None


def _check_unused(service: Service, request: Request) -> None:
    name = request.record.name
    if request.record.was_assigned:
        raise Clash(Problem("RequestName", "was-assigned", f"{name} has been assigned, so it stays; cancel it instead"))
    if children := service.store.find(Query({"parent": [name]}, limit=1)):
        raise Clash(Problem("RequestName", "has-resubmission", f"{children[0]} resubmits it; delete that one first"))
