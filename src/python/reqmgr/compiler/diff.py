"""This module finds what differs between two specs, task by task."""

from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple, get_type_hints

from msgspec import Struct

from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.published import ShownAs
from reqmgr.model.spec import HOUSEKEEPING, Spec, Task


class Change(NamedTuple):
    """This is one value that differs."""

    task: str | None  # It is None for the request as a whole.
    field: str
    before: Any
    after: Any


_RESOURCES = ("Memory", "Multicore", "TimePerEvent", "SizePerEvent", "events_per_job", "lumis_per_job", "files_per_job")
_REQUEST_WIDE = [name for name, parameter in PARAMETERS.items() if parameter.reach in (Reach.REQUEST, Reach.RECORD)]
_REQUEST_WIDE.append("Campaign")

# Most writes leave most tasks as they are, and comparing these fields shows that quickly.
_compared_fields = attrgetter(*set(Task.__struct_fields__) - {"path", "settings", "parent", "children"})


def changes(before: Spec | None, after: Spec) -> Iterator[Change]:
    """Yield each value that differs. With no earlier spec, yield the resources that each task starts with."""
    if before is None:
        yield from _initial_resources(after)
        return
    yield from _request_changes(before, after)
    for task in after.tasks.values():
        earlier = before.tasks.get(task.name)
        if earlier is None or _compared_fields(earlier) != _compared_fields(task):
            yield from _task_changes(earlier, task)


def _initial_resources(spec: Spec) -> Iterator[Change]:
    for task in spec.tasks.values():
        if not task.memory_mb:
            continue
        facts = task_facts(task)
        for name in _RESOURCES:
            if facts.get(name):
                yield Change(task.name, name, None, facts[name])


def _request_changes(before: Spec, after: Spec) -> Iterator[Change]:
    if before.status != after.status and before.name == after.name:
        yield Change(None, "RequestStatus", before.status, after.status)
    for name in _REQUEST_WIDE:
        if before.settings.get(name) is after.settings.get(name):
            continue
        if before.value(name) != after.value(name):
            yield Change(None, name, before.value(name), after.value(name))


def _task_changes(before: Task | None, after: Task) -> Iterator[Change]:
    facts_of = _facts_beside_steps if before and before.steps == after.steps else task_facts
    old = facts_of(before) if before else {}
    new = facts_of(after)
    for name in new | old:
        if old.get(name) != new.get(name):
            yield Change(after.name, name, old.get(name), new.get(name))


def task_facts(task: Task) -> dict[str, Any]:
    """Return all that a task's jobs get, by the name that sets it. A StepChain's steps are told apart as Step.Field."""
    facts = _facts_beside_steps(task)
    if task.type in HOUSEKEEPING:
        return facts
    for step in task.steps:
        step_facts = _shown_fields(step)
        step_facts["OutputDatasets"] = [output.dataset for output in step.outputs]
        if len(task.steps) > 1:
            step_facts = {f"{step.link}.{name}": value for name, value in step_facts.items()}
        facts.update(step_facts)
    return facts


def _facts_beside_steps(task: Task) -> dict[str, Any]:
    facts = _shown_fields(task)
    facts["JobExtraMatchRequirements"] = task.extra_requirements or None
    facts["Multicore"] = task.cores
    facts["SplittingAlgo"] = task.algorithm
    facts.update(task.splitting)
    # Merges and the like carry their link's mask, but a change of it is told once.
    if task.lumi_mask and (task.parent is None or task.name == task.link):
        facts["LumiList"] = task.lumi_mask
    if task.dataset:
        facts.update(_shown_fields(task.dataset))
    if task.generation:
        facts.update(_shown_fields(task.generation))
    if task.type in HOUSEKEEPING:
        del facts["PrepID"]
    return facts


def _shown_fields(part: Struct) -> dict[str, Any]:
    """Return the value of each field that is declared with `ShownAs`, by that name."""
    return {shown_as: getattr(part, field) for field, shown_as in _shown_names(type(part)).items()}


@cache
def _shown_names(declaration: type) -> dict[str, str]:
    names = {}
    for field, annotation in get_type_hints(declaration, include_extras=True).items():
        for note in getattr(annotation, "__metadata__", ()):
            if isinstance(note, ShownAs):
                names[field] = note.name
    return names
