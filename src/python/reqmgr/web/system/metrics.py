"""Prometheus metrics."""

from contextlib import suppress

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics, generate_latest

from reqmgr.model.problems import Unavailable
from reqmgr.service.admin.health import check_ready, requests_by_status
from reqmgr.web.routing import Call, Reply, Route, Routes

routes = Routes()

disable_created_metrics()  # type: ignore[no-untyped-call]
_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_CALLS = Counter("reqmgr_http_requests", "Calls answered.", ("method", "route", "status"))
_DURATION = Histogram(
    "reqmgr_http_request_duration_seconds", "Time to answer.", ("method", "route"), buckets=_BUCKETS_S
)
_REQUESTS = Gauge("reqmgr_requests", "Stored requests.", ("status",))
_STORE_UP = Gauge("reqmgr_store_up", "1 if the store can be used.")
_WRITER = Gauge("reqmgr_writer", "1 if this process is set to write requests.")


def count_call(route: Route | None, status: int, seconds: float) -> None:
    """Labelled by the route's pattern and never by what a caller sent, so that the series stay few."""
    labels = (route.method, route.path) if route else ("", "unmatched")
    _CALLS.labels(*labels, status).inc()
    _DURATION.labels(*labels).observe(seconds)


@routes.add("GET", "/metrics")
def metrics(call: Call) -> Reply:
    """Counts and timings in Prometheus's text format. They are served during an outage of the store too."""
    is_up = False
    with suppress(Unavailable):
        check_ready(call.service)
        for status, count in requests_by_status(call.service).items():
            _REQUESTS.labels(status).set(count)
        is_up = True
    _STORE_UP.set(is_up)
    _WRITER.set(call.service.settings.is_writer)
    return Reply(generate_latest(), content_type="text/plain; version=0.0.4; charset=utf-8")
