"""This module warns of values that WMCore's work queue and agents take only in part, or perhaps not at all."""

from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from reqmgr.compiler.compile import compile_record
from reqmgr.model.cut import cuts_work, since_assignment
from reqmgr.model.imports import since_import
from reqmgr.model.parameters import SITE_LISTS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.spec import Spec, TaskType
from reqmgr.model.status import ENDING, LIVE
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.holders import Holder, holder_of, queue_holds
from reqmgr.service.requests.kept_warnings import kept_warnings
from reqmgr.service.requests.queue_limits import (
    ALL_WORK_IS_WITH_AGENTS,
    ALWAYS_ALLOWED,
    changed_paths,
    is_edit_of_queued_request,
)

_JOBS_EXIST = "running-open"


class _Window(NamedTuple):
    """A window is a run of layers, with the specs on either side of it."""

    before: Spec
    after: Spec
    layers: Sequence[Layer]


def queue_warnings(service: Service, record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """Yield a warning for each value in the record's last layer that may not reach all of WMCore's jobs."""
    layer = record.layers[-1]
    for warning, origin in _values_that_agents_ignore(service, record, after):
        if layer.came_with(origin) or layer.status in ("new", "assigned"):
            yield warning
    if layer.status in ("new", "assigned"):
        yield from _uncertain_size_of_failed_jobs(service, record, after)
    if before is None or before.name != record.name:
        return
    if is_edit_of_queued_request(service, record, before):
        yield from _not_pushed(service, before, after)
        if before.status == _JOBS_EXIST:
            yield from _waiting_work_only(service, before, after)
    elif before.status == "staged":
        yield from _perhaps_too_late(before, after, [layer])


def standing_queue_warnings(service: Service, record: Record, spec: Spec) -> Iterator[Problem]:
    """Yield a warning for each value in force that may not reach all of WMCore's jobs."""
    yield from (warning for warning, _ in _values_that_agents_ignore(service, record, spec))
    yield from stop_warnings(service, record)
    if window := _staged_window(service, record):
        yield from _perhaps_too_late(*window)
    yield from _uncertain_size_of_failed_jobs(service, record, spec)
    if spec.status not in LIVE or not queue_holds(service, record):
        return
    if spec.status != ALL_WORK_IS_WITH_AGENTS:
        yield from _not_pushed(service, _spec_until(record, cuts_work) or spec, spec)
    yield from _waiting_work_only(service, _spec_until(record, _starts_jobs) or spec, spec)


def stop_warnings(service: Service, record: Record) -> Iterator[Problem]:
    """Yield a warning if the request has been stopped, and this server cannot tell the work queue so."""
    if record.status in ENDING and not service.settings.workqueue_url and queue_holds(service, record):
        message = (
            "this server has no workqueue_url, so the jobs go on until something else cancels the request in "
            "WMCore's work queue, such as ReqMgr2's StatusChangeTasks"
        )
        yield Problem("RequestStatus", "not-pushed", message)


def _not_pushed(service: Service, before: Spec, after: Spec) -> Iterator[Problem]:
    message = (
        "the work that still waits in WMCore's global queue keeps the old value, because this server has no "
        "workqueue_url to push it to; only agents that already hold work will fetch the new one"
    )
    for name in ("RequestPriority", *SITE_LISTS):
        if not service.settings.workqueue_url and before.value(name) != after.value(name):
            yield Problem(name, "not-pushed", message)


def _waiting_work_only(service: Service, before: Spec, after: Spec) -> Iterator[Problem]:
    message = "it reaches the work that still waits in a queue; jobs that agents have made keep their sites"
    for name in SITE_LISTS:
        if service.settings.workqueue_url and before.value(name) != after.value(name):
            yield Problem(name, "waiting-work-only", message)


def _perhaps_too_late(before: Spec, after: Spec, layers: Sequence[Layer]) -> Iterator[Problem]:
    message = (
        "it changed while the request was staged, and if WMCore's work queue had read the spec by then, its jobs have "
        "the earlier value; to be sure, abort the request and clone it"
    )
    for path in changed_paths(before, after, layers, ALWAYS_ALLOWED):
        yield Problem(path, "perhaps-too-late", message)


def _uncertain_size_of_failed_jobs(service: Service, record: Record, spec: Spec) -> Iterator[Problem]:
    """Warn if the generator that a resubmission recovers may have run with another job size than its spec has."""
    if not spec.top.generation:
        return
    splitting = spec.top.splitting
    for request in _ancestors(service, record):
        ancestor = request.record
        if splitting["events_per_job"] > splitting["events_per_lumi"] and _was_imported_without_size(service, request):
            message = (
                f"{ancestor.name} was imported without its splitting, so its jobs may have had another size; give one "
                f"that divides the real size, as {splitting['events_per_lumi']} does, or lumis may be lost"
            )
            yield Problem("EventsPerJob", "uncertain", message)
        window = _staged_window(service, ancestor)
        if window is None:
            continue
        sizes = [each.top.splitting["events_per_job"] for each in (window.before, window.after)]
        if sizes[0] % spec.top.splitting["events_per_job"] and sizes[0] != sizes[1]:
            message = (
                f"{ancestor.name} went from {sizes[0]} to {sizes[1]} events a job while it was staged, and its jobs "
                "may have had either; give a size that divides both, or lumis may be lost"
            )
            yield Problem("EventsPerJob", "perhaps-too-late", message)


def _was_imported_without_size(service: Service, request: Request) -> bool:
    return any((each.field, each.code) == ("EventsPerJob", "uncertain") for each in kept_warnings(service, request))


def _staged_window(service: Service, record: Record) -> _Window | None:
    """Return what changed between a request's staging and the queue's statistics, if any value did."""
    if service.settings.workqueue_url:
        return None
    from_staging = dropwhile(lambda layer: not _stages(layer), since_import(since_assignment(record.layers)))
    layers = list(takewhile(lambda layer: layer.kind is not LayerKind.STATISTICS, from_staging))
    if not any(layer.sets_values for layer in layers[1:]):
        return None
    if record.status != "staged" and holder_of(service, record) is not Holder.WORK_QUEUE:
        return None
    return _Window(_spec_with(record, layers[0]), _spec_with(record, layers[-1]), layers[1:])


def _stages(layer: Layer) -> bool:
    return layer.status == "staged"


def _starts_jobs(layer: Layer) -> bool:
    return layer.status == _JOBS_EXIST


def _spec_until(record: Record, is_the_moment: Callable[[Layer], bool]) -> Spec | None:
    """Return the spec at the first such layer since the assignment, or None if no value was set here after one."""
    own = {layer.id for layer in since_import(record.layers)}
    layers = list(dropwhile(lambda layer: not is_the_moment(layer), since_assignment(record.layers)))
    edits = [layer for layer in layers[1:] if layer.sets_values and layer.kind is not LayerKind.STATISTICS]
    first_own = next((layer for layer in edits if layer.id in own), None)
    if first_own is None:
        return None
    return compile_record(record.before(first_own))


def _spec_with(record: Record, last: Layer) -> Spec:
    return compile_record(record.before(last).with_layers(last))


def _values_that_agents_ignore(service: Service, record: Record, spec: Spec) -> list[tuple[Problem, Layer | None]]:
    """Return a warning for each value that does not count under WMCore's agents, with the layer that gave it."""
    found = [*_merge_memory_warnings(spec), *_retry_memory_warnings(spec)]
    return found if found and _is_for_wmcore(service, record) else []


def _is_for_wmcore(service: Service, record: Record) -> bool:
    """Return whether WMCore's agents run the request, or are the ones that will, since they ran its ancestors."""
    holder = holder_of(service, record)
    if holder is not Holder.NOBODY:
        return holder is Holder.WORK_QUEUE
    if service.settings.workqueue_url:
        return True
    return any(holder_of(service, each.record) is Holder.WORK_QUEUE for each in _ancestors(service, record))


def _ancestors(service: Service, record: Record) -> Iterator[Request]:
    """Yield the ancestors as they are now. The record's snapshot may be from before they ran."""
    for name in dict.fromkeys(layer.request for layer in record.inherited):
        if ancestor := service.find(name):
            yield ancestor


def _merge_memory_warnings(spec: Spec) -> Iterator[tuple[Problem, Layer | None]]:
    """Yield a warning for each merge that was given Memory, with the layer that gave it."""
    for task in spec.tasks.values():
        if task.type is TaskType.MERGE and task.memory_mb is not None:
            memory = task.settings["Memory"]
            message = (
                f"WMAgent asks for 1000 MB for every merge job, so {task.name} gets {task.memory_mb:g} MB "
                "only as its watchdog's limit"
            )
            yield Problem(memory.sent_as, "watchdog-only", message), memory.layer


def _retry_memory_warnings(spec: Spec) -> Iterator[tuple[Problem, Layer | None]]:
    """Yield a warning for each task that was given RetryMemory, with the layer that gave it."""
    for task in spec.tasks.values():
        if task.retry_memory_mb:
            sizes = task.settings["RetryMemory"]
            message = (
                f"WMCore's agents ignore it, so under them a job of {task.name} that is killed for memory fails; "
                "give Memory enough for every job, or recover the failed ones"
            )
            yield Problem(sizes.sent_as, "no-effect", message), sizes.layer
