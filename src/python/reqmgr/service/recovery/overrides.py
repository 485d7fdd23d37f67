"""The caller of a recovery may give fields of their own. This module says which of those each resubmission gets."""

from dataclasses import replace
from typing import Any

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.relative import ListEdit
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import AWAITING_ASSIGNMENT
from reqmgr.schemas.recovery import RecoverOptions
from reqmgr.service.core.context import Request
from reqmgr.service.core.writes import Plan


def overridden_for(options: RecoverOptions, spec: Spec, task: str) -> set[str]:
    """Return the fields for which the caller has given this task a value."""
    fields = {name for name, value in options.fields.items() if not isinstance(value, dict) or task in value}
    if link := spec.links.get(task):
        fields.update(options.links.get(link.key, ()))
    return fields


def fields_without_tasks(options: RecoverOptions, left_out: set[str]) -> dict[str, Any]:
    """Return the caller's fields, less the entries that their per-task maps have for these tasks."""
    fields = {}
    for name, value in options.fields.items():
        if name not in PARAMETERS or not isinstance(value, dict) or left_out.isdisjoint(value):
            fields[name] = value
        elif entries := {task: entry for task, entry in value.items() if task not in left_out}:
            fields[name] = entries
    return fields


def without_warnings_meant_for_others(plans: list[Plan], options: RecoverOptions) -> list[Plan]:
    """Return the plans without their warnings that a value reaches no task, if it reaches one in another of them."""
    took_values = [plan for plan in plans if plan.stored is None or plan.stored.spec.status in AWAITING_ASSIGNMENT]
    unreached = {plan.name: _unreached_fields(plan, options) for plan in took_values}
    unreached_in_all = set.intersection(*unreached.values()) if unreached else set()
    trimmed = []
    for plan in plans:
        for_others = unreached.get(plan.name, set()) - unreached_in_all
        warnings = tuple(each for each in plan.warnings if each.code != "no-effect" or each.field not in for_others)
        trimmed.append(replace(plan, warnings=warnings))
    return trimmed


def _unreached_fields(plan: Plan, options: RecoverOptions) -> set[str]:
    """Return the caller's fields that have no effect in a plan, but for maps, of which it got only its share."""
    unreached = set()
    for warning in plan.warnings:
        name = warning.field.partition(".")[0]
        is_map = name in PARAMETERS and isinstance(options.fields.get(name), dict)
        if warning.code == "no-effect" and name in options.fields and not is_map:
            unreached.add(warning.field)
    return unreached


def names_run_from(spec: Spec, first_task: Task) -> set[str]:
    """Return the names of the tasks and steps that a resubmission of this task has."""
    names = {first_task.name, *(step.link for step in first_task.steps if len(first_task.steps) > 1)}
    for child in first_task.children:
        names |= names_run_from(spec, spec.tasks[child])
    return names


def with_proposed_bans(own: dict[str, Any], proposed_blacklist: list[str], parent: Spec) -> ListEdit:
    """Return the caller's edit of the blacklist with the proposal's bans added, but for sites that the caller wants."""
    edit = own.get("SiteBlacklist", ListEdit())
    wanted = {*edit.removed, *own.get("SiteWhitelist", ListEdit()).added}
    already_banned = set(parent.value("SiteBlacklist"))
    bans = [site for site in proposed_blacklist if site not in wanted and site not in already_banned]
    return ListEdit(add=[*bans, *edit.added], remove=edit.removed)


def was_sent(request: Request, name: str, value: Any) -> bool:
    """Return whether this is the latest value that anyone has sent for the field."""
    if isinstance(value, ListEdit):
        in_force = request.spec.value(name, [])
        return bool(value.applied_to(in_force) == in_force)
    bodies = [layer.sent for layer in request.record.layers if isinstance(layer.sent, dict)]
    latest = next((body[name] for body in reversed(bodies) if name in body), None)
    if isinstance(value, dict) and isinstance(latest, dict):
        return all(latest.get(key) == entry for key, entry in value.items())
    return bool(latest == value)
