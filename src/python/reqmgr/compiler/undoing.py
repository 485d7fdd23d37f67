"""This module finds what a write changed, value by value, so that an undo can give each value back with its origin.

Values are compared by identity. A value that a later write has set again is another `Setting` even if its number is the
same, and one that an undo has given back is the very `Setting` that it was before.
"""

from collections.abc import Iterator
from typing import NamedTuple

from reqmgr.compiler.compile import fold_with_snapshots
from reqmgr.model.record import Record
from reqmgr.model.setting import Setting


class Effect(NamedTuple):
    """This is one value that a write changed. A setting is None where there was no value."""

    task: str | None  # This is a task or a link, or None for the request as a whole.
    field: str
    before: Setting | None
    after: Setting | None
    now: Setting | None

    @property
    def still_holds(self) -> bool:
        """Return whether the value is still as the write left it."""
        return self.now is self.after

    @property
    def is_undone(self) -> bool:
        """Return whether the value is back to what it was before the write."""
        return self.now is self.before


def effects_of(record: Record, layer_ids: tuple[str, ...]) -> Iterator[Effect]:
    """Yield each value that the layers with these ids changed."""
    now, snapshots = fold_with_snapshots(record, layer_ids)
    before = snapshots[layer_ids[0]].before
    after = snapshots[layer_ids[-1]].after
    for task in (None, *now.task_values):
        old = before.values_of(task)
        new = after.values_of(task)
        for field in old | new:
            if old.get(field) is not new.get(field):
                yield Effect(task, field, old.get(field), new.get(field), now.values_of(task).get(field))
