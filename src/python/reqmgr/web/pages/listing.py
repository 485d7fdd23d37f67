"""This page lists requests. Everything that shapes it is in the URL."""

import math
from dataclasses import dataclass

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.status import STATUSES
from reqmgr.schemas.bodies import MOST_IN_BULK
from reqmgr.schemas.calls import Text, Whole
from reqmgr.service.core.context import Service
from reqmgr.service.reading import queries
from reqmgr.web.core.filters import FILTER_QUERY
from reqmgr.web.core.replies import redirect
from reqmgr.web.core.routes import DATA, Call, Reply
from reqmgr.web.pages.actions import move_to
from reqmgr.web.pages.addresses import HOME, list_url, with_query
from reqmgr.web.pages.fields import filled
from reqmgr.web.pages.rendering import Pages, render

routes = Pages()

PAGE_SIZE = 50
_NEWEST_FIRST = "-created"
LIST_QUERY = {**FILTER_QUERY, "sort": Text(default=_NEWEST_FIRST), "page": Whole(default=1)}
# People type these into boxes, so they match in any letter case.
_TYPED_FILTERS = ("campaign", "team", "requestor")
BULK_MOVES = ("assignment-approved", "assigned", "rejected")
_BULK_FIELDS = ("Team", "SiteWhitelist", "RequestPriority")

Filters = dict[str, list[str]]


@dataclass(frozen=True, slots=True)
class View:
    """These are the filters and the order that the list's address gives."""

    filters: Filters
    sort: str

    def url(self, **changes: object) -> str:
        """Return the address of this view with some changes. It leads to the first page unless one is given."""
        query = {**self.filters, "sort": self.sort, **changes}
        if query["sort"] == _NEWEST_FIRST:
            del query["sort"]
        return list_url(**query)

    @property
    def search_url(self) -> str:
        """Return the address of this search, whatever its order and page."""
        return list_url(**self.filters)

    def first(self, key: str) -> str:
        """Return the first value of a filter, or empty text if the view has none."""
        return self.filters.get(key, [""])[0]


@routes.page(f"{HOME}/requests", query=LIST_QUERY)
def request_list(call: Call) -> Reply:
    """Show the requests that match, a page at a time, with how many are in each status."""
    view = View(_given_filters(call), call.query["sort"])
    filters = _in_any_case(call.service, view.filters)
    page = max(1, call.query["page"])
    query = queries.query_of(filters, view.sort, (page - 1) * PAGE_SIZE, PAGE_SIZE)
    rows, counts = queries.page(call.service, query)
    total = sum(counts.values())
    last_page = max(1, math.ceil(total / PAGE_SIZE))
    if page > last_page:
        return redirect(view.url(page=last_page))

    if "status" in filters:
        in_any_status = {key: values for key, values in filters.items() if key != "status"}
        _, counts = queries.page(call.service, queries.query_of(in_any_status, limit=0))
    # A status that was asked for by name keeps its place, even if no request has it.
    named = {status.lower() for status in filters.get("status", ())}
    listed = [status for status in STATUSES if counts.get(status) or status in named]
    return render(
        call,
        "list.html",
        view=view,
        rows=rows,
        total=total,
        names_url=_names_url(filters),
        most_in_bulk=MOST_IN_BULK,
        counts={status: counts.get(status, 0) for status in listed},
        chosen_statuses=query.keys.get("status", ()),
        page=page,
        last_page=last_page,
        first_row=query.offset + 1,
        request_types=REQUEST_TYPES,
        moves={status: move_to(call.caller, status) for status in BULK_MOVES},
        fields={name: filled(PARAMETERS[name], None) for name in _BULK_FIELDS},
    )


def _given_filters(call: Call) -> Filters:
    filters = {}
    for key in FILTER_QUERY:
        if values := [value for value in call.query.get(key, ()) if value]:
            filters[key] = values
    return filters


def _in_any_case(service: Service, filters: Filters) -> Filters:
    typed = {key: queries.in_any_case(service, key, filters[key]) for key in _TYPED_FILTERS if key in filters}
    return filters | typed


def _names_url(filters: Filters) -> str:
    """Return the address at which the API lists the names of all the matches."""
    # The API finds nothing without a filter.
    return with_query(f"{DATA}/request", detail="false", **(filters or {"status": list(STATUSES)}))
