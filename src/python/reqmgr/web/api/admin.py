"""This route imports requests from ReqMgr2."""

from reqmgr.model.caller import Role
from reqmgr.schemas.bodies import IMPORT
from reqmgr.service.admin.importing.batches import import_requests
from reqmgr.service.core.writes import bind_to_result
from reqmgr.web.core.routes import BULK_BODY_LIMIT, DATA, Call, Reply, Routes

routes = Routes()


@routes.write("POST", f"{DATA}/import", role=Role.ADMIN, body=IMPORT, body_limit=BULK_BODY_LIMIT)
def import_(call: Call) -> Reply:
    """Take over ReqMgr2's requests with their names and history. Each gets a row: imported, present or refused."""
    entries = call.body["requests"]
    configs = call.body["configs"]
    return bind_to_result(call.write, lambda write: import_requests(call.service, write, entries, configs))
