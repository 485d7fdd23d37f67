"""Importing requests from ReqMgr2."""

from reqmgr.model.caller import Role
from reqmgr.service.admin.importing.batches import import_requests
from reqmgr.web.routing import BULK_BODY_LIMIT, DATA, Call, Reply, Routes, result

routes = Routes()

_OBJECTS = {"type": "array", "items": {"type": "object"}}
_ENTRY = {
    "type": "object",
    "properties": {"document": {"type": "object"}, "splitting": _OBJECTS, "resources": _OBJECTS},
    "required": ["document"],
}
_BODY = {
    "type": "object",
    "properties": {"requests": {"type": "array", "items": _ENTRY}, "configs": _OBJECTS},
    "required": ["requests"],
}


@routes.add(
    "POST",
    f"{DATA}/import",
    role=Role.ADMIN,
    body_limit=BULK_BODY_LIMIT,
    writer_only=True,
    query=("dry_run",),
    body=_BODY,
)
def import_(call: Call) -> Reply:
    """Take over ReqMgr2's requests with their names and history. Each gets a row: imported, present or refused."""
    return result(*import_requests(call.service, call.write(), call.json()))
