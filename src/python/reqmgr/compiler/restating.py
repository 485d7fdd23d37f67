"""This module tells what a caller chose from what they only sent back.

Operators' scripts copy fields from a request's document into the calls that they make. Applying such a copy would
change jobs that nobody meant to change: a top-level Memory, for example, would replace each task's own. So a value that
equals the document's is guessed to be a copy, and is left out. A caller who types each value turns the guess off with
`?exact=true`.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from reqmgr.compiler.in_force import link_fields, settings_of, top_level_fields
from reqmgr.compiler.reach import Targets, is_used, parameter_set_by
from reqmgr.model.links import link_kind, wire_path
from reqmgr.model.parameter import Reach, Stage
from reqmgr.model.parameters import HARDWARE, JOB_SIZES, NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, LayerKind, Values
from reqmgr.model.setting import value_of
from reqmgr.model.spec import Spec
from reqmgr.schemas.request import Arguments

# Why a field cannot change, by the last stage at which it could. The latest stage comes first.
_TOO_LATE = {
    Stage.LIVE: "it cannot change once the request has completed or ended",
    Stage.WAITING: "it cannot change once the request's work has been cut",
    Stage.ASSIGNMENT: "it cannot change once the request is assigned",
    Stage.RESUBMISSION: "it is set when a request is created, cloned or resubmitted",
    Stage.CREATION: "it is set when a request is created or cloned",
}
# What a link has for these fields if it does not set them. They have no declared default.
_IMPLIED_IN_LINKS = {"KeepOutput": True, "FilterEfficiency": 1, "Seeding": "AutomaticSeeding", "LheInputFiles": False}
# Scripts copy these three into every resubmission, so a link that was copied beside them explains nothing.
_ALWAYS_COPIED = ("Memory", "TimePerEvent", "SizePerEvent")
# In a new resubmission, these count as given even where they equal the parent's.
_NEVER_COPIES = (*HARDWARE, *NAME_PARTS, "InitialTaskPath", "OriginalRequestName", "CollectionName")


@dataclass(frozen=True, slots=True)
class Copies:
    """These are the top-level fields that were taken for copies and left out."""

    values: dict[str, Any] = field(default_factory=dict)
    # By link name, the fields for which the same call shows that the link has a value of its own.
    own_in_link: dict[str, set[str]] = field(default_factory=dict)


def drop_unchangeable(arguments: Arguments, spec: Spec, stage: Stage, *, exact: bool = False) -> None:
    """Take out the fields that cannot change at this stage, and report each that differs from its value in force."""
    link_names = {link.key: link.name for link in spec.links.values()}
    for key in arguments.links.keys() - link_names.keys():
        path = key if link_kind(key).is_dict else wire_path(key, "TaskName")
        arguments.problems.append(Problem(path, "unknown", "no such link"))
        del arguments.links[key]
    top_level: Values = {}
    for entry in arguments.entries():
        stages = stages_of(PARAMETERS[entry.name], spec.request_type)
        if stage in stages:
            continue
        arguments.remove(entry)
        value = entry.value
        if entry.key:
            implied = _IMPLIED_IN_LINKS.get(entry.name, PARAMETERS[entry.name].default)
            is_restated = value == value_of(settings_of(spec, link_names[entry.key]), entry.name, implied)
        else:
            top_level = top_level or top_level_fields(spec)
            is_restated = value == top_level.get(entry.name, spec.value(entry.name))
            if is_restated and exact:
                is_restated = not _tasks_with_another_value(spec, entry.name, value)
        if not is_restated:
            arguments.problems.append(Problem(entry.path, "immutable", why_too_late(stages)))
        elif exact and not _reaches_a_job(spec, entry.name, link_names[entry.key] if entry.key else None):
            message = "it reaches no task of this request, and can no longer change"
            arguments.warnings.append(Problem(entry.path, "no-effect", message))
    arguments.links = {key: fields for key, fields in arguments.links.items() if fields}


def why_too_late(stages: Collection[Stage]) -> str:
    """Return why a field can no longer change, given the stages at which it could."""
    return next(why for last_stage, why in _TOO_LATE.items() if last_stage in stages)


def drop_copies_of_parent(arguments: Arguments, parent: Spec) -> Copies:
    """Take out of a new resubmission what equals its parent's document. The resubmission inherits those values."""
    top_level = top_level_fields(parent)
    restated = _restated(arguments, top_level)
    copied = [name for name in restated if name not in _NEVER_COPIES]
    # Keep the copied TaskN.Multicore, or the top-level Multicore would overwrite it.
    kept_in_links = [name for name in restated if name in HARDWARE]
    return _drop(arguments, parent, top_level, copied, kept_in_links)


def drop_inherited_copies(arguments: Arguments, spec: Spec) -> Copies:
    """Take out of a resubmission's assignment what only restates a value that it has from its parent."""
    top_level = top_level_fields(spec)
    restated = [name for name in _restated(arguments, top_level) if PARAMETERS[name].goes_to_tasks]
    copied = [name for name in restated if _is_inherited(spec, name)]
    return _drop(arguments, spec, top_level, copied, kept_in_links=set(restated) - set(copied))


