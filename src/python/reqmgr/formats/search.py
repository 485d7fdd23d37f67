"""This module works out a request's search keys, and the summary that stands for it in a list."""

from collections.abc import Iterable
from dataclasses import dataclass

from reqmgr.model.acdc_collections import collections_held
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.spec import Spec
from reqmgr.model.status import CANCELLED

# Search keys that callers may use, and the parameter that each one indexes, at the top level and inside links.
_INDEXED = {
    "team": "Team",
    "campaign": "Campaign",
    "prep_id": "PrepID",
    "release": "CMSSWVersion",
    "inputdataset": "InputDataset",
    "mc_pileup": "MCPileup",
    "data_pileup": "DataPileup",
}
_KEYS_IN_TEXT = ("name", "request_type", "campaign", "prep_id", "release", "inputdataset", "outputdataset")
_COMMENT_CHARACTERS_IN_TEXT = 500
FILTERS = ("name", "status", "request_type", "requestor", "outputdataset", "parent", "family", *_INDEXED)


@dataclass(frozen=True, slots=True)
class Summary:
    """These are the facts about a request that lists show, and that queries sort by."""

    name: str
    revision: int
    generation: int
    status: str
    request_type: str
    priority: int
    created: float
    updated: float
    requestor: str
    campaign: str
    team: str | None
    parent: str | None
    root: str
    text: str  # Lower case, for searching.
    status_since: float = 0


def claims(record: Record, spec: Spec) -> dict[str, list[str]]:
    """Return the datasets and the recoveries that a request holds, from its assignment until it is cancelled."""
    if spec.status in CANCELLED or not record.was_assigned:
        return {}
    if spec.recovery is None:
        return {"owns": spec.output_datasets}
    return {"owns": spec.output_datasets, "recovers": claims_on_failures(spec)}


def claims_on_failures(spec: Spec) -> list[str]:
    """Return the failed work that a resubmission takes at its assignment. The first is the one that it reads."""
    if spec.recovery is None:
        return []
    return [f"{name} {spec.top.name}" for name in collections_held(spec.recovery.collection, spec.recovery.parent)]


def search_keys(record: Record, spec: Spec) -> dict[str, list[str]]:
    """Return the values by which a request is found, for each search key that it has any for."""
    candidates: dict[str, Iterable[str | None]] = {
        "name": [record.name],
        "status": [spec.status],
        "request_type": [spec.own_type],
        "requestor": [record.layers[0].who],
        "outputdataset": spec.output_datasets,
        "parent": [record.parent],
        "family": [record.root],
        "cloned_from": [record.cloned_from],
        "write": [layer.write_id for layer in record.layers if layer.kind is not LayerKind.STATISTICS],
    }
    levels = [spec.settings, *(link.settings for link in spec.links.values())]
    for key, parameter in _INDEXED.items():
        candidates[key] = [settings[parameter].value for settings in levels if parameter in settings]
    candidates.update(claims(record, spec))

    keys = {}
    for key, values in candidates.items():
        if distinct := [value for value in dict.fromkeys(values) if value]:
            keys[key] = distinct
    return keys


def summarise(record: Record, spec: Spec, keys: dict[str, list[str]]) -> Summary:
    """Return a request's summary, given its search keys."""
    return Summary(
        name=record.name,
        revision=spec.revision,
        generation=spec.generation,
        status=spec.status,
        request_type=keys["request_type"][0],
        priority=spec.value("RequestPriority"),
        created=record.layers[0].when,
        updated=record.layers[-1].when,
        status_since=next(layer.when for layer in reversed(record.layers) if layer.status),
        requestor=record.layers[0].who,
        campaign=spec.value("Campaign", ""),
        team=spec.value("Team"),
        parent=record.parent,
        root=record.root,
        text=_searchable_text(spec, keys),
    )


def _searchable_text(spec: Spec, keys: dict[str, list[str]]) -> str:
    words: list[str] = []
    for key in _KEYS_IN_TEXT:
        words += keys.get(key, ())
    words.append(str(spec.value("Comments") or "")[:_COMMENT_CHARACTERS_IN_TEXT])
    return " ".join(words).lower()
