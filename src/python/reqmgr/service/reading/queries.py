"""This module finds requests and reads their documents. None of this compiles anything."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast, get_args

from marshmallow import ValidationError

from reqmgr.formats.document import with_addresses
from reqmgr.formats.search import FILTERS, Summary
from reqmgr.model.problems import Invalid, Problem, refuse, suggestion
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.status import ACTIVE, STATUSES
from reqmgr.schemas.values import choice
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Query, SortKey

MOST_FILTER_VALUES = 10_000
_MOST_WORDS = 50
_CHOICES = {"status": ("ACTIVE", *STATUSES), "request_type": REQUEST_TYPES}


def query_of(
    filters: Mapping[str, Sequence[Any]], sort: str = "created", offset: int = 0, limit: int | None = None
) -> Query:
    """Return the query for filters on search keys and `text`. `sort` has a minus in front for descending order."""
    known = (*FILTERS, "text")
    unknown = [key for key in list(filters)[:50] if key not in known]
    refuse(Problem(key, "unknown", f"not a filter{suggestion(key, known)}") for key in unknown)
    if sum(map(len, filters.values())) > MOST_FILTER_VALUES:
        raise Invalid(Problem("", "too-many", f"a query can hold at most {MOST_FILTER_VALUES} values"))
    keys = {}
    for key, values in filters.items():
        keys[key] = [_filter_value(key, value) for value in values]
    if "ACTIVE" in keys.get("status", ()):
        others = [status for status in keys["status"] if status != "ACTIVE"]
        keys["status"] = [*ACTIVE, *others]
    text = " ".join(keys.pop("text", ()))
    if len(text.split()) > _MOST_WORDS:
        raise Invalid(Problem("text", "too-many", f"a search can hold at most {_MOST_WORDS} words"))
    sort_key = cast(SortKey, _chosen("sort", sort.removeprefix("-"), get_args(SortKey)))
    return Query(keys, text, sort_key, descending=sort.startswith("-"), offset=offset, limit=limit)


def _filter_value(key: str, value: Any) -> str:
    return _chosen(key, value, _CHOICES[key]) if key in _CHOICES else str(value).strip()


def _chosen(field: str, value: Any, choices: tuple[str, ...]) -> str:
    try:
        return choice(value, choices)
    except ValidationError as error:
        raise Invalid(Problem(field, "invalid", str(error))) from None


def in_any_case(service: Service, key: str, values: Sequence[str]) -> list[str]:
    """Return a filter's values, with every spelling in other letter case that some request has."""
    spellings = [spelling for value in values for spelling in service.store.spellings(key, value)]
    return list(dict.fromkeys([*values, *spellings]))


def find_names(service: Service, query: Query) -> list[str]:
    """Return the names of the requests that match."""
    return service.store.find(query)


def page(service: Service, query: Query) -> tuple[list[Summary], dict[str, int]]:
    """Return the summaries on the query's page, and how many of all its matches are in each status."""
    return service.store.summaries(service.store.find(query)), service.store.count_by_status(query)


def revision(service: Service, name: str) -> int | None:
    """Return a request's revision, or None if it does not exist."""
    return service.store.revision(name)


def documents(service: Service, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Return the name and flat document of each request that exists, in the order asked."""
    url = service.settings.url
    return ((name, with_addresses(name, stored, url)) for name, stored in service.store.request_documents(names))
