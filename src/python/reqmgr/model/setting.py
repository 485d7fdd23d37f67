"""A setting is a value in force, together with where it came from."""

from collections.abc import Iterator, Mapping
from enum import StrEnum, auto
from typing import Any

from msgspec import Struct

from reqmgr.model.links import wire_path
from reqmgr.model.record import Layer, LayerKind


class Origin(StrEnum):
    """This says who or what gave a value. Every question of the form "did someone set this?" is answered from here."""

    DEFAULT = auto()  # Nobody set it.
    DERIVED = auto()  # A formula made it from other values.
    CAMPAIGN = auto()  # The request's campaign filled it in at assignment.
    CREATION = auto()  # A user set it when the request was created, or it came from the source of a clone.
    EDIT = auto()  # A user set it later: at assignment, in a resubmission or in an edit.


_ORIGIN_BY_KIND = {
    LayerKind.DEFAULTS: Origin.DEFAULT,
    LayerKind.CAMPAIGN: Origin.CAMPAIGN,
    LayerKind.CREATION: Origin.CREATION,
    LayerKind.COPY: Origin.CREATION,
    LayerKind.CLONE: Origin.CREATION,
}


def origin_of(layer: Layer) -> Origin:
    """Return the origin of the values that a layer sets."""
    return _ORIGIN_BY_KIND.get(layer.kind, Origin.EDIT)


class Scope(StrEnum):
    """These are the ways in which a layer can give a value."""

    SINGLE = auto()  # One value at the top level: `Memory`.
    MAP_ENTRY = auto()  # An entry of a top-level map by task name: `Memory.Reco`.
    LINK = auto()  # A field inside a link: `Task2.Memory`.
    TASK = auto()  # A field for one task, as a splitting edit gives it: `Reco.EventsPerJob`.


class FieldPath(Struct, frozen=True):
    """This is the place in a layer at which a value was given.

    As text, it is the path that errors and warnings name.
    """

    field: str
    scope: Scope = Scope.SINGLE
    target: str = ""  # A link's key for Scope.LINK, and otherwise the name of a task or step.

    def __str__(self) -> str:
        if self.scope is Scope.MAP_ENTRY:
            return f"{self.field}.{self.target}"
        if self.scope is Scope.TASK:
            return f"{self.target}.{self.field}"
        return wire_path(self.target, self.field)


class Setting(Struct, frozen=True):
    """A setting is a value with the layer that set it, or with the formula that made it, or with both."""

    value: Any
    layer: Layer | None = None
    path: FieldPath | None = None  # Where in that layer it was given.
    replaced: "Setting | None" = None  # The value that was in force before.
    formula: str = ""  # This and `inputs` are for people to read. No logic looks at them.
    inputs: "tuple[tuple[str, Setting], ...]" = ()
    adjusted_from: "Setting | None" = None  # What was asked for, if that had to be adjusted to give this value.

    @property
    def origin(self) -> Origin:
        """Return who or what gave this value."""
        if self.layer is None:
            return Origin.DERIVED
        return origin_of(self.layer)

    @property
    def is_default(self) -> bool:
        """Return whether this is the default that the request was created with."""
        return self.origin is Origin.DEFAULT

    @property
    def is_derived(self) -> bool:
        """Return whether a formula alone made this value."""
        return self.layer is None

    @property
    def set_by_user(self) -> bool:
        """Return whether a user set this value. A campaign is not a user."""
        return self.origin in (Origin.CREATION, Origin.EDIT)

    @property
    def was_set(self) -> bool:
        """Return whether a user or a campaign set this value."""
        return self.origin not in (Origin.DEFAULT, Origin.DERIVED)

    @property
    def scope(self) -> Scope | None:
        """Return the way in which the value was given, or None if a formula alone made it."""
        return self.path.scope if self.path else None

    @property
    def sent_as(self) -> str:
        """Return the value's path as text, such as `Task2.Memory`, for a message."""
        return str(self.path) if self.path else ""

    def history(self) -> Iterator["Setting"]:
        """Yield this value and then each one that it replaced, newest first."""
        setting: Setting | None = self
        while setting:
            yield setting
            setting = setting.replaced


Settings = Mapping[str, Setting]


def plain_values(settings: Settings) -> dict[str, Any]:
    """Return the values in force by parameter name, without their origins."""
    return {name: setting.value for name, setting in settings.items()}


def value_of(settings: Settings, name: str, default: Any = None) -> Any:
    """Return the value in force of one parameter, or `default` if there is none."""
    setting = settings.get(name)
    return default if setting is None else setting.value
