"""These are the pages of a request and of one of its tasks."""

from dataclasses import dataclass, field

import orjson

from reqmgr.formats.explain import explanation
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted, suggestion
from reqmgr.model.record import Layer
from reqmgr.model.replies.agents import LeaseRow
from reqmgr.model.replies.holds import HoldRow
from reqmgr.model.replies.requests import Relative
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task
from reqmgr.model.status import AWAITING_ASSIGNMENT
from reqmgr.model.warnings import warning_rows
from reqmgr.schemas.calls import Flag, Text
from reqmgr.service.agents.leases import shown_lease
from reqmgr.service.campaigns.warnings import all_warnings
from reqmgr.service.core import holds
from reqmgr.service.core.context import Request, Service
from reqmgr.service.ledger.standing import digest_of
from reqmgr.service.reading import families, queries
from reqmgr.web.core.routes import Call, Reply
from reqmgr.web.pages import task_table
from reqmgr.web.pages.actions import Move, moves
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.pages.graph import graph
from reqmgr.web.pages.history import history_entries
from reqmgr.web.pages.progress import FamilyProgress, family_progress
from reqmgr.web.pages.rendering import Pages, render

routes = Pages()

REQUEST = f"{HOME}/requests/{{name}}"
_REQUEST_QUERY = {"housekeeping": Flag()}
_DERIVED_UNITS = {"MemoryLimit": "MB", "WallTime": "min", "Disk": "kB"}
_UNITS = {name: parameter.unit for name, parameter in PARAMETERS.items()} | _DERIVED_UNITS


@dataclass(frozen=True, slots=True)
class Heading:
    """This is what stands above each of a request's tabs."""

    creation: Layer
    moves: list[Move]
    family: FamilyProgress
    lease: LeaseRow | None
    failure: Layer | None  # This layer moved the request to `failed`, where it still is.
    hold: HoldRow | None
    can_be_held: bool
    held_sites: list[str]  # These are on the request's whitelist.


@dataclass(frozen=True, slots=True)
class Branch:
    """This is a request with those that were resubmitted or cloned from it."""

    member: Relative
    children: list["Branch"] = field(default_factory=list)


@routes.page(f"{HOME}/fetch", query={"rid": Text(default=""), **_REQUEST_QUERY})
def fetch(call: Call) -> Reply:
    """Show a request's page at the address that ReqMgr2's links have."""
    if not (name := call.query["rid"]):
        raise Invalid(Problem("rid", "required", "name the request, as in fetch?rid=NAME"))
    return _show_request(call, call.service.load(name))


@routes.page(REQUEST, query=_REQUEST_QUERY)
def request_page(call: Call) -> Reply:
    """Show a request's progress, tasks, family, history and JSON."""
    return _show_request(call, call.service.load(call.path["name"]))


@routes.page(f"{REQUEST}/tasks/{{task}}")
def task_page(call: Call) -> Reply:
    """Show every value of one task, with where it came from and what it replaced."""
    spec = call.service.load(call.path["name"]).spec
    task = named_task(spec, call.path["task"])
    later_steps = [step.link for step in task.steps[1:]]
    return render(
        call,
        "task.html",
        spec=spec,
        task=task,
        columns=task_table.COLUMNS,
        cells=task_table.task_row(spec, task).cells,
        can_be_resubmitted=task.type not in HOUSEKEEPING,
        values={name: explanation(spec, name) for name in (task.name, *later_steps)},
        units=_UNITS,
    )


def named_task(spec: Spec, name: str) -> Task:
    """Return the task of this name, or raise `NotFound` with the nearest name."""
    if name not in spec.tasks:
        message = f"{spec.name} has no task {quoted(name)}{suggestion(name, spec.tasks)}"
        raise NotFound(Problem("task", "unknown-task", message))
    return spec.tasks[name]


def heading_of(call: Call, request: Request) -> Heading:
    """Gather what stands above each of a request's tabs."""
    service = call.service
    spec = request.spec
    root = request.record.root
    may_start_jobs = spec.status in holds.UNFINISHED or spec.status in AWAITING_ASSIGNMENT
    hold = holds.hold_on(service, spec)
    if hold and hold["kind"] != "request" and not may_start_jobs:
        hold = None
    return Heading(
        creation=request.record.layers[0],
        moves=moves(call.caller, spec.status),
        family=family_progress(digest_of(service, root), service.load(root).spec.status),
        lease=shown_lease(service, request),
        failure=_failure_of(request),
        hold=hold,
        can_be_held=may_start_jobs and not (hold and hold["kind"] == "request"),
        held_sites=_held_sites_of(service, spec) if may_start_jobs else [],
    )


def _failure_of(request: Request) -> Layer | None:
    if request.spec.status != "failed":
        return None
    return next((layer for layer in reversed(request.record.layers) if layer.status == "failed"), None)


def _held_sites_of(service: Service, spec: Spec) -> list[str]:
    whitelist = spec.value("SiteWhitelist") or ()
    return [site for site in holds.held_sites(service) if site in whitelist]


def _show_request(call: Call, request: Request) -> Reply:
    spec = request.spec
    shows_all = call.query["housekeeping"]
    tasks = [task for task in spec.tasks.values() if shows_all or task.type not in HOUSEKEEPING]
    documents = dict(queries.documents(call.service, [spec.name]))
    return render(
        call,
        "request.html",
        warnings=warning_rows(all_warnings(call.service, request)),
        spec=spec,
        heading=heading_of(call, request),
        shows_all=shows_all,
        graph=graph(spec, shows_all),
        columns=task_table.COLUMNS,
        rows=[task_table.task_row(spec, task) for task in tasks],
        WORKERS=WORKERS,
        HOUSEKEEPING=HOUSEKEEPING,
        family_tree=_as_tree(families.family(call.service, spec.name)),
        history=history_entries(request.record),
        document=orjson.loads(documents.get(spec.name, b"null")),
    )


def _as_tree(members: list[Relative]) -> list[Branch]:
    """Nest the members. They come depth first, so each belongs under the last one that was a level up."""
    levels: list[list[Branch]] = [[]]
    for member in members:
        branch = Branch(member)
        depth = member["depth"]
        levels[depth].append(branch)
        levels[depth + 1 :] = [branch.children]
    return levels[0]
