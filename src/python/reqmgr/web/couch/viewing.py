"""Reads the options of a CouchDB view, and answers with its rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import orjson

from reqmgr.formats.couch_rows import UNBOUNDED, Row, Selected, Selection, selected
from reqmgr.model.problems import Invalid, Problem
from reqmgr.schemas.json_input import parse_json
from reqmgr.schemas.request import as_object
from reqmgr.service.reading.queries import MOST_FILTER_VALUES
from reqmgr.web.routing import Call, Reply

VIEW_QUERY = ("key", "keys", "startkey", "endkey", "inclusive_end", "descending", "skip", "limit", "include_docs")
KEYS_BODY = {"type": "object", "properties": {"keys": {"type": "array"}}}
# Our rows are never stale, and these views have no reduce function.
_TOLERATED = ("start_key", "end_key", "stale", "stable", "update", "reduce")
_AT_ONCE = 100

DocumentReader = Callable[[Sequence[str]], Mapping[str, bytes]]


def selection_of(call: Call) -> Selection:
    call.allow_query(*VIEW_QUERY, *_TOLERATED)
    keys = as_object(call.json()).get("keys", _option(call, "keys", default=None))
    if "key" in call.query:
        keys = [_option(call, "key")]
    if keys is not None and not (isinstance(keys, list) and len(keys) <= MOST_FILTER_VALUES):
        raise Invalid(Problem("keys", "invalid", f"expected a list of at most {MOST_FILTER_VALUES} keys"))
    return Selection(
        keys=keys,
        start=_option(call, "startkey", "start_key"),
        end=_option(call, "endkey", "end_key"),
        inclusive_end=call.flag("inclusive_end", True),
        descending=call.flag("descending"),
        skip=call.whole("skip", 0),
        limit=call.whole("limit", 0) if "limit" in call.query else None,
    )


def _option(call: Call, *spellings: str, default: Any = UNBOUNDED) -> Any:
    name = next((name for name in spellings if name in call.query), None)
    try:
        return default if name is None else parse_json(call.text(name))
    except Invalid:
        raise Invalid(Problem(str(name), "invalid", 'expected JSON; text needs its quotes, as in key="new"')) from None


def view_reply(call: Call, found: Selected, selection: Selection, documents: DocumentReader) -> Reply:
    return _reply(call, [row._asdict() for row in found.page], found.total, selection.skip, documents)


def all_documents_reply(call: Call, rows: Iterator[Row], selection: Selection, documents: DocumentReader) -> Reply:
    """As a view's, but a key that names no document gets a row that says so."""
    if selection.keys is None:
        return view_reply(call, selected(rows, selection), selection, documents)
    found = {row.id: row._asdict() for row in rows}
    keys = {orjson.dumps(key): key for key in selection.keys}.values()
    listed = [(isinstance(key, str) and found.get(key)) or {"key": key, "error": "not_found"} for key in keys]
    page = selection.page(listed[::-1] if selection.descending else listed)
    return _reply(call, page, len(listed), selection.skip, documents)


def _reply(call: Call, page: list[dict[str, Any]], total: int, skip: int, documents: DocumentReader) -> Reply:
    head = b'{"total_rows":%d,"offset":%d,"rows":[' % (total, min(skip, total))
    return streamed_rows(head, page, b"]}", documents if call.flag("include_docs") else None)


def streamed_rows(head: bytes, rows: list[dict[str, Any]], tail: bytes, documents: DocumentReader | None) -> Reply:
    batches = (_encoded(rows[start : start + _AT_ONCE], documents) for start in range(0, len(rows), _AT_ONCE))
    # The first are read before answering, so that a store that is down still gives a 503.
    first = head + next(batches, b"")
    return Reply(first + tail if len(rows) <= _AT_ONCE else chain([first], (b"," + each for each in batches), [tail]))


def _encoded(rows: list[dict[str, Any]], documents: DocumentReader | None) -> bytes:
    if documents:
        found = documents(list({row["id"] for row in rows if "id" in row}))
        rows = [{**row, "doc": orjson.Fragment(found.get(row["id"], b"null"))} if "id" in row else row for row in rows]
    return orjson.dumps(rows)[1:-1]
