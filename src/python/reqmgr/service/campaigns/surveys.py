"""This module gathers what the overview and a campaign's page show.

A survey of many requests is made in the background.
"""

from dataclasses import dataclass

from reqmgr.model.replies.campaigns import ActivityRow, AttentionRow, CampaignRow, PastActRow, ReportRow
from reqmgr.service.campaigns.activity import activity
from reqmgr.service.campaigns.acts import past_acts
from reqmgr.service.campaigns.attention import attention
from reqmgr.service.campaigns.families import unarchived
from reqmgr.service.campaigns.report import report, report_by_campaign
from reqmgr.service.core.context import Service
from reqmgr.service.core.slow_answers import Dated
from reqmgr.store.interface import Query

# Up to these numbers of requests, a survey takes under a tenth of a second, and is made during the call.
MOST_SURVEYED_AT_ONCE = 1000
MOST_TALLIED_AT_ONCE = 50
LATEST_ACTS = 20


@dataclass(frozen=True, slots=True)
class Survey:
    """This says how some families stand: all together, by campaign, and those that need attention."""

    total: ReportRow
    campaigns: list[CampaignRow]
    attention: list[AttentionRow]


@dataclass(frozen=True, slots=True)
class CampaignHistory:
    """This says what a campaign's jobs and its policy have done."""

    activity: ActivityRow
    acts: list[PastActRow]


def survey(service: Service, campaign: str | None = None) -> Dated[Survey] | None:
    """Return the survey of one campaign, or of all that is not archived. None means that it is not ready yet."""
    query = _query_for(campaign)

    def work_out() -> Survey:
        return Survey(report(service, query), report_by_campaign(service, query), attention(service, query))

    if _count(service, query) <= MOST_SURVEYED_AT_ONCE:
        return Dated(work_out())
    return service.slow_answers.get(("survey", campaign or ""), work_out)


def campaign_history(service: Service, campaign: str) -> Dated[CampaignHistory] | None:
    """Return what a campaign's jobs and its policy have done. None means that it is not ready yet."""
    query = _query_for(campaign)

    def work_out() -> CampaignHistory:
        return CampaignHistory(activity(service, query), past_acts(service, query, LATEST_ACTS))

    if _count(service, query) <= MOST_TALLIED_AT_ONCE:
        return Dated(work_out())
    return service.slow_answers.get(("history", campaign), work_out)


def has_requests(service: Service, campaign: str) -> bool:
    """Return whether any request belongs to the campaign."""
    return bool(service.store.find(Query({"campaign": [campaign]}, limit=1)))


def _query_for(campaign: str | None) -> Query:
    return Query({"campaign": [campaign]}) if campaign else unarchived(Query())


def _count(service: Service, query: Query) -> int:
    return sum(service.store.count_by_status(query).values())
