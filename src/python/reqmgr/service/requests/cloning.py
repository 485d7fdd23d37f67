"""A fresh request made of another's creation fields, at their values in force."""

from dataclasses import replace
from typing import Any

from reqmgr.compiler.compile import compile_record, start
from reqmgr.formats.document import link_fields, settings_of, top_level_fields
from reqmgr.model.caller import Role
from reqmgr.model.links import link_number
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, stages_of
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, LayerKind, Record, Values
from reqmgr.model.request_types import RESUBMISSION
from reqmgr.model.setting import Setting, Settings
from reqmgr.model.spec import Spec, TaskType
from reqmgr.schemas.request import Arguments, as_object
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.creation import defaults_layer, founded, new_name, read_new_request, request_type_of
from reqmgr.service.requests.layering import checked
from reqmgr.service.requests.restating import keep_what_may_change


def plan_clone(service: Service, write: Write, source: Request, body: Any) -> Plan:
    write.caller.require(Role.PPD, "cloning a request")
    write.check_revision(source)
    spec = source.spec
    said = read_new_request(as_object(body), spec.request_type)
    own_type = RESUBMISSION if spec.recovery else spec.request_type
    if body.get("RequestType") and request_type_of(body) != own_type:
        said.problems.append(Problem("RequestType", "immutable", f"a clone of a {own_type} is a {own_type}"))
    name = new_name(write, said.values.get("RequestString", spec.value("RequestString")), said)
    if spec.recovery:
        draft = _copy_of_resubmission(write, source, name, said)
        own = write.layer(LayerKind.EDIT, name, status="new", values=said.values, links=said.links, sent=body)
        request, warnings = checked(service, draft.with_layers(own), said, spec, start(draft))
    else:
        draft = _copy_of_original(service, write, source, name, said)
        own = write.layer(LayerKind.CLONE, name, status="new", values=said.values, links=said.links, sent=body)
        request, warnings = founded(service, draft.with_layers(own), said, spec)
    return Plan(request, origin=source, warnings=warnings)


def _copy_of_resubmission(write: Write, source: Request, name: str, said: Arguments) -> Record:
    """The same cut of the same snapshot, with the same overrides. It writes to the same datasets."""
    for field, others in {"OriginalRequestName": (), "InitialTaskPath": (source.spec.top.name,)}.items():
        if said.values.pop(field, None) not in (None, source.spec.value(field), *others):
            said.problems.append(Problem(field, "immutable", "a clone recovers the same task; resubmit the other one"))
    keep_what_may_change(said, source.spec, Stage.RESUBMISSION)
    layers = []
    for layer in source.record.layers:
        if layer.sets_values and layer.kind not in (LayerKind.STATISTICS, LayerKind.CAMPAIGN):
            is_cut = layer.kind is LayerKind.RESUBMISSION
            values = {
                field: value for field, value in layer.values.items() if is_cut or not PARAMETERS[field].for_assignment
            }
            kind = layer.kind if is_cut else LayerKind.EDIT
            layers.append(write.layer(kind, name, values=values, links=layer.links, tasks=layer.tasks))
    return replace(source.record, name=name, layers=tuple(layers), cloned_from=source.record.name)


def _copy_of_original(service: Service, write: Write, source: Request, name: str, said: Arguments) -> Record:
    spec = source.spec
    bottom = defaults_layer(service, write, name, spec.request_type)
    top_level = top_level_fields(spec) | {"HarvestingMemory": spec.value("HarvestingMemory")}
    values = {
        field: value
        for field, value in top_level.items()
        if Stage.CREATION in stages_of(PARAMETERS[field], spec.request_type)
        and field not in ("EventsPerJob", "ParentageResolved")
        and (_was_said(spec.settings[field]) or value != bottom.values.get(field) or field == "ProcessingVersion")
    }
    if "PhysicsGroup" in said.values and (base := spec.settings["MergedLFNBase"]).inputs:
        values["MergedLFNBase"] = base.inputs[0][1].value  # Without the old group's folder.
    links = {}
    for link in spec.links.values():
        settings = settings_of(spec, link.name)
        if link.key:
            shown = link_fields(spec, link, top_level)
            links[link.key] = {field: value for field, value in shown.items() if not _is_derived(field, settings)}
        elif "EventsPerJob" in settings and _was_said(settings["EventsPerJob"]):
            values["EventsPerJob"] = settings["EventsPerJob"].value
    copy = write.layer(LayerKind.COPY, name, values=values, links=links)
    draft = Record(
        name, spec.request_type, (bottom, replace(copy, status="new")), source.record.configs, cloned_from=spec.name
    )
    tasks = _beyond_the_document(spec, compile_record(draft))
    count = said.values.get(spec.request_type)
    return replace(draft, layers=(bottom, _next_version(copy, tasks, count)))


def _is_derived(field: str, settings: Settings) -> bool:
    """A lumi that is smaller than its job was kept through a change of job size, and could not be derived again."""
    is_kept_lumi = field == "EventsPerLumi" and settings[field].value != settings["EventsPerJob"].value
    return settings[field].layer is None and not is_kept_lumi


def _was_said(setting: Setting) -> bool:
    return setting.layer is not None and setting.layer.kind is not LayerKind.DEFAULTS


def _beyond_the_document(source: Spec, copy: Spec) -> dict[str, Values]:
    """Values that the flat document has no place for, such as a merge task's memory or a splitting edit."""
    missing: dict[str, dict[str, Any]] = {}
    for task in source.tasks.values():
        copied = copy.tasks[task.name].settings
        for field, setting in task.settings.items():
            # A single value reaches harvest tasks only after creation, and a clone is a creation.
            if (
                field not in PARAMETERS
                or not _was_said(setting)
                or (task.type is TaskType.HARVESTING and setting.sent_as == field)
            ):
                continue
            if field not in copied or copied[field].value != setting.value or not copied[field].layer:
                missing.setdefault(task.name, {})[field] = setting.value
    return dict(missing)


def _next_version(copy: Layer, tasks: dict[str, Values], link_count: int | None) -> Layer:
    def raised(values: Values) -> Values:
        version = values.get("ProcessingVersion")
        if isinstance(version, dict):
            return {**values, "ProcessingVersion": {task: each + 1 for task, each in version.items()}}
        return values if version is None else {**values, "ProcessingVersion": version + 1}

    return replace(
        copy,
        values=raised(copy.values),
        links={
            key: raised(said) for key, said in copy.links.items() if not link_count or link_number(key) <= link_count
        },
        tasks={task: raised(said) for task, said in tasks.items()},
    )
