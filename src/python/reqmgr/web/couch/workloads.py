"""The spec in the form that WMCore loads."""

from reqmgr.formats.document import WORKLOAD_DATABASE
from reqmgr.formats.workload.pickling import pickled
from reqmgr.formats.workload.root import workload_tree
from reqmgr.service.context import Request
from reqmgr.web.renderings import Rendering
from reqmgr.web.routing import Call, Reply, Routes

routes = Routes()


def _pickle(request: Request, server_url: str) -> bytes:
    return pickled(request.record.name, workload_tree(request.record, request.spec, server_url))


_PICKLE = Rendering("application/octet-stream", _pickle)


@routes.add("GET", f"/couchdb/{WORKLOAD_DATABASE}/{{name}}/spec")
def spec(call: Call) -> Reply:
    """The spec as a protocol 0 pickle of WMCore's WMWorkload."""
    return _PICKLE.reply(call, call.path["name"])
