"""These routes report on many families at once, and manage the policies of campaigns."""

from reqmgr.model.caller import Role
from reqmgr.schemas.calls import Choice, ListOf, Whole
from reqmgr.schemas.policy import POLICY_CHANGE
from reqmgr.service.campaigns import activity, acts, attention, policies, report
from reqmgr.service.campaigns.findings import Code
from reqmgr.service.reading.queries import query_of
from reqmgr.web.core.filters import FILTER_QUERY, filters_of
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()


@routes.add("GET", f"{DATA}/report", query=FILTER_QUERY | {"by": Choice(["campaign"], "Give a row for each campaign.")})
def show_report(call: Call) -> Reply:
    """Sum up the families that match: their states, the fraction done, their core-hours and when they will finish."""
    query = query_of(filters_of(call))
    if call.query.get("by"):
        return result(*report.report_by_campaign(call.service, query))
    return result(report.report(call.service, query))


@routes.add("GET", f"{DATA}/attention", query=FILTER_QUERY | {"code": ListOf(Choice(Code), "Only these reasons.")})
def list_attention(call: Call) -> Reply:
    """List the families that are not moving by themselves: why, since when, and the command that mends it."""
    rows = attention.attention(call.service, query_of(filters_of(call)))
    codes = call.query.get("code") or tuple(Code)
    return result(*(row for row in rows if row["code"] in codes), by_code=attention.count_by_code(rows))


@routes.add("GET", f"{DATA}/activity", query=FILTER_QUERY)
def show_activity(call: Call) -> Reply:
    """Add up what the jobs of the families that match have done, by hour, by cause of failure and by site."""
    return result(activity.activity(call.service, query_of(filters_of(call))))


@routes.add(
    "GET", f"{DATA}/acts", query=FILTER_QUERY | {"limit": Whole("The most acts to give.", least=1, default=100)}
)
def list_acts(call: Call) -> Reply:
    """List what policies have done to the requests that match, newest first."""
    return result(*acts.past_acts(call.service, query_of(filters_of(call)), call.query["limit"]))


@routes.add("GET", f"{DATA}/policy/{{name}}")
def show_policy(call: Call) -> Reply:
    """Show a campaign's policy, and what it would do now."""
    return result(policies.show_policy(call.service, call.path["name"]))


@routes.write("PUT", f"{DATA}/policy/{{name}}", role=Role.OPS, body=POLICY_CHANGE)
def change_policy(call: Call) -> Reply:
    """Switch acts of a campaign's policy on or off. A dry run lists what the policy would then do."""
    return policies.change_policy(call.service, call.write, call.path["name"], call.body)
