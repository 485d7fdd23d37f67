"""These routes serve request documents, specs, views and update handlers, as ReqMgr2's CouchDB database does."""

from functools import partial

import orjson

from reqmgr.formats.document import WORKLOAD_DATABASE
from reqmgr.formats.workload.pickling import pickled
from reqmgr.model.parameters import STATISTICS
from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.model.record import LayerKind
from reqmgr.schemas.bodies import UPDATE
from reqmgr.schemas.calls import Choice, Flag, Text, Value, Whole
from reqmgr.service.core.context import Request, Service
from reqmgr.service.requests import use_cases
from reqmgr.service.wmcore import request_database
from reqmgr.service.wmcore.workloads import workload_inputs, workload_of
from reqmgr.web.core.renderings import Rendering
from reqmgr.web.core.replies import PLAIN_TEXT, created, typed
from reqmgr.web.core.routes import Call, Reply, Routes
from reqmgr.web.core.write_options import WRITE_QUERY
from reqmgr.web.couch.viewing import KEYS_BODY, VIEW_QUERY, all_documents_reply, selection_of, stream_rows, view_reply

routes = Routes()

_DATABASE = f"/couchdb/{WORKLOAD_DATABASE}"
_DESIGN = f"{_DATABASE}/_design/ReqMgr"
_CHANGES_QUERY: dict[str, Value] = {
    "since": Text("The last_seq of the last reply. At first it is 0 or now.", default="0"),
    "limit": Whole("The most rows to give.", default=0),
    "feed": Choice(("normal", "longpoll"), "With longpoll, the call waits for a change.", default="normal"),
    "timeout": Whole("How many milliseconds a long poll waits.", default=60_000),
    "include_docs": Flag("Give each row's document too."),
    "style": Text("It is ignored."),
    "heartbeat": Text("It is ignored."),
}


def _pickle(service: Service, request: Request) -> bytes:
    return pickled(request.record.name, workload_of(service, request))


_PICKLE = Rendering("application/octet-stream", _pickle, workload_inputs)


@routes.add("GET", "/couchdb/_all_dbs", any_query=True)
def databases(call: Call) -> Reply:
    """List the databases that are served here. WMCore's clients try to create any that this leaves out."""
    return request_database.database_names(call.service)


@routes.add("GET", _DATABASE, any_query=True)
def information(call: Call) -> Reply:
    """Show how many requests there are, and the cursor of the latest change."""
    return request_database.database_info(call.service)


@routes.add("GET", f"{_DATABASE}/{{name}}", any_query=True)
def document(call: Call) -> Reply:
    """Read one request's document, without an envelope."""
    name = call.path["name"]
    if found := dict(request_database.documents(call.service, [name])):
        return found[name]
    raise NotFound(Problem("", "not-found", f"there is no request named {quoted(name)}"))


@routes.add("GET", f"{_DATABASE}/{{name}}/spec", any_query=True)
def spec(call: Call) -> Reply:
    """Read the spec as a protocol 0 pickle of WMCore's WMWorkload."""
    return _PICKLE.reply(call.service, call.path["name"])


@routes.add("GET", f"{_DATABASE}/_all_docs", query=VIEW_QUERY)
@routes.add("POST", f"{_DATABASE}/_all_docs", query=VIEW_QUERY, body=KEYS_BODY)
def all_documents(call: Call) -> Reply:
    """List requests by name, as the rows of a view."""
    selection = selection_of(call)
    rows = request_database.id_rows(call.service, selection)
    return all_documents_reply(call, rows, selection, partial(request_database.documents, call.service))


@routes.add("GET", f"{_DESIGN}/_view/{{view}}", query=VIEW_QUERY)
@routes.add("POST", f"{_DESIGN}/_view/{{view}}", query=VIEW_QUERY, body=KEYS_BODY)
def view(call: Call) -> Reply:
    """List the rows of one of ReqMgr2's views, such as bystatus or byprepid. They are never stale."""
    selection = selection_of(call)
    rows = request_database.view_rows(call.service, call.path["view"], selection)
    return view_reply(call, rows, selection, partial(request_database.documents, call.service))


@routes.add("GET", f"{_DATABASE}/_changes", query=_CHANGES_QUERY)
def changes(call: Call) -> Reply:
    """List the requests that were written after a cursor."""
    since = call.query["since"] or "0"
    if call.query["feed"] == "longpoll":
        feed = call.service.change_feed
        if since == "now":
            since = feed.read(since, 0).cursor
        feed.read(since, call.query["timeout"] / 1000)
    rows, cursor = request_database.changes_since(call.service, since, call.query["limit"] or None)
    documents = partial(request_database.documents, call.service) if call.query["include_docs"] else None
    return stream_rows(b'{"results":[', rows, b'],"last_seq":%s}' % orjson.dumps(cursor), documents)


@routes.write(
    "PUT", f"{_DESIGN}/_update/updaterequest/{{name}}", query={"RequestStatus": Text()}, any_query=True, body=UPDATE
)
def update(call: Call) -> Reply:
    """Do as PUT /reqmgr2/data/request/{name}, with the fields in the query or the body. The reply is the text OK."""
    fields = call.body | {name: value for name, value in call.query.items() if name not in WRITE_QUERY}
    fields.pop("DN", None)  # The history names the caller, whoever they say that they act for.
    use_cases.update(call.service, call.write, call.path["name"], fields)
    return created(typed(b"OK", PLAIN_TEXT))


@routes.write("PUT", f"{_DESIGN}/_update/totalstats/{{name}}", query={name: Text() for name in STATISTICS}, body=None)
def add_statistics(call: Call) -> Reply:
    """Add to a request's totals of jobs, events, lumis and files. The reply is INSERTED at first, then UPDATED."""
    name = call.path["name"]
    had_totals = any(layer.kind is LayerKind.STATISTICS for layer in call.service.load(name).record.layers)
    statistics = {key: value for key, value in call.query.items() if key in STATISTICS}
    use_cases.update(call.service, call.write, name, statistics)
    return created(typed(b"UPDATED" if had_totals else b"INSERTED", PLAIN_TEXT))
