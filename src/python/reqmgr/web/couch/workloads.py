"""The spec in the form that WMCore loads."""

from reqmgr.formats.document import WORKLOAD_DATABASE
from reqmgr.formats.workload.pickling import pickled
from reqmgr.service.core.context import Request, Service
from reqmgr.service.wmcore.workloads import workload_of
from reqmgr.web.renderings import Rendering
from reqmgr.web.routing import Call, Reply, Routes

routes = Routes()


def _pickle(service: Service, request: Request) -> bytes:
    return pickled(request.record.name, workload_of(service, request))


_PICKLE = Rendering("application/octet-stream", _pickle)


@routes.add("GET", f"/couchdb/{WORKLOAD_DATABASE}/{{name}}/spec")
def spec(call: Call) -> Reply:
    """The spec as a protocol 0 pickle of WMCore's WMWorkload."""
    return _PICKLE.reply(call, call.path["name"])
