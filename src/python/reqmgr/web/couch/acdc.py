"""These routes serve the ACDC database: the failed work that WMCore's agents record, and its work queue reads."""

from dataclasses import replace
from itertools import islice

import orjson

from reqmgr.model.caller import Role
from reqmgr.model.problems import Clash, NotFound, Problem
from reqmgr.schemas.calls import Flag, Text, Whole
from reqmgr.service.recovery import acdc
from reqmgr.service.wmcore import acdc_views
from reqmgr.web.core.replies import created, joined
from reqmgr.web.core.routes import BULK_BODY_LIMIT, Call, Reply, Routes
from reqmgr.web.couch.viewing import DOCUMENTS_BODY, KEYS_BODY, VIEW_QUERY, head_of_rows, selection_of

routes = Routes()

_DATABASE = "/couchdb/acdcserver"
_VIEW = f"{_DATABASE}/_design/ACDC/_view/{{view}}"
_REDUCING_VIEW_QUERY = VIEW_QUERY | {
    "reduce": Flag("Reduce the rows. A view that can do so does, unless documents are asked for.", default=None),
    "group": Flag("Reduce the rows of each key by themselves."),
    "group_level": Whole("Group the rows by this many parts of their key."),
}


@routes.add("GET", _DATABASE, any_query=True)
def information(call: Call) -> Reply:
    """Say that the database exists."""
    return {"db_name": "acdcserver"}


@routes.write("POST", f"{_DATABASE}/_bulk_docs", role=Role.OPS, body=DOCUMENTS_BODY, body_limit=BULK_BODY_LIMIT)
def upload(call: Call) -> Reply:
    """Add ACDC documents, or delete those marked `_deleted`. Each row has the id that the document is kept under."""
    return created(acdc.save(call.service, call.write, call.body["docs"]))


@routes.add("GET", f"{_DATABASE}/{{id}}", any_query=True)
def document(call: Call) -> Reply:
    """Read one ACDC document."""
    return acdc_views.document(call.service, call.path["id"])


@routes.write("DELETE", f"{_DATABASE}/{{id}}", role=Role.OPS, query={"rev": Text(default="")}, body=None)
def delete(call: Call) -> Reply:
    """Delete an uploaded ACDC document at the revision `rev`."""
    row = acdc.remove(call.service, call.write, call.path["id"], call.query["rev"])
    if error := row.get("error"):
        refusal = Clash if error == "conflict" else NotFound
        raise refusal(Problem("", error.replace("_", "-"), row["reason"]))
    return row


@routes.add("GET", _VIEW, query=_REDUCING_VIEW_QUERY)
@routes.add("POST", _VIEW, query=_REDUCING_VIEW_QUERY, body=KEYS_BODY)
def view(call: Call) -> Reply:
    """List failed work by the view byCollectionName, coll_fileset_docs, coll_fileset_count or byTimestamp."""
    chosen = acdc_views.view_named(call.path["view"])
    selection = selection_of(call)
    collections = acdc_views.collections_in(call.path["view"], selection)
    should_reduce = call.query["reduce"]
    if should_reduce is None:
        should_reduce = not call.query["include_docs"]
    if chosen.reduce is None or not should_reduce:
        listing = acdc_views.Listing(call.service, chosen, collections, selection)
        rows = listing.rows(with_documents=call.query["include_docs"])
        return joined(head_of_rows(listing.total, selection.skip), map(orjson.dumps, rows), b"]}")
    level = call.query.get("group_level", None if call.query["group"] else 0)
    all_rows = replace(selection, skip=0, limit=None)
    groups = acdc_views.Listing(call.service, chosen, collections, all_rows).reduced(level)
    page = islice(islice(groups, selection.skip, None), selection.limit)
    return joined(b'{"rows":[', map(orjson.dumps, page), b"]}")
