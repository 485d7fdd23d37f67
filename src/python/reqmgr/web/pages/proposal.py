"""The recovery that is proposed for a request's failed work, as a form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from reqmgr.model.caller import Caller
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.spec import WORKERS, Spec
from reqmgr.model.status import AWAITING_ASSIGNMENT, role_for_status
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Write
from reqmgr.service.recovery.recovering import recover
from reqmgr.web.pages.fields import Field, for_task
from reqmgr.web.pages.words import typed

_FOR_WORKERS = ("Memory", "Multicore", "TimePerEvent", "SplitFactor")
_FOR_ALL = ("SiteWhitelist", "SiteBlacklist", "Team", "RequestPriority")


@dataclass(frozen=True, slots=True)
class Offer:
    """What is proposed for one task."""

    task: str
    failed_jobs: int
    reasons: list[dict[str, Any]]
    fields: list[Field]
    declined: str | None  # Why a retry is not expected to help.
    waiting: str | None  # A resubmission that exists already, and would be carried on.


@dataclass(frozen=True, slots=True)
class Proposal:
    status: str  # As far as the caller's role can take a resubmission.
    offers: list[Offer] = field(default_factory=list)
    problems: tuple[Problem, ...] = ()

    @property
    def shared_fields(self) -> list[Field]:
        return [Field(PARAMETERS[name], name, in_force="as proposed") for name in _FOR_ALL]


def proposal(service: Service, caller: Caller, spec: Spec) -> Proposal:
    status = "assigned" if caller.role >= role_for_status("assigned") else "assignment-approved"
    try:
        reply = recover(service, Write(caller, dry_run=True), spec.name, {})
    except Invalid as refusal:
        return Proposal(status, problems=refusal.problems)
    open_rows = [row for row in reply["result"] if row["status"] in AWAITING_ASSIGNMENT - {status}]
    original = service.load(service.load(spec.name).record.root).spec
    offers = []
    for row in (*open_rows, *reply["declined"]):
        # The whole family is recovered, and a resubmission lacks the tasks above its first.
        offers.append(_offer(spec if row["task"] in spec.tasks else original, row))
    return Proposal(status, offers)


def _offer(spec: Spec, row: Mapping[str, Any]) -> Offer:
    task = spec.tasks[row["task"]]
    waiting = None if row.get("created", True) else row["request"]
    names = () if waiting else _FOR_WORKERS if task.type in WORKERS else ("Memory",)
    fields = [_proposed(for_task(spec, PARAMETERS[name], task.name), row["fields"], task.name) for name in names]
    return Offer(task.name, row["failed_jobs"], row["reasons"], fields, row.get("message"), waiting)


def _proposed(control: Field, proposed: dict[str, Any], task: str) -> Field:
    text = typed(proposed.get(control.parameter.name, {}).get(task))
    return replace(control, in_force=text or control.in_force)
