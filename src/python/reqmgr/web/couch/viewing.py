"""Reads the options of a CouchDB view, and answers with its rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import orjson

from reqmgr.formats.couch_rows import UNBOUNDED, Row, Selected, Selection, selected
from reqmgr.schemas.calls import Document, Flag, JsonText, ListOf, Object, Text, Value, Whole
from reqmgr.service.reading.queries import MOST_FILTER_VALUES
from reqmgr.web.core.replies import batches
from reqmgr.web.core.routes import Call, Reply

_KEYS = ListOf(Value(), "Only the rows with these keys.", most=MOST_FILTER_VALUES)
_AT_ONCE = 100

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

DocumentReader = Callable[[Sequence[str]], Mapping[str, bytes]]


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
    encoded = (_encode(batch, documents) for batch in batches(rows, _AT_ONCE))
    # The first are read before answering, so that a store that is down still gives a 503.
    first = head + next(encoded, b"")
    if len(rows) <= _AT_ONCE:
        return first + tail
    return chain([first], (b"," + batch for batch in encoded), [tail])


def _rows_reply(call: Call, page: list[dict[str, Any]], total: int, skip: int, documents: DocumentReader) -> Reply:
    head = b'{"total_rows":%d,"offset":%d,"rows":[' % (total, min(skip, total))
    return stream_rows(head, page, b"]}", documents if call.query["include_docs"] else None)


def _encode(rows: list[dict[str, Any]], documents: DocumentReader | None) -> bytes:
    """Return the rows as JSON, without the brackets of their list."""
    if documents:
        found = documents(list({row["id"] for row in rows if "id" in row}))
        rows = [_with_document(row, found) for row in rows]
    return orjson.dumps(rows)[1:-1]


def _with_document(row: dict[str, Any], documents: Mapping[str, bytes]) -> dict[str, Any]:
    if "id" not in row:
        return row
    return {**row, "doc": orjson.Fragment(documents.get(row["id"], b"null"))}
