"""This module sums up families: how far they are, what they have cost, and when they will finish."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from reqmgr.model.policy import Act
from reqmgr.model.replies.campaigns import CampaignRow, ReportRow
from reqmgr.model.status import CANCELLED, CLOSED
from reqmgr.recovery.ledger.progress import Progress, State
from reqmgr.service.campaigns.campaign import Campaigns
from reqmgr.service.campaigns.families import FamilySummary, find_families, unarchived
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Query


def report(service: Service, query: Query) -> ReportRow:
    """Return one row for the families that match. A query with no filter leaves out the archived requests."""
    return _sum_up(families_to_report(service, query))


def report_by_campaign(service: Service, query: Query) -> list[CampaignRow]:
    """Return a row for each campaign of the families that match, by name. A family counts under its original's."""
    by_campaign: defaultdict[str, list[FamilySummary]] = defaultdict(list)
    for family in families_to_report(service, query):
        by_campaign[family.original.campaign].append(family)
    campaigns = Campaigns(service)
    rows = []
    for name, families in sorted(by_campaign.items()):
        policy = [act.value for act in Act if act in campaigns[name].policy]
        rows.append(CampaignRow(campaign=name, policy=policy, **_sum_up(families)))
    return rows


def families_to_report(service: Service, query: Query) -> list[FamilySummary]:
    """Return the families that match. If the query has no filter, those are the ones that are not archived."""
    has_filter = query.keys or query.text
    return find_families(service, query if has_filter else unarchived(query))


def _sum_up(families: Sequence[FamilySummary]) -> ReportRow:
    wanted = [family for family in families if family.original.status not in CANCELLED]
    states = Counter(family.digest.progress.state for family in wanted)
    statuses = Counter(member.status for family in families for member in family.members)
    return ReportRow(
        families=len(families),
        requests=statuses.total(),
        by_state={state.value: states[state] for state in State},
        cancelled=len(families) - len(wanted),
        by_status=dict(statuses),
        fraction=_mean_fraction(wanted),
        core_hours=round(sum(family.digest.progress.core_hours for family in families), 3),
        wasted_core_hours=round(sum(family.digest.progress.wasted_core_hours for family in families), 3),
        eta=_estimate_finish_of_campaigns(wanted),
    )


def _mean_fraction(families: Sequence[FamilySummary]) -> float | None:
    """Return the mean of the families' fractions. Their units differ, so each family has the same weight.

    A family whose total is not known counts as nothing done until it is closed out, and from then on is left out.
    """
    fractions = []
    for family in families:
        fraction = family.digest.progress.fraction
        if fraction is not None:
            fractions.append(fraction)
        elif family.original.status not in CLOSED:
            fractions.append(0.0)
    return fmean(fractions) if fractions else None


def _estimate_finish_of_campaigns(families: Sequence[FamilySummary]) -> float | None:
    """Return when the families will have ended, which is never before any one campaign's among them will."""
    now = time.time()
    by_campaign: defaultdict[str, list[Progress]] = defaultdict(list)
    for family in families:
        by_campaign[family.original.campaign].append(_allow_for_delay(family, now))
    joint_finish = estimate_finish([progress for campaign in by_campaign.values() for progress in campaign], now)
    if joint_finish is None:
        return None
    own_finishes = [estimate_finish(campaign, now) for campaign in by_campaign.values()]
    return max([joint_finish, *filter(None, own_finishes)])


def _allow_for_delay(family: FamilySummary, now: float) -> Progress:
    """Return a family's progress. One that is overdue, as under a hold, still needs what it did at its last report."""
    progress = family.digest.progress
    last_report_at = family.digest.last_report_at
    if progress.eta is None or last_report_at is None or progress.eta >= now:
        return progress
    return replace(progress, eta=now + progress.eta - last_report_at)


def estimate_finish(families: Sequence[Progress], now: float) -> float | None:
    """Return when the waiting and running families will have ended, or None if there is no pace to go by.

    Those that have no estimate of their own are assumed to go at the joint pace of those that have one.
    """
    unfinished = [family for family in families if family.state in (State.WAITING, State.RUNNING)]
    finishes = []
    families_per_s = 0.0
    families_left = 0.0
    for family in unfinished:
        left = 1 - (family.fraction or 0)
        families_left += left
        if family.eta is not None:
            finishes.append(max(family.eta, now))
        if family.eta is not None and family.eta > now:
            families_per_s += left / (family.eta - now)
    if len(finishes) == len(unfinished):
        return max(finishes, default=None)
    if not families_per_s:
        return None
    return max(*finishes, now + families_left / families_per_s)
