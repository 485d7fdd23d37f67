"""This module makes one record of conflicting revisions that were all stored, as a CouchDB cluster allows."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reqmgr.formats.record_json import load_record
from reqmgr.model.record import Layer, Record
from reqmgr.model.status import CANCELLED
from reqmgr.service.core.context import Request
from reqmgr.service.core.writes import row_of
from reqmgr.store.interface import Row


def render_stored(stored: Sequence[bytes]) -> Row:
    """Return the row for a request's stored record. If there are several conflicting ones, they are merged first."""
    records = [load_record(record) for record in stored]
    record = records[0] if len(records) == 1 else merge(records)
    return row_of(Request.of(record), None)


def merge(revisions: Sequence[Record]) -> Record:
    """Return a record with every layer of the revisions, in order of time.

    Only one revision's statuses are kept, so that they still make a legal history.
    """
    leader, *others = sorted(revisions, key=_precedence)
    known = _layer_ids(leader)
    shared = set(known)
    branches: list[Sequence[Layer]] = [leader.layers]
    for other in others:
        branches.append([replace(layer, status=None) for layer in other.layers if layer.id not in known])
        known |= _layer_ids(other)
        shared &= _layer_ids(other)
    # Clocks differ between machines, so the layers that all revisions share go first whatever their time.
    layers = heapq.merge(*branches, key=lambda layer: (layer.id not in shared, layer.when, layer.id))
    return replace(leader, layers=tuple(layers))


class _Precedence(NamedTuple):
    """This key sorts an aborted or rejected revision first, then the one that went furthest, then the earliest."""

    is_not_cancelled: bool
    fewer_statuses: int
    fewer_layers: int
    times: list[tuple[float, str]]


def _precedence(record: Record) -> _Precedence:
    return _Precedence(
        is_not_cancelled=record.status not in CANCELLED,
        fewer_statuses=-sum(layer.status is not None for layer in record.layers),
        fewer_layers=-record.revision,
        times=[(layer.when, layer.id) for layer in record.layers],
    )


def _layer_ids(record: Record) -> set[str]:
    return {layer.id for layer in record.layers}
