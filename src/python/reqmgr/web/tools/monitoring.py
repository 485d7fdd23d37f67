"""These tools log and count calls. They run after the last byte has gone, so the caller does not wait for them."""

import logging
import re
import secrets
import time

import cherrypy
from prometheus_client import Counter, Histogram, disable_created_metrics

from reqmgr.web.core.logs import REQUEST_ID

disable_created_metrics()  # type: ignore[no-untyped-call]
_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_CALLS = Counter("reqmgr_http_requests", "Calls answered.", ("method", "route", "status"))
_DURATION = Histogram(
    "reqmgr_http_request_duration_seconds", "Time to answer.", ("method", "route"), buckets=_BUCKETS_S
)
_GIVEN_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_log = logging.getLogger("reqmgr")


def assign_request_id() -> None:
    """Give the call the id that its log lines and its reply carry. The caller may have chosen one."""
    request_id = cherrypy.serving.request.headers.get("X-Request-Id", "")
    if not _GIVEN_ID.fullmatch(request_id):
        request_id = secrets.token_hex(8)
    REQUEST_ID.set(request_id)
    cherrypy.serving.response.headers["X-Request-Id"] = request_id


def count_call() -> None:
    """Count the call under its route's pattern, and never under what the caller sent, so that the series stay few."""
    route = cherrypy.serving.request.call.route
    labels = (route.method, route.path) if route else ("", "unmatched")
    _CALLS.labels(*labels, _status()).inc()
    _DURATION.labels(*labels).observe(_seconds_taken())


def log_call() -> None:
    """Write the call's line in the log."""
    request = cherrypy.serving.request
    caller = request.call.identity
    status = _status()
    fields = {
        "method": request.method[:20],
        "path": request.target.partition("?")[0][:500],  # A query may hold a token.
        "status": status,
        "ms": round(_seconds_taken() * 1000, 2),
        "caller": caller.login if caller else None,
        "error": request.outage,
    }
    _log.log(logging.WARNING if status >= 500 else logging.INFO, "call", extra={"fields": fields})
    REQUEST_ID.set(None)


def _status() -> int:
    return int(cherrypy.serving.response.output_status[:3])


def _seconds_taken() -> float:
    started: float = cherrypy.serving.request.started
    return time.perf_counter() - started
