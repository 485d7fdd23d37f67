"""This module warns where a request does not get what its campaign gives."""

from collections.abc import Iterator

from reqmgr.compiler.distribution import LayerReport
from reqmgr.compiler.in_force import settings_of
from reqmgr.compiler.reach import is_used
from reqmgr.compiler.resolve import Resolver
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Problem, quoted
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.setting import FieldPath, Setting
from reqmgr.model.spec import Spec

_CODE = "campaign-overridden"


def campaign_losses(record: Record, spec: Spec, resolver: Resolver) -> Iterator[Problem]:
    """Yield a warning for each value of the campaign's that loses to one which the request had before its assignment.

    Whoever gives a value at assignment or later has chosen it, so of those only a site that the campaign bans is named.
    """
    earlier_layers: set[str] = {layer.id for layer in record.inherited}
    for campaign in record.layers:
        if campaign.kind is LayerKind.CAMPAIGN:
            break
        earlier_layers.add(campaign.id)
    else:
        return

    given = campaign.sent["parameters"]
    for name, value in campaign.values.items():
        if name == "SiteBlacklist":
            allowed = set(spec.value("SiteWhitelist", ()))
            if sites := [site for site in given[name] if site in allowed]:
                message = f"the campaign bans {', '.join(sites[:10])}, but the request's own SiteWhitelist counts"
                yield Problem(name, _CODE, message)
            continue
        for where, own in _in_force(spec, resolver.report_on(campaign), name).items():
            came_first = own.set_by_user and own.layer is not None and own.layer.id in earlier_layers
            if came_first and own.value != value and own.adjusted_from is None:
                message = f"the campaign gives {quoted(value)}, but {where} keeps its own {quoted(own.value)}"
                yield Problem(name, _CODE, f"{message}; give the value at assignment to force it")
                break


def _in_force(spec: Spec, report: LayerReport, name: str) -> dict[str, Setting]:
    """Return the value in force wherever the campaign's would count, by the words for that place."""
    if not PARAMETERS[name].goes_to_tasks:
        return {"the request": spec.settings[name]} if name in spec.settings else {}
    offer = report.offers[FieldPath(name)]
    settings = {}
    for target in offer.targets:
        setting = settings_of(spec, target).get(offer.parameter)
        if setting and is_used(spec, target, offer.parameter):
            settings[target] = setting
    return settings
