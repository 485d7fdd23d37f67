"""The ACDC database: the failed work that WMCore's agents record, and that its work queue reads."""

from dataclasses import replace

from reqmgr.model.caller import Role
from reqmgr.model.problems import Clash, NotFound, Problem
from reqmgr.schemas.request import as_object
from reqmgr.service.recovery import acdc
from reqmgr.service.wmcore import acdc_views
from reqmgr.web.couch.viewing import KEYS_BODY, VIEW_QUERY, selection_of, view_reply
from reqmgr.web.routing import BULK_BODY_LIMIT, Call, Reply, Routes, json_reply

routes = Routes()

_DATABASE = "/couchdb/acdcserver"
_VIEW = f"{_DATABASE}/_design/ACDC/_view/{{view}}"
_GROUPING = ("group", "group_level")
_DOCUMENTS = {"type": "object", "properties": {"docs": {"type": "array", "items": {"type": "object"}}}}


@routes.add("GET", _DATABASE)
def information(call: Call) -> Reply:
    """Says that the database exists."""
    return json_reply({"db_name": "acdcserver"})


@routes.add(
    "POST",
    f"{_DATABASE}/_bulk_docs",
    role=Role.OPS,
    body_limit=BULK_BODY_LIMIT,
    writer_only=True,
    query=("dry_run",),
    body=_DOCUMENTS,
)
def upload(call: Call) -> Reply:
    """Add ACDC documents, or delete those marked `_deleted`. Each row has the id that the document is kept under."""
    return json_reply(acdc.save(call.service, call.write(), as_object(call.json()).get("docs")), 201)


@routes.add("GET", f"{_DATABASE}/{{id}}")
def document(call: Call) -> Reply:
    """One ACDC document."""
    return Reply(acdc_views.document(call.service, call.path["id"]))


@routes.add("DELETE", f"{_DATABASE}/{{id}}", role=Role.OPS, writer_only=True, query=("rev", "dry_run"))
def delete(call: Call) -> Reply:
    """Delete an uploaded ACDC document at the revision `rev`."""
    row = acdc.remove(call.service, call.write("rev"), call.path["id"], call.text("rev"))
    if error := row.get("error"):
        raise (Clash if error == "conflict" else NotFound)(Problem("", error.replace("_", "-"), row["reason"]))
    return json_reply(row)


@routes.add("GET", _VIEW, query=(*VIEW_QUERY, "reduce", *_GROUPING))
@routes.add("POST", _VIEW, query=(*VIEW_QUERY, "reduce", *_GROUPING), body=KEYS_BODY)
def view(call: Call) -> Reply:
    """Failed work by collection and task: byCollectionName, coll_fileset_docs, coll_fileset_count or byTimestamp."""
    chosen = acdc_views.view_named(call.path["view"])
    selection = selection_of(replace(call, query={k: v for k, v in call.query.items() if k not in _GROUPING}))
    listing = acdc_views.Listing(call.service, acdc_views.collections_in(call.path["view"], selection))
    if chosen.reduce is None or not call.flag("reduce", not call.flag("include_docs")):
        return view_reply(call, listing.rows(chosen, selection), selection, listing.documents)
    level = None if call.flag("group") and "group_level" not in call.query else call.whole("group_level", 0)
    rows = listing.rows(chosen, replace(selection, skip=0, limit=None)).page
    return json_reply({"rows": selection.page(acdc_views.reduced(rows, chosen.reduce, level))})
