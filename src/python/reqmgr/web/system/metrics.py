"""This route serves Prometheus metrics. Calls are counted in `tools/monitoring.py`."""

from contextlib import suppress

from prometheus_client import Gauge, generate_latest

from reqmgr.model.problems import Unavailable
from reqmgr.service.admin.health import check_ready, requests_by_status
from reqmgr.service.campaigns.attention import AttentionCounts
from reqmgr.web.core.replies import typed
from reqmgr.web.core.routes import Call, Reply, Routes

routes = Routes()

_REQUESTS = Gauge("reqmgr_requests", "Stored requests.", ("status",))
_ATTENTION = Gauge("reqmgr_attention_families", "Families that are not moving by themselves.", ("code",))
_ATTENTION_COUNTS = AttentionCounts()
_STORE_UP = Gauge("reqmgr_store_up", "1 if the store can be used.")
_WRITER = Gauge("reqmgr_writer", "1 if this process is set to write requests.")


@routes.add("GET", "/metrics")
def metrics(call: Call) -> Reply:
    """Give counts and timings in Prometheus's text format. They are served during an outage of the store too."""
    is_up = False
    with suppress(Unavailable):
        check_ready(call.service)
        for status, count in requests_by_status(call.service).items():
            _REQUESTS.labels(status).set(count)
        for code, count in _ATTENTION_COUNTS.read(call.service).items():
            _ATTENTION.labels(code).set(count)
        is_up = True
    _STORE_UP.set(is_up)
    _WRITER.set(call.service.is_writer)
    return typed(generate_latest(), "text/plain; version=0.0.4; charset=utf-8")
