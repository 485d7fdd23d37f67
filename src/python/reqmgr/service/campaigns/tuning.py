"""This module decides when a policy applies the sizes that a running request's jobs suggest."""

from collections import defaultdict
from typing import Any

from reqmgr.model.caller import CONTROLLER
from reqmgr.model.cut import since_assignment
from reqmgr.model.policy import Act
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.spec import Task
from reqmgr.model.status import LIVE, WITH_AGENT
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.recovery.suggestions import suggestions
from reqmgr.service.campaigns.acting import describe_change
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.holders import Holder, holder_of
from reqmgr.service.core.outlooks import DueAct
from reqmgr.service.recovery.failures import memory_cap_mb

TUNABLE = LIVE & WITH_AGENT

_LONGEST_PAUSE_S = 6 * 3600
# A suggested Memory counts on the RetryMemory that is suggested with it, so neither is changed without the other.
_SET_TOGETHER = frozenset({"Memory", "RetryMemory"})


def due_tuning(service: Service, request: Request, campaign: str) -> DueAct | None:
    """Return the act that applies a request's suggestions, or None if it has none that a policy may apply."""
    record = request.record
    holder = holder_of(service, record)
    if record.status not in TUNABLE or holder is Holder.WORK_QUEUE:  # The queue's copy of the spec cannot change.
        return None
    if _has_an_undone_tuning(record):
        return None
    try:
        with limited_memory(service, record.name):
            tallies = service.attempts.tallies(record.name)
    except FamilyTooLarge:
        return None
    body: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    reasons = [f"the policy of {campaign} tunes"]
    for name, tally in tallies.items():
        task = request.spec.tasks[name]
        left_alone = _fields_set_by_hand(record, task)
        for each in suggestions(task, tally, memory_cap_mb(service, task), under_lease=holder is Holder.AGENT):
            if each["field"] not in left_alone:
                body[each["field"]][name] = each["after"]
                change = describe_change(each["field"], each["before"], each["after"])
                reasons.append(f"{name} {change}: {each['reason']}")
    return DueAct(Act.TUNE, record.name, ". ".join(reasons), dict(body)) if body else None


def seconds_until_next_tuning(service: Service, record: Record) -> float:
    """Return how long a policy must wait before it tunes a request again, which is 0 if it need not.

    It waits until the request has run twice as long as it had at the last tuning, so that the history stays short.
    """
    tunings = _tunings(record)
    if not tunings:
        return 0
    clock = service.clock
    now = clock.now()
    start = next(layer for layer in since_assignment(record.layers) if layer.status in WITH_AGENT)
    last_tuned = clock.corrected(tunings[-1].when)
    pause_s = min(last_tuned - clock.corrected(start.when), _LONGEST_PAUSE_S)
    return max(0, last_tuned + pause_s - now)


def _has_an_undone_tuning(record: Record) -> bool:
    undone = {layer_id for layer in record.layers for layer_id in layer.undoes}
    return any(tuning.id in undone for tuning in _tunings(record))


def _tunings(record: Record) -> list[Layer]:
    return [layer for layer in since_assignment(record.layers) if _is_edit(layer) and layer.dn == CONTROLLER.dn]


def _fields_set_by_hand(record: Record, task: Task) -> set[str]:
    """Return the fields that a person has set for the task since the assignment. A policy leaves those as they are."""
    edits = {layer.id for layer in since_assignment(record.layers) if _is_edit(layer) and layer.dn != CONTROLLER.dn}
    fields = {name for name, setting in task.settings.items() if setting.layer and setting.layer.id in edits}
    return fields | _SET_TOGETHER if fields & _SET_TOGETHER else fields


def _is_edit(layer: Layer) -> bool:
    return layer.kind is LayerKind.EDIT
