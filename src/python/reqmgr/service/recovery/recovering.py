"""This module recovers a family. It makes one resubmission for each ACDC chain that is missing work, all or none.

A `Diagnosis` holds a chain's missing work and the values that are proposed for it. The caller's own fields go over
those. Each resubmission becomes a `Plan`, which is a request as the write would leave it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

from reqmgr.model.acdc_collections import name_collection
from reqmgr.model.caller import Role
from reqmgr.model.parameters import SITE_LISTS
from reqmgr.model.problems import Problem
from reqmgr.model.replies.jobs import DeclinedRow, ProposalReason, ProposalRow, RecoverReply, RecoveryRow
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import ABORTED, AWAITING_ASSIGNMENT, CANCELLED, route
from reqmgr.recovery import allowance
from reqmgr.recovery.ledger.chains import AcdcChain
from reqmgr.recovery.ledger.members import Member, Phase
from reqmgr.recovery.proposals.evidence import REPLACED_BY, Obstacle, Reason
from reqmgr.schemas.recovery import RecoverOptions, read_recover_options
from reqmgr.service.core import previews
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import ExtraKeys, Outcome, Plan, Write, transact
from reqmgr.service.ledger import given
from reqmgr.service.ledger.hand_out import depend_on_family, missing_pieces
from reqmgr.service.ledger.loading import Family, read_family, size_of_spec
from reqmgr.service.recovery.collection_choice import can_use_collection_of, unassigned_resubmission
from reqmgr.service.recovery.diagnosis import Diagnosis, diagnose
from reqmgr.service.recovery.exit_codes import ExitCodes
from reqmgr.service.recovery.failures import read_tallies
from reqmgr.service.recovery.learnt_sizes import LearntSizes, LearntValue
from reqmgr.service.recovery.overrides import (
    fields_without_tasks,
    names_run_from,
    overridden_for,
    was_sent,
    with_proposed_bans,
    without_warnings_meant_for_others,
)
from reqmgr.service.recovery.unrecoverable import unrecoverable_work
from reqmgr.service.requests.creation import room_for_request_string
from reqmgr.service.requests.kept_warnings import KeptWarning, Lasts, keep_warnings
from reqmgr.service.requests.resubmission import plan_resubmission
from reqmgr.service.requests.updates import plan_update


def recover(service: Service, write: Write, name: str, body: Any) -> RecoverReply:
    """Resubmit all that the family of this request is missing, each piece from the task where it stopped."""
    write.caller.require(Role.PPD, "recovering a request")
    root = service.load(name).record.root
    options = read_recover_options(body, service.load(root).spec)

    exit_codes = ExitCodes(service.settings)

    def decide() -> Outcome:
        with read_family(service, root) as family:
            write.check_revision(service.load(name))
            return _Recovery(service, replace(write, if_match=None), family, options, exit_codes).decide()

    return cast(RecoverReply, transact(service, write, decide))


def decide_recovery(
    service: Service, write: Write, root: str, options: RecoverOptions, exit_codes: ExitCodes
) -> Outcome:
    """Return the outcome of recovering the family of this original request."""
    with read_family(service, root) as family:
        return _Recovery(service, write, family, options, exit_codes).decide()


class _Recovery:
    """This class decides one family's recovery. It runs outside the write lock, and again if the family changes."""

    def __init__(
        self, service: Service, write: Write, family: Family, options: RecoverOptions, exit_codes: ExitCodes
    ) -> None:
        self._service = service
        self._exit_codes = exit_codes
        self._write = replace(write, exact=True)  # Every value counts, even one that equals the parent's.
        self._is_or_would_be = "would be" if write.dry_run else "is"
        self._options = options
        self._family = family
        self._ledger = self._family.ledger
        self._draft = Draft(service)
        self._learnt = LearntSizes()
        self._collections = {spec.recovery.collection for spec in self._specs() if spec.recovery}
        self._names_to_run: set[str] = set()  # These tasks and steps are in one or another of the resubmissions.
        # The chains are gone through from the last task to the first, so these are filled backwards.
        self._rows: list[RecoveryRow] = []
        self._declined: list[DeclinedRow] = []
        self._plans: list[Plan] = []
        self._warnings: list[Problem] = []

    def decide(self) -> Outcome:
        depend_on_family(self._draft, self._family)
        diagnoses = self._diagnose()
        self._learn_sizes(diagnoses)
        # Later tasks go first, since a resubmission of an earlier one runs them too and needs their new sizes.
        chosen = [each for each in diagnoses if self._options.tasks is None or each.task.name in self._options.tasks]
        for diagnosis in chosen:
            if diagnosis.pieces:
                self._names_to_run |= names_run_from(diagnosis.parent.spec, diagnosis.task)
        allowance.spend(sum(self._size_of_resubmission(each) for each in chosen if each.pieces))
        for diagnosis in reversed(chosen):
            self._recover(diagnosis)
        warnings = [*reversed(self._warnings), *self._left_waiting(chosen), *self._general_warnings(diagnoses)]
        extra_keys = ExtraKeys(declined=self._declined[::-1])
        rows = self._rows[::-1]
        rows.sort(key=lambda row: not row["created"])
        work = previews.plan_of("", ([each.task.name, piece.work] for each in chosen for piece in each.pieces))
        plans = without_warnings_meant_for_others(self._plans[::-1], self._options)
        return Outcome(rows, plans, extra_keys, draft=self._draft, warnings=warnings, binds=[work])

    def _size_of_resubmission(self, diagnosis: Diagnosis) -> int:
        """Return about how much memory a resubmission takes. The family must still fit once it has this member too."""
        parent = diagnosis.parent.spec
        tasks = [diagnosis.task]
        for task in tasks:
            tasks += (parent.tasks[name] for name in task.children)
        return size_of_spec(parent, len(tasks))

    def _specs(self) -> Iterator[Spec]:
        return (member.spec for member in self._ledger.members.values())

    def _diagnose(self) -> list[Diagnosis]:
        """Return a diagnosis for each chain that lacks work or has a resubmission under way."""
        tallies = read_tallies(self._service, self._ledger, self._exit_codes)
        diagnoses = []
        for chain in self._ledger.all_chains():
            is_forced = self._options.forces(chain.task.name)
            pieces = missing_pieces(chain, is_forced)
            if pieces or _active_resubmissions(chain) or any(unrecoverable_work(self._ledger, chain, is_forced)):
                diagnosis = diagnose(self._service, self._ledger, chain, pieces, tallies[chain.task.name])
                diagnosis.proposal.obstacles += self._exit_codes.obstacles(chain, diagnosis.proposal.failed_jobs)
                diagnoses.append(diagnosis)
        return diagnoses

    def _learn_sizes(self, diagnoses: list[Diagnosis]) -> None:
        """Collect the sizes of earlier resubmissions and of the proposals, to apply wherever those tasks run."""
        for spec in self._specs():
            if spec.recovery and spec.status not in CANCELLED:
                parent = self._ledger.members[spec.recovery.parent].spec
                self._learnt.learn_from_resubmission(spec.top, parent.tasks[spec.top.name])
        for diagnosis in diagnoses:
            if diagnosis.pieces:
                self._learnt.learn_from_proposal(diagnosis.proposal, diagnosis.task.name)

    def _general_warnings(self, diagnoses: list[Diagnosis]) -> Iterator[Problem]:
        for task in sorted(set(self._options.tasks or ()) - {each.task.name for each in diagnoses}):
            yield Problem("tasks", "no-effect", f"{task} has no failed work to recover")
        running = [member for member in self._ledger.members.values() if member.phase.is_active]
        if running and any(row["created"] for row in self._rows):
            message = f"{running[0].name} is still {running[0].spec.status}; for what fails later, recover again"
            yield Problem("", "still-running", message)

    def _left_waiting(self, chosen: list[Diagnosis]) -> Iterator[Problem]:
        """Warn of each resubmission of a chosen task that waits for assignment, and is not in the reply."""
        in_reply = {row["request"] for row in self._rows}
        for diagnosis in chosen:
            for member in diagnosis.chain.resubmissions:
                if member.phase is Phase.UNASSIGNED and member.name not in in_reply:
                    message = f"{member.name} resubmits it too, and stays {member.spec.status}; reject it if not needed"
                    yield Problem(diagnosis.task.name, "left-waiting", message)

    def _recover(self, diagnosis: Diagnosis) -> None:
        """Resubmit one chain's missing work, or else reuse the resubmission that it already has."""
        chain = diagnosis.chain
        row = _describe(diagnosis, overridden_for(self._options, diagnosis.parent.spec, diagnosis.task.name))
        for problem in unrecoverable_work(self._ledger, chain, self._options.forces(chain.task.name)):
            self._warnings.append(problem)
            if not diagnosis.pieces:
                self._declined.append({**row, "code": problem.code, "message": problem.message})
        if not diagnosis.pieces:
            for member in reversed(_active_resubmissions(chain)):
                self._add(self._plan_for_existing(member), row, created=False)
        elif waiting := unassigned_resubmission(chain):
            self._add(self._hand_out(self._plan_for_existing(waiting), diagnosis), row, created=False)
        else:
            self._resubmit_unless_declined(diagnosis, row)

    def _resubmit_unless_declined(self, diagnosis: Diagnosis, row: ProposalRow) -> None:
        task = diagnosis.task
        proposal = diagnosis.proposal
        overridden = overridden_for(self._options, diagnosis.parent.spec, task.name)
        obstacles = [] if self._options.forces(task.name) else proposal.declined_for(overridden)
        if obstacles:
            message = "; ".join(obstacle.message for obstacle in obstacles)
            self._declined.append({**row, "code": obstacles[0].code, "message": message})
            self._warnings.append(Problem(task.name, "declined", f"no resubmission, because {message}"))
            return
        plan = self._plan_with_learnt_sizes(diagnosis, row)
        for obstacle in (*proposal.obstacles, *proposal.doubts):
            if overridden.isdisjoint(obstacle.lifted_by):
                self._overrule(plan, obstacle, Lasts.WHILE_JOBS_MAY_START)
        self._learnt.learn_from_resubmission(plan.after.spec.top, task)
        self._add(self._hand_out(self._advance_status(plan), diagnosis), row, created=True)

    def _plan_with_learnt_sizes(self, diagnosis: Diagnosis, row: ProposalRow) -> Plan:
        """Plan the resubmission, and plan it again wherever it turns out to lack a size that the family has learnt."""
        parent = self._service.load(diagnosis.parent.name)
        fixed = self._fixed_fields(diagnosis)

        def plan_it() -> Plan:
            body = self._body(row["fields"], fixed, parent.spec, diagnosis.task)
            return plan_resubmission(self._service, self._write, body, parent)

        plan = plan_it()
        if self._add_learnt(self._learnt.values_for(plan.after.spec), parent.spec, row):
            plan = plan_it()
        # A new TimePerEvent may have changed the job sizes, so they are looked at last.
        if self._add_learnt(self._learnt.split_factors_for(plan.after.spec), parent.spec, row):
            plan = plan_it()
        return plan

    def _add_learnt(self, values: Iterable[LearntValue], parent: Spec, row: ProposalRow) -> bool:
        """Add to the proposed fields those values that the caller has not overridden, and return whether any were."""
        added = False
        for task, reason in values:
            if REPLACED_BY[reason.field] & overridden_for(self._options, parent, task):
                continue
            by_task = row["fields"][reason.field] = dict(row["fields"].get(reason.field, {}))
            if reason.field == "SplitFactor":
                by_task[task] = by_task.get(task, 1) * reason.after
            else:
                by_task[task] = reason.after
            row["reasons"].append(_reason_row(reason))
            added = True
        return added

    def _fixed_fields(self, diagnosis: Diagnosis) -> dict[str, Any]:
        """Return the fields of the resubmission that neither the proposal nor the caller can change."""
        parent = diagnosis.parent
        fields = {
            "RequestType": "Resubmission",
            "OriginalRequestName": parent.name,
            "InitialTaskPath": diagnosis.task.path,
        }
        if not can_use_collection_of(parent, diagnosis.chain):
            fields["CollectionName"] = name_collection(parent.name, self._collections)
            self._collections.add(fields["CollectionName"])
        return fields

    def _callers_fields_for(self, spec: Spec, first_task: Task) -> dict[str, Any]:
        """Return the caller's fields, less the entries of maps that are meant for the other resubmissions."""
        for_others = self._names_to_run - names_run_from(spec, first_task)
        return fields_without_tasks(self._options, for_others)

    def _body(self, proposed: dict[str, Any], fixed: dict[str, Any], parent: Spec, task: Task) -> dict[str, Any]:
        """Return the body that creates the resubmission. The caller's fields beat the proposed ones."""
        own = self._callers_fields_for(parent, task)
        defaults = {"RequestString": _request_string(parent, self._write)}
        own_couch = f"{self._service.settings.url}/couchdb"
        # The failures were found here, whatever server the settings or an imported parent name.
        if parent.value("ACDCServer") != own_couch:
            defaults["ACDCServer"] = own_couch
        if "SiteBlacklist" in proposed and own.keys() & set(SITE_LISTS):
            own = own | {"SiteBlacklist": with_proposed_bans(own, proposed["SiteBlacklist"], parent)}
            proposed = {name: value for name, value in proposed.items() if name not in SITE_LISTS}
        # A map of the caller's that does not name a task stands beside the proposal for that task.
        both = {name: proposed[name] | own[name] for name in proposed.keys() & own.keys()}
        return defaults | proposed | own | both | fixed

    def _plan_for_existing(self, member: Member) -> Plan:
        """Return a plan for a resubmission that exists, with the values that the caller has not given it before."""
        request = self._service.load(member.name)
        plan = Plan.unchanged(request)
        own = self._callers_fields_for(request.spec, request.spec.top)
        new_values = {name: value for name, value in own.items() if not was_sent(request, name, value)}
        if new_values and request.spec.status in AWAITING_ASSIGNMENT:
            return self._advance_status(plan_update(self._service, self._write, plan, new_values))
        why = f"{member.name} already recovers {request.spec.top.name} and is {request.spec.status}"
        warnings = [Problem(name, "no-effect", f"it does not apply: {why}; set it there") for name in new_values]
        return self._advance_status(plan.then(request, warnings))

    def _advance_status(self, plan: Plan) -> Plan:
        """Return the plan with the request approved or assigned, if the caller asked for that."""
        status = plan.after.spec.status
        if status in AWAITING_ASSIGNMENT and status != self._options.status:
            for step in route(status, self._options.status):
                plan = plan_update(self._service, self._write, plan, {"RequestStatus": step})
        return plan

    def _hand_out(self, plan: Plan, diagnosis: Diagnosis) -> Plan:
        """Record which work an assigned resubmission is given, and warn if `force` may run some of it twice."""
        if plan.after.record.was_assigned:
            given.record_given(self._draft, plan.name, diagnosis.pieces)
        risks = {"unknown": diagnosis.chain.rerunnable_unknown, "already-merged": diagnosis.chain.already_merged_by}
        for code, is_at_risk in risks.items():
            if self._options.forces(diagnosis.task.name) and is_at_risk:
                self._draft.put(given.FORCED_KIND, plan.name, b"{}")
                risk = Obstacle(code, "some of this work may be in a dataset already", jobs=0)
                self._overrule(plan, risk, Lasts.WHILE_IT_MAY_HAVE_OUTPUTS)
        return plan

    def _overrule(self, plan: Plan, obstacle: Obstacle, lasts: Lasts) -> None:
        """Warn of what speaks against a resubmission, in the reply and afterwards."""
        message = f"it {self._is_or_would_be} resubmitted, although {obstacle.message}"
        warning = Problem(plan.after.spec.top.name, obstacle.code, message)
        self._warnings.append(warning)
        keep_warnings(self._draft, plan.after.record, [KeptWarning.of(warning, lasts, obstacle.lifted_by)])

    def _add(self, plan: Plan, row: ProposalRow, created: bool) -> None:
        self._plans.append(plan)
        self._rows.append({"request": plan.name, "status": plan.after.spec.status, "created": created, **row})


