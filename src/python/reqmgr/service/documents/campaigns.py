"""This module makes the layer in which a request's campaign supplies the assignment values that no user has given."""

from typing import Any

import orjson

from reqmgr.compiler.checks import has_pileup
from reqmgr.compiler.site_lists import list_given_by_user
from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.parameters import LFN_BASES, NAME_PARTS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, LayerKind
from reqmgr.model.setting import value_of
from reqmgr.model.spec import Spec
from reqmgr.schemas.campaign import supplied_values
from reqmgr.schemas.request import Arguments
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Write


def campaign_layers(service: Service, write: Write, request: Request, assignment: Arguments) -> tuple[Layer, ...]:
    """Return the layer that goes under an assignment, or no layer if the request's campaign has nothing to add."""
    spec = request.spec
    if spec.assigned:  # It has an earlier assignment underneath instead: its parent's, or its own before it failed.
        return ()
    campaign = spec.value("Campaign")
    parameters = _values_of(service, campaign)
    # As in Unified, a chain keeps off the sites that the campaign of any of its links bans.
    campaigns_of_links = {value_of(link.settings, "Campaign", campaign) for link in spec.links.values()}
    for other in sorted(campaigns_of_links - {campaign}):
        if banned := _values_of(service, other).get("SiteBlacklist"):
            parameters["SiteBlacklist"] = list(dict.fromkeys([*parameters.get("SiteBlacklist", ()), *banned]))
    if not parameters:
        return ()
    left_out = _not_applicable(spec)
    values = {name: value for name, value in parameters.items() if name not in left_out}
    _keep_site_lists_apart(values, assignment, spec)
    sent = {"campaign": campaign, "parameters": parameters}
    return (write.layer(LayerKind.CAMPAIGN, spec.name, values=values, sent=sent),)


def _values_of(service: Service, campaign: str) -> dict[str, Any]:
    stored = service.store.document(CAMPAIGNS, campaign)
    return supplied_values(orjson.loads(stored.body)) if stored else {}


def _not_applicable(spec: Spec) -> set[str]:
    """Return the parameters that a campaign does not supply to this request."""
    names: set[str] = set()
    if spec.recovery:  # It writes where its parent writes.
        names.update(NAME_PARTS, LFN_BASES)
    if spec.type.only_merges:  # Its PhysicsGroup decides where its files go.
        names.add("MergedLFNBase")
    if not spec.top.dataset:
        names.add("TrustSitelists")
    if not has_pileup(spec):
        names.add("TrustPUSitelists")
    return names


def _keep_site_lists_apart(values: dict[str, Any], assignment: Arguments, spec: Spec) -> None:
    """Take out of the campaign's lists the sites that would be on both.

    A user's list wins over the campaign's opposite one. Between the campaign's own two, the blacklist wins.
    """
    users_whitelist = _users_list("SiteWhitelist", assignment, spec)
    users_blacklist = _users_list("SiteBlacklist", assignment, spec)
    if "SiteBlacklist" in values:
        values["SiteBlacklist"] = [site for site in values["SiteBlacklist"] if site not in users_whitelist]
    if "SiteWhitelist" in values:
        banned = {*users_blacklist, *values.get("SiteBlacklist", ())}
        values["SiteWhitelist"] = [site for site in values["SiteWhitelist"] if site not in banned]
        has_no_site = not (
            values["SiteWhitelist"] or spec.value("SiteWhitelist") or assignment.values.get("SiteWhitelist")
        )
        if banned and has_no_site:
            message = "every site of the campaign's is blacklisted"
            assignment.problems.append(Problem("SiteWhitelist", "required", message))


def _users_list(name: str, assignment: Arguments, spec: Spec) -> list[str]:
    """Return the list that a user has given whole, in this assignment or earlier. Edits apply to the campaign's."""
    given = assignment.values.get(name)
    if isinstance(given, list):
        return given
    return list_given_by_user(spec.settings.get(name)) or []
