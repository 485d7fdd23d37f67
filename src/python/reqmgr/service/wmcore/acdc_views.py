"""This module serves the ACDC database as WMCore reads it: uploaded documents, and failed attempts in the same form."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import orjson

from reqmgr.formats.couch_rows import Row, Selection, selected
from reqmgr.model.portions import portions
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted, suggestion
from reqmgr.recovery import allowance
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.recovery.packed import Packed
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.context import Service
from reqmgr.service.ledger.acdc_documents import KIND
from reqmgr.service.recovery.acdc_collections import (
    MADE_HERE,
    Fileset,
    Listed,
    MadeHere,
    list_collection,
    list_uploaded,
    revision_of,
    write_out,
)

_ROW_BYTES = 360  # This is what a row takes while it is sorted, without its id and its key.
_KEY_BYTES = 300
_MADE_HERE_BYTES = 140
_DOCUMENTS_AT_ONCE = 500


class _Entry(msgspec.Struct, array_like=True, gc=False):
    """This is what is kept of a row until it is sent."""

    id: str
    key: Any
    files: int
    fileset: int | None = None  # These two are for a document that is made here. This is its place in a list.
    piece: msgspec.Raw = msgspec.Raw(b"null")


class View(NamedTuple):
    """This is a view of the database, as WMCore's design document defines it."""

    key: Callable[[Listed], Any]
    value: Callable[[_Entry], Any] = lambda entry: {"_id": entry.id, "_rev": revision_of(entry.id)}
    reduce: Callable[[list[int]], int] | None = len  # It takes the number of files of each document.
    is_read_by_the_queue: bool = False  # A resubmission's input is read through it.


def _fileset_key(listed: Listed) -> tuple[str, str]:
    return listed.collection, listed.fileset


VIEWS = {
    "byCollectionName": View(lambda listed: listed.collection),
    "coll_fileset_docs": View(_fileset_key, is_read_by_the_queue=True),
    "coll_fileset_count": View(_fileset_key, lambda entry: entry.files, sum, is_read_by_the_queue=True),
    "byTimestamp": View(lambda listed: listed.timestamp, reduce=None),
}


def view_named(name: str) -> View:
    """Return the view of this name, or raise `NotFound`."""
    if name not in VIEWS:
        raise NotFound(Problem("", "not-found", f"there is no view {quoted(name)}{suggestion(name, VIEWS)}"))
    return VIEWS[name]


