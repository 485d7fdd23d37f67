"""ReqMgr2's calls that serve one of its pages or tools."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any
from urllib.parse import parse_qs

import orjson
from marshmallow import ValidationError

from reqmgr.formats.template import request_template
from reqmgr.formats.workload.section import dotted_lines
from reqmgr.model.caller import Role
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.schemas.request import as_object
from reqmgr.schemas.values import choice
from reqmgr.service.requests.deletion import delete_request
from reqmgr.service.wmcore import request_database
from reqmgr.service.wmcore.multi_update import multi_update
from reqmgr.service.wmcore.workloads import workload_of
from reqmgr.web.routing import DATA, Call, Reply, Routes, json_reply, result

routes = Routes()

_VERSION = version("reqmgr")
_LINES_AT_ONCE = 500
_SEVERAL = {
    "type": "object",
    "properties": {"ids": {"type": "array", "items": {"type": "string"}}, "new_status": {"type": "string"}},
    "required": ["ids"],
}


@routes.write("POST", f"{DATA}/request/multi_update", body=_SEVERAL)
def update_several(call: Call) -> Reply:
    """Move the requests in `ids` to `new_status`, with any other fields given. All of them change, or none."""
    return json_reply(multi_update(call.service, call.write(), call.json()))


@routes.add(
    "DELETE",
    f"{DATA}/request",
    f"{DATA}/request/{{name}}",
    role=Role.ADMIN,
    writer_only=True,
    query=("dry_run", "request_name"),
)
def delete(call: Call) -> Reply:
    """Remove a request that was never assigned. Name it in the path, or as request_name in the query or the body."""
    names = [*call.path.values(), *call.query.get("request_name", ()), *_names_in_body(call)]
    if not names or not isinstance(names[0], str) or any(name != names[0] for name in names):
        raise Invalid(Problem("request_name", "invalid", "name one request, in the path, the query or the body"))
    return json_reply(delete_request(call.service, call.write("request_name"), names[0]))


def _names_in_body(call: Call) -> list[Any]:
    """ReqMgr2's own client sends a form here."""
    fields = parse_qs(call.body.decode(errors="replace"), keep_blank_values=True)
    if "request_name" not in fields:
        fields = {key: [value] for key, value in as_object(call.json()).items()}
    if other := next((key for key in fields if key != "request_name"), None):
        raise Invalid(Problem(other[:200], "unknown", "the body has only request_name; dry_run goes in the query"))
    return fields.get("request_name", [])


@routes.add("GET", f"{DATA}/workload_config/{{name}}")
def workload_config(call: Call) -> Reply:
    """The WMWorkload as one text, with a line `a.b.c = value` for each value."""
    request = call.service.load(call.path["name"])
    return Reply(_one_text(dotted_lines(request.record.name, workload_of(call.service, request))))


def _one_text(lines: Iterator[str]) -> Iterator[bytes]:
    """Streamed, since every line holds its whole path, and a long chain's come to many megabytes."""
    yield b'{"result":["'
    while batch := list(islice(lines, _LINES_AT_ONCE)):
        yield orjson.dumps("\n".join(batch) + "\n")[1:-1]
    yield b'"]}'


@routes.add("GET", f"{DATA}/spec_template", query=("name",))
def template(call: Call) -> Reply:
    """A request of the type `name` to fill in, with every field at its default."""
    try:
        return result(request_template(choice(call.text("name"), REQUEST_TYPES)))
    except ValidationError as error:
        raise Invalid(Problem("name", "invalid", str(error))) from None


@routes.add("GET", f"{DATA}/info", f"{DATA}/about")
def information(call: Call) -> Reply:
    """This service's version, how many requests it holds, and the newest of them."""
    database = request_database.database_info(call.service)
    newest = [row._asdict() for row in request_database.newest_rows(call.service)]
    return result(
        {
            "wmcore_reqmgr_version": f"reqmgr {_VERSION}",
            "reqmgr_db_info": {**database, "reqmgr_couch_url": f"{call.service.settings.url}/couchdb"},
            "reqmgr_last_injected_request": {"total_rows": database["doc_count"], "offset": 0, "rows": newest},
        }
    )
