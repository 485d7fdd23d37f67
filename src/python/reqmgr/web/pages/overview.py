"""These pages are about many requests at once: the overview, all that needs attention, and one campaign."""

import math
import time

from reqmgr.model.policy import Act
from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.schemas.calls import Choice, Text, Whole
from reqmgr.service.campaigns import surveys
from reqmgr.service.campaigns.campaign import Campaigns
from reqmgr.service.campaigns.findings import Code
from reqmgr.service.core import holds
from reqmgr.service.reading import queries
from reqmgr.web.core.replies import redirect
from reqmgr.web.core.routes import Call, Reply
from reqmgr.web.pages import charts, listing
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.pages.attention import group_by_code
from reqmgr.web.pages.rendering import Pages, has_query, render

routes = Pages()

_FAMILIES_FOR_EACH_CODE = 4
_FAMILIES_ON_A_PAGE = 25
_LATEST_REQUESTS = 6
_MOST_HOLDS = 20
_WHAT_ACTS_DO = {
    Act.ASSIGN: "Assigns approved requests with the campaign's values.",
    Act.TUNE: "Sets memory and time per event from the jobs that have run.",
    Act.RECOVER: "Resubmits missing work once a family has ended.",
    Act.CLOSE_OUT: "Closes out families whose output is complete.",
}


@routes.add("GET", "/", role=None)
def front_door(call: Call) -> Reply:
    """Lead to the overview."""
    return redirect(f"{HOME}/")


@routes.page(HOME, query=listing.LIST_QUERY)
def overview(call: Call) -> Reply:
    """Show what needs attention, the holds and each campaign's progress. With a query, show the list of requests."""
    if has_query():
        return listing.request_list(call)
    service = call.service
    # An import may hold thousands of requests, which must not push the wider holds off the page.
    all_holds = sorted(holds.all_holds(service), key=lambda hold: hold["kind"] == "request")
    latest_requests, _ = queries.page(service, queries.query_of({}, "-updated", limit=_LATEST_REQUESTS))
    survey = surveys.survey(service)
    return render(
        call,
        "overview.html",
        survey=survey,
        groups=group_by_code(call, survey.answer.attention, _FAMILIES_FOR_EACH_CODE) if survey else [],
        holds=all_holds[:_MOST_HOLDS],
        hold_count=len(all_holds),
        latest=latest_requests,
    )


@routes.page(
    f"{HOME}/attention",
    query={"code": Choice(Code, required=True), "campaign": Text(default=""), "page": Whole(least=1, default=1)},
)
def attention_page(call: Call) -> Reply:
    """Show all the families that need attention for one reason, a page at a time."""
    code = call.query["code"]
    campaign = call.query["campaign"]
    survey = surveys.survey(call.service, campaign)
    rows = [row for row in survey.answer.attention if row["code"] == code] if survey else []
    last_page = max(1, math.ceil(len(rows) / _FAMILIES_ON_A_PAGE))
    page = min(call.query["page"], last_page)
    groups = group_by_code(call, rows, _FAMILIES_ON_A_PAGE, skip=(page - 1) * _FAMILIES_ON_A_PAGE)
    return render(
        call,
        "attention.html",
        survey=survey,
        groups=groups,
        code=code,
        campaign=campaign,
        page=page,
        last_page=last_page,
    )


@routes.page(f"{HOME}/campaigns/{{name}}")
def campaign_page(call: Call) -> Reply:
    """Show a campaign's progress over time, its cost, its failures, and its policy with what that has done."""
    service = call.service
    name = call.path["name"]
    campaign = Campaigns(service)[name]
    if not (campaign.document or surveys.has_requests(service, name)):
        raise NotFound(Problem("", "not-found", f"there is no campaign named {quoted(name)}"))
    survey = surveys.survey(service, name)
    history = surveys.campaign_history(service, name)
    curve = None
    if survey and history:
        total = survey.answer.total
        curve = charts.done_over_time(history.answer.activity["hours"], total["fraction"], total["eta"], time.time())
    return render(
        call,
        "campaign.html",
        campaign=campaign,
        survey=survey,
        history=history,
        curve=curve,
        groups=group_by_code(call, survey.answer.attention, _FAMILIES_FOR_EACH_CODE) if survey else [],
        hold=holds.hold_on_campaign(service, name),
        held_sites=holds.held_sites(service),
        acts=_WHAT_ACTS_DO,
    )
