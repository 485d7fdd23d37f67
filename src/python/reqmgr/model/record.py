"""A request as it is stored: what each caller said, in order. Everything else is compiled from this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from reqmgr.model.request_types import TYPES, RequestType

FORMAT = 1

Values = Mapping[str, Any]


class LayerKind(StrEnum):
    DEFAULTS = "defaults"
    CREATION = "creation"
    COPY = "copy"  # What a clone took from its source.
    CLONE = "clone"
    RESUBMISSION = "resubmission"
    CAMPAIGN = "campaign"  # Fills in only what nobody has said.
    ASSIGNMENT = "assignment"
    EDIT = "edit"
    SPLITTING = "splitting"
    STATUS = "status"
    STATISTICS = "statistics"


# These decide which tasks there are. Later layers only change values.
CREATION_KINDS = frozenset({LayerKind.DEFAULTS, LayerKind.CREATION, LayerKind.COPY, LayerKind.CLONE})
# The layer that a write puts below the caller's own.
_WRITTEN_WITH = {LayerKind.CLONE: LayerKind.COPY, LayerKind.ASSIGNMENT: LayerKind.CAMPAIGN}


@dataclass(frozen=True, slots=True)
class Layer:
    """What one caller said. `sent` is their own words; the three mappings above it are what those mean."""

    id: str
    kind: LayerKind
    request: str
    who: str
    dn: str
    when: float
    status: str | None = None
    values: Values = field(default_factory=dict)
    links: Mapping[str, Values] = field(default_factory=dict)  # By `Task2`, `Step1` or `Skim1`.
    tasks: Mapping[str, Values] = field(default_factory=dict)  # By task name.
    sent: Any = None
    reason: str | None = None  # The controller says here why it acted.
    replaces_totals: bool = False  # Its statistics stand in place of earlier ones, and are not added to them.

    @property
    def sets_values(self) -> bool:
        return bool(self.values or self.links or self.tasks)

    def came_with(self, other: "Layer | None") -> bool:
        """Whether `other` is this layer, or the copy or campaign that the same write put below it."""
        if other is None:
            return False
        return other.id == self.id or (other.request == self.request and other.kind is _WRITTEN_WITH.get(self.kind))


def moved_to(status: str, layers: Iterable[Layer]) -> bool:
    return any(layer.status == status for layer in layers)


class OutputModule(NamedTuple):
    name: str
    tier: str
    filter_name: str


@dataclass(frozen=True, slots=True)
class Record:
    name: str
    request_type: str  # Of the first ancestor, so never Resubmission.
    layers: tuple[Layer, ...]
    configs: Mapping[str, tuple[OutputModule, ...]]
    inherited: tuple[Layer, ...] = ()  # A resubmission's snapshot of its ancestors' layers.
    cloned_from: str | None = None

    @property
    def type(self) -> RequestType:
        """Return what requests of this type are like. A resubmission has the type of its first ancestor."""
        return TYPES[self.request_type]

    @property
    def revision(self) -> int:
        return len(self.layers)

    @property
    def status(self) -> str:
        return next(layer.status for layer in reversed(self.layers) if layer.status)

    @property
    def parent(self) -> str | None:
        return self.inherited[-1].request if self.inherited else None

    @property
    def root(self) -> str:
        """The first request of this resubmission family."""
        return self.inherited[0].request if self.inherited else self.name

    @property
    def was_assigned(self) -> bool:
        return moved_to("assigned", self.layers)

    def with_layers(self, *layers: Layer) -> "Record":
        return replace(self, layers=(*self.layers, *layers))
