"""This module lists what policies have done. That is read from the requests' histories, and recorded nowhere else."""

import heapq
from collections.abc import Iterator
from dataclasses import replace

from reqmgr.formats.record_json import load_record
from reqmgr.model.caller import CONTROLLER
from reqmgr.model.policy import Act
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.replies.campaigns import PastActRow
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Query

_ACT_BY_KIND = {LayerKind.ASSIGNMENT: Act.ASSIGN, LayerKind.EDIT: Act.TUNE, LayerKind.RESUBMISSION: Act.RECOVER}
_BATCH = 100


def past_acts(service: Service, query: Query, limit: int) -> list[PastActRow]:
    """Return the latest acts of policies on the requests that match, newest first."""
    store = service.store
    names = store.find(replace(query, sort="updated", descending=True))
    latest: list[PastActRow] = []
    for start in range(0, len(names), _BATCH):
        summaries = store.summaries(names[start : start + _BATCH])
        if summaries and len(latest) == limit and summaries[0].updated < latest[-1]["when"]:
            break  # Nothing has happened to the remaining requests since the oldest of these acts.
        for summary in summaries:
            stored = store.record(summary.name)
            if stored and CONTROLLER.dn.encode() in stored:  # This spares the parsing of most records.
                latest += _acts_in(load_record(stored))
        latest = heapq.nlargest(limit, latest, key=lambda act: act["when"])
    return latest


def _acts_in(record: Record) -> Iterator[PastActRow]:
    for layer in record.layers:
        if act := _act_of(record, layer):
            yield PastActRow(request=record.name, act=act.value, when=layer.when, reason=layer.reason or "")


def _act_of(record: Record, layer: Layer) -> Act | None:
    if layer.dn != CONTROLLER.dn:
        return None
    if layer.status == "closed-out":
        return None if record.parent else Act.CLOSE_OUT  # A family is closed out by one act.
    if layer.kind is LayerKind.ASSIGNMENT and record.layers[0].dn == CONTROLLER.dn:
        return None  # A recovery makes a resubmission and assigns it in one act.
    return _ACT_BY_KIND.get(layer.kind)
