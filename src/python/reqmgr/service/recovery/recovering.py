"""Recovering a request: one resubmission for each task that has lost work, all of them or none."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from reqmgr.model.caller import Role
from reqmgr.model.problems import Problem
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import AWAITING_ASSIGNMENT, CANCELLED, LIVE, route
from reqmgr.recovery.proposals import REPLACED_BY
from reqmgr.schemas.recovery import RecoverOptions, read_recover_options
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Outcome, Plan, Write, WriteReply, transact
from reqmgr.service.recovery.diagnosis import Diagnosis, diagnose
from reqmgr.service.recovery.lineage import Lineage
from reqmgr.service.requests.creation import room_for_request_string
from reqmgr.service.requests.resubmission import plan_resubmission
from reqmgr.service.requests.updates import plan_update


def recover(service: Service, write: Write, name: str, body: Any) -> WriteReply:
    write.caller.require(Role.PPD, "recovering a request")
    parent = service.load(name)
    wishes = read_recover_options(body, parent.spec)
    diagnoses = [each for each in diagnose(service, parent.spec) if not wishes.tasks or each.task.name in wishes.tasks]
    # From the look for earlier resubmissions to the commit, so that of two calls at once only one makes them.
    with nullcontext() if write.dry_run else service.write_lock:
        return transact(service, write, lambda: _Recovery(service, write, name, wishes).decide(diagnoses))


class _Recovery:
    def __init__(self, service: Service, write: Write, name: str, wishes: RecoverOptions) -> None:
        self._service, self._write, self._wishes = service, write, wishes
        self._parent, self._lineage = service.load(name), Lineage(service)
        self._result: list[dict[str, Any]] = []
        self._declined: list[dict[str, Any]] = []
        self._plans: list[Plan] = []
        self._notices: list[Problem] = []

    def decide(self, diagnoses: list[Diagnosis]) -> Outcome:
        self._write.check_revision(self._parent)
        for diagnosis in diagnoses:
            self._recover(diagnosis)
        spec = self._parent.spec
        for task in sorted(set(self._wishes.tasks or ()) - {each.task.name for each in diagnoses}):
            self._notices.append(Problem("tasks", "no-effect", f"{task} has no failed work to recover"))
        if spec.status in LIVE and any(each["created"] for each in self._result):
            message = (
                f"the request is still {spec.status}; for what fails later, recover the resubmission once it completes"
            )
            self._notices.append(Problem("", "still-running", message))
        return Outcome(self._result, self._plans, {"declined": self._declined}, warnings=self._notices)

    def _recover(self, diagnosis: Diagnosis) -> None:
        task, proposal = diagnosis.task, diagnosis.proposal
        overridden = set(self._overridden(task))
        explained = _explained(diagnosis, overridden)
        obstacles = [] if self._wishes.force else proposal.declined_for(overridden)
        if earlier := self._earlier(task):
            plan = self._taken_up(earlier)
        elif obstacles:
            message = "; ".join(each.message for each in obstacles)
            self._declined.append({"task": task.name, "code": obstacles[0].code, "message": message, **explained})
            self._notices.append(Problem(task.name, "declined", f"not recovered: {message}"))
            return
        else:
            body = self._body(task, explained["fields"])
            plan = plan_resubmission(self._service, self._write, body, self._parent)
            self._notices += _doubts(diagnosis, overridden)
        plan = self._advanced(plan)
        self._plans.append(plan)
        about = {"request": plan.name, "task": task.name, "status": plan.after.spec.status, "created": not earlier}
        self._result.append(about | explained)

    def _overridden(self, task: Task) -> Iterator[str]:
        for name, value in self._wishes.fields.items():
            if not isinstance(value, dict) or task.name in value:
                yield name
        link = self._parent.spec.links.get(task.name)
        yield from self._wishes.links.get(link.key, ()) if link else ()

    def _earlier(self, task: Task) -> Request | None:
        standing = [c for c in self._lineage.recoveries(self._parent.spec, task) if c.spec.status not in CANCELLED]
        return max(standing, key=lambda child: child.record.was_assigned, default=None)

    def _body(self, task: Task, proposed: dict[str, Any]) -> dict[str, Any]:
        spec, own = self._parent.spec, self._wishes.fields
        # A map of the caller's that does not name this task stands beside the proposal.
        both = {name: proposed[name] | own[name] for name in proposed.keys() & own.keys()}
        identity = {"RequestType": "Resubmission", "OriginalRequestName": spec.name, "InitialTaskPath": task.path}
        defaults = {"RequestString": _request_string(spec, self._write)}
        if self._service.settings.acdc_server:  # The failures were found here, whatever server other requests name.
            defaults["ACDCServer"] = f"{self._service.settings.url}/couchdb"
        return defaults | proposed | own | both | identity

    def _taken_up(self, earlier: Request) -> Plan:
        """The resubmission that exists already, with whatever the caller has not told it before."""
        plan, spec = Plan.unchanged(earlier), earlier.spec
        told = [layer.sent for layer in earlier.record.layers if isinstance(layer.sent, dict)]
        news = {name: value for name, value in self._wishes.fields.items() if not _was_told(told, name, value)}
        if news and spec.status in AWAITING_ASSIGNMENT:
            return plan_update(self._service, self._write, plan, news)
        why = f"{spec.name} already recovers {spec.top.name} and is {spec.status}"
        return plan.then(earlier, [Problem(name, "no-effect", f"not applied: {why}; set it there") for name in news])

    def _advanced(self, plan: Plan) -> Plan:
        status = plan.after.spec.status
        if status in AWAITING_ASSIGNMENT and status != self._wishes.status:
            for step in route(status, self._wishes.status):
                plan = plan_update(self._service, self._write, plan, {"RequestStatus": step})
        return plan


def _was_told(told: list[dict[str, Any]], name: str, value: Any) -> bool:
    """Lately, that is: a later word on the same field undoes it."""
    last = next((sent[name] for sent in reversed(told) if name in sent), None)
    if isinstance(value, dict) and isinstance(last, dict):
        return all(last.get(key) == entry for key, entry in value.items())
    return bool(last == value)


def _explained(diagnosis: Diagnosis, overridden: set[str]) -> dict[str, Any]:
    proposal = diagnosis.proposal
    replaced = {name for name in proposal.fields if REPLACED_BY[name] & overridden}
    reasons = [
        reason._replace(field="", before=None, after=None, message=_instead(reason.field, reason.after, reason.message))
        if reason.field in replaced
        else reason
        for reason in proposal.reasons
    ]
    return {
        "failed_jobs": proposal.failed_jobs,
        "fields": {name: value for name, value in proposal.fields.items() if name not in replaced},
        "reasons": [reason._asdict() for reason in reasons],
        "evidence": diagnosis.attempts,
    }


def _instead(field: str, proposed: Any, why: str) -> str:
    return f"your own value takes the place of {field} {proposed}, proposed because {why}"


def _doubts(diagnosis: Diagnosis, overridden: set[str]) -> Iterator[Problem]:
    task = diagnosis.task.name
    for obstacle in (*diagnosis.proposal.obstacles, *diagnosis.proposal.doubts):
        if obstacle.lifted_by not in overridden:
            yield Problem(task, obstacle.code, f"resubmitted, although {obstacle.message}")
    if count := diagnosis.jobs_without_work:
        yield Problem(task, "no-work", f"the attempts of {count} failed job(s) give no `work`, so it cannot be redone")


def _request_string(parent: Spec, write: Write) -> str:
    """ACDC0_ for the first generation, as operators name theirs."""
    original = re.sub(r"^ACDC[0-9]+_", "", parent.value("RequestString"))
    return f"ACDC{parent.recovery.depth if parent.recovery else 0}_{original}"[: room_for_request_string(write)]
