"""These routes find requests, and read their documents, their specs and where their values came from."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec
import orjson

from reqmgr.formats.explain import explanation, history
from reqmgr.formats.mask import masked
from reqmgr.formats.spec_json import publish
from reqmgr.model.caller import Role
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.replies.requests import LARGEST_PAGE
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.status import STATUSES, TRANSITIONS
from reqmgr.model.warnings import warning_rows
from reqmgr.recovery.ledger.progress import State
from reqmgr.schemas.calls import Choice, Flag, ListOf, Number, Text, Value, Whole
from reqmgr.service.agents.access import changes_for, require_lease_in_family
from reqmgr.service.campaigns.warnings import all_warnings
from reqmgr.service.core import holds
from reqmgr.service.core.giving_way import giving_way_if_many
from reqmgr.service.reading import comparing, families, listing, queries
from reqmgr.web.core.filters import FILTER_QUERY, filters_of
from reqmgr.web.core.renderings import Rendering
from reqmgr.web.core.replies import is_unchanged, joined
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()

_SHAPING: dict[str, Value] = {
    "detail": Flag("Give documents, and not only names.", default=True),
    "mask": ListOf(Text(), "Keep only these fields."),
    "common_dict": Flag("Give a list of documents, and not one object of documents by name."),
}
_PAGING: dict[str, Value] = {
    "sort": Text("created, updated, name, priority or status. A minus in front reverses the order."),
    "offset": Whole("How many requests to skip."),
    "limit": Whole("The most requests to give."),
}
_BY_STATE: dict[str, Value] = {"state": ListOf(Choice(State), "Only requests whose family is in one of these states.")}
_IGNORED = {name: Text("ReqMgr2's clients send this, and it is ignored.") for name in ("_nostale", "initialpriority")}
# WMCore's work queue takes whatever this query gives, and knows no holds. So held requests are left out of it.
_POLL_OF_WORK_QUEUE = {"status": ["staged"]}
_SPEC = Rendering("application/json", lambda _, request: msgspec.json.encode({"result": [publish(request.spec)]}))


@routes.add(
    "GET",
    f"{DATA}/request",
    f"{DATA}/request/{{name}}",
    for_agents=True,
    query=FILTER_QUERY | _SHAPING | _PAGING | _IGNORED,
)
def find(call: Call) -> Reply:
    """Find the requests that match every filter. A repeated filter means any of its values. No filter finds none."""
    filters = filters_of(call)
    if call.path:
        filters["name"] = [call.path["name"].strip()]
    if filters.keys() - {"name"}:
        call.caller.require(Role.READER, "finding requests by anything but their names")
    paging = {name: value for name, value in call.query.items() if name in _PAGING}
    if filters.keys() == {"name"} and call.query["detail"] and not paging:
        return _documents_reply(call, filters["name"])
    query = queries.query_of(filters, **paging)
    names = queries.find_names(call.service, query) if filters else []
    if filters == _POLL_OF_WORK_QUEUE and not paging:
        held = holds.held_requests(call.service, filters["status"])
        names = [name for name in names if name not in held]
    return _documents_reply(call, names) if call.query["detail"] else result(*names)


@routes.add("POST", f"{DATA}/request/bynames", query=_SHAPING | _IGNORED, body=ListOf(Text(), "Request names."))
def by_names(call: Call) -> Reply:
    """Read the documents of the requests that are listed."""
    return _documents_reply(call, call.body)


@routes.add("GET", f"{DATA}/list", query=FILTER_QUERY | _PAGING | _BY_STATE)
def list_summaries(call: Call) -> Reply:
    """List a page of one-line summaries, newest first, with how many of all the matches are in each status."""
    limit = call.query.get("limit", 50)
    if limit > LARGEST_PAGE:
        raise Invalid(Problem("limit", "too-many", f"a page holds at most {LARGEST_PAGE} requests"))
    query = queries.query_of(filters_of(call), call.query.get("sort", "-created"), call.query.get("offset", 0), limit)
    return listing.list_requests(call.service, query, call.query.get("state", ()))


@routes.add(
    "GET",
    f"{DATA}/changes",
    for_agents=True,
    query={
        "since": Text("The cursor of the last reply. At first it is 0 or now.", default="0"),
        "wait": Number("How many seconds to wait for a change.", most=10**9, default=0),
    },
)
def changes(call: Call) -> Reply:
    """List up to 1000 requests that were written after a cursor."""
    page = call.service.change_feed.read(call.query["since"] or "0", call.query["wait"])
    return result(*changes_for(call.service, call.caller, page.rows), cursor=page.cursor)


@routes.add("GET", f"{DATA}/spec/{{name}}", for_holders=True)
def spec(call: Call) -> Reply:
    """Read the compiled task tree, with what one job of each task will ask for. Its ETag serves for If-Match."""
    return _SPEC.reply(call.service, call.path["name"])


@routes.add(
    "GET",
    f"{DATA}/explain/{{name}}",
    query={"task": Text("Only this task or step.", default=""), "field": Text("Only this field.", default="")},
)
def explain(call: Call) -> Reply:
    """Show each value's origin: its layer, who set it and when, what it replaced, or its formula and inputs."""
    request = call.service.load(call.path["name"])
    return result(*explanation(request.spec, call.query["task"], call.query["field"]))


