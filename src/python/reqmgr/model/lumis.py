"""This module does arithmetic on ranges of numbers, and on sets of lumis.

On the wire a set of lumis is a mask, such as `{"1": [[1, 5], [8, 8]]}`: for each run, ranges that include both ends.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

Mask = Mapping[str, Sequence[Sequence[int]]]

# A run and a lumi are packed into one number. Lumi numbers stop at 2**53, so ranges of different runs never touch.
_LUMI_BITS = 54
_LUMIS_IN_A_RUN = 1 << _LUMI_BITS
_PAST_EVERY_RUN = 1 << 1024


class RangeSet:
    """This is a set of whole numbers. Its size in memory follows its gaps, however many numbers it holds."""

    __slots__ = ("_edges",)

    def __init__(self, ranges: Iterable[Sequence[int]] = ()) -> None:
        """Take ranges that include both ends. They may overlap, and come in any order."""
        # The edges rise, and alternate: the first number of a range, then the first number after it.
        edges: list[int] = []
        for first, last in sorted(map(tuple, ranges)):
            if edges and first <= edges[-1]:
                edges[-1] = max(edges[-1], last + 1)
            else:
                edges += (first, last + 1)
        self._edges = edges

    @classmethod
    def _with_edges(cls, edges: list[int]) -> Self:
        result = cls()
        result._edges = edges
        return result

    @classmethod
    def union(cls, sets: Iterable[Self]) -> Self:
        """Return the numbers that are in any of the sets."""
        filled = [each for each in sets if each]
        if not filled:
            return cls()
        if len(filled) == 1:
            return filled[0]
        if len(filled) == 2:
            return filled[0] | filled[1]
        middle = len(filled) // 2
        return cls.union(filled[:middle]) | cls.union(filled[middle:])

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RangeSet) and self._edges == other._edges

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.ranges())})"

    def __or__(self, other: Self) -> Self:
        if not other or self == other:
            return self
        if not self:
            return other
        return (self._complement() & other._complement())._complement()

    def __sub__(self, other: Self) -> Self:
        if not (self and other):
            return self
        if self == other:
            return type(self)()
        if len(other._edges) > 4 * len(self._edges):
            other = self & other  # This spares a copy of all the edges of a much larger set.
        return self & other._complement()

    def __and__(self, other: Self) -> Self:
        if self == other:
            return self
        few, many = sorted((self._edges, other._edges), key=len)
        edges: list[int] = []
        high = 0
        for start, stop in zip(few[::2], few[1::2], strict=True):
            low = bisect_right(many, start, high)
            high = bisect_left(many, stop, low)
            if low & 1:
                edges.append(start)
            if low < high:
                edges += many[low:high]
            if high & 1:
                edges.append(stop)
        return self._with_edges(edges)

    def _complement(self) -> Self:
        edges = [0, *self._edges, _PAST_EVERY_RUN]
        if edges[-2] == _PAST_EVERY_RUN:
            del edges[-2:]
        if edges[1] == 0:
            del edges[:2]
        return self._with_edges(edges)

    def add(self, other: Self) -> None:
        """Add the other numbers in place. An operator may return its operand, so use this only on your own set."""
        edges = self._edges
        for first, last in other.ranges():
            low = bisect_left(edges, first)
            high = bisect_right(edges, last + 1, low)
            new_edges = []
            if not low & 1:
                new_edges.append(first)
            if not high & 1:
                new_edges.append(last + 1)
            edges[low:high] = new_edges

    def ranges(self) -> Iterator[tuple[int, int]]:
        """Yield the first and last number of each unbroken range, in rising order."""
        for start, stop in zip(self._edges[::2], self._edges[1::2], strict=True):
            yield start, stop - 1

    def count(self) -> int:
        """Return how many numbers the set holds."""
        return sum(self._edges[1::2]) - sum(self._edges[::2])


class LumiSet(RangeSet):
    """This is a set of lumis, of any runs."""

    __slots__ = ()

    @classmethod
    def of(cls, *masks: Mask) -> "LumiSet":
        """Return the lumis that are in any of the masks."""
        return cls(chain.from_iterable(map(_packed_ranges, masks)))

    @classmethod
    def everything(cls) -> "LumiSet":
        """Return every lumi of every run. It stands for an input whose lumis nobody has listed."""
        return cls._with_edges([0, _PAST_EVERY_RUN])

    @property
    def is_endless(self) -> bool:
        """Return whether this is `everything()` less some lumis, so that it can be neither counted nor listed."""
        return bool(self._edges) and self._edges[-1] == _PAST_EVERY_RUN

    def mask(self) -> dict[str, list[tuple[int, int]]]:
        """Return the set as a mask, with its runs and ranges in rising order."""
        mask: dict[str, list[tuple[int, int]]] = {}
        for first, last in self.ranges():
            run, lumi = divmod(first, _LUMIS_IN_A_RUN)
            mask.setdefault(str(run), []).append((lumi, lumi + last - first))
        return mask


class Overlay(NamedTuple):
    """An overlay sums up the lumis of many jobs: which occur at all, and which occur more than once."""

    lumis: LumiSet = LumiSet()  # Those that at least one job holds.
    repeated: LumiSet = LumiSet()  # Those that two or more jobs hold.

    @classmethod
    def of(cls, sets: Iterable[LumiSet]) -> "Overlay":
        """Lay sets of lumis over each other."""
        filled = [each for each in sets if each]
        if len(filled) <= 1:
            return cls(LumiSet.union(filled))
        middle = len(filled) // 2
        left = cls.of(filled[:middle])
        right = cls.of(filled[middle:])
        return cls(left.lumis | right.lumis, left.repeated | right.repeated | (left.lumis & right.lumis))

    @classmethod
    def of_masks(cls, masks: Iterable[Mask]) -> "Overlay":
        """Lay many small masks over each other. The ranges within one mask must not overlap."""
        ranges = sorted(chain.from_iterable(map(_packed_ranges, masks)))
        repeated = []
        highest = -1
        for first, last in ranges:
            if first <= highest:
                repeated.append((first, min(last, highest)))
            highest = max(highest, last)
        return cls(LumiSet(ranges), LumiSet(repeated))

    @classmethod
    def from_steps(cls, steps: Iterable[tuple[int, int, int]]) -> "Overlay":
        """Read the sum of many jobs' `lumi_steps`, given as (run, lumi, change) in rising order of run and lumi."""
        once: list[int] = []
        twice: list[int] = []
        jobs = 0
        for run, lumi, change in steps:
            before = jobs
            jobs += change
            if (before > 0) != (jobs > 0):
                once.append(run << _LUMI_BITS | lumi)
            if (before > 1) != (jobs > 1):
                twice.append(run << _LUMI_BITS | lumi)
        return cls(LumiSet._with_edges(once), LumiSet._with_edges(twice))


