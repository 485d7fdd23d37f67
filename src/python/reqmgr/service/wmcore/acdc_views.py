"""This module serves the ACDC database as WMCore reads it: uploaded documents, and failed attempts in the same form."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from reqmgr.formats.couch_rows import Row, Selected, Selection, selected
from reqmgr.model.problems import NotFound, Problem, quoted, suggestion
from reqmgr.service.core.context import Service
from reqmgr.service.recovery import acdc
from reqmgr.service.recovery.acdc_collections import MADE_HERE, Listed, list_collection, list_uploaded


class View(NamedTuple):
    """This is a view of the database, as WMCore's design document defines it."""

    key: Callable[[Listed], Any]
    value: Callable[[Listed], Any] = lambda listed: {"_id": listed.id, "_rev": listed.rev}
    reduce: Callable[[list[Any]], int] | None = len
    is_read_by_the_queue: bool = False  # A resubmission's input is read through it.


def _fileset_key(listed: Listed) -> list[str]:
    return [listed.collection, listed.fileset]


VIEWS = {
    "byCollectionName": View(lambda listed: listed.collection),
    "coll_fileset_docs": View(_fileset_key, is_read_by_the_queue=True),
    "coll_fileset_count": View(_fileset_key, lambda listed: listed.files, sum, is_read_by_the_queue=True),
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
        self._listed: dict[str, Listed] = {}
        if collections is None:
            self._listed = {each.id: each for each in list_uploaded(service, None)}
        for collection in dict.fromkeys(collections or ()):
            self._listed |= {each.id: each for each in list_collection(service, collection, as_input)}

    def rows(self, view: View, selection: Selection) -> Selected:
        """Return the rows of the view that the selection asks for."""
        rows = (Row(each.id, view.key(each), view.value(each)) for each in self._listed.values())
        return selected((row for row in rows if row.key is not None), selection)

    def documents(self, ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the id and the JSON of each of these documents. Each is written out only when it is asked for."""
        return ((key, orjson.dumps(self._listed[key].read())) for key in ids if key in self._listed)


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


def reduced(rows: Sequence[Row], reduce: Callable[[list[Any]], int], level: int | None) -> list[dict[str, Any]]:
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
            if found := dict(Listing(service, [key.partition(":")[0]], as_input).documents([key])):
                return found[key]
    if stored := acdc.document(service, key):
        return orjson.dumps(stored)
    raise NotFound(Problem("", "not-found", f"there is no ACDC document {quoted(key)}"))
