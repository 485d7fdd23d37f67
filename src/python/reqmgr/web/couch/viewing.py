"""This module reads the options of a CouchDB view, and answers with its rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson

from reqmgr.formats.couch_rows import UNBOUNDED, Row, Selected, Selection, selected
from reqmgr.schemas.calls import Document, Flag, JsonText, ListOf, Object, Text, Value, Whole
from reqmgr.service.reading.queries import MOST_FILTER_VALUES
from reqmgr.web.core.replies import joined
from reqmgr.web.core.routes import Call, Reply

_KEYS = ListOf(Value(), "Only the rows with these keys.", most=MOST_FILTER_VALUES)

VIEW_QUERY: dict[str, Value] = {
    "key": JsonText(Value(), "Only the rows with this key."),
    "keys": JsonText(_KEYS, _KEYS.help),
    **{name: JsonText(Value(), "The first key.") for name in ("startkey", "start_key")},
    **{name: JsonText(Value(), "The last key.") for name in ("endkey", "end_key")},
    "inclusive_end": Flag("Include the rows with the last key.", default=True),
    "descending": Flag("Reverse the order."),
    "skip": Whole("How many rows to skip.", default=0),
    "limit": Whole("The most rows to give.", default=None),
    "include_docs": Flag("Give each row's document too."),
    "reduce": Text("It is ignored, since this view has no reduce function."),
    **{name: Text("It is ignored, since rows are never stale here.") for name in ("stale", "stable", "update")},
}
KEYS_BODY = Object({"keys": _KEYS}, open=True)
DOCUMENTS_BODY = Object({"docs": ListOf(Document(), required=True)}, open=True)

# This yields the id and the JSON of each document that exists, in the order asked, and reads them as it goes.
DocumentReader = Callable[[Sequence[str]], Iterator[tuple[str, bytes]]]


def selection_of(call: Call) -> Selection:
    """Return the rows that a call to a view asks for."""
    query = call.query
    keys = query.get("keys")
    if call.body and "keys" in call.body:
        keys = call.body["keys"]
    if "key" in query:
        keys = [query["key"]]
    return Selection(
        keys=keys,
        start=query.get("startkey", query.get("start_key", UNBOUNDED)),
        end=query.get("endkey", query.get("end_key", UNBOUNDED)),
        inclusive_end=query["inclusive_end"],
        descending=query["descending"],
        skip=query["skip"],
        limit=query["limit"],
    )


def view_reply(call: Call, found: Selected, selection: Selection, documents: DocumentReader) -> Reply:
    """Reply with the rows of a view."""
    return _rows_reply(call, [row._asdict() for row in found.page], found.total, selection.skip, documents)


def all_documents_reply(call: Call, rows: Iterator[Row], selection: Selection, documents: DocumentReader) -> Reply:
    """Reply as a view does, but give a key that names no document a row that says so."""
    if selection.keys is None:
        return view_reply(call, selected(rows, selection), selection, documents)
    found = {row.id: row._asdict() for row in rows}
    distinct_keys = {orjson.dumps(key): key for key in selection.keys}.values()
    listed = []
    for key in distinct_keys:
        is_found = isinstance(key, str) and key in found
        listed.append(found[key] if is_found else {"key": key, "error": "not_found"})
    if selection.descending:
        listed.reverse()
    return _rows_reply(call, selection.page(listed), len(listed), selection.skip, documents)


def stream_rows(head: bytes, rows: list[dict[str, Any]], tail: bytes, documents: DocumentReader | None) -> Reply:
    """Reply with rows between a head and a tail. With `documents`, each row gets its document."""
    listed = _with_documents(rows, documents) if documents else rows
    return joined(head, map(orjson.dumps, listed), tail)


def head_of_rows(total: int, skip: int) -> bytes:
    """Return the start of a view's reply, up to its first row."""
    return b'{"total_rows":%d,"offset":%d,"rows":[' % (total, min(skip, total))


def _rows_reply(call: Call, page: list[dict[str, Any]], total: int, skip: int, documents: DocumentReader) -> Reply:
    return stream_rows(head_of_rows(total, skip), page, b"]}", documents if call.query["include_docs"] else None)


def _with_documents(rows: list[dict[str, Any]], documents: DocumentReader) -> Iterator[dict[str, Any]]:
    """Yield the rows, and give each that has an id its document, which is null if that has been deleted."""
    found = documents([row["id"] for row in rows if "id" in row])
    next_id, next_document = next(found, (None, b""))
    for row in rows:
        if "id" not in row:
            yield row
        elif row["id"] == next_id:
            yield {**row, "doc": orjson.Fragment(next_document)}
            next_id, next_document = next(found, (None, b""))
        else:
            yield {**row, "doc": None}
