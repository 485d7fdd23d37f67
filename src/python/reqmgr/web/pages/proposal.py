"""This module turns the recovery that is proposed for a family into a form.

Its boxes start empty, and the page takes their hints and the reasons from each dry run. So a box shows either what
the jobs will get, or what was typed for them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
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

_MOST_FILES = 5000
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
    may_be_merged: bool = False
    merged_files: list[str] = field(default_factory=list)  # These hold some of the work that would be run again.
    more_merged_files: int = 0  # So many others do too, and are not listed.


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


def proposal(service: Service, caller: Caller, original: Spec) -> Proposal:
    """Return what is proposed for the family of an original request."""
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

    offers = []
    for name, task in original.tasks.items():
        if not (recoveries[name] or declines[name]):
            continue
        offers.append(_offer(original, task, recoveries[name], declines[name], can_be_forced=name in forcible))
    return Proposal(status, offers)


def name_merged_files(service: Service, original: Spec, offers: list[Offer], summaries: list[TaskFailures]) -> None:
    """Give each offer the merged files that hold some of the work which its task is missing."""
    missing = {summary["task"]: summary["missing"]["lumis"] for summary in summaries}
    for offer in offers:
        if offer.may_be_merged:
            lumis = LumiSet.of(missing.get(offer.task, {}))
            files = _files_holding(service, original, original.tasks[offer.task], lumis)
            offer.merged_files = list(islice(files, _MOST_FILES))
            offer.more_merged_files = sum(1 for _ in files)


def _offer(
    spec: Spec, task: Task, recoveries: list[RecoveryRow], declines: list[DeclinedRow], can_be_forced: bool
) -> Offer:
    offer = Offer(task.name, can_be_forced=bool(declines) and can_be_forced)
    offer.waiting = [row["request"] for row in recoveries if not row["created"]]
    offer.declines = [row["message"] for row in declines]
    offer.may_be_merged = any(row["code"] in _MAY_BE_MERGED for row in declines)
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


def _files_holding(service: Service, original: Spec, task: Task, lumis: LumiSet) -> Iterator[str]:
    """Yield the merged files that came through this task and hold any of these lumis."""
    for row in merged_files(service, original.name):
        came_through = f"{original.tasks[row['task']].path}/".startswith(f"{task.path}/")
        if came_through and not row["removed"] and LumiSet.of(row["lumis"]).overlaps(lumis):
            yield row["lfn"] or f"the output of job {row['job']} of {row['task']} in {row['request']}"
