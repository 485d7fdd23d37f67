"""This module makes the layer in which a clone of an original request holds the values that its source has now."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from reqmgr.compiler.builders import build_shape
from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.in_force import link_fields, settings_of, top_level_fields
from reqmgr.compiler.shape import CreationArguments
from reqmgr.model.links import link_kind, link_number
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, stages_of
from reqmgr.model.record import Layer, Record, Values
from reqmgr.model.setting import FieldPath, Settings, value_of
from reqmgr.model.spec import Spec, TaskType

# A job size is copied only if someone chose it, and parentage is a fact about the source's own outputs.
_NOT_COPIED_AS_SHOWN = ("EventsPerJob", "ParentageResolved")


def copy_for_clone(source: Record, spec: Spec, defaults: Layer, blank: Layer, overrides: Layer) -> Layer:
    """Return `blank` filled with the source's values, to go between the clone's defaults and its overrides.

    The copy has the next ProcessingVersion. Where the overrides rename a link, what the source had for that link's
    tasks follows the new names. Where they shorten a chain, the links beyond its end are left out.
    """
    top_level = top_level_fields(spec) | {"HarvestingMemory": spec.value("HarvestingMemory")}
    values = _creation_values(spec, top_level, defaults, overrides)
    copy = replace(blank, values=values, links=_link_values(spec, top_level))
    plain_clone = Record(blank.request, spec.request_type, (defaults, replace(copy, status="new")), source.configs)
    copy = replace(copy, tasks=_values_outside_the_document(spec, compile_record(plain_clone)))
    copy = _with_next_version(copy)
    copy = _renamed(copy, _new_task_names(plain_clone, spec, overrides))
    if link_count := overrides.values.get(spec.request_type):
        copy = replace(copy, links={key: link for key, link in copy.links.items() if link_number(key) <= link_count})
    return copy


def _creation_values(spec: Spec, top_level: Values, defaults: Layer, overrides: Layer) -> dict[str, Any]:
    values = {}
    for field, value in top_level.items():
        if field in _NOT_COPIED_AS_SHOWN or Stage.CREATION not in stages_of(PARAMETERS[field], spec.request_type):
            continue
        # A default of the source's is copied only if the default has changed since.
        if spec.settings[field].was_set or value != defaults.values.get(field) or field == "ProcessingVersion":
            values[field] = value
    base_without_group = spec.settings["MergedLFNBase"].adjusted_from
    if base_without_group and "PhysicsGroup" in overrides.values:
        values["MergedLFNBase"] = base_without_group.value
    if not spec.type.is_chain:
        size = settings_of(spec, spec.top.name).get("EventsPerJob")
        if size and size.was_set:
            values["EventsPerJob"] = size.value
    return values


def _link_values(spec: Spec, top_level: Values) -> dict[str, Values]:
    links: dict[str, Values] = {}
    for link in spec.links.values():
        if link.key:
            settings = settings_of(spec, link.name)
            shown = link_fields(spec, link, top_level)
            links[link.key] = {field: value for field, value in shown.items() if not _is_derived_again(field, settings)}
    return links


def _is_derived_again(field: str, settings: Settings) -> bool:
    if not settings[field].is_derived:
        return False
    # A lumi that is smaller than its job was kept through a change of job size, and could not be derived again.
    return field != "EventsPerLumi" or bool(settings[field].value == value_of(settings, "EventsPerJob"))


def _values_outside_the_document(source: Spec, plain_clone: Spec) -> dict[str, Values]:
    """Return, by task, what the flat document has no place for, such as a merge's memory or a splitting edit."""
    missing: dict[str, dict[str, Any]] = {}
    for task in source.tasks.values():
        for field, setting in task.settings.items():
            if field not in PARAMETERS or not setting.was_set:
                continue
            # A single value reaches harvest tasks only after creation, and a clone is a creation.
            if task.type is TaskType.HARVESTING and setting.path == FieldPath(field):
                continue
            copied = plain_clone.tasks[task.name].settings.get(field)
            if copied is None or copied.is_derived or copied.value != setting.value:
                missing.setdefault(task.name, {})[field] = setting.value
    return dict(missing)


def _with_next_version(copy: Layer) -> Layer:
    return replace(
        copy,
        values=_next_version(copy.values),
        links={key: _next_version(fields) for key, fields in copy.links.items()},
        tasks={task: _next_version(fields) for task, fields in copy.tasks.items()},
    )


def _next_version(fields: Values) -> Values:
    version = fields.get("ProcessingVersion")
    if version is None:
        return fields
    if isinstance(version, dict):
        return {**fields, "ProcessingVersion": {task: each + 1 for task, each in version.items()}}
    return {**fields, "ProcessingVersion": version + 1}


def _new_task_names(plain_clone: Record, spec: Spec, overrides: Layer) -> dict[str, str]:
    """Return the clone's name for each of the source's tasks and links, or nothing if no link is renamed."""
    link_names = {}
    for link in spec.links.values():
        own = overrides.links.get(link.key)
        link_names[link.name] = own.get(link_kind(link.key).name_field, link.name) if own else link.name
    is_renamed = any(old != new for old, new in link_names.items())
    names_are_distinct = len(set(link_names.values())) == len(link_names)
    if not (is_renamed and names_are_distinct):
        return {}
    # The same tree is built under both sets of names, so its tasks come in the same order.
    defaults, copy = plain_clone.layers
    old = build_shape(spec.type, CreationArguments.of([defaults, copy]), plain_clone.configs)
    new = build_shape(spec.type, CreationArguments.of([defaults, _renamed(copy, link_names)]), plain_clone.configs)
    if new.duplicates:
        return link_names  # The checks on the clone will refuse these names.
    return link_names | dict(zip(old.nodes, new.nodes, strict=True))


def _renamed(copy: Layer, new_names: Mapping[str, str]) -> Layer:
    """Return the layer with a new name wherever it names a task or a link."""
    if not new_names:
        return copy
    values = dict(copy.values)
    for field, value in copy.values.items():
        if PARAMETERS[field].by_task and isinstance(value, dict):
            values[field] = {new_names.get(task, task): entry for task, entry in value.items()}
    links = {}
    for key, fields in copy.links.items():
        kind = link_kind(key)
        naming = [field for field in (kind.name_field, kind.input_field) if field and field in fields]
        links[key] = {**fields, **{field: new_names.get(fields[field], fields[field]) for field in naming}}
    tasks = {new_names.get(task, task): fields for task, fields in copy.tasks.items()}
    return replace(copy, values=values, links=links, tasks=tasks)
