"""The list of requests. Everything that shapes it is in the URL."""

import math
from dataclasses import dataclass

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.status import STATUSES
from reqmgr.schemas.bodies import MOST_IN_BULK
from reqmgr.schemas.calls import Text, Whole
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


@dataclass(frozen=True, slots=True)
class View:
    filters: dict[str, list[str]]
    sort: str

    def url(self, **changes: object) -> str:
        """This view with some changes, at its first page unless one is given."""
        query = {**self.filters, "sort": self.sort, **changes}
        return list_url(**{key: value for key, value in query.items() if (key, value) != ("sort", _NEWEST_FIRST)})

    @property
    def search_url(self) -> str:
        """Return the address of this search, whatever its order and page."""
        return list_url(**self.filters)

    @property
    def names_url(self) -> str:
        """Return the address at which the API lists the names of all the matches."""
        # The API finds nothing without a filter.
        filters = self.filters or {"status": list(STATUSES)}
        return with_query(f"{DATA}/request", detail="false", **filters)

    def first(self, key: str) -> str:
        return self.filters.get(key, [""])[0]


@routes.page(f"{HOME}/requests", query=LIST_QUERY)
def request_list(call: Call) -> Reply:
    """The requests that match, a page at a time, with how many are in each status."""
    given = {key: [value for value in call.query.get(key, ()) if value] for key in FILTER_QUERY}
    view = View({key: values for key, values in given.items() if values}, call.query["sort"])
    page = max(1, call.query["page"])
    query = queries.query_of(view.filters, view.sort, (page - 1) * PAGE_SIZE, PAGE_SIZE)
    rows, counts = queries.page(call.service, query)
    total = sum(counts.values())
    last_page = max(1, math.ceil(total / PAGE_SIZE))
    if page > last_page:
        return redirect(view.url(page=last_page))
    if "status" in view.filters:
        in_any_status = {key: values for key, values in view.filters.items() if key != "status"}
        _, counts = queries.page(call.service, queries.query_of(in_any_status, limit=0))
    return render(
        call,
        "list.html",
        view=view,
        rows=rows,
        total=total,
        most_in_bulk=MOST_IN_BULK,
        counts={status: counts[status] for status in STATUSES if counts.get(status)},
        chosen_statuses=query.keys.get("status", ()),
        page=page,
        last_page=last_page,
        first_row=query.offset + 1,
        request_types=REQUEST_TYPES,
        moves={status: move_to(call.caller, status) for status in ("assignment-approved", "assigned", "rejected")},
        fields={name: filled(PARAMETERS[name], None) for name in ("Team", "SiteWhitelist", "RequestPriority")},
    )
