"""The web pages read from the service, and their scripts write through the public API alone."""

from reqmgr.web.pages import assets, failures, form_pages, listing, overview, request, sign_in

ROUTES = [
    *assets.routes,
    *failures.routes,
    *form_pages.routes,
    *listing.routes,
    *overview.routes,
    *request.routes,
    *sign_in.routes,
]
