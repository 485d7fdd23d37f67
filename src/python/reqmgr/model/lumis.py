"""This module does arithmetic on ranges of numbers, and on sets of lumis.

On the wire a set of lumis is a mask, such as `{"1": [[1, 5], [8, 8]]}`: for each run, ranges that include both ends.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Self

from reqmgr.model.portions import sort_in_portions

Mask = Mapping[str, Sequence[Sequence[int]]]

# A run and a lumi are packed into one number. Lumi numbers stop at 2**53, so ranges of different runs never touch.
_LUMI_BITS = 54
_LUMIS_IN_A_RUN = 1 << _LUMI_BITS
_PAST_EVERY_RUN = 1 << 1024
_MOST_EDGES_INSERTED = 200  # Each insertion moves all the later edges, so for more than this a new list is quicker.


def _edges_of_union(starts: list[int], stops: list[int]) -> list[int]:
    """Return the edges of the union of ranges, and sort both lists in place.

    It does not matter which stop belongs to which start, so no pair is made. A million pairs would take 60 MB.
    """
    if len(starts) <= 1:
        return starts + stops
    sort_in_portions(starts)
    sort_in_portions(stops)
    edges: list[int] = []
    for start, stop in zip(starts, stops, strict=True):
        if edges and start <= edges[-1]:
            edges[-1] = stop
        else:
            edges += (start, stop)
    return edges


class RangeSet:
    """This is a set of whole numbers. Its size in memory follows its gaps, however many numbers it holds."""

    __slots__ = ("_edges",)

    def __init__(self, ranges: Iterable[Sequence[int]] = ()) -> None:
        """Take ranges that include both ends. They may overlap, and come in any order."""
        starts = []
        stops = []
        for first, last in ranges:
            starts.append(first)
            stops.append(last + 1)
        # The edges rise, and alternate: the first number of a range, then the first number after it.
        self._edges = _edges_of_union(starts, stops)

    @classmethod
    def _with_edges(cls, edges: list[int]) -> Self:
        result = cls.__new__(cls)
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
        return cls._with_edges(_edges_of_union(*_starts_and_stops(filled)))

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RangeSet) and self._edges == other._edges

    def __hash__(self) -> int:
        return hash(tuple(self._edges))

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
            if not self.overlaps(other):
                return self
            other = self & other  # This spares a copy of all the edges of a much larger set.
        return self & other._complement()

    def __and__(self, other: Self) -> Self:
        if self._edges == other._edges:
            return self
        few = self._edges
        many = other._edges
        if len(many) < len(few):
            few, many = many, few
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

    def overlaps(self, other: Self) -> bool:
        """Return whether the sets have a number in common. It is quickest where this set is the smaller."""
        many = other._edges
        edges = iter(self._edges)
        for start in edges:
            low = bisect_right(many, start)
            stop = next(edges)
            if low & 1 or (low < len(many) and many[low] < stop):
                return True
        return False

    def lies_within(self, other: Self) -> bool:
        """Return whether the other set has all the numbers of this one. It is quickest where this is the smaller."""
        many = other._edges
        edges = iter(self._edges)
        for start in edges:
            low = bisect_right(many, start)
            if not low & 1 or many[low] < next(edges):
                return False
        return True

    def _complement(self) -> Self:
        edges = [0, *self._edges, _PAST_EVERY_RUN]
        if edges[-2] == _PAST_EVERY_RUN:
            del edges[-2:]
        if edges[1] == 0:
            del edges[:2]
        return self._with_edges(edges)

    def copy(self) -> Self:
        """Return a set of the same numbers, which can be added to."""
        return self._with_edges(self._edges.copy())

    def add(self, other: Self) -> None:
        """Add the other numbers in place. An operator may return its operand, so use this only on your own set."""
        if len(other._edges) > _MOST_EDGES_INSERTED:
            self._edges = list((self | other)._edges)
            return
        edges = self._edges
        for start, stop in zip(other._edges[::2], other._edges[1::2], strict=True):
            low = bisect_left(edges, start)
            high = bisect_right(edges, stop, low)
            new_edges = []
            if not low & 1:
                new_edges.append(start)
            if not high & 1:
                new_edges.append(stop)
            edges[low:high] = new_edges

    def ranges(self) -> Iterator[tuple[int, int]]:
        """Yield the first and last number of each unbroken range, in rising order."""
        for start, stop in zip(self._edges[::2], self._edges[1::2], strict=True):
            yield start, stop - 1

    def lowest(self) -> int:
        """Return the lowest number of the set, or -1 if it is empty."""
        return self._edges[0] if self._edges else -1

    def count(self) -> int:
        """Return how many numbers the set holds."""
        return sum(self._edges[1::2]) - sum(self._edges[::2])

    def count_ranges(self) -> int:
        """Return how many unbroken ranges the set has."""
        return len(self._edges) // 2


class LumiSet(RangeSet):
    """This is a set of lumis, of any runs."""

    __slots__ = ()

    @classmethod
    def of(cls, *masks: Mask) -> "LumiSet":
        """Return the lumis that are in any of the masks."""
        return cls._with_edges(_edges_of_union(*_packed(masks)))

    @classmethod
    def everything(cls) -> "LumiSet":
        """Return every lumi of every run. It stands for an input whose lumis nobody has listed."""
        return cls._with_edges([0, _PAST_EVERY_RUN])

    @property
    def is_endless(self) -> bool:
        """Return whether this is `everything()` less some lumis, so that it can be neither counted nor listed."""
        return bool(self._edges) and self._edges[-1] == _PAST_EVERY_RUN

    def edges_in_run(self, run: str) -> list[int]:
        """Return the first lumi of each range of one run, each followed by the first lumi after that range."""
        base = int(run) << _LUMI_BITS
        return [edge - base for edge in (self & self._with_edges([base, base + _LUMIS_IN_A_RUN]))._edges]

    def mask(self) -> dict[str, list[tuple[int, int]]]:
        """Return the set as a mask, with its runs and ranges in rising order."""
        mask: dict[str, list[tuple[int, int]]] = {}
        for first, last in self.ranges():
            run, lumi = divmod(first, _LUMIS_IN_A_RUN)
            # A range of one lumi holds the same number twice, which saves a quarter of a scattered mask's memory.
            mask.setdefault(str(run), []).append((lumi, lumi if first == last else lumi + last - first))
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
        return cls.of(filled[:middle]).under(cls.of(filled[middle:]))

    def under(self, other: "Overlay") -> "Overlay":
        """Return the overlay of the jobs of both."""
        return Overlay(self.lumis | other.lumis, self.repeated | other.repeated | (self.lumis & other.lumis))

    def count_ranges(self) -> int:
        """Return how many unbroken ranges its two sets have."""
        return self.lumis.count_ranges() + self.repeated.count_ranges()

    @classmethod
    def of_masks(cls, masks: Iterable[Mask]) -> "Overlay":
        """Lay many small masks over each other. The ranges within one mask must not overlap."""
        starts, stops = _packed(masks)
        lumis = LumiSet._with_edges(_edges_of_union(starts, stops))
        # Both lists are sorted now. Two ranges overlap where one starts before as many have stopped as started earlier.
        pairs = zip(islice(starts, 1, None), stops, strict=False)
        return cls(lumis, LumiSet((start, stop - 1) for start, stop in pairs if start < stop))

    @classmethod
    def from_steps(cls, steps: Iterable[tuple[int, int, int]], known_edges: dict[int, int]) -> "Overlay":
        """Read the sum of many jobs' `lumi_steps`, given as (run, lumi, change) in rising order of run and lumi.

        The tasks of a request have their gaps in the same places, so each edge is kept once, in `known_edges`.
        """
        once: list[int] = []
        twice: list[int] = []
        jobs = 0
        for run, lumi, change in steps:
            before = jobs
            jobs += change
            edge = run << _LUMI_BITS | lumi
            edge = known_edges.setdefault(edge, edge)
            if (before > 0) != (jobs > 0):
                once.append(edge)
            if (before > 1) != (jobs > 1):
                twice.append(edge)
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


def _packed(masks: Iterable[Mask]) -> tuple[list[int], list[int]]:
    """Return the first number of each range of the masks, and the first number after each."""
    starts = []
    stops = []
    for mask in masks:
        for run, ranges in mask.items():
            base = int(run) << _LUMI_BITS
            for first, last in ranges:
                starts.append(base + first)
                stops.append(base + last + 1)
    return starts, stops


def _starts_and_stops(sets: Iterable[RangeSet]) -> tuple[list[int], list[int]]:
    starts = []
    stops = []
    for each in sets:
        starts += each._edges[::2]
        stops += each._edges[1::2]
    return starts, stops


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
