"""These routes serve the configuration cache."""

from functools import partial

import cherrypy

from reqmgr.formats.couch_rows import selected
from reqmgr.formats.document import CONFIG_DATABASE
from reqmgr.model.problems import Invalid, Problem
from reqmgr.schemas.calls import Document, Text
from reqmgr.service.documents import config_cache
from reqmgr.web.core.replies import PLAIN_TEXT, created, typed
from reqmgr.web.core.routes import BULK_BODY_LIMIT, Call, RawBody, Reply, Routes
from reqmgr.web.couch.viewing import (
    DOCUMENTS_BODY,
    KEYS_BODY,
    VIEW_QUERY,
    all_documents_reply,
    selection_of,
    view_reply,
)

routes = Routes()

_DATABASE = f"/couchdb/{CONFIG_DATABASE}"
_VIEW = f"{_DATABASE}/_design/ConfigCache/_view/{{view}}"
_ATTACHMENT = f"{_DATABASE}/{{id}}/{{name}}"


@routes.write("POST", f"{_DATABASE}/_bulk_docs", body=DOCUMENTS_BODY, body_limit=BULK_BODY_LIMIT)
def upload(call: Call) -> Reply:
    """Save configuration documents. One whose id is taken gets a conflict in its row, unless its `_rev` is current."""
    return created(config_cache.save_configs(call.service, call.write, call.body["docs"]))


@routes.write("POST", _DATABASE, body=Document(), body_limit=BULK_BODY_LIMIT)
@routes.write("PUT", f"{_DATABASE}/{{id}}", body=Document(), body_limit=BULK_BODY_LIMIT)
def save(call: Call) -> Reply:
    """Save one configuration document."""
    if call.path:
        call.body["_id"] = call.path["id"]
    return created(config_cache.save_config(call.service, call.write, call.body))


@routes.write("PUT", _ATTACHMENT, query={"rev": Text(default="")}, body=RawBody(), body_limit=BULK_BODY_LIMIT)
def attach(call: Call) -> Reply:
    """Attach a file, such as configFile, to the revision `rev` of a configuration. Content-MD5 is checked if sent."""
    headers = cherrypy.request.headers
    file = config_cache.Attachment(headers.get("Content-Type", "text/plain"), call.raw_body)
    if headers.get("Content-MD5", file.md5) != file.md5:
        raise Invalid(Problem("Content-MD5", "invalid", "it does not match the body; send the file again"))
    saved = config_cache.attach(call.service, call.write, call.path["id"], call.query["rev"], call.path["name"], file)
    return created(saved)


@routes.add("GET", f"{_DATABASE}/{{id}}", any_query=True, for_agents=True)
def document(call: Call) -> Reply:
    """Read one configuration document."""
    return config_cache.config_document(call.service, call.path["id"])


@routes.add("GET", _ATTACHMENT, any_query=True, for_agents=True)
def attachment(call: Call) -> Reply:
    """Read a configuration's attachment. It is always plain text, so that a browser never runs it."""
    return typed(config_cache.attached(call.service, call.path["id"], call.path["name"]), PLAIN_TEXT)


@routes.add("GET", f"{_DATABASE}/_all_docs", query=VIEW_QUERY)
@routes.add("POST", f"{_DATABASE}/_all_docs", query=VIEW_QUERY, body=KEYS_BODY)
def all_documents(call: Call) -> Reply:
    """List configurations by id, as the rows of a view."""
    selection = selection_of(call)
    rows = config_cache.id_rows(call.service, selection)
    return all_documents_reply(call, rows, selection, partial(config_cache.documents, call.service))


@routes.add("GET", _VIEW, query=VIEW_QUERY)
@routes.add("POST", _VIEW, query=VIEW_QUERY, body=KEYS_BODY)
def view(call: Call) -> Reply:
    """List configurations by the view config_by_label, config_by_md5hash or config_by_psethash."""
    selection = selection_of(call)
    rows = selected(config_cache.view_rows(call.service, call.path["view"]), selection)
    return view_reply(call, rows, selection, partial(config_cache.documents, call.service))
