"""This module checks that the filters of a query really narrow it."""

from collections.abc import Mapping, Sequence


def blank_filter_error(filters: Mapping[str, Sequence[object]]) -> str | None:
    """Return why to refuse a filter that has no value or a blank one, as from an unset shell variable, or None."""
    for name, values in filters.items():
        if not values or any(not str(value).strip() for value in values):
            return f"the filter {name[:200]} is blank, so it could choose every request"
    return None
