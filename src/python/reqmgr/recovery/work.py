"""This module adds up and subtracts the work of jobs.

Nearly always a lumi belongs to one job, and sets of lumis say everything. Where jobs share a lumi, because it is spread
over files or is split by events, their work is compared file by file and event by event.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from sys import getsizeof

from msgspec import Struct
from msgspec.structs import replace

from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet, RangeSet
from reqmgr.model.portions import sort_in_portions
from reqmgr.model.replies.jobs import MissingWork
from reqmgr.model.spec import Task, TaskType
from reqmgr.model.splitting import cut_by
from reqmgr.recovery import allowance

NAME_IN_A_SET_BYTES = 60
_REFERENCE_BYTES = 24  # This is what a name takes beside its own size: its place in a tuple, and its alignment.
# These two are for the totals, as objects and then as JSON.
_LISTED_RANGE_BYTES = 170
_LISTED_BYTES_PER_CHARACTER = 2
_COVERED_BYTES = 130  # This is what a coverage takes for a piece, and again for each file of a piece that has several.


class Unit(Enum):
    """A unit is what tells one job's work from another's."""

    LUMIS = auto()
    FILES = auto()
    EVENTS = auto()


class Piece(Struct, frozen=True, gc=False):
    """A piece is a job's work, or a part of it, in a form that can be compared. It is half the size of a `Work`."""

    unit: Unit
    lumis: LumiSet
    files: tuple[str, ...]  # A generator has none, whatever names its agent made up.
    listed_files: tuple[str, ...]  # These include the names that were made up.
    first_event: int | None
    events: int | None
    locations: tuple[str, ...]
    sites: tuple[str, ...]  # Where its job ran, which hints at where its input is.

    @classmethod
    def of(cls, work: Work, task: Task, sites: tuple[str, ...] = ()) -> "Piece":
        """Describe the work of one of this task's jobs."""
        files = () if task.type is TaskType.PRODUCTION else work.files
        lumis = LumiSet.of(work.lumis)
        return cls(_unit_of(work, task), lumis, files, work.files, work.first_event, work.events, work.locations, sites)

    @property
    def work(self) -> Work:
        """Return the work as an agent takes it. It is made anew each time."""
        return Work(self.listed_files, self.lumis.mask(), self.first_event, self.events, self.locations)

    @property
    def size_bytes(self) -> int:
        """Return about how much memory the piece takes, without its locations and sites."""
        ranges = allowance.RANGE_OF_A_PIECE_BYTES * self.lumis.count_ranges()
        return allowance.PIECE_BYTES + ranges + size_of_names(self.listed_files)

    @property
    def covered_bytes(self) -> int:
        """Return about how much more memory the piece takes in a coverage."""
        if self.unit is Unit.FILES:
            return NAME_IN_A_SET_BYTES * len(self.files)
        return _COVERED_BYTES * max(1, len(self.files))

    def cut_to(self, lumis: LumiSet) -> "Piece":
        """Return the piece with only these of its lumis. Nobody has counted the events of a part."""
        if lumis == self.lumis:
            return self
        if self.unit is Unit.EVENTS:
            return _counted(replace(self, lumis=lumis))
        return _counted(replace(self, lumis=lumis, first_event=None, events=None))

    def without_files(self, dropped: set[str]) -> "Piece | None":
        """Return the piece without these files, or None if it has no others."""
        if dropped.isdisjoint(self.files):
            return self
        files = tuple(file for file in self.files if file not in dropped)
        if not files:
            return None
        return _counted(replace(self, files=files, listed_files=files, events=None))


def _counted(piece: Piece) -> Piece:
    allowance.spend(piece.size_bytes)
    return piece


def size_of_names(names: Collection[str]) -> int:
    """Return about how many bytes of memory these names take."""
    return sum(map(getsizeof, names)) + _REFERENCE_BYTES * len(names)


def kept(pieces: Iterable[Piece]) -> list[Piece]:
    """Return new pieces as a list, which counts against the allowance. Equal locations and sites are kept once."""
    known: dict[tuple[str, ...], tuple[str, ...]] = {}
    listed = []
    for piece in pieces:
        size_bytes = piece.size_bytes
        for places in (piece.locations, piece.sites):
            if places not in known:
                known[places] = places
                size_bytes += _COVERED_BYTES + size_of_names(places)
        allowance.spend(size_bytes)
        listed.append(replace(piece, locations=known[piece.locations], sites=known[piece.sites]))
    return listed


def is_named(work: Work) -> bool:
    """Return whether the work says enough to be run again."""
    return bool(work.files or work.lumis or event_range(work))


