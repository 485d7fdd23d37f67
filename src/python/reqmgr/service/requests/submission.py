"""The operators' file: make a request, change its splitting, approve and assign it, all or none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from reqmgr.model.problems import Invalid, Problem, refuse, suggestion
from reqmgr.schemas.request import as_object
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.requests.cascade import cancellation
from reqmgr.service.requests.cloning import plan_clone
from reqmgr.service.requests.splitting import plan_splitting
from reqmgr.service.requests.updates import plan_update
from reqmgr.service.requests.use_cases import plan_new_request

SECTIONS = ("createRequest", "cloneRequest", "changeSplitting", "assignRequest", "approve", "cancelSource")

Maker = Callable[[Service, Write, Any], Plan]


def submit(service: Service, write: Write, body: Any) -> WriteReply:
    return transact(service, write, lambda: decide_submission(service, write, body))


def sections_of(body: Any) -> dict[str, Any]:
    """A bare creation dict is a file with only createRequest."""
    if as_object(body).keys().isdisjoint(SECTIONS):
        return {"createRequest": body}
    problems = [
        Problem(key[:200], "unknown", f"not a section{suggestion(key, SECTIONS)}")
        for key in list(body)[:50]
        if key not in SECTIONS
    ]
    problems += (
        Problem(key, "invalid", "expected true or false")
        for key in SECTIONS[-2:]
        if not isinstance(body.get(key, False), bool)
    )
    if ("createRequest" in body) == ("cloneRequest" in body):
        problems.append(Problem("createRequest", "required", "the file needs either createRequest or cloneRequest"))
    if body.get("cancelSource") and "cloneRequest" not in body:
        problems.append(Problem("cancelSource", "invalid", "only a cloneRequest has a source"))
    refuse(problems)
    return dict(body)


def decide_submission(service: Service, write: Write, body: Any, make: Maker = plan_new_request) -> Outcome:
    sections, ended = sections_of(body), Outcome([], [])
    if "cloneRequest" in sections:
        source = service.load(str(as_object(sections["cloneRequest"], "cloneRequest").get("RequestName")))
        plan = plan_clone(service, write, source, sections["cloneRequest"])
        if sections.get("cancelSource"):
            ended = cancellation(service, write, source)
    else:
        plan = make(service, write, sections["createRequest"])
    problems: list[Problem] = []
    if sections.get("changeSplitting"):
        with _section("changeSplitting", problems):
            plan = plan_splitting(service, write, plan, _splitting_rows(sections["changeSplitting"]))
    is_assigned = sections.get("assignRequest") is not None
    if is_assigned or sections.get("approve"):
        plan = plan_update(service, write, plan, {"RequestStatus": "assignment-approved"})
    if is_assigned:
        with _section("assignRequest", problems):
            plan = plan_update(
                service, write, plan, {**as_object(sections["assignRequest"]), "RequestStatus": "assigned"}
            )
    refuse(problems)
    return Outcome([{"request": plan.name, "status": plan.after.spec.status}], [*ended.plans, plan], ended.beside)


@contextmanager
def _section(name: str, problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except Invalid as refusal:
        problems += (replace(problem, field=f"{name}.{problem.field}".rstrip(".")) for problem in refusal.problems)


def _splitting_rows(section: Any) -> Any:
    """Operators key it by task name, with SplittingAlgo among the parameters. The API's own list is taken too."""
    if isinstance(section, list):
        return section
    rows = []
    for task, said in as_object(section).items():
        parameters = dict(as_object(said, task))
        rows.append({"taskName": task, "splitAlgo": parameters.pop("SplittingAlgo", None), "splitParams": parameters})
    return rows