def lumi_steps(mask: Mask) -> Iterator[tuple[int, int, int]]:
    """Yield (run, lumi, 1) where each range of a job starts, and (run, lumi, -1) just after its end.

    Steps can be summed and taken back, and those of neighbouring jobs cancel. So a store can keep the lumis of a
    million jobs up to date in a few rows.
    """
    for run, ranges in mask.items():
        if len(ranges) > 1:
            ranges = joined(ranges)
        for first, last in ranges:
            yield int(run), first, 1
            yield int(run), last + 1, -1


def _packed_ranges(mask: Mask) -> Iterator[tuple[int, int]]:
    for run, ranges in mask.items():
        base = int(run) << _LUMI_BITS
        for first, last in ranges:
            yield base + first, base + last


def joined(ranges: Iterable[Sequence[int]]) -> list[list[int]]:
    """Return the same numbers as sorted [first, last] ranges that neither overlap nor touch."""
    return [[first, last] for first, last in RangeSet(ranges).ranges()]


def lumi_count(mask: Mask) -> int:
    """Return how many lumis a mask holds. Its ranges must not overlap."""
    return sum(last - first + 1 for ranges in mask.values() for first, last in ranges)


def each_lumi(mask: Mask) -> Iterator[tuple[str, int]]:
    """Yield the run and number of every lumi of a mask, with the runs in rising order."""
    for run in sorted(mask, key=int):
        for first, last in mask[run]:
            for lumi in range(first, last + 1):
                yield run, lumi
