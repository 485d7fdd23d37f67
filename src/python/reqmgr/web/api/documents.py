"""Finding requests, and reading their documents in ReqMgr2's shapes."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import orjson

from reqmgr.formats.mask import masked
from reqmgr.formats.search import FILTERS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.status import STATUSES, TRANSITIONS
from reqmgr.service.reading import queries
from reqmgr.web.routing import DATA, Call, Reply, Routes, result

routes = Routes()

_SHAPING = ("detail", "mask", "common_dict")
_PAGING = ("sort", "offset", "limit")
_TOLERATED = ("_nostale", "initialpriority")  # ReqMgr2's clients send them, and it ignores them too.
_AT_ONCE = 100


@routes.add("GET", f"{DATA}/request", f"{DATA}/request/{{name}}", query=(*FILTERS, "text", *_SHAPING, *_PAGING))
def find(call: Call) -> Reply:
    """Requests that match every filter; a repeated filter means any of its values. With no filter, none."""
    filters = {key: values for key, values in call.query.items() if key not in (*_SHAPING, *_PAGING, *_TOLERATED)}
    if call.path:
        filters["name"] = [call.path["name"]]
    if filters.keys() == {"name"} and call.flag("detail", True) and call.query.keys().isdisjoint(_PAGING):
        return documents_reply(call, list(dict.fromkeys(map(str.strip, filters["name"]))))
    limit = call.whole("limit", 0) if "limit" in call.query else None
    query = queries.query_of(filters, call.text("sort", "created"), call.whole("offset", 0), limit)
    names = queries.find_names(call.service, query) if filters else []
    return documents_reply(call, names) if call.flag("detail", True) else result(*names)


@routes.add("POST", f"{DATA}/request/bynames", query=_SHAPING, body={"type": "array", "items": {"type": "string"}})
def by_names(call: Call) -> Reply:
    """The documents of the requests listed."""
    names = call.json()
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise Invalid(Problem("", "invalid", "expected a list of request names"))
    return documents_reply(call, list(dict.fromkeys(names)))


@routes.add("GET", f"{DATA}/list", query=(*FILTERS, "text", *_PAGING))
def listing(call: Call) -> Reply:
    """A page of one-line summaries, newest first, with how many of all the matches are in each status."""
    filters = {key: values for key, values in call.query.items() if key not in _PAGING}
    limit = call.whole("limit", 50)
    if limit > 10_000:
        raise Invalid(Problem("limit", "too-many", "a page holds at most 10000 requests"))
    summaries, counts = queries.page(
        call.service, queries.query_of(filters, call.text("sort", "-created"), call.whole("offset", 0), limit)
    )
    rows = ({name: getattr(summary, name) for name in summary.__slots__ if name != "text"} for summary in summaries)
    return result(*rows, total=sum(counts.values()), by_status=counts)


@routes.add("GET", f"{DATA}/status", query=("transition",))
def statuses(call: Call) -> Reply:
    """The statuses, or with `transition` the moves from each."""
    return result(TRANSITIONS) if call.flag("transition") else result(*STATUSES)


@routes.add("GET", f"{DATA}/type")
def request_types(call: Call) -> Reply:
    """The request types."""
    return result(*REQUEST_TYPES)


def documents_reply(call: Call, names: Sequence[str]) -> Reply:
    found = queries.documents(call.service, names)
    if mask := call.query.get("mask"):
        found = ((name, orjson.dumps(masked(orjson.loads(document), mask))) for name, document in found)
    as_list = call.flag("common_dict")
    members = (document if as_list else b'"%s":%s' % (name.encode(), document) for name, document in found)
    # The first are read before answering, so that a store that is down still gives a 503.
    first = list(islice(members, _AT_ONCE))
    start, end = (b'{"result":[', b"]}") if as_list or not first else (b'{"result":[{', b"}]}")
    if len(first) == _AT_ONCE:
        return Reply(chain([start + b",".join(first)], _continued(members), [end]))
    body = start + b",".join(first) + end
    tag = f'"c{zlib.crc32(body):08x}{len(body):x}"'
    return (
        Reply(b"", 304, headers={"ETag": tag})
        if call.headers.get("if-none-match") == tag
        else Reply(body, headers={"ETag": tag})
    )


def _continued(members: Iterable[bytes]) -> Iterator[bytes]:
    while batch := list(islice(members, _AT_ONCE)):
        yield b"," + b",".join(batch)
