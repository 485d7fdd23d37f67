"""This module decides when a policy applies the sizes that a running request's jobs suggest."""

from collections import defaultdict
from typing import Any

from reqmgr.model.caller import CONTROLLER
from reqmgr.model.cut import since_assignment
from reqmgr.model.policy import Act
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.spec import Task
from reqmgr.model.status import LIVE, WITH_AGENT
from reqmgr.recovery.suggestions import suggestions
from reqmgr.service.campaigns.steps import describe_change
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.holders import Holder, holder_of
from reqmgr.service.core.outlooks import Step
from reqmgr.service.recovery.failures import memory_cap_mb

TUNABLE = LIVE & WITH_AGENT

_LONGEST_PAUSE_S = 6 * 3600
# A suggested Memory counts on the RetryMemory that is suggested with it, so neither is changed without the other.
_SET_TOGETHER = frozenset({"Memory", "RetryMemory"})


def tuning_step(service: Service, request: Request, campaign: str) -> Step | None:
    """Return the step that applies a request's suggestions, or None if it has none that a policy may apply."""
    record = request.record
    holder = holder_of(service, record)
    if record.status not in TUNABLE or holder is Holder.WORK_QUEUE:  # The queue's copy of the spec cannot change.
        return None
    if not _may_be_tuned_again(service, record):
        return None
    body: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    reasons = [f"the policy of {campaign} tunes"]
    for name, tally in service.attempts.tallies(record.name).items():
        task = request.spec.tasks[name]
        left_alone = _fields_set_by_hand(record, task)
        for each in suggestions(task, tally, memory_cap_mb(service, task), under_lease=holder is Holder.AGENT):
            if each["field"] not in left_alone:
                body[each["field"]][name] = each["after"]
                change = describe_change(each["field"], each["before"], each["after"])
                reasons.append(f"{name} {change}: {each['reason']}")
    return Step(Act.TUNE, record.name, ". ".join(reasons), dict(body)) if body else None


def earliest_next_tuning(record: Record) -> float:
    """Return when a policy may tune a request again.

    It waits until the request has run twice as long as it had at the last tuning, so that the history stays short.
    """
    tunings = _tunings(record)
    if not tunings:
        return 0
    started = next(layer.when for layer in since_assignment(record.layers) if layer.status in WITH_AGENT)
    last = tunings[-1].when
    return last + min(last - started, _LONGEST_PAUSE_S)


def _may_be_tuned_again(service: Service, record: Record) -> bool:
    """Return whether each earlier tuning has been left to stand, and jobs have reported since the last."""
    tunings = _tunings(record)
    if not tunings:
        return True
    undone = {layer_id for layer in record.layers for layer_id in layer.undoes}
    if any(tuning.id in undone for tuning in tunings):
        return False
    return (service.attempts.last_received(record.name) or 0) > tunings[-1].when


def _tunings(record: Record) -> list[Layer]:
    return [layer for layer in since_assignment(record.layers) if _is_edit(layer) and layer.dn == CONTROLLER.dn]


def _fields_set_by_hand(record: Record, task: Task) -> set[str]:
    """Return the fields that a person has set for the task since the assignment. A policy leaves those as they are."""
    edits = {layer.id for layer in since_assignment(record.layers) if _is_edit(layer) and layer.dn != CONTROLLER.dn}
    fields = {name for name, setting in task.settings.items() if setting.layer and setting.layer.id in edits}
    return fields | _SET_TOGETHER if fields & _SET_TOGETHER else fields


def _is_edit(layer: Layer) -> bool:
    return layer.kind is LayerKind.EDIT
