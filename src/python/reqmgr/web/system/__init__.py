"""These routes serve health checks, metrics and the description of the API."""

from reqmgr.web.system import health, metrics, openapi

ROUTES = [*health.routes, *metrics.routes, *openapi.routes]
