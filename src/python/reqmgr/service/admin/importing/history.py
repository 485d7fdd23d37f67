"""An imported request's layers, dated and signed as its document tells."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import merge
from typing import Any

from reqmgr.model.parameters import STATISTICS
from reqmgr.model.record import Layer, LayerKind, Values


@dataclass(frozen=True, slots=True)
class History:
    facts: dict[str, Any]  # As `read_entry` gives them.

    @property
    def name(self) -> str:
        return str(self.facts["RequestName"])

    @property
    def was_assigned(self) -> bool:
        return any(move["Status"] == "assigned" for move in self.facts["RequestTransition"])

    def by_requestor(self, kind: LayerKind, **content: Any) -> Layer:
        who, dn = self.facts["Requestor"], self.facts["RequestorDN"] or ""
        return Layer(uuid.uuid4().hex, kind, self.name, who, dn, self.facts["RequestDate"], **content)

    def first_layer(self, kind: LayerKind, values: Values, **content: Any) -> Layer:
        """It has the request's first status and priority."""
        move, priorities = self.facts["RequestTransition"][0], self.facts["PriorityTransition"]
        values = {**values, **({"RequestPriority": priorities[0]["Priority"]} if priorities else {})}
        layer = self.by_requestor(kind, status=move["Status"], values=values, **content)
        # A resubmission's first layer is also its RequestDate.
        return layer if kind is LayerKind.RESUBMISSION else replace(layer, when=move["UpdateTime"])

    def later_layers(self, assignment: Values) -> Iterator[Layer]:
        """Every later status and priority in the order of time, ending in those that the document has now."""
        if assignment and not self.was_assigned:
            yield self.by_requestor(LayerKind.EDIT, values=assignment)
        for event in self._events():
            if "Priority" in event:
                yield self._layer(LayerKind.EDIT, event, values={"RequestPriority": event["Priority"]})
            elif event["Status"] == "assigned":
                yield self._layer(LayerKind.ASSIGNMENT, event, status="assigned", values=assignment)
            else:
                yield self._layer(LayerKind.STATUS, event, status=event["Status"])
        if totals := {name: self.facts[total] for name, total in STATISTICS.items() if self.facts[total] is not None}:
            yield self._layer(LayerKind.STATISTICS, self.facts["RequestTransition"][-1], values=totals)

    def _events(self) -> list[dict[str, Any]]:
        facts = self.facts
        moves = _ending_in(facts["RequestTransition"], "Status", facts["RequestStatus"])
        priorities = _ending_in(facts["PriorityTransition"], "Priority", facts["RequestPriority"])
        return list(merge(moves[1:], priorities[1:], key=lambda event: event["UpdateTime"]))

    def _layer(self, kind: LayerKind, event: dict[str, Any], **content: Any) -> Layer:
        dn = event["DN"] or ""
        who = self.facts["Requestor"] if dn == self.facts["RequestorDN"] else dn.rpartition("CN=")[2] or "unknown"
        return Layer(uuid.uuid4().hex, kind, self.name, who, dn, event["UpdateTime"], **content)


def _ending_in(events: list[dict[str, Any]], member: str, value: Any) -> list[dict[str, Any]]:
    if not events or value is None or events[-1][member] == value:
        return events
    return [*events, {member: value, "UpdateTime": events[-1]["UpdateTime"], "DN": None}]
