"""These are the routes under /reqmgr2/data. Each module serves the room of the service that has its name."""

from reqmgr.web.api import (
    admin,
    agents,
    auth,
    campaigns,
    documents,
    holds,
    reading,
    recovery,
    requests,
    schemas,
    wmcore,
)

ROUTES = [
    *admin.routes,
    *agents.routes,
    *auth.routes,
    *campaigns.routes,
    *documents.routes,
    *holds.routes,
    *reading.routes,
    *recovery.routes,
    *requests.routes,
    *schemas.routes,
    *wmcore.routes,
]
