"""A relative value changes the value in force rather than replaces it.

Each is a subclass of the JSON type in which it is sent, so it is stored and shown just as it was sent.
"""

from collections.abc import Mapping
from typing import Any

from reqmgr.model.parameters import LISTS_OF_SITES


class MemoryIncrease(str):
    """A Memory such as "+1000" is added to each task's memory."""

    __slots__ = ()

    def added_to(self, memory_mb: float) -> float:
        """Return the memory that results, as a whole number if it is one."""
        total = memory_mb + float(self)
        return int(total) if total.is_integer() else total


class ListEdit(dict[str, list[str]]):
    """This is a site list given as `{"add": [...], "remove": [...]}`."""

    @property
    def added(self) -> list[str]:
        """Return the sites to put on the list."""
        return self.get("add", [])

    @property
    def removed(self) -> list[str]:
        """Return the sites to take off the list."""
        return self.get("remove", [])

    def applied_to(self, sites: list[str]) -> list[str]:
        """Return the list that results. Sites that stay keep their order, and new ones go last."""
        removed = set(self.removed)
        kept = [site for site in sites if site not in removed]
        return list(dict.fromkeys([*kept, *self.added]))


def has_increase(memory: Any) -> bool:
    """Return whether a Memory is an increase, or a map by task name that holds one."""
    if isinstance(memory, dict):
        return any(isinstance(entry, MemoryIncrease) for entry in memory.values())
    return isinstance(memory, MemoryIncrease)


def with_relative_values(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a layer's values as they were read from JSON, with the relative ones given their types back."""
    values = dict(stored)
    if "Memory" in values:
        values["Memory"] = _stored_memory(values["Memory"])
    for name in LISTS_OF_SITES:
        if isinstance(values.get(name), dict):
            values[name] = ListEdit(values[name])
    return values


def _stored_memory(memory: Any) -> Any:
    if isinstance(memory, dict):
        return {task: _stored_memory(entry) for task, entry in memory.items()}
    # Memory is normalised to a number before it is stored, so text can only be an increase.
    return MemoryIncrease(memory) if isinstance(memory, str) else memory
