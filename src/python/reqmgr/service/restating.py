"""Sorts what a caller says about an existing request into news, restatements, and what cannot change any more."""

import json
from typing import Any

from reqmgr.formats.document import link_fields, settings_of, top_level_fields
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import HARDWARE, NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.problems import Problem
from reqmgr.model.spec import WORKERS, Spec, TaskType
from reqmgr.schemas.request import Said

_LAST_CHANCE = {
    Stage.LIVE: "it cannot change once the request has completed or ended",
    Stage.ASSIGNMENT: "it cannot change once the request is assigned",
    Stage.RESUBMISSION: "it is set when a request is created, cloned or resubmitted",
    Stage.CREATION: "it is set when a request is created or cloned",
}
# What a link that says nothing gets, beyond the declared defaults.
_UNSAID_IN_LINKS = {"KeepOutput": True, "FilterEfficiency": 1, "Seeding": "AutomaticSeeding", "LheInputFiles": False}


def keep_what_may_change(said: Said, spec: Spec, stage: Stage) -> None:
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


def drop_copies_of_parent(said: Said, parent: Spec, top: str) -> None:
    """Operators' scripts copy the parent's document into a resubmission. A copy means "inherit"."""
    top_level = top_level_fields(parent)
    copied = {name for name, value in said.values.items() if value == top_level.get(name)}
    for link in parent.links.values():
        home = said.links.get(link.key, {})
        shown = link_fields(parent, link, top_level) if home else {}
        for name in [name for name in home if home[name] == shown.get(name)]:
            # A single value of cores always applies, so a link copied beside it has to hold its own.
            if not (name in HARDWARE and name in copied):
                del home[name]
    for name in copied - {*HARDWARE, *NAME_PARTS, "InitialTaskPath", "OriginalRequestName", "CollectionName"}:
        value = said.values.pop(name)
        if name in ("Memory", "TimePerEvent", "SizePerEvent") and not isinstance(value, dict):
            said.warnings += _not_flattened(parent, top, name, value, said)
    said.links = {key: home for key, home in said.links.items() if home}


def _not_flattened(parent: Spec, top: str, name: str, value: float, said: Said) -> list[Problem]:
    below = parent.tasks[top].path + "/"
    set_in_links = {link.name for link in parent.links.values() if name in said.links.get(link.key, ())}
    differing = {
        task.name: value
        for task in parent.tasks.values()
        if (task.type in WORKERS and (task.path + "/").startswith(below))
        or (task.name == top and (name == "Memory" or (name, task.type) == ("TimePerEvent", TaskType.HARVESTING)))
        if task.name not in set_in_links and (name not in task.settings or task.settings[name].value != value)
    }
    if not differing:
        return []
    message = f"it equals the parent's, so each task keeps its own; to force it, send {json.dumps({name: differing})}"
    return [Problem(name, "inherited", message)]
