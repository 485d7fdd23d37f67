"""A document cut down to the fields that a query asks for."""

from collections.abc import Sequence
from typing import Any


def masked(document: dict[str, Any], fields: Sequence[str]) -> dict[str, Any]:
    """As in ReqMgr2, a chain's field is the list of its values where links have their own, or it is a map."""
    prefix = "Task" if "TaskChain" in document else "Step"
    links = [document[f"{prefix}{number + 1}"] for number in range(document.get(f"{prefix}Chain", 0))]
    return {field: _in_force(field, document.get(field), links) for field in fields}


def _in_force(field: str, top_level: Any, links: list[dict[str, Any]]) -> Any:
    if not any(field in link for link in links):
        is_map = links and isinstance(top_level, dict) and field != "LumiList"
        return list(top_level.values()) if is_map else top_level
    values = (link.get(field, top_level) for link in links)
    flat = [each for value in values for each in (value if isinstance(value, list) else [value]) if each is not None]
    return list({repr(each): each for each in flat}.values())
