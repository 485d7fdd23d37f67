"""One call for each route of the server's table. A route that only reads needs no line here unless it is special."""

import itertools
import json
from typing import Any, NamedTuple
from urllib.parse import quote

from benchmarks import workload
from benchmarks.everything.scene import FAILING_JOB, TOP, unique_name
from benchmarks.timing import DATA
from reqmgr.model.auxiliary import CONFIG_TYPES
from reqmgr.service.campaigns.findings import Code

ACDC = "/couchdb/acdcserver"
CONFIGS = "/couchdb/reqmgr_config_cache"
REQUESTS = "/couchdb/reqmgr_workload_cache"
COMPILES_ALL = {
    f"POST D/{path}" for path in ("bulk", "bulk/cancel", "bulk/clone", "bulk/recover", "request/multi_update")
}
_WITH_DOCUMENTS = "include_docs=true"
_DRY_RUN = "dry_run=true"
_TIER_LISTS = ("tiers_to_DDM", "tiers_no_DDM", "tiers_with_no_custodial")
_priorities = itertools.count(1)


class Call(NamedTuple):
    """What to send. Placeholders that it does not name stand for the scene's original request and its top task."""

    body: Any = None
    query: str = ""
    placeholders: dict[str, str] | None = None


def _on(name, body=None, query=""):
    return Call(body, query, {"name": name})


def _view(view, key=None, body=None):
    query = f"{_WITH_DOCUMENTS}&key={quote(json.dumps(key))}" if key else _WITH_DOCUMENTS
    return Call(body, query, {"view": view})


def _priority():
    return {"RequestPriority": next(_priorities)}


def new_config():
    """Return a configuration that the cache does not have yet."""
    return workload.CONFIGS[0] | {"_id": unique_name()}


def _attach(scene):
    saved = scene.call("POST", CONFIGS, new_config())
    return Call("x" * scene.size.comment_bytes, f"rev={saved['rev']}", {"id": saved["id"], "name": "configFile"})


def _attached(scene):
    call = _attach(scene)
    scene.call("PUT", f"{CONFIGS}/{call.placeholders['id']}/configFile?{call.query}", call.body)
    return Call(placeholders=call.placeholders)


def _uploaded(scene):
    row = scene.call("POST", f"{ACDC}/_bulk_docs", {"docs": scene.acdc_documents()})[0]
    return Call(query=f"rev={row['rev']}", placeholders={"id": row["id"]})


def new_token(scene):
    """Create a token, and return its name."""
    name = unique_name()
    scene.call("POST", "token", {"name": name, "role": "reader"})
    return name


def held_team(scene):
    """Hold a team, and return its name."""
    name = unique_name()
    scene.call("PUT", f"hold/team/{name}", {"reason": "a benchmark"})
    return name


def write_to_undo(scene):
    """Change a request, and return the id of that write."""
    return scene.call("PUT", f"request/{scene.running}", _priority())["write_id"]


def imported_document(scene):
    """Return the document of a request that another ReqMgr2 might hold."""
    history = [{"Status": "new", "UpdateTime": 1_900_000_000, "DN": "/CN=ops"}]
    return scene.body() | {"RequestName": unique_name(), "RequestStatus": "new", "RequestTransition": history}


def _sign_in(scene):
    token = scene.call("POST", "token", {"name": unique_name(), "role": "reader"})["result"][0]["token"]
    return Call(f"token={token}".encode())


