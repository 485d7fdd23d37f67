"""This module cuts a long run of things into portions, so that only one is in memory or under a lock at once."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, TypeVar

T = TypeVar("T")

_SORTED_AT_ONCE = 25_000


def portions(items: Iterable[T], size_of: Callable[[T], int], *, most_items: int, most_bytes: int) -> Iterator[list[T]]:
    """Yield the items in lists that keep to both limits. An item that is too large for any list has one to itself."""
    portion: list[T] = []
    portion_bytes = 0
    for item in items:
        item_bytes = size_of(item)
        if portion and (len(portion) == most_items or portion_bytes + item_bytes > most_bytes):
            yield portion
            portion = []
            portion_bytes = 0
        portion.append(item)
        portion_bytes += item_bytes
    if portion:
        yield portion


def sort_in_portions(items: list[Any]) -> None:
    """Sort a list in place. No other thread runs during one call of `sort`, which for a long list takes seconds."""
    if len(items) <= _SORTED_AT_ONCE:
        items.sort()
        return
    runs = [sorted(items[start : start + _SORTED_AT_ONCE]) for start in range(0, len(items), _SORTED_AT_ONCE)]
    items.clear()
    if all(not later[0] < earlier[-1] for earlier, later in pairwise(runs)):
        items.extend(chain.from_iterable(runs))
    else:
        items.extend(heapq.merge(*runs))