def event_range(work: Work | Piece) -> RangeSet:
    """Return the numbers of the work's events. The set is empty unless the work gives its first event."""
    if work.first_event is None or not work.events:
        return RangeSet()
    return RangeSet([(work.first_event, work.first_event + work.events - 1)])


def splits_lumis(task: Task) -> bool:
    """Return whether the task cuts its input by events, so that several jobs share each lumi."""
    return cut_by(task.algorithm) == "events" and task.type is not TaskType.PRODUCTION


def keeps_lumis_whole(task: Task) -> bool:
    """Return whether the task gives each lumi of its input to one job."""
    return cut_by(task.algorithm) == "lumis" or task.type is TaskType.PRODUCTION


def _unit_of(work: Work, task: Task) -> Unit:
    has_event_range = work.first_event is not None and bool(work.events)
    if has_event_range and splits_lumis(task):
        return Unit.EVENTS
    if work.lumis and (cut_by(task.algorithm) != "files" or not work.files):
        return Unit.LUMIS
    if has_event_range and (task.type is TaskType.PRODUCTION or not work.files):
        return Unit.EVENTS
    return Unit.FILES


class _LumisByFile:
    """These are the lumis that jobs took from each file. A job's lumis are kept once, however many files it read."""

    def __init__(self) -> None:
        self._by_files: dict[tuple[str, ...], LumiSet] = {}
        self._copied: set[tuple[str, ...]] = set()  # The other sets belong to pieces, and must not be added to.
        self._groups_with: defaultdict[str, list[tuple[str, ...]]] = defaultdict(list)  # A group has several files.

    def add(self, files: tuple[str, ...], lumis: LumiSet) -> None:
        if files not in self._by_files:
            self._by_files[files] = lumis
            if len(files) > 1:
                for file in files:
                    self._groups_with[file].append(files)
            return
        if files not in self._copied:
            self._copied.add(files)
            self._by_files[files] = self._by_files[files].copy()
        self._by_files[files].add(lumis)

    def subtract_from(self, lumis: LumiSet, files: tuple[str, ...]) -> LumiSet:
        if not self._by_files:
            return lumis
        for file in files:
            if (file,) in self._by_files:
                lumis -= self._by_files[file,]
        if self._groups_with:
            groups = {id(group): group for file in files for group in self._groups_with.get(file, ())}
            for group in groups.values():
                lumis -= self._by_files[group]
        return lumis


class Coverage:
    """This growing collection of work tells what is left of any other piece."""

    def __init__(self, whole_lumis: LumiSet | None = None) -> None:
        """Start with lumis that are covered in every file."""
        self._whole_lumis = (whole_lumis or LumiSet()).copy()
        self._lumis_of_any_file = LumiSet()
        self._not_yet_in_any_file: list[LumiSet] = []  # Few pieces ask for those, so they are added only then.
        self._size_bytes = 0
        self._files: set[str] = set()
        self._lumis = _LumisByFile()
        self._events: defaultdict[tuple[str, ...], RangeSet] = defaultdict(RangeSet)
        self._lumis_cut_by_events = _LumisByFile()

    def add(self, piece: Piece) -> None:
        """Count the piece as covered."""
        self._size_bytes += piece.covered_bytes
        allowance.borrow(self._size_bytes)
        if piece.files or piece.unit is not Unit.LUMIS:
            self._not_yet_in_any_file.append(piece.lumis)
        if piece.unit is Unit.FILES:
            self._files.update(piece.files)
        elif piece.unit is Unit.EVENTS:
            self._events[piece.files].add(event_range(piece))
            self._lumis_cut_by_events.add(piece.files, piece.lumis)
        elif piece.files:
            self._lumis.add(piece.files, piece.lumis)
        else:
            self._whole_lumis.add(piece.lumis)

    def remainder(self, piece: Piece) -> list[Piece]:
        """Return the parts of the piece that are not covered."""
        left = piece.without_files(self._files)
        if left is None:
            return []
        if left.lumis:
            lumis = self._lumis_left(left)
            if not lumis:
                return []
            left = left.cut_to(lumis)
        if left.unit is not Unit.EVENTS or left.files not in self._events:
            return [left]
        parts = []
        for first, last in (event_range(left) - self._events[left.files]).ranges():
            part = replace(left, first_event=first, events=last - first + 1)
            parts.append(left if part == left else _counted(part))
        return parts

    def take(self, piece: Piece) -> list[Piece]:
        """Return the parts of the piece that are not covered, and count them as covered from now on."""
        parts = self.remainder(piece)
        for part in parts:
            self.add(part)
        return parts

    def _lumis_left(self, piece: Piece) -> LumiSet:
        lumis = self._lumis.subtract_from(piece.lumis - self._whole_lumis, piece.files)
        if piece.unit is Unit.EVENTS:
            return lumis
        if not piece.files:
            self._lumis_of_any_file.add(LumiSet.union(self._not_yet_in_any_file))
            self._not_yet_in_any_file = []
            return lumis - self._lumis_of_any_file
        # Once a lumi has been cut by events, those parts stand for it.
        return self._lumis_cut_by_events.subtract_from(lumis, piece.files)


