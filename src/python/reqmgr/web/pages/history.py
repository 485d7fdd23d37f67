"""This module prepares a request's history for its page."""

from dataclasses import dataclass

from reqmgr.formats.explain import history
from reqmgr.model.record import Record
from reqmgr.model.replies.requests import HistoryRow
from reqmgr.web.pages.words import counted

_SHOWN_BY_THE_BADGE = ("RequestStatus", "cascade")
_MOST_FIELDS_NAMED = 5


@dataclass(frozen=True, slots=True)
class Entry:
    """This is one layer of the history. `summary` stands for what was sent, and is empty if that was only a status."""

    row: HistoryRow
    summary: str
    is_undone: bool
    write_to_undo: str | None


def history_entries(record: Record) -> list[Entry]:
    """Return an entry for each layer of a request, newest first."""
    entries = []
    undone: set[str] = set()
    offered: set[str] = set()
    for layer, row in zip(reversed(record.layers), reversed(history(record)), strict=True):
        is_undone = layer.id in undone
        if not is_undone:
            undone.update(layer.undoes)
        # One write may make several layers, of which the newest has the button.
        write_to_undo = None
        if row["can_undo"] and not is_undone and layer.write_id not in offered:
            write_to_undo = layer.write_id
            offered.add(layer.write_id)
        entries.append(Entry(row, _summarise(row["sent"]), is_undone, write_to_undo))
    return entries


def _summarise(sent: object) -> str:
    if isinstance(sent, list):
        return counted(len(sent), "task")
    if not isinstance(sent, dict):
        return ""
    fields = [name for name in sent if name not in _SHOWN_BY_THE_BADGE]
    return ", ".join(fields) if len(fields) <= _MOST_FIELDS_NAMED else counted(len(fields), "field")