@routes.add("GET", f"{DATA}/warnings/{{name}}")
def warnings(call: Call) -> Reply:
    """List the warnings that are true of the request now. What may hurt jobs comes first, and the minor ones last."""
    return result(*warning_rows(all_warnings(call.service, call.service.load(call.path["name"]))))


@routes.add("GET", f"{DATA}/history/{{name}}")
def layers(call: Call) -> Reply:
    """List each layer as it was sent, oldest first."""
    return result(*history(call.service.load(call.path["name"]).record))


@routes.add("GET", f"{DATA}/diff/{{before}}/{{after}}")
def diff(call: Call) -> Reply:
    """List what differs between two requests. Each is NAME, or NAME@REVISION."""
    differences = comparing.differences(call.service, call.path["before"], call.path["after"])
    return result(*(change._asdict() for change in differences))


@routes.add("GET", f"{DATA}/family/{{name}}", for_holders=True)
def family(call: Call) -> Reply:
    """List the tree of resubmissions and clones that the request is in, each after the one that it came from."""
    return result(*families.family(call.service, call.path["name"]))


@routes.add("GET", f"{DATA}/orphans")
def orphans(call: Call) -> Reply:
    """List the completed resubmissions whose parent has been closed or ended without them."""
    return result(*families.orphans(call.service))


@routes.add("GET", f"{DATA}/status", query={"transition": Flag("Give the moves from each status.")})
def statuses(call: Call) -> Reply:
    """List the statuses."""
    return result(TRANSITIONS) if call.query["transition"] else result(*STATUSES)


@routes.add("GET", f"{DATA}/type")
def request_types(call: Call) -> Reply:
    """List the request types."""
    return result(*REQUEST_TYPES)


def _documents_reply(call: Call, names: Sequence[str]) -> Reply:
    """Reply with the stored documents of some requests. They are joined as bytes, without being parsed."""
    if call.caller.role is Role.AGENT:
        for name in names:
            require_lease_in_family(call.service, call.caller, name)
    members = _members(call, list(dict.fromkeys(names)))
    first = next(members, None)
    if first is None:
        body = joined(b'{"result":[', [], b"]}")
    elif call.query["common_dict"]:
        body = joined(b'{"result":[', chain([first], members), b"]}")
    else:
        body = joined(b'{"result":[{', chain([first], members), b"}]}")
    if not isinstance(body, bytes):
        return body
    return b"" if is_unchanged(f'"c{zlib.crc32(body):08x}{len(body):x}"') else body


def _members(call: Call, names: Sequence[str]) -> Iterator[bytes]:
    """Yield each document as an item of a list, or as a member of an object under its name."""
    mask = call.query.get("mask")
    as_list = call.query["common_dict"]
    with giving_way_if_many(names):
        for name, document in queries.documents(call.service, names):
            if mask:
                document = orjson.dumps(masked(orjson.loads(document), mask))
            yield document if as_list else b'"%s":%s' % (name.encode(), document)
