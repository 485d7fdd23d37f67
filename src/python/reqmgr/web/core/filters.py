"""These are the query keys that find requests."""

from reqmgr.formats.search import FILTERS
from reqmgr.schemas.calls import ListOf, Text, Value
from reqmgr.web.core.routes import Call

# A filter that is repeated matches any of its values, and different filters must all match.
FILTER_QUERY: dict[str, Value] = {name: ListOf(Text()) for name in (*FILTERS, "text")}


def filters_of(call: Call) -> dict[str, list[str]]:
    """Return the filters among the keys of a call's query."""
    return {name: values for name, values in call.query.items() if name in FILTER_QUERY}