@dataclass(frozen=True)
class WorkSet:
    """This is some of one task's input: whole lumis, and pieces where a lumi's number does not say enough."""

    whole_lumis: LumiSet = field(default_factory=LumiSet)
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def union(cls, sets: Iterable["WorkSet"]) -> "WorkSet":
        """Return the work of all the sets. Their pieces stay in order, and may overlap."""
        filled = [each for each in sets if each]
        if len(filled) == 1:
            return filled[0]  # Its lumis may have been worked out already.
        pieces = tuple(piece for each in filled for piece in each.pieces)
        return cls(LumiSet.union(each.whole_lumis for each in filled), pieces)

    @cached_property
    def lumis(self) -> LumiSet:
        """Return the lumis of which the set holds at least a part."""
        return self.whole_lumis | lumis_of(self.pieces)

    def __bool__(self) -> bool:
        return bool(self.whole_lumis or self.pieces)

    def __or__(self, other: "WorkSet") -> "WorkSet":
        return WorkSet.union([self, other])

    def __sub__(self, other: "WorkSet") -> "WorkSet":
        if not (self and other):
            return self
        left: list[Piece] = []
        if self.pieces:
            covered = other.coverage()
            for piece in self.pieces:
                left += covered.remainder(piece)
        whole_lumis = self.whole_lumis - other.lumis if self.whole_lumis else self.whole_lumis
        return WorkSet(whole_lumis, tuple(left))

    def within(self, lumis: LumiSet) -> "WorkSet":
        """Return the part of the set that lies in these lumis."""
        return WorkSet(self.whole_lumis & lumis, tuple(cut_pieces(self.pieces, lumis)))

    def distinct(self) -> "WorkSet":
        """Return the same work with nothing in it twice. Of two pieces that overlap, the earlier stays whole."""
        if not self.pieces:
            return self
        covered = Coverage()
        pieces = tuple(part for piece in self.pieces for part in covered.take(piece))
        return WorkSet(self.whole_lumis - lumis_of(pieces), pieces)

    def coverage(self) -> Coverage:
        """Return a coverage that holds this set."""
        covered = Coverage(self.whole_lumis)
        for piece in self.pieces:
            covered.add(piece)
        return covered


def lumis_of(pieces: Iterable[Piece]) -> LumiSet:
    """Return the lumis of all the pieces."""
    return LumiSet.union(piece.lumis for piece in pieces)


def cut_pieces(pieces: Iterable[Piece], lumis: LumiSet) -> Iterator[Piece]:
    """Yield the part of each piece that lies in these lumis."""
    for piece in pieces:
        if piece.lumis and piece.lumis.lies_within(lumis):
            yield piece
        elif common := piece.lumis & lumis:
            yield piece.cut_to(common)


def overlap_of(sets: Iterable[WorkSet]) -> LumiSet:
    """Return the lumis of which some part is in two of the sets' pieces, or in a piece and in whole lumis."""
    everything = WorkSet.union(sets)
    if not everything.pieces:
        return LumiSet()
    covered = Coverage(everything.whole_lumis)
    overlap = LumiSet()
    for piece in everything.pieces:
        new_parts = covered.take(piece)
        if new_parts != [piece]:
            overlap.add(piece.lumis - lumis_of(new_parts) or piece.lumis)
    return overlap


def totals(pieces: Sequence[Piece], task: Task) -> MissingWork:
    """Add up pieces that do not overlap."""
    lumis = lumis_of(pieces)
    events = RangeSet.union(map(event_range, pieces)) if task.type is TaskType.PRODUCTION else RangeSet()
    allowance.spend(_LISTED_RANGE_BYTES * (lumis.count_ranges() + events.count_ranges()))
    allowance.borrow(NAME_IN_A_SET_BYTES * sum(len(piece.listed_files) for piece in pieces))
    files = list({file for piece in pieces for file in piece.listed_files})
    allowance.spend(_LISTED_BYTES_PER_CHARACTER * sum(map(len, files)))
    sort_in_portions(files)
    return {
        "jobs": len(pieces),
        "files": files,
        "lumis": lumis.mask(),
        "lumi_count": lumis.count(),
        "events": sum(piece.events or 0 for piece in pieces),
        "events_exact": all(piece.events is not None for piece in pieces),
        "event_ranges": [[first, last] for first, last in events.ranges()],
        "locations": sorted({location for piece in pieces for location in piece.locations}),
    }
