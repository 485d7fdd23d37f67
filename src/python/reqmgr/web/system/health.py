"""Probes, which need no credentials."""

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.service.admin.health import check_ready
from reqmgr.web.routing import Call, Reply, Routes, json_reply

routes = Routes()


@routes.add("GET", "/healthz", role=None)
def alive(call: Call) -> Reply:
    """The process answers. It says nothing of the store, since a restart would not mend that."""
    return json_reply({"status": "ok"})


@routes.add("GET", "/readyz", role=None)
def ready(call: Call) -> Reply:
    """The store can be used. Otherwise 503."""
    try:
        check_ready(call.service)
    except Unavailable as refusal:
        # Anyone may ask, so the addresses and paths in the message stay out.
        raise Unavailable(Problem("", refusal.problems[0].code, "not ready")) from refusal
    return json_reply({"status": "ok", "writer": call.service.settings.is_writer})
