"""This module picks and orders the rows of a CouchDB view, as a query asks."""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, starmap
from typing import Any, NamedTuple

from reqmgr.model.portions import sort_in_portions

_RANKS_SHARED = 5000  # A rank takes more memory than the rest of a row, and many rows have the same key.
UNBOUNDED: Any = object()  # A key may be null, so None cannot stand for "no key".


class Row(NamedTuple):
    """This is one row of a view. `id` is that of the document that gave it."""

    id: str
    key: Any
    value: Any


@dataclass(frozen=True, slots=True)
class Selection:
    """These are the rows that a query asks for: those with certain keys, or those in a range of keys."""

    keys: Sequence[Any] | None = None
    start: Any = UNBOUNDED
    end: Any = UNBOUNDED
    inclusive_end: bool = True
    descending: bool = False
    skip: int = 0
    limit: int | None = None

    def page(self, rows: list[Any]) -> list[Any]:
        """Return the part of the ordered rows that `skip` and `limit` leave."""
        return rows[self.skip :][: self.limit]


class Selected(NamedTuple):
    """This is one page of a query's rows."""

    page: list[Row]
    total: int  # It counts the rows before `skip` and `limit` apply.


# Sorting by a rank puts keys in the order in which a query returns them.
_Rank = tuple[Any, ...]


def selected(rows: Iterable[Row], selection: Selection, on_keeping: Callable[[Row], None] | None = None) -> Selected:
    """Return the rows that a query asks for. They go by key, or in the order of the keys asked for, and then by id.

    `on_keeping` is called each time that one more row is held in memory.
    """
    ranked = _in_range(rows, selection) if selection.keys is None else _with_keys(rows, selection.keys)
    # The counter keeps rows of one key and id from being compared, and ends at the number of rows.
    counter = count()

    def to_sort(rank: _Rank, row: Row) -> tuple[_Rank, str, int, Row]:
        number = next(counter)
        if on_keeping and not (selection.limit and number >= selection.skip + selection.limit):
            on_keeping(row)
        return rank, row.id, number, row

    sortable = starmap(to_sort, ranked)
    # With a limit, only the page is held, however many rows there are.
    if not selection.limit:
        ordered = list(sortable)
        sort_in_portions(ordered)
        if selection.descending:
            ordered.reverse()
    elif selection.descending:
        ordered = heapq.nlargest(selection.skip + selection.limit, sortable)
    else:
        ordered = heapq.nsmallest(selection.skip + selection.limit, sortable)
    return Selected(selection.page([row for *_, row in ordered]), next(counter))


def _with_keys(rows: Iterable[Row], keys: Sequence[Any]) -> Iterator[tuple[_Rank, Row]]:
    positions: dict[_Rank, _Rank] = {}
    for key in keys:
        positions.setdefault(collation(key), (len(positions),))
    for row in rows:
        position = positions.get(collation(row.key))
        if position is not None:
            yield position, row


def _in_range(rows: Iterable[Row], selection: Selection) -> Iterator[tuple[_Rank, Row]]:
    start = None if selection.start is UNBOUNDED else collation(selection.start)
    end = None if selection.end is UNBOUNDED else collation(selection.end)
    lowest = end if selection.descending else start
    highest = start if selection.descending else end
    ranks: dict[_Rank, _Rank] = {}
    for row in rows:
        rank = collation(row.key)
        if lowest is not None and rank < lowest:
            continue
        if highest is not None and rank > highest:
            continue
        if selection.inclusive_end or rank != end:
            yield ranks.setdefault(rank, rank) if len(ranks) < _RANKS_SHARED else ranks.get(rank, rank), row


def collation(key: Any) -> _Rank:
    """Return a key's rank in CouchDB's order: null, booleans, numbers, text, lists and then objects.

    Text goes by letter, and lower case comes first among equal letters.
    """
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
    """Return a `_rev` in CouchDB's form, which changes with the content."""
    return f"{number}-{hashlib.sha256(content).hexdigest()[:32]}"