def _active_resubmissions(chain: AcdcChain) -> list[Member]:
    return [member for member in chain.resubmissions if member.phase.is_active and member.spec.status not in ABORTED]


def _describe(diagnosis: Diagnosis, overridden: set[str]) -> ProposalRow:
    proposal = diagnosis.proposal
    replaced = {name for name in proposal.fields if REPLACED_BY[name] & overridden}
    reasons = []
    for reason in proposal.reasons:
        if reason.field in replaced:
            message = f"your own value takes the place of {reason.field} {reason.after}, proposed because"
            reasons.append(_reason_row(Reason("", None, None, f"{message} {reason.message}")))
        else:
            reasons.append(_reason_row(reason))
    return {
        "task": diagnosis.task.name,
        "failed_jobs": proposal.failed_jobs,
        "fields": {name: value for name, value in proposal.fields.items() if name not in replaced},
        "reasons": reasons,
        "evidence": diagnosis.attempts,
    }


def _reason_row(reason: Reason) -> ProposalReason:
    return {"field": reason.field, "before": reason.before, "after": reason.after, "message": reason.message}


def _request_string(parent: Spec, write: Write) -> str:
    """Return the parent's RequestString with ACDC0_ in front for the first generation, as operators name theirs."""
    original = re.sub(r"^ACDC[0-9]+_", "", parent.value("RequestString"))
    generation = parent.recovery.depth if parent.recovery else 0
    return f"ACDC{generation}_{original}"[: room_for_request_string(write)]
