"""This module turns the recovery that is proposed for a family into a form.

Its boxes start empty, and the page takes their hints and the reasons from each dry run. So a box shows either what
the jobs will get, or what was typed for them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from reqmgr.model.caller import Caller
from reqmgr.model.lumis import LumiSet
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Clash, Invalid, Problem
from reqmgr.model.replies.jobs import DeclinedRow, RecoveryRow, TaskFailures
from reqmgr.model.spec import WORKERS, Spec, Task
from reqmgr.model.status import AWAITING_ASSIGNMENT, role_for_status
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Write
from reqmgr.service.recovery.outputs import merged_files
from reqmgr.service.recovery.recovering import recover
from reqmgr.web.pages.fields import Field, for_task

_FOR_ALL = ("SiteWhitelist", "SiteBlacklist", "Team", "RequestPriority")
# With these declines, some of the work may be in a dataset already. Finding its files reads every merge job.
_MAY_BE_MERGED = ("already-merged", "cancelled", "unknown")


class Box(NamedTuple):
    """This is a control for one value of a task, or of one step of a StepChain."""

    field: Field
    task_or_step: str


@dataclass(slots=True)
class Offer:
    """This is what is proposed for one task.

    Work that stopped there in different members takes a resubmission for each.
    """

    task: str
    boxes: list[Box] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)  # These resubmissions exist already, and would be carried on.
    declines: list[str] = field(default_factory=list)
    can_be_forced: bool = False
    merged_files: list[str] = field(default_factory=list)  # These hold some of the work that would be run again.


@dataclass(frozen=True, slots=True)
class Proposal:
    """This is the recovery of a whole family. `status` is as far as the caller's role can take a resubmission."""

    status: str
    offers: list[Offer] = field(default_factory=list)
    problems: tuple[Problem, ...] = ()

    @property
    def shared_fields(self) -> list[Field]:
        """Return the controls for the values that go to every resubmission."""
        return [Field(PARAMETERS[name], name, in_force="as proposed") for name in _FOR_ALL]


def proposal(service: Service, caller: Caller, original: Spec, summaries: Sequence[TaskFailures]) -> Proposal:
    """Return what is proposed for the family of an original request, given the summaries of its tasks."""
    status = "assigned" if caller.role >= role_for_status("assigned") else "assignment-approved"
    dry_run = Write(caller, dry_run=True)
    try:
        reply = recover(service, dry_run, original.name, {})
        forced = recover(service, dry_run, original.name, {"force": True}) if reply["declined"] else reply
    except (Invalid, Clash) as refusal:
        return Proposal(status, problems=refusal.problems)

    recoveries: defaultdict[str, list[RecoveryRow]] = defaultdict(list)
    for row in reply["result"]:
        if row["status"] in AWAITING_ASSIGNMENT - {status}:
            recoveries[row["task"]].append(row)
    declines: defaultdict[str, list[DeclinedRow]] = defaultdict(list)
    for declined in reply["declined"]:
        declines[declined["task"]].append(declined)
    forcible = {row["task"] for row in forced["result"] if row["status"] in AWAITING_ASSIGNMENT}
    missing_lumis = {summary["task"]: LumiSet.of(summary["missing"]["lumis"]) for summary in summaries}

    offers = []
    for name, task in original.tasks.items():
        if not (recoveries[name] or declines[name]):
            continue
        offer = _offer(original, task, recoveries[name], declines[name], can_be_forced=name in forcible)
        if any(declined["code"] in _MAY_BE_MERGED for declined in declines[name]):
            offer.merged_files = _files_holding(service, original, task, missing_lumis.get(name, LumiSet()))
        offers.append(offer)
    return Proposal(status, offers)


def _offer(
    spec: Spec, task: Task, recoveries: list[RecoveryRow], declines: list[DeclinedRow], can_be_forced: bool
) -> Offer:
    offer = Offer(task.name, can_be_forced=bool(declines) and can_be_forced)
    offer.waiting = [row["request"] for row in recoveries if not row["created"]]
    offer.declines = [row["message"] for row in declines]
    if offer.can_be_forced or any(row["created"] for row in recoveries):
        offer.boxes = _boxes_for(spec, task)
    return offer


def _boxes_for(spec: Spec, task: Task) -> list[Box]:
    def box(parameter: str, task_or_step: str = task.name) -> Box:
        control = for_task(spec, PARAMETERS[parameter], task_or_step)
        return Box(replace(control, in_force=""), task_or_step)

    if task.type not in WORKERS:
        return [box("Memory")]
    steps = [step.link for step in task.steps] if len(task.steps) > 1 else [task.name]
    cores = [box("Multicore", step) for step in steps]
    return [box("Memory"), *cores, box("TimePerEvent"), box("SplitFactor")]


def _files_holding(service: Service, original: Spec, task: Task, lumis: LumiSet) -> list[str]:
    """Return the merged files that came through this task and hold any of these lumis."""
    files = []
    for row in merged_files(service, original.name):
        came_through = f"{original.tasks[row['task']].path}/".startswith(f"{task.path}/")
        if came_through and not row["removed"] and lumis & LumiSet.of(row["lumis"]):
            files.append(row["lfn"] or f"the output of job {row['job']} of {row['task']} in {row['request']}")
    return files
