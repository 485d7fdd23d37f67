"""A request is stored as a record, which is a list of layers with one for each write.

Everything else is compiled from this.
"""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from reqmgr.model.request_types import TYPES, RequestType

FORMAT = 2  # This is the newest format of a stored record. `formats.record_json` says which records need it.
WRITE_ID_LENGTH = 16

Values = Mapping[str, Any]


class LayerKind(StrEnum):
    """This is the kind of write that made a layer."""

    DEFAULTS = "defaults"
    CREATION = "creation"
    COPY = "copy"  # What a clone took from its source.
    CLONE = "clone"
    RESUBMISSION = "resubmission"
    CAMPAIGN = "campaign"  # It fills in only what no user has set.
    ASSIGNMENT = "assignment"
    EDIT = "edit"
    SPLITTING = "splitting"
    STATUS = "status"
    STATISTICS = "statistics"
    OUTPUTS_REMOVED = "outputs-removed"  # An operator's word that the request's files were invalidated.
    UNDO = "undo"  # It gives back the values and origins from before an earlier write.


# These decide which tasks there are. Later layers only change values.
CREATION_KINDS = frozenset({LayerKind.DEFAULTS, LayerKind.CREATION, LayerKind.COPY, LayerKind.CLONE})
_FIRST_KINDS = CREATION_KINDS | {LayerKind.RESUBMISSION}
# A clone and an assignment each put a layer of this kind below the caller's own.
_WRITTEN_WITH = {LayerKind.CLONE: LayerKind.COPY, LayerKind.ASSIGNMENT: LayerKind.CAMPAIGN}


class Layer(Struct, frozen=True, weakref=True):
    """A layer is what one write set.

    `sent` is the body as it came, and `values`, `links` and `tasks` are what it means.
    """

    id: str  # It starts with the id of the write that made the layer.
    kind: LayerKind
    request: str
    who: str
    dn: str
    when: float
    status: str | None = None
    values: Values = {}
    links: Mapping[str, Values] = {}  # By `Task2`, `Step1` or `Skim1`.
    tasks: Mapping[str, Values] = {}  # By task name.
    sent: Any = None
    reason: str | None = None  # The controller says here why it acted.
    replaces_totals: bool = False  # Its statistics stand in place of earlier ones, and are not added to them.
    exact: bool = False  # The caller typed every value, so none was taken for a copy.
    # An undo has the ids of the layers that it undoes. Its `values` and `tasks` list what it gives back, with None for
    # a value that goes away.
    undoes: tuple[str, ...] = ()

    @property
    def write_id(self) -> str:
        """Return the id that all the layers of one write share, in every request that it changed."""
        return self.id[:WRITE_ID_LENGTH]

    @property
    def sets_values(self) -> bool:
        """Return whether the layer does more than change the status."""
        return bool(self.values or self.links or self.tasks)

    def came_with(self, other: "Layer | None") -> bool:
        """Return whether `other` is this layer, or the copy or campaign that the same write put below it."""
        if other is None:
            return False
        return other.id == self.id or (other.request == self.request and other.kind is _WRITTEN_WITH.get(self.kind))


def moved_to(status: str, layers: Iterable[Layer]) -> bool:
    """Return whether any of the layers moved its request to this status."""
    return any(layer.status == status for layer in layers)


class OutputModule(NamedTuple):
    """This is one output module of a configuration."""

    name: str
    tier: str
    filter_name: str


class Record(Struct, frozen=True):
    """A record is all that is stored of one request."""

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
        """Return a number that rises with every write."""
        return len(self.layers)

    @property
    def status(self) -> str:
        """Return the present status."""
        return next(layer.status for layer in reversed(self.layers) if layer.status)

    @property
    def parent(self) -> str | None:
        """Return the name of the request that this one resubmits, if it is a resubmission."""
        return self.inherited[-1].request if self.inherited else None

    @property
    def root(self) -> str:
        """Return the name of the original request of this one's family."""
        return self.inherited[0].request if self.inherited else self.name

    @property
    def was_assigned(self) -> bool:
        """Return whether this request itself has ever been assigned."""
        return moved_to("assigned", self.layers)

    def can_undo(self, layer: Layer) -> bool:
        """Return whether one of the request's layers has set values in place of earlier ones."""
        came_with_creation = layer.write_id == self.layers[0].write_id or layer.kind in _FIRST_KINDS
        if came_with_creation or layer.kind is LayerKind.STATISTICS:
            return False
        return layer.sets_values or layer.kind is LayerKind.UNDO

    def with_layers(self, *layers: Layer) -> "Record":
        """Return the record with more layers on top."""
        return replace(self, layers=(*self.layers, *layers))

    def before(self, layer: Layer) -> "Record":
        """Return the record as it was before one of its own layers."""
        position = [each.id for each in self.layers].index(layer.id)
        return replace(self, layers=self.layers[:position])

    def resubmitted(self, layer: Layer) -> "Record":
        """Return the record of a resubmission that has this layer on top of a snapshot of this request."""
        snapshot = (replace(each, sent=None) for each in self.layers)
        return Record(layer.request, self.request_type, (layer,), self.configs, (*self.inherited, *snapshot))
