"""This module gives each field its value in force, in the place where a caller would send it.

The flat document shows these, a clone starts from them, and a value that is sent back is compared with them.
"""

from functools import cache
from typing import Any

from reqmgr.model.links import link_kind
from reqmgr.model.parameter import Reach, Stage
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.record import Values
from reqmgr.model.setting import FieldPath, Scope, Setting, Settings
from reqmgr.model.spec import WORKERS, Link, Spec, TaskType

_SHOWN = frozenset(name for name, parameter in PARAMETERS.items() if parameter.reach is not Reach.NOTHING)
_FOR_ASSIGNMENT = [name for name, parameter in PARAMETERS.items() if parameter.for_assignment]
_FOR_RESUBMISSION = [name for name, parameter in PARAMETERS.items() if parameter.stages == {Stage.RESUBMISSION}]
_BY_TASK = [name for name, parameter in PARAMETERS.items() if parameter.by_task]
_FOLLOW_THE_FIRST_TASK = ("SplittingAlgo", "EventsPerJob", "LumisPerJob", "FilesPerJob")


def top_level_fields(spec: Spec) -> dict[str, Any]:
    """Return the fields that stand at the top level of the request."""
    fields = {name: setting.value for name, setting in spec.settings.items() if name in _SHOWN}
    for name in _hidden_while_default(spec):
        if name in fields and spec.settings[name].is_default:
            del fields[name]
    first = next(iter(spec.links.values()))
    for name in _BY_TASK:
        if isinstance(fields.get(name), dict):
            fields[name] = _map_in_force(spec, first, name, named=list(fields[name]))
    if "SplittingAlgo" in fields:
        first_settings = settings_of(spec, first.name)
        fields |= {name: first_settings[name].value for name in _FOLLOW_THE_FIRST_TASK}
    if not spec.type.only_harvests:
        memories = {task.memory_mb for task in spec.tasks.values() if task.type is TaskType.HARVESTING}
        if len(memories) == 1:
            fields["HarvestingMemory"] = memories.pop()
    return fields


def link_fields(spec: Spec, link: Link, top_level: Values) -> dict[str, Any]:
    """Return the fields that were set inside a link, and any others in which it differs from the top level."""
    counted = _counted_inside(link_kind(link.key).prefix, spec.type.steps_in_one_job)
    is_first_of_chain = link.name == next(iter(spec.links))
    fields = {}
    for name, setting in settings_of(spec, link.name).items():
        if name not in counted:
            continue
        if setting.is_derived:
            # Of the derived job sizes, ReqMgr2's clients expect only the first link's.
            if is_first_of_chain:
                fields[name] = setting.value
        elif setting.value != top_level.get(name) or not _comes_from_top_level(name, setting):
            fields[name] = setting.value
    return fields


def settings_of(spec: Spec, name: str) -> Settings:
    """Return the values of the link or task that has this name, or no values if there is none."""
    task = spec.tasks.get(name)
    link = spec.links.get(name)
    if task and (link is None or task.type in WORKERS):
        return task.settings
    return link.settings if link else {}


def _hidden_while_default(spec: Spec) -> list[str]:
    """Return the fields that belong to a stage which the request has not come to."""
    hidden = []
    if not spec.assigned:
        hidden += _FOR_ASSIGNMENT
    if not spec.recovery:
        hidden += _FOR_RESUBMISSION
    if not spec.type.task_per_link:
        hidden.append("IgnoredOutputModules")
    return hidden


def _map_in_force(spec: Spec, first: Link, field: str, named: list[str]) -> dict[str, Any]:
    """Return a map with the values that the tasks which it names have now."""
    first_can_show_its_own = first.key and field in _counted_inside(
        link_kind(first.key).prefix, spec.type.steps_in_one_job
    )
    if not first_can_show_its_own:
        named = [first.name, *named]
    entries = {}
    for name in named:
        if setting := settings_of(spec, name).get(field):
            entries[name] = setting.value
    return entries


@cache
def _counted_inside(link_prefix: str, steps_in_one_job: bool) -> frozenset[str]:
    """Return the fields that count inside a link of this kind."""
    names = {name for name, parameter in PARAMETERS.items() if link_prefix in parameter.in_links}
    if steps_in_one_job:
        names.discard("Memory")  # A step accepts it, but only the top level's counts.
    return frozenset(names)


def _comes_from_top_level(name: str, setting: Setting) -> bool:
    """Return whether a link has only ever inherited this value."""
    if setting.scope is Scope.LINK:
        return False
    if setting.replaced and any(each.scope is Scope.LINK for each in setting.replaced.history()):
        return False
    return PARAMETERS[name].by_task or setting.path == FieldPath(name)
