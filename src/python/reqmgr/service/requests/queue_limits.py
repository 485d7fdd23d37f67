"""This module says what WMCore's work queue and agents cannot take from a request.

The queue reads a request's spec once, and agents read the queue's copy. Only the priority and the site lists have a
way to follow.
"""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from reqmgr.compiler.diff import changes
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import PARAMETERS, SITE_LISTS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, Record
from reqmgr.model.spec import Spec
from reqmgr.service.core.context import Service
from reqmgr.service.core.holders import queue_holds

ALWAYS_ALLOWED = frozenset(
    {"RequestStatus", "RequestPriority"}
    | {name for name, parameter in PARAMETERS.items() if parameter.reach in (Reach.RECORD, Reach.NOTHING)}
)
ALL_WORK_IS_WITH_AGENTS = "running-closed"


def queue_problems(service: Service, record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """Yield a problem for each change in the record's last layer that cannot reach the jobs of WMCore's agents."""
    if before is None or not is_edit_of_queued_request(service, record, before):
        return
    allowed = ALWAYS_ALLOWED
    if before.status != ALL_WORK_IS_WITH_AGENTS:
        allowed |= set(SITE_LISTS)
    message = (
        f"WMCore's work queue has taken {record.name}, and its agents read the queue's copy of the spec, so this "
        "change would reach no job. Set it in a recovery of the jobs that fail (reqmgr recover, or a Resubmission), "
        "or abort the request and set it in a clone"
    )
    for path in changed_paths(before, after, record.layers[-1:], allowed):
        yield Problem(path, "immutable", message)


def is_edit_of_queued_request(service: Service, record: Record, before: Spec) -> bool:
    """Return whether the queue had the request before the record's last layer."""
    if before.name != record.name:  # It is a new request, and `before` is its parent or source.
        return False
    return queue_holds(service, replace(record, layers=record.layers[:-1]))


def changed_paths(before: Spec, after: Spec, layers: Sequence[Layer], but: Collection[str]) -> list[str]:
    """Return the paths by which these layers made one spec of the other, except those of the parameters in `but`."""
    changed = {change.field for change in changes(before, after)}.difference(but)
    if not changed:
        return []
    sent = {path: name for layer in layers for path, name in _fields_in(layer) if name not in but}
    # A field such as SplitFactor changes others, and is then named in their place.
    return [path for path, name in sent.items() if name in changed] or list(sent) or [""]


def _fields_in(layer: Layer) -> Iterator[tuple[str, str]]:
    """Yield the path and the parameter's name of each value in the layer."""
    for name in layer.values:
        yield name, name
    for key, values in layer.links.items():
        yield from ((wire_path(key, name), name) for name in values)
    for task, values in layer.tasks.items():
        yield from ((f"{task}.{name}", name) for name in values)
