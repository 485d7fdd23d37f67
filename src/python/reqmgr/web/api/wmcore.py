"""Each of these calls serves one of ReqMgr2's pages or tools."""

from importlib.metadata import version

import orjson

from reqmgr.formats.template import request_template
from reqmgr.formats.workload.section import dotted_lines
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.schemas.bodies import MULTI_UPDATE
from reqmgr.schemas.calls import Choice
from reqmgr.service.wmcore import request_database
from reqmgr.service.wmcore.multi_update import multi_update
from reqmgr.service.wmcore.workloads import workload_of
from reqmgr.web.core.replies import joined
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()

_VERSION = version("reqmgr")


@routes.write("POST", f"{DATA}/request/multi_update", body=MULTI_UPDATE)
def update_several(call: Call) -> Reply:
    """Move the requests in `ids` to `new_status`, with any other fields given. All of them change, or none."""
    return multi_update(call.service, call.write, call.body)


@routes.add("GET", f"{DATA}/workload_config/{{name}}")
def workload_config(call: Call) -> Reply:
    """Read the WMWorkload as one text, with a line `a.b.c = value` for each value."""
    request = call.service.load(call.path["name"])
    # Every line holds its whole path, so those of a long chain come to many megabytes.
    lines = dotted_lines(request.record.name, workload_of(call.service, request))
    escaped = (orjson.dumps(f"{line}\n")[1:-1] for line in lines)
    return joined(b'{"result":["', escaped, b'"]}', separator=b"")


@routes.add("GET", f"{DATA}/spec_template", query={"name": Choice(REQUEST_TYPES, "The request type.", required=True)})
def template(call: Call) -> Reply:
    """Give a request to fill in, with every field at its default."""
    return result(request_template(call.query["name"]))


@routes.add("GET", f"{DATA}/info", f"{DATA}/about")
def information(call: Call) -> Reply:
    """Show this service's version, how many requests it holds, and the newest of them."""
    database = request_database.database_info(call.service)
    newest = [row._asdict() for row in request_database.newest_rows(call.service)]
    return result(
        {
            "wmcore_reqmgr_version": f"reqmgr {_VERSION}",
            "reqmgr_db_info": {**database, "reqmgr_couch_url": f"{call.service.settings.url}/couchdb"},
            "reqmgr_last_injected_request": {"total_rows": database["doc_count"], "offset": 0, "rows": newest},
        }
    )
