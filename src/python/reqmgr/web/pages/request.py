"""The page of a request, and of one of its tasks."""

from typing import Any

import orjson

from reqmgr.formats.explain import explanation, history
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted, suggestion
from reqmgr.model.replies.requests import Relative
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task
from reqmgr.recovery.blame import Blame
from reqmgr.recovery.summary import causes_of_jobs
from reqmgr.recovery.verdicts import Verdict
from reqmgr.schemas.calls import Flag, Text
from reqmgr.service.agents.leases import shown_lease
from reqmgr.service.core.context import Request
from reqmgr.service.reading import families, queries
from reqmgr.web.core.routes import Call, Reply
from reqmgr.web.pages import task_table
from reqmgr.web.pages.actions import moves
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.pages.graph import graph
from reqmgr.web.pages.rendering import Pages, render

routes = Pages()

REQUEST = f"{HOME}/requests/{{name}}"
_OVERVIEW_QUERY = {"housekeeping": Flag()}
_UNITS = {name: parameter.unit for name, parameter in PARAMETERS.items()} | {
    "MemoryLimit": "MB",
    "WallTime": "min",
    "Disk": "kB",
}


@routes.page(f"{HOME}/fetch", query={"rid": Text(default=""), **_OVERVIEW_QUERY})
def fetch(call: Call) -> Reply:
    """A request's page, at the address that ReqMgr2's links have."""
    if not (name := call.query["rid"]):
        raise Invalid(Problem("rid", "required", "name the request, as in fetch?rid=NAME"))
    return _overview(call, call.service.load(name))


@routes.page(REQUEST, query=_OVERVIEW_QUERY)
def request_page(call: Call) -> Reply:
    """A request's tasks, outputs, family, history and JSON."""
    return _overview(call, call.service.load(call.path["name"]))


@routes.page(f"{REQUEST}/tasks/{{task}}")
def task_page(call: Call) -> Reply:
    """Every value of one task, with where it came from and what it replaced."""
    spec = call.service.load(call.path["name"]).spec
    task = named_task(spec, call.path["task"])
    later_steps = [step.link for step in task.steps[1:]]
    return render(
        call,
        "task.html",
        spec=spec,
        task=task,
        can_be_resubmitted=task.type not in HOUSEKEEPING,
        values={name: explanation(spec, name) for name in (task.name, *later_steps)},
        units=_UNITS,
    )


def named_task(spec: Spec, name: str) -> Task:
    if name not in spec.tasks:
        message = f"{spec.name} has no task {quoted(name)}{suggestion(name, spec.tasks)}"
        raise NotFound(Problem("task", "unknown-task", message))
    return spec.tasks[name]


def heading_context(call: Call, request: Request) -> dict[str, Any]:
    """What the heading that a request's tabs share needs."""
    spec = request.spec
    tallies = call.service.attempts.tallies(spec.name).values()
    failed_jobs = sum(causes_of_jobs(tally, Blame.of(tally), [Verdict.FAILED]).total() for tally in tallies)
    return {
        "spec": spec,
        "record": request.record,
        "moves": moves(call.caller, spec.status),
        "failed_jobs": failed_jobs,
    }


def _overview(call: Call, request: Request) -> Reply:
    spec, shows_all = request.spec, call.query["housekeeping"]
    tasks = [task for task in spec.tasks.values() if shows_all or task.type not in HOUSEKEEPING]
    documents = dict(queries.documents(call.service, [spec.name]))
    return render(
        call,
        "request.html",
        **heading_context(call, request),
        shows_all=shows_all,
        graph=graph(spec, shows_all),
        columns=task_table.COLUMNS,
        rows=[(task, task_table.cells(spec, task)) for task in tasks],
        WORKERS=WORKERS,
        HOUSEKEEPING=HOUSEKEEPING,
        lease=shown_lease(call.service, request),
        family=_nested(families.family(call.service, spec.name)),
        history=history(request.record),
        document=orjson.loads(documents.get(spec.name, b"null")),
    )


def _nested(members: list[Relative]) -> list[dict[str, Any]]:
    """Members come depth first, so each belongs under the last one that was a level up."""
    levels: list[list[dict[str, Any]]] = [[]]
    for member in members:
        children: list[dict[str, Any]] = []
        levels[member["depth"]].append({**member, "children": children})
        levels[member["depth"] + 1 :] = [children]
    return levels[0]