_CASES = {
    "POST D/import": lambda scene: Call({"requests": [{"document": imported_document(scene)}]}),
    "POST D/claim": lambda scene: Call({"team": scene.team_of(scene.ready_for_busy_team()), "agent": "a1"}),
    "PUT D/lease/{name}": lambda scene: _on(scene.running, {"lease": scene.lease}),
    "POST D/attempts/{name}": lambda scene: _on(scene.running, scene.attempts()),
    "POST D/token": lambda _: Call({"name": unique_name(), "role": "reader"}),
    "DELETE D/token/{name}": lambda scene: _on(new_token(scene)),
    "GET D/policy/{name}": lambda scene: _on(scene.campaign),
    "PUT D/policy/{name}": lambda scene: _on(scene.campaign, {"tune": False}),
    "PUT D/hold/{kind}/{name}": lambda _: Call({"reason": "a benchmark"}, "", {"kind": "team", "name": unique_name()}),
    "DELETE D/hold/{kind}/{name}": lambda scene: Call(placeholders={"kind": "team", "name": held_team(scene)}),
    "GET D/request": lambda scene: Call(query=f"campaign={scene.campaign}"),
    "POST D/request/bynames": lambda scene: Call([scene.original, *scene.others]),
    "GET D/work/{name}": lambda scene: _on(scene.newest),
    "POST D/recover/{name}": lambda _: Call({"force": True}, _DRY_RUN),
    "POST D/request": lambda scene: Call(scene.body()),
    "POST D/request/clone/{name}": lambda _: Call({}, _DRY_RUN),
    "PUT D/request/{name}": lambda scene: _on(scene.approved(), {"RequestStatus": "assigned", **scene.assignment()}),
    "PUT D/request": lambda scene: Call({"RequestName": scene.running, **_priority()}),
    "POST D/cancel/{name}": lambda _: Call({}, _DRY_RUN),
    "POST D/submit": lambda scene: Call({"createRequest": scene.body(), "assignRequest": scene.assignment()}),
    "POST D/bulk": lambda scene: Call({"names": scene.others, "set": _priority()}),
    "POST D/bulk/cancel": lambda scene: Call({"names": scene.others}, _DRY_RUN),
    "POST D/bulk/clone": lambda scene: Call({"names": scene.others}, _DRY_RUN),
    "POST D/bulk/recover": lambda scene: Call(
        {"query": {"campaign": scene.campaign, "status": ["new", "completed"]}}, _DRY_RUN
    ),
    "POST D/undo/{write_id}": lambda scene: Call(placeholders={"write_id": write_to_undo(scene)}),
    "DELETE D/request": lambda scene: Call(query=f"request_name={scene.new()}"),
    "DELETE D/request/{name}": lambda scene: _on(scene.new()),
    "POST D/splitting/{name}": lambda scene: _on(scene.new(), [{"taskName": TOP, "splitParams": {"lumis_per_job": 3}}]),
    "GET D/schema/{name}": lambda _: _on("TaskChain"),
    "POST D/request/multi_update": lambda scene: Call({"ids": scene.others, **_priority()}),
    "GET D/spec_template": lambda _: Call(query="name=TaskChain"),
    f"POST {ACDC}/_bulk_docs": lambda scene: Call({"docs": scene.acdc_documents()}),
    f"GET {ACDC}/{{id}}": _uploaded,
    f"DELETE {ACDC}/{{id}}": _uploaded,
    f"GET {ACDC}/_design/ACDC/_view/{{view}}": lambda scene: _view("byCollectionName", scene.original),
    f"POST {ACDC}/_design/ACDC/_view/{{view}}": lambda _: _view("byTimestamp", body={}),
    f"POST {CONFIGS}/_bulk_docs": lambda _: Call({"docs": [new_config()]}),
    f"POST {CONFIGS}": lambda _: Call(new_config()),
    f"PUT {CONFIGS}/{{id}}": lambda _: Call(new_config(), placeholders={"id": unique_name()}),
    f"PUT {CONFIGS}/{{id}}/{{name}}": _attach,
    f"GET {CONFIGS}/{{id}}": _attached,
    f"GET {CONFIGS}/{{id}}/{{name}}": _attached,
    f"POST {CONFIGS}/_all_docs": lambda _: Call({"keys": ["cfg-gen"]}, _WITH_DOCUMENTS),
    f"GET {CONFIGS}/_design/ConfigCache/_view/{{view}}": lambda _: _view("config_by_label"),
    f"POST {CONFIGS}/_design/ConfigCache/_view/{{view}}": lambda _: _view("config_by_md5hash", body={"keys": ["0"]}),
    f"POST {REQUESTS}/_all_docs": lambda scene: Call({"keys": scene.others}, _WITH_DOCUMENTS),
    f"GET {REQUESTS}/_design/ReqMgr/_view/{{view}}": lambda _: _view("bystatus"),
    f"POST {REQUESTS}/_design/ReqMgr/_view/{{view}}": lambda scene: _view("bycampaign", scene.campaign, {}),
    f"PUT {REQUESTS}/_design/ReqMgr/_update/updaterequest/{{name}}": lambda scene: _on(scene.running, _priority()),
    f"PUT {REQUESTS}/_design/ReqMgr/_update/totalstats/{{name}}": lambda scene: _on(
        scene.assigned(), query="total_jobs=1&input_events=1&input_lumis=1&input_num_files=1"
    ),
    "GET /reqmgr2/static/{version}/{file}": lambda _: Call(placeholders={"version": "any", "file": "base.css"}),
    "GET /reqmgr2/requests/{name}/tasks/{task}/job": lambda _: Call(query=f"id={FAILING_JOB}"),
    "GET /reqmgr2/requests/{name}/assign": lambda scene: _on(scene.approved()),
    "GET /reqmgr2/requests/{name}/edit": lambda scene: _on(scene.running),
    "GET /reqmgr2/requests/{name}/tasks/{task}/resubmit": lambda scene: _on(scene.newest),
    "GET /reqmgr2/attention": lambda _: Call(query=f"code={next(iter(Code))}"),
    "GET /reqmgr2/campaigns/{name}": lambda scene: _on(scene.campaign),
    "GET /reqmgr2/fetch": lambda scene: Call(query=f"rid={scene.original}"),
    "POST /reqmgr2/signin": _sign_in,
    "POST /reqmgr2/signout": lambda _: Call(),
}


