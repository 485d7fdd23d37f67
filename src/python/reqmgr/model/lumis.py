"""Lumi ranges."""

from collections.abc import Iterable, Sequence


def joined(ranges: Iterable[Sequence[int]]) -> list[list[int]]:
    """The same lumis as sorted [first, last] ranges that neither overlap nor touch."""
    result: list[list[int]] = []
    for first, last in sorted(map(tuple, ranges)):
        if result and first <= result[-1][1] + 1:
            result[-1][1] = max(result[-1][1], last)
        else:
            result.append([first, last])
    return result
