"""The rows of a CouchDB view, and how a query picks and orders them."""

import hashlib
import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

UNBOUNDED: Any = object()  # A key may be null, so None cannot stand for "no key".


class Row(NamedTuple):
    id: str
    key: Any
    value: Any


@dataclass(frozen=True, slots=True)
class Selection:
    keys: Sequence[Any] | None = None
    start: Any = UNBOUNDED
    end: Any = UNBOUNDED
    inclusive_end: bool = True
    descending: bool = False
    skip: int = 0
    limit: int | None = None

    def page(self, rows: list[Any]) -> list[Any]:
        return rows[self.skip :][: self.limit]


class Selected(NamedTuple):
    page: list[Row]
    total: int  # Before `skip` and `limit`.


def selected(rows: Iterable[Row], selection: Selection) -> Selected:
    """Rows go by key, or in the order of the keys asked for, and then by id."""
    ranked = ((collation(row.key), row) for row in rows)
    if selection.keys is not None:
        places = {key: place for place, key in enumerate(dict.fromkeys(map(collation, selection.keys)))}
        ranked = (((places[rank],), row) for rank, row in ranked if rank in places)
    else:
        start, end = (None if key is UNBOUNDED else collation(key) for key in (selection.start, selection.end))
        low, high = (end, start) if selection.descending else (start, end)
        ranked = (
            (rank, row)
            for rank, row in ranked
            if (low is None or rank >= low) and (high is None or rank <= high)
            if selection.inclusive_end or rank != end
        )
    counter = count()
    numbered = ((rank, row.id, next(counter), row) for rank, row in ranked)
    if selection.limit:  # Only the page is held, however many rows there are.
        first = (heapq.nlargest if selection.descending else heapq.nsmallest)(
            selection.skip + selection.limit, numbered
        )
    else:
        first = sorted(numbered, reverse=selection.descending)
    return Selected(selection.page([row for *_, row in first]), next(counter))


def collation(key: Any) -> tuple[Any, ...]:
    """CouchDB's order: null, booleans, numbers, text, lists, objects. Text goes by letter, then lower case first."""
    if key is None:
        return (0,)
    if isinstance(key, bool):
        return (1, key)
    if isinstance(key, int | float):
        return (2, key)
    if isinstance(key, str):
        return (3, key.casefold(), key.swapcase())
    if isinstance(key, dict):
        return (5, *(collation(pair) for pair in key.items()))
    return (4, *map(collation, key))


def couch_revision(number: int, content: bytes) -> str:
    return f"{number}-{hashlib.sha256(content).hexdigest()[:32]}"