def _auxiliary_kind(route):
    """Return the kind of auxiliary document that a route serves, or None."""
    kind = route.path.removeprefix(f"{DATA}/").partition("/")[0]
    return kind if kind in CONFIG_TYPES else None


def _auxiliary_call(route, scene):
    """Return a call on an auxiliary document, having stored one for it to read, replace or delete."""
    name = unique_name()
    path = route.path.format(name=name)
    note = "x" * scene.size.comment_bytes
    content_by_kind = {
        "campaignconfig": {"go": True},
        "parentlocks": {"parentlocks": ["/Muons/Run2030A-v1/RAW"]},
        "unifiedconfig": {key: {"value": ["AOD"], "description": "Some tiers."} for key in _TIER_LISTS},
    }
    content = content_by_kind.get(_auxiliary_kind(route), {"note": note})
    scene.call("PUT", path, content)
    if route.method == "POST":
        scene.call("DELETE", path)
    return _on(name, content if route.method in ("POST", "PUT") else None)


def label_of(route):
    """Return the route as the tables show it."""
    return f"{route.method} {route.path.replace(DATA, 'D')}"


def has_case(route):
    """Return whether the route can be called."""
    return route.method == "GET" or label_of(route) in _CASES or _auxiliary_kind(route) is not None


def prepare_call(route, scene):
    """Make whatever a call to the route needs, and return its address and its body."""
    call = Call()
    if label_of(route) in _CASES:
        call = _CASES[label_of(route)](scene)
    elif _auxiliary_kind(route):
        call = _auxiliary_call(route, scene)
    usual = {"name": scene.original, "task": TOP, "job": FAILING_JOB, "before": scene.original, "after": scene.newest}
    path = route.path.format_map(usual | (call.placeholders or {}))
    return f"{path}?{call.query}".removesuffix("?"), call.body
