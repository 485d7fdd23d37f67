"""This module serves the ACDC database as WMCore reads it: uploaded documents, and failed attempts in the same form."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from reqmgr.formats.couch_rows import Row, Selected, Selection, selected
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted, suggestion
from reqmgr.recovery import allowance
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.context import Service
from reqmgr.service.ledger.acdc_documents import KIND
from reqmgr.service.recovery.acdc_collections import (
    MADE_HERE,
    Listed,
    MadeHere,
    list_collection,
    list_uploaded,
    revision_of,
    write_out,
)

_ROW_BYTES = 340  # This is what a row takes while it is sorted, without its id and its key.
_KEY_BYTES = 300
_MADE_HERE_BYTES = 150


class View(NamedTuple):
    """This is a view of the database, as WMCore's design document defines it."""

    key: Callable[[Listed], Any]
    value: Callable[[Row], Any] = lambda row: {"_id": row.id, "_rev": revision_of(row.id)}
    reduce: Callable[[list[int]], int] | None = len  # It takes the number of files of each document.
    is_read_by_the_queue: bool = False  # A resubmission's input is read through it.


def _fileset_key(listed: Listed) -> tuple[str, str]:
    return listed.collection, listed.fileset


VIEWS = {
    "byCollectionName": View(lambda listed: listed.collection),
    "coll_fileset_docs": View(_fileset_key, is_read_by_the_queue=True),
    "coll_fileset_count": View(_fileset_key, lambda row: row.value, sum, is_read_by_the_queue=True),
    "byTimestamp": View(lambda listed: listed.timestamp, reduce=None),
}


def view_named(name: str) -> View:
    """Return the view of this name, or raise `NotFound`."""
    if name not in VIEWS:
        raise NotFound(Problem("", "not-found", f"there is no view {quoted(name)}{suggestion(name, VIEWS)}"))
    return VIEWS[name]


class Listing:
    """These are the documents that one query can reach. Attempts are included only where it names its collections."""

    def __init__(self, service: Service, collections: Sequence[str] | None, as_input: bool = False) -> None:
        self._service = service
        self._collections = collections
        self._as_input = as_input
        self._made_here: dict[str, MadeHere] = {}

    def rows(self, view: View, selection: Selection) -> Selected:
        """Return the rows that the selection asks for. Each has its number of files, until `view.value` is asked."""
        known_keys: dict[Any, Any] = {}

        def row_of(listed: Listed) -> Row:
            key = view.key(listed)
            if isinstance(key, str | tuple):
                if key not in known_keys:
                    allowance.spend(_KEY_BYTES + 4 * len(listed.fileset))
                    known_keys[key] = list(key) if isinstance(key, tuple) else key
                key = known_keys[key]
            return Row(listed.id, key, listed.files)

        def count_row(row: Row) -> None:
            allowance.spend(_ROW_BYTES + len(row.id))

        try:
            with limited_memory(self._service, ", ".join((self._collections or ())[:3])):
                rows = (row for row in map(row_of, self._list()) if row.key is not None)
                return selected(rows, selection, on_keeping=count_row)
        except FamilyTooLarge:
            if self._collections is not None:
                raise
            message = (
                f"these rows are past the limit of {self._service.settings.family_memory_mb} MB of memory for one "
                "call; name their collection in key, or ask for a page at a time with reduce=false, startkey and limit"
            )
            raise Invalid(Problem("", "too-large", message)) from None

    def documents(self, ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the id and the JSON of each of these documents of the rows. Each is read only when it is asked for."""
        for is_made_here, keys in groupby(ids, self._made_here.__contains__):
            if is_made_here:
                yield from ((key, orjson.dumps(write_out(key, self._made_here[key]))) for key in keys)
            else:
                yield from ((each.key, each.body) for each in self._service.store.documents_with_keys(KIND, list(keys)))

    def _list(self) -> Iterator[Listed]:
        if self._collections is None:
            yield from list_uploaded(self._service, None)
        self._made_here.clear()
        for collection in dict.fromkeys(self._collections or ()):
            for listed in list_collection(self._service, collection, self._as_input):
                if listed.id in self._made_here:
                    continue
                if listed.made_here:
                    allowance.spend(_MADE_HERE_BYTES + len(listed.made_here.piece))
                    self._made_here[listed.id] = listed.made_here
                yield listed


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


def reduced(rows: Sequence[Row], reduce: Callable[[list[int]], int], level: int | None) -> list[dict[str, Any]]:
    """Reduce the rows in groups, by the first `level` parts of their keys, or with None by their whole keys."""

    def group_of(row: Row) -> Any:
        if level == 0:
            return None
        return row.key[:level] if isinstance(row.key, list) else row.key

    return [{"key": key, "value": reduce([row.value for row in group])} for key, group in groupby(rows, group_of)]


def document(service: Service, key: str) -> bytes:
    """Return one document, whether it was uploaded or is made here."""
    if MADE_HERE in key:
        for as_input in (False, True):
            listing = Listing(service, [key.partition(":")[0]], as_input)
            listing.rows(VIEWS["byCollectionName"], Selection(keys=[]))
            for _, body in listing.documents([key]):
                return body
    if stored := service.store.document(KIND, key):
        return stored.body
    raise NotFound(Problem("", "not-found", f"there is no ACDC document {quoted(key)}"))
