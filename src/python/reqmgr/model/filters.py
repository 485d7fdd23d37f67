"""The check that the filters of a query really narrow it."""

from collections.abc import Mapping, Sequence

from reqmgr.model.problems import Invalid, Problem


def refuse_blank_filters(filters: Mapping[str, Sequence[object]]) -> None:
    """Refuse a filter with no value or a blank one, such as an unset shell variable gives."""
    for name, values in filters.items():
        if not values or any(not str(value).strip() for value in values):
            message = f"the filter {name[:200]} is blank, so it could choose every request"
            raise Invalid(Problem("query", "invalid", message))
