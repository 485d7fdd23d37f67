"""This module cuts a document down to the fields that a query asks for."""

from collections.abc import Sequence
from typing import Any

from reqmgr.formats.document import Document, chain_links


def masked(document: Document, fields: Sequence[str]) -> Document:
    """Return some fields of a document. As in ReqMgr2, a chain's field that differs by link is a list of values."""
    links = chain_links(document)
    return {field: _value_or_values(field, document.get(field), links) for field in fields}


def _value_or_values(field: str, top_level: Any, links: list[Document]) -> Any:
    if any(field in link for link in links):
        return _distinct_items([link.get(field, top_level) for link in links])
    is_map_by_task = isinstance(top_level, dict) and field != "LumiList"
    if links and is_map_by_task:
        return list(top_level.values())
    return top_level


def _distinct_items(values: list[Any]) -> list[Any]:
    """Return each value once, taking a list as its items and leaving out None."""
    distinct = {}
    for value in values:
        items = value if isinstance(value, list) else [value]
        for item in items:
            if item is not None:
                distinct[repr(item)] = item  # An item may be a dict, which cannot be a key.
    return list(distinct.values())
