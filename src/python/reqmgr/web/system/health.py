"""These probes need no credentials."""

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.service.admin.health import check_ready
from reqmgr.web.core.routes import Call, Reply, Routes

routes = Routes()


@routes.add("GET", "/healthz", role=None)
def alive(call: Call) -> Reply:
    """Show that the process answers. This says nothing of the store, since a restart would not mend that."""
    return {"status": "ok"}


@routes.add("GET", "/readyz", role=None)
def ready(call: Call) -> Reply:
    """Show that the store can be used. If it cannot, the reply is 503."""
    try:
        check_ready(call.service)
    except Unavailable as refusal:
        # Anyone may ask, so the addresses and paths in the message stay out.
        raise Unavailable(Problem("", refusal.problems[0].code, "not ready")) from refusal
    return {"status": "ok", "writer": call.service.is_writer}
