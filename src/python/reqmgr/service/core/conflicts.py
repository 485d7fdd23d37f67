"""Makes one record of two revisions that both were stored, as a CouchDB cluster allows."""

import heapq
from collections.abc import Sequence
from dataclasses import replace

from reqmgr.formats.record_json import load_record
from reqmgr.model.record import Layer, Record
from reqmgr.model.status import CANCELLED
from reqmgr.service.core.context import Request
from reqmgr.service.core.writes import row_of
from reqmgr.store.interface import Row


def merged_row(stored: Sequence[bytes]) -> Row:
    return row_of(Request.of(merge([load_record(each) for each in stored])), None)


def merge(twins: Sequence[Record]) -> Record:
    """Every layer stays, in order of time. The statuses are one twin's, so that they still make a legal history."""
    leader, *others = sorted(twins, key=_precedence)
    known = {layer.id for layer in leader.layers}
    branches: list[Sequence[Layer]] = [leader.layers]
    for twin in others:
        branches.append([replace(layer, status=None) for layer in twin.layers if layer.id not in known])
        known.update(layer.id for layer in twin.layers)
    # Clocks differ between machines, so what all the twins share goes first whatever its time.
    shared = set.intersection(*({layer.id for layer in twin.layers} for twin in twins))
    layers = heapq.merge(*branches, key=lambda layer: (layer.id not in shared, layer.when, layer.id))
    return replace(leader, layers=tuple(layers))


def _precedence(twin: Record) -> tuple[bool, int, int, list[tuple[float, str]]]:
    """An abort or rejection leads; then the twin that went furthest; then the earliest."""
    moves = sum(layer.status is not None for layer in twin.layers)
    return twin.status not in CANCELLED, -moves, -twin.revision, [(layer.when, layer.id) for layer in twin.layers]
