"""Request documents, their views and their update handlers, where ReqMgr2's clients expect a CouchDB database."""

from functools import partial

import orjson

from reqmgr.formats.document import CONFIG_DATABASE, WORKLOAD_DATABASE
from reqmgr.model.parameters import STATISTICS
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted
from reqmgr.model.record import LayerKind
from reqmgr.schemas.published import update_schema
from reqmgr.schemas.request import as_object
from reqmgr.service.requests import use_cases
from reqmgr.service.wmcore import request_database
from reqmgr.web.couch.viewing import (
    KEYS_BODY,
    VIEW_QUERY,
    all_documents_reply,
    selection_of,
    streamed_rows,
    view_reply,
)
from reqmgr.web.routing import Call, Reply, Routes, json_reply

routes = Routes()

_DATABASE = f"/couchdb/{WORKLOAD_DATABASE}"
_DESIGN = f"{_DATABASE}/_design/ReqMgr"
_CHANGES_QUERY = ("since", "limit", "feed", "timeout", "include_docs")


@routes.add("GET", "/couchdb/_all_dbs")
def databases(call: Call) -> Reply:
    """The databases that are served here. WMCore's clients try to create any that this leaves out."""
    return json_reply(["acdcserver", CONFIG_DATABASE, WORKLOAD_DATABASE])


@routes.add("GET", _DATABASE)
def information(call: Call) -> Reply:
    """How many requests there are, and the cursor of the latest change."""
    return json_reply(request_database.database_info(call.service))


@routes.add("GET", f"{_DATABASE}/{{name}}")
def document(call: Call) -> Reply:
    """One request's bare document."""
    name = call.path["name"]
    if found := request_database.documents(call.service, [name]):
        return Reply(found[name])
    raise NotFound(Problem("", "not-found", f"there is no request named {quoted(name)}"))


@routes.add("GET", f"{_DATABASE}/_all_docs", query=VIEW_QUERY)
@routes.add("POST", f"{_DATABASE}/_all_docs", query=VIEW_QUERY, body=KEYS_BODY)
def all_documents(call: Call) -> Reply:
    """Requests by name, as the rows of a view."""
    selection = selection_of(call)
    rows = request_database.id_rows(call.service, selection)
    return all_documents_reply(call, rows, selection, partial(request_database.documents, call.service))


@routes.add("GET", f"{_DESIGN}/_view/{{view}}", query=VIEW_QUERY)
@routes.add("POST", f"{_DESIGN}/_view/{{view}}", query=VIEW_QUERY, body=KEYS_BODY)
def view(call: Call) -> Reply:
    """The rows of one of ReqMgr2's views, such as bystatus or byprepid. They are never stale."""
    selection = selection_of(call)
    rows = request_database.view_rows(call.service, call.path["view"], selection)
    return view_reply(call, rows, selection, partial(request_database.documents, call.service))


@routes.add("GET", f"{_DATABASE}/_changes", query=_CHANGES_QUERY)
def changed(call: Call) -> Reply:
    """The requests written after the cursor `since`. With feed=longpoll it waits up to `timeout` ms for one."""
    call.allow_query(*_CHANGES_QUERY, "style", "heartbeat")
    since, feed = call.text("since") or "0", call.text("feed", "normal")
    if feed not in ("normal", "longpoll"):
        raise Invalid(Problem("feed", "invalid", f"expected normal or longpoll, got {quoted(feed)}"))
    if feed == "longpoll":
        since = call.service.change_feed.read(since, 0).cursor if since == "now" else since
        call.service.change_feed.read(since, call.whole("timeout", 60_000) / 1000)
    rows, cursor = request_database.changes_since(call.service, since, call.whole("limit", 0) or None)
    documents = partial(request_database.documents, call.service) if call.flag("include_docs") else None
    return streamed_rows(b'{"results":[', rows, b'],"last_seq":%s}' % orjson.dumps(cursor), documents)


@routes.write("PUT", f"{_DESIGN}/_update/updaterequest/{{name}}", query=("RequestStatus",), body=update_schema())
def update(call: Call) -> Reply:
    """As PUT /reqmgr2/data/request/{name}, with the fields in the query or the body. The reply is the text OK."""
    in_query = {name: call.text(name) for name in call.query if name != "dry_run"}
    fields = as_object(call.json()) | in_query
    fields.pop("DN", None)  # History names the caller, whoever they say that they act for.
    use_cases.update(call.service, call.write(*in_query), call.path["name"], fields)
    return _text("OK")


@routes.write("PUT", f"{_DESIGN}/_update/totalstats/{{name}}", query=tuple(STATISTICS))
def add_statistics(call: Call) -> Reply:
    """Add to a request's totals of jobs, events, lumis and files. The reply is INSERTED at first, then UPDATED."""
    write, name = call.write(*STATISTICS), call.path["name"]
    had_totals = any(layer.kind is LayerKind.STATISTICS for layer in call.service.load(name).record.layers)
    use_cases.update(call.service, write, name, {each: call.text(each) for each in STATISTICS if each in call.query})
    return _text("UPDATED" if had_totals else "INSERTED")


def _text(text: str) -> Reply:
    return Reply(text.encode(), 201, "text/plain; charset=utf-8")
