"""Checks names against the catalogues that the settings give.

Only what a write brings in is checked, so a release that is retired later does not block a request's other edits.
"""

import re
from collections.abc import Iterator
from typing import Any

from reqmgr.model.names import site_beside
from reqmgr.model.problems import Problem, suggestion
from reqmgr.model.record import Layer
from reqmgr.model.setting import Setting
from reqmgr.model.spec import Spec
from reqmgr.service.core.context import Service
from reqmgr.service.external.dbs import Question

_DBS_INSTANCE = re.compile(r"/dbs/[^/]+/([^/]+)/DBS")
_MOST_SUGGESTIONS = 20


def catalogue_problems(service: Service, spec: Spec, layer: Layer) -> Iterator[Problem]:
    settings = service.settings
    if settings.releases:
        for field, release in _new_names(spec, layer, "CMSSWVersion"):
            if release not in settings.releases:
                nearest = suggestion(release, settings.releases)
                yield Problem(field, "not-found", f"{release} is not a known release{nearest}")
    if settings.sites:
        yield from _site_problems(spec, layer, settings.sites)
    if settings.dbs_url and not _is_other_instance(spec.value("DbsUrl", ""), settings.dbs_url):
        yield from _dataset_problems(service, spec, layer)


def _site_problems(spec: Spec, layer: Layer, sites: tuple[str, ...]) -> Iterator[Problem]:
    """CustodialSites and NonCustodialSites name storage, which this list does not hold."""
    named = _new_names(spec, layer, "SiteWhitelist", "SiteBlacklist")
    for number, (field, site) in enumerate((field, site) for field, site in named if site not in sites):
        if (beside := site_beside(site)) in sites:
            yield Problem(field, "not-found", f"{site} names storage; the site that runs jobs there is {beside}")
        else:
            nearest = suggestion(site, sites) if number < _MOST_SUGGESTIONS else ""
            yield Problem(field, "not-found", f"{site} is not a known site{nearest}")


def _dataset_problems(service: Service, spec: Spec, layer: Layer) -> Iterator[Problem]:
    datasets = _new_names(spec, layer, "InputDataset", "MCPileup", "DataPileup")
    children = _new_children(spec, layer)
    questions = [Question("datasets", dataset) for _, dataset in datasets]
    denied = service.dbs.denied(questions + [Question("datasetparents", dataset) for _, dataset in children])
    for field, dataset in datasets:
        if ("datasets", dataset) in denied:
            yield Problem(field, "not-found", f"DBS has no dataset {dataset}")
    for field, dataset in children:
        if ("datasetparents", dataset) in denied and ("datasets", dataset) not in denied:
            yield Problem(field, "invalid", f"{dataset} has no parents in DBS")


def _new_children(spec: Spec, layer: Layer) -> list[tuple[str, str]]:
    """Input datasets that this write asks to read with their parents, each with the field that asks."""
    pairs = ((link.settings.get("IncludeParents"), link.settings.get("InputDataset")) for link in spec.links.values())
    return [
        (asks.sent_as, dataset.value)
        for asks, dataset in pairs
        if asks and asks.value and dataset and (_brought_in(asks, layer) or _brought_in(dataset, layer))
    ]


def _new_names(spec: Spec, layer: Layer, *parameters: str) -> list[tuple[str, str]]:
    """Each with the field in which it was said."""
    slots = (spec.settings, *(link.settings for link in spec.links.values()))
    settings = (slot[parameter] for slot in slots for parameter in parameters if parameter in slot)
    return list(dict.fromkeys((each.sent_as, name) for each in settings for name in _brought_in(each, layer)))


def _brought_in(setting: Setting, layer: Layer) -> list[Any]:
    earlier: Setting | None = setting
    while earlier and layer.came_with(earlier.layer):
        earlier = earlier.replaced
    if earlier is setting:
        return []
    already = set(_members(earlier.value)) if earlier else set()
    return [member for member in _members(setting.value) if member not in already]


def _members(value: Any) -> list[Any]:
    """A map's entries are found in the links that they reach."""
    if value is None or isinstance(value, dict):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_other_instance(requested_url: str, our_url: str) -> bool:
    """Users' datasets live in instances such as phys03, of which the global one knows nothing."""
    requested, ours = _DBS_INSTANCE.search(requested_url), _DBS_INSTANCE.search(our_url)
    return bool(requested and ours and requested[1] != ours[1])
