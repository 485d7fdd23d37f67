"""The configuration cache."""

from reqmgr.model.caller import Role
from reqmgr.schemas.request import as_object
from reqmgr.service import configs
from reqmgr.web.routing import BULK_BODY_LIMIT, Call, Reply, Routes, json_reply

routes = Routes()
_DATABASE = "/couchdb/reqmgr_config_cache"


@routes.add("POST", f"{_DATABASE}/_bulk_docs", role=Role.PPD, body_limit=BULK_BODY_LIMIT, writer_only=True)
def upload(call: Call) -> Reply:
    """Save configuration documents. One whose id is taken gets a conflict in its row."""
    return json_reply(configs.save_configs(call.service, call.write(), as_object(call.json()).get("docs")), 201)


@routes.add("GET", f"{_DATABASE}/{{id}}")
def document(call: Call) -> Reply:
    """One configuration document."""
    return Reply(configs.config_document(call.service, call.path["id"]))
