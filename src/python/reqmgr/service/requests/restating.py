"""Sorts what a caller says about an existing request into news, restatements, and what cannot change any more."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from reqmgr.formats.document import link_fields, settings_of, top_level_fields
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import DQM_HARVEST, Reach, Stage
from reqmgr.model.parameters import HARDWARE, JOB_SIZES, NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.problems import Problem
from reqmgr.model.setting import Settings
from reqmgr.model.spec import WORKERS, Spec, TaskType
from reqmgr.schemas.request import Arguments

_LAST_CHANCE = {
    Stage.LIVE: "it cannot change once the request has completed or ended",
    Stage.ASSIGNMENT: "it cannot change once the request is assigned",
    Stage.RESUBMISSION: "it is set when a request is created, cloned or resubmitted",
    Stage.CREATION: "it is set when a request is created or cloned",
}
# What a link that says nothing gets, beyond the declared defaults.
_UNSAID_IN_LINKS = {"KeepOutput": True, "FilterEfficiency": 1, "Seeding": "AutomaticSeeding", "LheInputFiles": False}
_RESOURCES = ("Memory", "TimePerEvent", "SizePerEvent")
_NEVER_COPIES = (*HARDWARE, *NAME_PARTS, "InitialTaskPath", "OriginalRequestName", "CollectionName")
_TYPES_REACHED = {Reach.WORKERS: WORKERS, Reach.MERGES: {TaskType.MERGE}, Reach.HARVESTS: {TaskType.HARVESTING}}


def keep_what_may_change(said: Arguments, spec: Spec, stage: Stage) -> None:
    """Restating a value that can no longer change is harmless. Changing it is a problem."""
    links = {link.key: link.name for link in spec.links.values()}
    for key in said.links.keys() - links.keys():
        said.problems.append(Problem(wire_path(key, "TaskName") if "Skim" in key else key, "unknown", "no such link"))
        del said.links[key]
    top_level: dict[str, Any] | None = None
    for key, home, name in said.entries():
        stages = stages_of(PARAMETERS[name], spec.request_type)
        if stage in stages:
            continue
        top_level = top_level or top_level_fields(spec)
        current = top_level.get(name, spec.value(name))
        if key:
            setting = settings_of(spec, links[key]).get(name)
            current = setting.value if setting else _UNSAID_IN_LINKS.get(name, PARAMETERS[name].default)
        if home.pop(name) != current:
            why = next(why for last, why in _LAST_CHANCE.items() if last in stages)
            said.problems.append(Problem(wire_path(key, name), "immutable", why))
    said.links = {key: home for key, home in said.links.items() if home}


def drop_derived_sizes(said: Arguments, spec: Spec) -> None:
    """A job size that comes back inside our own document has not been chosen by anyone."""
    names = {"": next(iter(spec.links))} | {link.key: link.name for link in spec.links.values()}
    for key, home, field in said.entries():
        setting = settings_of(spec, names[key]).get(field) if field in JOB_SIZES else None
        if setting and setting.layer is None and setting.value == home[field]:
            del home[field]
    said.links = {key: home for key, home in said.links.items() if home}


class Copies(NamedTuple):
    values: dict[str, Any]  # The top-level fields that were taken for copies.
    links: dict[str, set[str]]  # The fields that each link had beside them, by its name.


def drop_copies_of_parent(said: Arguments, parent: Spec) -> Copies:
    """Operators' scripts copy the parent's document into a resubmission. A copy means "inherit"."""
    top_level = top_level_fields(parent)
    copied = [name for name, value in said.values.items() if value == top_level.get(name)]
    beside = {}
    for link in parent.links.values():
        home = said.links.get(link.key, {})
        sent, shown = set(home), link_fields(parent, link, top_level) if home else {}
        for name in [name for name in home if home[name] == shown.get(name)]:
            # A single value of cores always applies, so a link copied beside it has to hold its own.
            if not (name in HARDWARE and name in copied):
                del home[name]
        beside[link.name] = {*home, *sent.difference(_RESOURCES)}
    said.links = {key: home for key, home in said.links.items() if home}
    return Copies({name: said.values.pop(name) for name in copied if name not in _NEVER_COPIES}, beside)


def copies_not_applied(copies: Copies, spec: Spec) -> Iterator[Problem]:
    """`spec` is the resubmission's. A caller may have meant a copy, so say where it is not what the jobs get."""
    for name, value in copies.values.items():
        field = "Memory" if name == "HarvestingMemory" else name
        is_per_link_anyway = name in ("Campaign", "PrepID")
        homes = {} if isinstance(value, dict) or is_per_link_anyway else _homes(spec, name)
        differing = [
            task
            for task, settings in homes.items()
            if name not in copies.links.get(task, ()) and (field not in settings or settings[field].value != value)
        ]
        if differing:
            message = f"it equals the parent's, so it counts as not given, and {differing[0]} has another value"
            yield Problem(name, "inherited", f"{message}; to force it, {_how_to_force(spec, field, value, differing)}")


def _homes(spec: Spec, name: str) -> dict[str, Settings]:
    """The values of each task or link that a single value would reach."""
    tasks, reach = spec.tasks.values(), PARAMETERS[name].reach
    if reach is Reach.LINKS:
        return {step.link: spec.links[step.link].settings for task in tasks for step in task.steps}
    if reach is Reach.FIRST:
        return {
            task.name: task.settings
            for task in tasks
            if task.name == next(iter(spec.links)) and name in JOB_SIZES and task.type in WORKERS
        }
    types = () if reach is Reach.HARVESTS and spec.request_type == DQM_HARVEST else _TYPES_REACHED.get(reach, ())
    takes_it = name == "Memory" or (name, spec.top.type) == ("TimePerEvent", TaskType.HARVESTING)
    return {task.name: task.settings for task in tasks if task.type in types or (task is spec.top and takes_it)}


def _how_to_force(spec: Spec, field: str, value: Any, tasks: list[str]) -> str:
    if PARAMETERS[field].by_task:
        return f"send {json.dumps({field: dict.fromkeys(tasks, value)})}"
    if PARAMETERS[field].reach is Reach.LINKS:
        return f"set {', '.join(wire_path(spec.links[link].key, field) for link in tasks)}"
    return "set it again on the new request"
