"""This module carries out the operators' file, all or none: creation, splitting, approval and assignment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from reqmgr.formats.search import claims
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.request_types import ORIGINAL_TYPES
from reqmgr.schemas.bodies import SPLITTING, SUBMISSION, SplittingEdit, Submission
from reqmgr.schemas.request import as_object
from reqmgr.service.core.context import Service
from reqmgr.service.core.ownership import shares_datasets
from reqmgr.service.core.writes import ExtraKeys, Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.requests.cascade import decide_cancellation
from reqmgr.service.requests.cloning import plan_clone
from reqmgr.service.requests.splitting import plan_splitting
from reqmgr.service.requests.updates import plan_update, read_update
from reqmgr.service.requests.use_cases import plan_new_request

# It returns the plan that creates a request from the section createRequest.
CreationPlanner = Callable[[Service, Write, Any], Plan]


def submit(service: Service, write: Write, body: object) -> WriteReply:
    """Carry out every section of the file in one write."""
    return transact(service, write, lambda: decide_submission(service, write, body))


def decide_submission(
    service: Service, write: Write, body: object, plan_creation: CreationPlanner = plan_new_request
) -> Outcome:
    """Return the outcome of a file, or raise `Invalid` with the problems of all its sections."""
    sections: Submission = SUBMISSION.read(body)
    try:
        plan, cancellation = _plan_first_section(service, write, sections, plan_creation)
    except Invalid as refusal:
        raise Invalid(*refusal.problems, *_problems_of_form(sections)) from None

    problems: list[Problem] = []
    if sections.get("changeSplitting"):
        with _collecting("changeSplitting", problems):
            plan = plan_splitting(service, write, plan, splitting_rows(sections["changeSplitting"]))
    assigns = sections.get("assignRequest") is not None
    if assigns or sections.get("approve"):
        plan = plan_update(service, write, plan, {"RequestStatus": "assignment-approved"})
    if assigns:
        with _collecting("assignRequest", problems):
            assignment = {**as_object(sections["assignRequest"]), "RequestStatus": "assigned"}
            plan = plan_update(service, write, plan, assignment)
    refuse(problems)
    result = [{"request": plan.name, "status": plan.after.spec.status}]
    extra_keys = cancellation.extra_keys | ExtraKeys(owns=_datasets_owned_alone(plan))
    return replace(cancellation, result=result, plans=[*cancellation.plans, plan], extra_keys=extra_keys)


def _datasets_owned_alone(plan: Plan) -> list[str]:
    """Return the datasets that the new request takes, and that must not belong to any other request yet."""
    spec = plan.after.spec
    if spec.recovery or shares_datasets(spec):
        return []
    return claims(plan.after.record, spec).get("owns", [])


def _plan_first_section(
    service: Service, write: Write, sections: Submission, plan_creation: CreationPlanner
) -> tuple[Plan, Outcome]:
    """Return the plan of the new request, and the cancellation of its source, which is empty unless asked for."""
    if "cloneRequest" not in sections:
        return plan_creation(service, write, sections["createRequest"]), Outcome([])
    overrides = as_object(sections["cloneRequest"], "cloneRequest")
    source = service.load(str(overrides.get("RequestName")))
    plan = plan_clone(service, write, source, overrides)
    if sections.get("cancelSource"):
        return plan, decide_cancellation(service, write, source)
    return plan, Outcome([])


def _problems_of_form(sections: Submission) -> list[Problem]:
    """Return the problems that the later sections have whatever the request turns out to be."""
    problems: list[Problem] = []
    if sections.get("changeSplitting"):
        with _collecting("changeSplitting", problems):
            splitting_rows(sections["changeSplitting"])
    if sections.get("assignRequest") is not None:
        with _collecting("assignRequest", problems):
            assignment = as_object(sections["assignRequest"])
            by_type = [read_update(assignment, request_type).problems for request_type in ORIGINAL_TYPES]
            fewest = min(by_type, key=len)
            refuse(fewest)
    return problems


@contextmanager
def _collecting(section: str, problems: list[Problem]) -> Iterator[None]:
    """Turn a refusal into problems under the section's name, so that the later sections are checked too."""
    try:
        yield
    except Invalid as refusal:
        problems += (problem.within(section) for problem in refusal.problems)


def splitting_rows(section: object) -> list[SplittingEdit]:
    """Return the API's list of rows. Operators write an object by task name, with SplittingAlgo among the values."""
    rows: list[SplittingEdit] = SPLITTING.read(section if isinstance(section, list) else _rows_by_task(section))
    return rows


def _rows_by_task(section: object) -> list[object]:
    rows: list[object] = []
    for task, sent in as_object(section).items():
        parameters = dict(as_object(sent, task))
        algorithm = parameters.pop("SplittingAlgo", None)
        rows.append({"taskName": task, "splitAlgo": algorithm, "splitParams": parameters})
    return rows
