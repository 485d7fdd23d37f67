"""This module checks names against the catalogues that the settings give.

Only what a write brings in is checked, so a release that is retired later does not block a request's other edits.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from reqmgr.model.names import site_beside
from reqmgr.model.parameters import SITE_LISTS
from reqmgr.model.problems import Problem, suggestion
from reqmgr.model.record import Layer
from reqmgr.model.setting import Setting
from reqmgr.model.spec import Spec
from reqmgr.service.core.context import Service
from reqmgr.service.external.dbs import Question

_DBS_INSTANCE = re.compile(r"/dbs/[^/]+/([^/]+)/DBS")
_MOST_SUGGESTIONS = 20


class _Name(NamedTuple):
    """This is a release, a site or a dataset that a write names."""

    path: str  # The field that a problem with it is reported under.
    name: str


def catalogue_problems(service: Service, spec: Spec, layer: Layer) -> Iterator[Problem]:
    """Yield a problem for each release, site or dataset that the layer brings in and its catalogue does not know."""
    settings = service.settings
    if settings.releases:
        yield from _release_problems(spec, layer, settings.releases)
    if settings.sites:
        yield from _site_problems(spec, layer, settings.sites)
    if settings.dbs_url and not _is_other_instance(spec.value("DbsUrl", ""), settings.dbs_url):
        yield from _dataset_problems(service, spec, layer)


def _release_problems(spec: Spec, layer: Layer, releases: tuple[str, ...]) -> Iterator[Problem]:
    for path, release in _new_names(spec, layer, "CMSSWVersion"):
        if release not in releases:
            yield Problem(path, "not-found", f"{release} is not a known release{suggestion(release, releases)}")


def _site_problems(spec: Spec, layer: Layer, sites: tuple[str, ...]) -> Iterator[Problem]:
    # CustodialSites and NonCustodialSites name storage, which the list of sites does not hold.
    unknown = [each for each in _new_names(spec, layer, *SITE_LISTS) if each.name not in sites]
    for position, (path, site) in enumerate(unknown):
        compute_site = site_beside(site)
        if compute_site in sites:
            yield Problem(path, "not-found", f"{site} names storage; the site that runs jobs there is {compute_site}")
        else:
            nearest = suggestion(site, sites) if position < _MOST_SUGGESTIONS else ""
            yield Problem(path, "not-found", f"{site} is not a known site{nearest}")


def _dataset_problems(service: Service, spec: Spec, layer: Layer) -> Iterator[Problem]:
    datasets = _new_names(spec, layer, "InputDataset", "MCPileup", "DataPileup")
    need_parents = list(_newly_read_with_parents(spec, layer))
    questions = [Question("datasets", each.name) for each in datasets]
    questions += [Question("datasetparents", each.name) for each in need_parents]
    denied = service.dbs.denied(questions)
    for path, dataset in datasets:
        if Question("datasets", dataset) in denied:
            yield Problem(path, "not-found", f"DBS has no dataset {dataset}")
    for path, dataset in need_parents:
        if Question("datasetparents", dataset) in denied and Question("datasets", dataset) not in denied:
            yield Problem(path, "invalid", f"{dataset} has no parents in DBS")


def _newly_read_with_parents(spec: Spec, layer: Layer) -> Iterator[_Name]:
    """Yield each input dataset that this write asks to read with its parents."""
    for link in spec.links.values():
        include_parents = link.settings.get("IncludeParents")
        dataset = link.settings.get("InputDataset")
        if not (include_parents and include_parents.value and dataset):
            continue
        if _brought_in(include_parents, layer) or _brought_in(dataset, layer):
            yield _Name(include_parents.sent_as, dataset.value)


def _new_names(spec: Spec, layer: Layer, *parameters: str) -> list[_Name]:
    """Return the names that this write brings into these parameters, at the top level or in any link."""
    names: list[_Name] = []
    for settings in (spec.settings, *(link.settings for link in spec.links.values())):
        for parameter in parameters:
            if setting := settings.get(parameter):
                names += (_Name(setting.sent_as, name) for name in _brought_in(setting, layer))
    return list(dict.fromkeys(names))


def _brought_in(setting: Setting, layer: Layer) -> list[Any]:
    """Return the members of a value in force that it did not have before this write."""
    if not layer.came_with(setting.layer):
        return []
    before = next((each for each in setting.history() if not layer.came_with(each.layer)), None)
    already = set(_members(before.value)) if before else set()
    return [member for member in _members(setting.value) if member not in already]


def _members(value: Any) -> list[Any]:
    """Return the names in a value. Those in a map are left out, since the links that it reaches have them too."""
    if value is None or isinstance(value, dict):
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def _is_other_instance(requested_url: str, our_url: str) -> bool:
    """Return whether a request reads from another DBS instance, such as phys03, of which ours knows nothing."""
    requested = _DBS_INSTANCE.search(requested_url)
    ours = _DBS_INSTANCE.search(our_url)
    return bool(requested and ours and requested[1] != ours[1])
