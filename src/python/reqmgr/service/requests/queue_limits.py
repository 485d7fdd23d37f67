"""This module says what WMCore's work queue and agents cannot take from a request.

The queue reads a request's spec once, and agents read the queue's copy. Only the priority and the site lists have a
way to follow.
"""

from collections.abc import Iterator
from dataclasses import replace

from reqmgr.compiler.diff import changes
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import PARAMETERS, SITE_LISTS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, Record
from reqmgr.model.spec import Spec, TaskType
from reqmgr.model.status import ENDING
from reqmgr.service.core.context import Service
from reqmgr.service.core.holders import queue_holds

_ALWAYS_ALLOWED = frozenset(
    {"RequestStatus", "RequestPriority"}
    | {name for name, parameter in PARAMETERS.items() if parameter.reach in (Reach.RECORD, Reach.NOTHING)}
)
_ALL_WORK_IS_WITH_AGENTS = "running-closed"


def queue_problems(service: Service, record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """Yield a problem for each change in the record's last layer that cannot reach the jobs of WMCore's agents."""
    if before is None or not _is_edit_of_queued_request(service, record, before):
        return
    allowed = _ALWAYS_ALLOWED
    if before.status != _ALL_WORK_IS_WITH_AGENTS:
        allowed |= set(SITE_LISTS)
    changed = {change.field for change in changes(before, after)} - allowed
    if not changed:
        return
    sent = {path: name for path, name in _fields_in(record.layers[-1]) if name not in allowed}
    # A field such as SplitFactor changes others, and is then named in their place.
    paths = [path for path, name in sent.items() if name in changed] or list(sent)
    message = (
        f"WMCore's work queue has taken {record.name}, and its agents read the queue's copy of the spec, so this "
        "change would reach no job. Set it in a recovery of the jobs that fail (reqmgr recover, or a Resubmission), "
        "or abort the request and set it in a clone"
    )
    for path in paths or [""]:
        yield Problem(path, "immutable", message)


def queue_warnings(service: Service, record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """Yield a warning for each value in the record's last layer that reaches only some of WMCore's jobs."""
    layer = record.layers[-1]
    if service.settings.workqueue_url:
        memory_warnings = (*merge_memory_warnings(after), *retry_memory_warnings(after))
        yield from (warning for warning, origin in memory_warnings if layer.came_with(origin))
    if before is None or not _is_edit_of_queued_request(service, record, before):
        return
    for name in ("RequestPriority", *SITE_LISTS):
        if before.value(name) == after.value(name):
            continue
        if not service.settings.workqueue_url:
            message = (
                "the work that still waits in WMCore's global queue keeps the old value, because this server has no "
                "workqueue_url to push it to; only agents that already hold work will fetch the new one"
            )
            yield Problem(name, "not-pushed", message)
        elif name in SITE_LISTS and before.status == "running-open":
            message = "it reaches the work that still waits in a queue; jobs that agents have made keep their sites"
            yield Problem(name, "waiting-work-only", message)


def stop_warnings(service: Service, record: Record) -> Iterator[Problem]:
    """Yield a warning if the record's last layer stops a request, and this server cannot tell the work queue so."""
    if record.layers[-1].status in ENDING and not service.settings.workqueue_url and queue_holds(service, record):
        message = (
            "this server has no workqueue_url, so the jobs go on until something else cancels the request in "
            "WMCore's work queue, such as ReqMgr2's StatusChangeTasks"
        )
        yield Problem("RequestStatus", "not-pushed", message)


def merge_memory_warnings(spec: Spec) -> Iterator[tuple[Problem, Layer | None]]:
    """Yield a warning for each merge that was given Memory, with the layer that gave it."""
    for task in spec.tasks.values():
        if task.type is TaskType.MERGE and task.memory_mb is not None:
            memory = task.settings["Memory"]
            message = (
                f"WMAgent asks for 1000 MB for every merge job, so {task.name} gets {task.memory_mb:g} MB "
                "only as its watchdog's limit"
            )
            yield Problem(memory.sent_as, "watchdog-only", message), memory.layer


def retry_memory_warnings(spec: Spec) -> Iterator[tuple[Problem, Layer | None]]:
    """Yield a warning for each task that was given RetryMemory, with the layer that gave it."""
    for task in spec.tasks.values():
        if task.retry_memory_mb:
            sizes = task.settings["RetryMemory"]
            message = (
                f"WMCore's agents ignore it, so under them a job of {task.name} that is killed for memory fails; "
                "give Memory enough for every job, or recover the failed ones"
            )
            yield Problem(sizes.sent_as, "no-effect", message), sizes.layer


def _is_edit_of_queued_request(service: Service, record: Record, before: Spec) -> bool:
    if before.name != record.name:  # It is a new request, and `before` is its parent or source.
        return False
    return queue_holds(service, replace(record, layers=record.layers[:-1]))


def _fields_in(layer: Layer) -> Iterator[tuple[str, str]]:
    """Yield the path and the parameter's name of each value in the layer."""
    for name in layer.values:
        yield name, name
    for key, values in layer.links.items():
        yield from ((wire_path(key, name), name) for name in values)
    for task, values in layer.tasks.items():
        yield from ((f"{task}.{name}", name) for name in values)
