"""A document cut down to the fields that a query asks for."""

from collections.abc import Sequence
from typing import Any


def masked(document: dict[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    """As in ReqMgr2, a field that a chain's links have for themselves is the list of their values."""
    prefix = "Task" if "TaskChain" in document else "Step"
    links = [document[f"{prefix}{number + 1}"] for number in range(document.get(f"{prefix}Chain", 0))]
    return {
        field: _in_force(field, document, links) if any(field in link for link in links) else document.get(field)
        for field in fields
    }


def _in_force(field: str, document: dict[str, Any], links: list[dict[str, Any]]) -> list[Any]:
    values: list[Any] = []
    for link in links:
        value = link.get(field, document.get(field))
        if value is not None and value not in values:
            values.append(value)
    return values
