"""The configuration cache."""

from functools import partial

from reqmgr.formats.couch_rows import selected
from reqmgr.formats.document import CONFIG_DATABASE
from reqmgr.model.caller import Role
from reqmgr.model.problems import Invalid, Problem
from reqmgr.schemas.request import as_object
from reqmgr.service.documents import config_cache
from reqmgr.web.couch.viewing import KEYS_BODY, VIEW_QUERY, all_documents_reply, selection_of, view_reply
from reqmgr.web.routing import BULK_BODY_LIMIT, Call, Reply, Routes, json_reply

routes = Routes()

_DATABASE = f"/couchdb/{CONFIG_DATABASE}"
_DOCUMENTS = {"type": "object", "properties": {"docs": {"type": "array", "items": {"type": "object"}}}}
_upload = partial(routes.add, role=Role.PPD, body_limit=BULK_BODY_LIMIT, writer_only=True)


@_upload("POST", f"{_DATABASE}/_bulk_docs", query=("dry_run",), body=_DOCUMENTS)
def upload(call: Call) -> Reply:
    """Save configuration documents. One whose id is taken gets a conflict in its row, unless its `_rev` is current."""
    return json_reply(config_cache.save_configs(call.service, call.write(), as_object(call.json()).get("docs")), 201)


@_upload("POST", _DATABASE, query=("dry_run",), body={"type": "object"})
@_upload("PUT", f"{_DATABASE}/{{id}}", query=("dry_run",), body={"type": "object"})
def save(call: Call) -> Reply:
    """Save one configuration document."""
    document = as_object(call.json()) | ({"_id": call.path["id"]} if call.path else {})
    return json_reply(config_cache.save_config(call.service, call.write(), document), 201)


@_upload("PUT", f"{_DATABASE}/{{id}}/{{name}}", query=("dry_run", "rev"))
def attach(call: Call) -> Reply:
    """Attach a file, such as configFile, to the revision `rev` of a configuration. Content-MD5 is checked if sent."""
    attachment = config_cache.Attachment(call.headers.get("content-type", "text/plain"), call.body)
    if call.headers.get("content-md5", attachment.md5) != attachment.md5:
        raise Invalid(Problem("Content-MD5", "invalid", "it does not match the body; send the file again"))
    write, config_id, name = call.write("rev"), call.path["id"], call.path["name"]
    return json_reply(config_cache.attach(call.service, write, config_id, call.text("rev"), name, attachment), 201)


@routes.add("GET", f"{_DATABASE}/{{id}}")
def document(call: Call) -> Reply:
    """One configuration document."""
    return Reply(config_cache.config_document(call.service, call.path["id"]))


@routes.add("GET", f"{_DATABASE}/{{id}}/{{name}}")
def attachment(call: Call) -> Reply:
    """A configuration's attachment. It is always plain text, so that a browser never runs it."""
    content = config_cache.attached(call.service, call.path["id"], call.path["name"])
    return Reply(content, content_type="text/plain; charset=utf-8")


@routes.add("GET", f"{_DATABASE}/_all_docs", query=VIEW_QUERY)
@routes.add("POST", f"{_DATABASE}/_all_docs", query=VIEW_QUERY, body=KEYS_BODY)
def all_documents(call: Call) -> Reply:
    """Configurations by id, as the rows of a view."""
    selection = selection_of(call)
    rows = config_cache.id_rows(call.service, selection)
    return all_documents_reply(call, rows, selection, partial(config_cache.documents, call.service))


@routes.add("GET", f"{_DATABASE}/_design/ConfigCache/_view/{{view}}", query=VIEW_QUERY)
@routes.add("POST", f"{_DATABASE}/_design/ConfigCache/_view/{{view}}", query=VIEW_QUERY, body=KEYS_BODY)
def view(call: Call) -> Reply:
    """Configurations by label or hash: config_by_label, config_by_md5hash or config_by_psethash."""
    selection = selection_of(call)
    rows = selected(config_cache.view_rows(call.service, call.path["view"]), selection)
    return view_reply(call, rows, selection, partial(config_cache.documents, call.service))
