"""This module cuts a long run of things into portions, so that only one is in memory or under a lock at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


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
