"""Whoever cuts a request's work reports how much input it has."""

from typing import cast

from reqmgr.model.record import LayerKind, Record
from reqmgr.model.replies.agents import InputTotals


def input_totals(record: Record) -> InputTotals:
    """Return the totals reported so far. WMCore's queue reports in parts that add up, and a lease's totals replace."""
    totals: dict[str, int] = {}
    for layer in record.layers:
        if layer.kind is not LayerKind.STATISTICS:
            continue
        for name, amount in layer.values.items():
            if layer.replaces_totals:
                totals[name] = amount
            else:
                totals[name] = totals.get(name, 0) + amount
    return cast(InputTotals, totals)
