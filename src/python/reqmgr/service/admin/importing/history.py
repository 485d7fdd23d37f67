"""This module makes an imported request's layers, dated and signed as its ReqMgr2 document tells."""

import heapq
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from reqmgr.model.record import Layer, LayerKind, Values
from reqmgr.model.status import STARTED
from reqmgr.schemas.imported import ImportedFacts, Transition


@dataclass(frozen=True, slots=True)
class History:
    """This is what ReqMgr2 recorded of a request's life."""

    facts: ImportedFacts

    @property
    def name(self) -> str:
        """Return the request's name."""
        return self.facts["RequestName"]

    @property
    def was_assigned(self) -> bool:
        """Return whether the request was ever assigned."""
        return any(transition["Status"] == "assigned" for transition in self.facts["RequestTransition"])

    @property
    def has_started(self) -> bool:
        """Return whether jobs of the request are running or have run."""
        return any(transition["Status"] in STARTED for transition in self.facts["RequestTransition"])

    def by_requestor(self, kind: LayerKind, **content: Any) -> Layer:
        """Return a layer that is signed by the requestor, and dated when the request was made."""
        login = self.facts["Requestor"]
        dn = self.facts["RequestorDN"] or ""
        return Layer(uuid.uuid4().hex, kind, self.name, login, dn, self.facts["RequestDate"], **content)

    def first_layer(self, kind: LayerKind, values: Values, **content: Any) -> Layer:
        """Return the layer that creates the request, with its first status and its first priority."""
        first_status = self.facts["RequestTransition"][0]
        if priorities := self.facts["PriorityTransition"]:
            values = {**values, "RequestPriority": priorities[0]["Priority"]}
        layer = self.by_requestor(kind, status=first_status["Status"], values=values, **content)
        if kind is LayerKind.RESUBMISSION:
            return layer  # A resubmission has no layer of defaults, so this one has to carry its RequestDate.
        return replace(layer, when=first_status["UpdateTime"])

    def later_layers(self, assignment: Values) -> Iterator[Layer]:
        """Yield a layer for every later status and priority in order of time, and then one with the totals."""
        if assignment and not self.was_assigned:
            yield self.by_requestor(LayerKind.EDIT, values=assignment)
        for transition in self._later_transitions():
            if "Priority" in transition:
                yield self._layer(LayerKind.EDIT, transition, values={"RequestPriority": transition["Priority"]})
            elif transition["Status"] == "assigned":
                yield self._layer(LayerKind.ASSIGNMENT, transition, status="assigned", values=assignment)
            else:
                yield self._layer(LayerKind.STATUS, transition, status=transition["Status"])
        if totals := self.facts["totals"]:
            yield self._layer(LayerKind.STATISTICS, self.facts["RequestTransition"][-1], values=totals)

    def _later_transitions(self) -> Iterator[Transition]:
        statuses = _ending_in(self.facts["RequestTransition"], "Status", self.facts["RequestStatus"])
        priorities = _ending_in(self.facts["PriorityTransition"], "Priority", self.facts["RequestPriority"])
        return iter(heapq.merge(statuses[1:], priorities[1:], key=lambda transition: transition["UpdateTime"]))

    def _layer(self, kind: LayerKind, transition: Transition, **content: Any) -> Layer:
        dn = transition["DN"] or ""
        return Layer(uuid.uuid4().hex, kind, self.name, self._login_of(dn), dn, transition["UpdateTime"], **content)

    def _login_of(self, dn: str) -> str:
        """Return the requestor's login for their own DN. Of anyone else, ReqMgr2 has kept only the DN."""
        if dn == self.facts["RequestorDN"]:
            return self.facts["Requestor"]
        common_name = dn.rpartition("CN=")[2]
        return common_name or "unknown"


def _ending_in(
    transitions: list[Transition], key: Literal["Status", "Priority"], present_value: Any
) -> list[Transition]:
    """Return the transitions, with one more if the last of them is not the value that the document has now."""
    if not transitions or present_value is None or transitions[-1][key] == present_value:
        return transitions
    unrecorded = Transition(UpdateTime=transitions[-1]["UpdateTime"], DN=None)
    unrecorded[key] = present_value
    return [*transitions, unrecorded]
