"""Listing and releasing holds."""

from reqmgr.model.caller import Role
from reqmgr.service.core import holds
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()


@routes.add("GET", f"{DATA}/hold")
def list_holds(call: Call) -> Reply:
    """List every hold, with its reason."""
    return result(*holds.all_holds(call.service))


@routes.write("DELETE", f"{DATA}/hold/request/{{name}}", role=Role.OPS)
def release(call: Call) -> Reply:
    """Release a request, so that agents can claim it."""
    return holds.release(call.service, call.write, "request", call.path["name"])