def drop_copies_of_document(arguments: Arguments, spec: Spec, *, but: Collection[str] = ()) -> None:
    """Take out of a request's whole document, sent back, each value for its tasks that nobody has edited.

    The fields in `but` count as given all the same.
    """
    top_level = top_level_fields(spec)
    restated = _restated(arguments, top_level)
    copied = [name for name in restated if PARAMETERS[name].goes_to_tasks and name not in but]
    kept_in_links = set(but)
    if not spec.recovery:
        # Whoever edits the top level of an original request sees, and keeps, the values that its links have.
        edited = arguments.values.keys() - set(restated)
        kept_in_links |= edited
        if "Memory" in edited and "HarvestingMemory" in copied:
            copied.remove("HarvestingMemory")
    _drop(arguments, spec, top_level, copied, kept_in_links)


def copies_left_out(sent: Arguments, layer: Layer, spec: Spec) -> Copies:
    """Return the copies that were left out of a stored layer of a resubmission, given what its caller sent."""
    stage = Stage.RESUBMISSION if layer.kind is LayerKind.RESUBMISSION else Stage.ASSIGNMENT
    values = {}
    for name, value in sent.values.items():
        if name not in layer.values and stage in PARAMETERS[name].stages:
            values[name] = value
    own_in_link = {}
    for link in spec.links.values():
        own_in_link[link.name] = _own_fields(sent.links.get(link.key, {}), chosen=layer.links.get(link.key, {}))
    return Copies(values, own_in_link)


def copies_not_applied(copies: Copies, spec: Spec) -> Iterator[Problem]:
    """Warn of each copy that differs from what a task of the resubmission gets, since the caller may have meant it."""
    for name, value in copies.values.items():
        differing = _tasks_with_another_value(spec, name, value)
        differing = [task for task in differing if name not in copies.own_in_link.get(task, ())]
        if differing:
            message = f"it equals the parent's, so it counts as not given, and {differing[0]} has another value"
            remedy = f"to force it, add ?exact=true{_other_way_to_force(spec, name, value, differing)}"
            yield Problem(name, "inherited", f"{message}; {remedy}")


def _reaches_a_job(spec: Spec, name: str, link: str | None) -> bool:
    """Return whether any job depends on a field of this link, or of the top level."""
    if link:
        return is_used(spec, link, name)
    if not PARAMETERS[name].goes_to_tasks or isinstance(spec.value(name), dict):
        return True
    reached = Targets.of_spec(spec).reached_by(name, at_creation=False)
    return any(is_used(spec, target, parameter_set_by(name)) for target in reached)


def _restated(arguments: Arguments, top_level: Values) -> list[str]:
    return [name for name, value in arguments.values.items() if value == top_level.get(name)]


def _is_inherited(spec: Spec, name: str) -> bool:
    """Return whether a resubmission's top-level value is the one that its parent had."""
    in_force = spec.settings[name]
    for setting in in_force.history():
        if setting.layer and setting.layer.request != spec.name:
            return bool(setting.value == in_force.value)
    return False


def _drop(
    arguments: Arguments, spec: Spec, top_level: Values, copied: list[str], kept_in_links: Collection[str]
) -> Copies:
    """Take out the `copied` top-level fields, and every field of a link that equals what `spec` has there."""
    own_in_link = {}
    for link in spec.links.values():
        sent = arguments.links.pop(link.key, None)
        if not sent:
            continue
        shown = link_fields(spec, link, top_level)
        chosen = {name: value for name, value in sent.items() if value != shown.get(name) or name in kept_in_links}
        if chosen:
            arguments.links[link.key] = chosen
        own_in_link[link.name] = _own_fields(sent, chosen)
    return Copies({name: arguments.values.pop(name) for name in copied}, own_in_link)


def _own_fields(sent: Values, chosen: Values) -> set[str]:
    """Return the fields for which a call shows that a link has a value of its own."""
    return set(chosen) | (set(sent) - set(_ALWAYS_COPIED))


def _tasks_with_another_value(spec: Spec, name: str, value: Any) -> list[str]:
    """Return the tasks and links whose jobs would change if this top-level value were applied."""
    parameter = PARAMETERS[name]
    if isinstance(value, dict) or name in ("Campaign", "PrepID"):  # Each link is expected to have its own of those.
        return []
    if parameter.reach is Reach.FIRST and name not in JOB_SIZES:
        return []  # The top level shows the first task's own value.
    targets = Targets.of_spec(spec)
    held_as = parameter_set_by(name)
    differing = []
    for target in targets.reached_by(name, at_creation=False):
        # A harvest below a merge seldom has the workers' resources, and nobody expects it to.
        is_expected_to_differ = (
            parameter.reach is Reach.WORKERS and target != targets.top and target in targets.harvests
        )
        has_another = value_of(settings_of(spec, target), held_as) != value
        if has_another and not is_expected_to_differ and is_used(spec, target, held_as):
            differing.append(target)
    return differing


def _other_way_to_force(spec: Spec, name: str, value: Any, targets: list[str]) -> str:
    parameter = PARAMETERS[parameter_set_by(name)]
    if parameter.by_task:
        return f", or send {json.dumps({parameter.name: dict.fromkeys(targets, value)})}"
    if parameter.reach is Reach.LINKS:
        return f", or set {', '.join(wire_path(spec.links[link].key, name) for link in targets)}"
    return ""
