"""This module gives all of a request's warnings: its own, and the declines that hold up its family's recovery."""

from collections.abc import Iterator

from reqmgr.model.problems import Problem
from reqmgr.service.campaigns.campaign import Campaigns
from reqmgr.service.campaigns.families import family_summary
from reqmgr.service.campaigns.outlook import find_outlook, has_family_ended, keep_outlook, kept_outlook
from reqmgr.service.core.context import Request, Service
from reqmgr.service.requests.warnings import current_warnings


def all_warnings(service: Service, request: Request) -> list[Problem]:
    """Return each warning that is true of the request now."""
    return [*_declines(service, request), *current_warnings(service, request)]


def _declines(service: Service, request: Request) -> Iterator[Problem]:
    """Yield a warning for each task that `recover` would decline, if the request's family has ended."""
    if request.spec.status != "completed":
        return
    family = family_summary(service, request.record.name)
    if family is None or not has_family_ended(family):
        return
    campaign = Campaigns(service)[family.original.campaign]
    outlook = kept_outlook(service, family, campaign)
    if outlook is None:
        outlook = find_outlook(service, family, campaign)
        keep_outlook(service, family, campaign, outlook)
    for decline in outlook.declines:
        yield Problem(decline["task"], "declined", f"no resubmission, because {decline['message']}")
