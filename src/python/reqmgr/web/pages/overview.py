"""The first page."""

from reqmgr.web.core.replies import redirect
from reqmgr.web.core.routes import Call, Reply
from reqmgr.web.pages import listing
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.pages.rendering import Pages

routes = Pages()


@routes.add("GET", "/", role=None)
def front_door(call: Call) -> Reply:
    """Lead to the first page."""
    return redirect(f"{HOME}/")


@routes.page(HOME, query=listing.LIST_QUERY)
def first_page(call: Call) -> Reply:
    """Show the list of requests."""
    return listing.request_list(call)
