"""This module records the input totals that a work queue or an agent reports."""

from collections.abc import Iterator, Mapping
from typing import Any

from marshmallow import ValidationError

from reqmgr.model.parameters import STATISTICS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.schemas.request import Arguments
from reqmgr.schemas.values import rounded_down, rounding_warning, whole
from reqmgr.service.core.writes import Write

_LARGEST_TOTAL = 10**15
_EVENTS = "input_events"  # This total may be a quotient, and is then rounded down.


def totals_layer(
    write: Write, name: str, body: Mapping[str, Any], arguments: Arguments, *, replaces: bool = False
) -> Layer | None:
    """Return a layer with the totals in the body, if it has any. Problems and warnings are added to `arguments`."""
    sent = {field: body[field] for field in STATISTICS if body.get(field) is not None}
    totals = {}
    rounded = []
    for field, value in sent.items():
        read = rounded_down if field == _EVENTS else whole
        try:
            totals[field] = read(value, minimum=0, maximum=_LARGEST_TOTAL)
        except ValidationError as error:
            arguments.problems.append(Problem(field, "invalid", str(error)))
        else:
            rounded += rounding_warning(field, value, totals[field])
    if not totals:
        return None
    arguments.warnings += rounded
    return write.layer(
        LayerKind.STATISTICS, name, values=totals, sent=sent if rounded else None, replaces_totals=replaces
    )


def rounded_totals(record: Record) -> Iterator[Problem]:
    """Yield a warning if a part of the request's total of events was rounded down."""
    for layer in reversed(record.layers):
        if layer.kind is not LayerKind.STATISTICS or _EVENTS not in layer.values:
            continue
        if layer.sent:
            yield from rounding_warning(_EVENTS, layer.sent[_EVENTS], layer.values[_EVENTS])
        if layer.sent or layer.replaces_totals:
            return