class Listing:
    """These are the rows that one query asks for. Attempts are included only where it names its collections.

    They are kept packed, since a slow client may still be reading them when the next large call begins.
    """

    def __init__(self, service: Service, view: View, collections: Sequence[str] | None, selection: Selection) -> None:
        self._service = service
        self._view = view
        self._filesets: list[Fileset] = []
        self._entries = Packed(msgspec.json.Decoder(_Entry).decode)
        try:
            with limited_memory(service, ", ".join((collections or ())[:3])):
                page, self.total = selected(self._all_rows(collections), selection, on_keeping=_count_row)
                page.reverse()
                while page:
                    allowance.spend(self._entries.append(msgspec.json.encode(page.pop().value)))
        except FamilyTooLarge:
            if collections is not None:
                raise
            message = (
                f"these rows are past the limit of {service.settings.family_memory_mb} MB of memory for one call; "
                "name their collection in key, or ask for a page at a time with reduce=false, startkey and limit"
            )
            raise Invalid(Problem("", "too-large", message)) from None

    def rows(self, with_documents: bool) -> Iterator[dict[str, Any]]:
        """Yield the rows as CouchDB gives them. Each document is read or written out only when it is asked for."""
        for entries in portions(self._entries, _size_of, most_items=_DOCUMENTS_AT_ONCE, most_bytes=2**20):
            documents = self._documents(entries)
            for entry in entries:
                row = {"id": entry.id, "key": entry.key, "value": self._view.value(entry)}
                yield row | {"doc": orjson.Fragment(next(documents))} if with_documents else row

    def reduced(self, level: int | None) -> Iterator[dict[str, Any]]:
        """Reduce the rows in groups, by the first `level` parts of their keys, or with None by their whole keys."""
        assert self._view.reduce is not None

        def group_of(entry: _Entry) -> Any:
            if level == 0:
                return None
            return entry.key[:level] if isinstance(entry.key, list) else entry.key

        for key, group in groupby(self._entries, group_of):
            yield {"key": key, "value": self._view.reduce([entry.files for entry in group])}

    def _documents(self, entries: list[_Entry]) -> Iterator[bytes]:
        """Yield the JSON of each entry's document, which is null if that has been deleted meanwhile."""
        uploaded = self._service.store.documents_with_keys(KIND, [each.id for each in entries if each.fileset is None])
        stored = next(uploaded, None)
        for entry in entries:
            if entry.fileset is not None:
                yield orjson.dumps(write_out(entry.id, MadeHere(self._filesets[entry.fileset], entry.piece)))
            elif stored and stored.key == entry.id:
                yield stored.body
                stored = next(uploaded, None)
            else:
                yield b"null"

    def _all_rows(self, collections: Sequence[str] | None) -> Iterator[Row]:
        """Yield a row for each document that the query can reach, with its entry as the value."""
        known_keys: dict[Any, Any] = {}
        for listed in self._list(collections):
            key = self._view.key(listed)
            if isinstance(key, str | tuple):
                if key not in known_keys:
                    allowance.spend(_KEY_BYTES + 4 * len(listed.fileset))
                    known_keys[key] = list(key) if isinstance(key, tuple) else key
                key = known_keys[key]
            entry = _Entry(listed.id, key, listed.files)
            if listed.made_here:
                if not (self._filesets and self._filesets[-1] is listed.made_here.fileset):
                    self._filesets.append(listed.made_here.fileset)
                entry.fileset = len(self._filesets) - 1
                entry.piece = msgspec.Raw(listed.made_here.piece)
            if key is not None:
                yield Row(listed.id, key, entry)

    def _list(self, collections: Sequence[str] | None) -> Iterator[Listed]:
        if collections is None:
            yield from list_uploaded(self._service, None)
        for collection in dict.fromkeys(collections or ()):
            made_here: set[str] = set()  # Jobs that lost the same work have one document.
            for listed in list_collection(self._service, collection, self._view.is_read_by_the_queue):
                if listed.id in made_here:
                    continue
                if listed.made_here:
                    allowance.spend(_MADE_HERE_BYTES)
                    made_here.add(listed.id)
                yield listed


def _size_of(entry: _Entry) -> int:
    return len(entry.id) + len(entry.piece)


def _count_row(row: Row) -> None:
    allowance.spend(_ROW_BYTES + _size_of(row.value))


def collections_in(view_name: str, selection: Selection) -> list[str] | None:
    """Return the collections that a query names, or None where it can reach any collection."""
    if view_name == "byTimestamp":
        return None
    if selection.keys is not None:
        return [name for name in map(_collection_of, selection.keys) if name]
    first = _collection_of(selection.start)
    return [first] if first and first == _collection_of(selection.end) else None


def _collection_of(key: Any) -> str | None:
    name = key[0] if isinstance(key, list) and key else key
    return name if isinstance(name, str) else None


def document(service: Service, key: str) -> bytes:
    """Return one document, whether it was uploaded or is made here."""
    if MADE_HERE in key:
        collection = key.partition(":")[0]
        for as_input in (False, True):
            with limited_memory(service, collection):
                for listed in list_collection(service, collection, as_input):
                    if listed.id == key and listed.made_here:
                        return orjson.dumps(write_out(key, listed.made_here))
    if stored := service.store.document(KIND, key):
        return stored.body
    raise NotFound(Problem("", "not-found", f"there is no ACDC document {quoted(key)}"))
