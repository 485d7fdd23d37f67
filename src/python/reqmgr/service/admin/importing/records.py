"""This module makes the record of a request from its ReqMgr2 document, which shows only its final values."""

import re
from collections.abc import Callable, Collection
from typing import Any

import orjson

from reqmgr.compiler.builders import build_shape
from reqmgr.compiler.checks import map_problems
from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.outputs import output_folder
from reqmgr.compiler.reach import Targets
from reqmgr.compiler.restating import drop_unchangeable
from reqmgr.compiler.shape import Configs, CreationArguments, LinkShape, Shape
from reqmgr.compiler.structure import configurations_named, shape_problems, structure_problems
from reqmgr.formats.document import Document
from reqmgr.model.parameter import Reach, Stage
from reqmgr.model.parameters import NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.problems import Invalid, Problem, quoted, refuse
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.request_types import TYPES
from reqmgr.model.status import AWAITING_ASSIGNMENT, LIVE
from reqmgr.schemas.request import Arguments, read_request
from reqmgr.service.admin.importing.history import History
from reqmgr.service.catalogues.output_modules import output_modules
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Write
from reqmgr.service.documents.config_cache import documents
from reqmgr.service.requests.creation import defaults_layer

Notes = list[Problem]

_UNUSED_HARVESTING_MEMORY = 3000  # ReqMgr2 writes this into every document, and gives harvests 3072.
_LONGEST_REQUEST_STRING = 100
_LINK_PREFIXES = ("Task", "Step")
_NEVER_INHERITED = ("InitialTaskPath", "CollectionName", "RequestPriority")
# No output depends on these, so an old value that would be refused today is left out, and the request still comes in.
_MAY_BE_LEFT_OUT = frozenset(
    {name for name, parameter in PARAMETERS.items() if parameter.reach in (Reach.RECORD, Reach.NOTHING)}
    | {"RequestString", "Group", "VoGroup", "VoRole", "Campaign", "PrepID", "Dashboard", "ValidStatus"}
    | {"SubscriptionPriority", "DatasetLifetime", "OpenRunningTimeout", "DQMUploadProxy"}
)
# Old tools wrote these where they had no value. One that the field does not take is read so.
_NOT_GIVEN: tuple[object, ...] = (0, "", "None", [], [""])
_DATASET = re.compile(r"/[^/]+/([a-zA-Z]\w*)-(?:\w+-)?(\w+)-v([0-9]{1,9})/[^/]+", re.ASCII)


def original_record(
    service: Service, write: Write, history: History, document: Document, given: Configs, notes: Notes
) -> tuple[Record, dict[str, Any]]:
    """Return the record up to the request's creation, and the values that belong to its assignment."""
    request_type = history.facts["RequestType"]
    defaults = defaults_layer(service, write, history.name, request_type).values
    arguments = _read_arguments(document, request_type, history, notes)
    arguments.values.setdefault("RequestString", history.name[:_LONGEST_REQUEST_STRING])
    # ReqMgr2 writes its defaults into the document. They stay defaults here, which a campaign may replace.
    not_set = {**defaults, "HarvestingMemory": _UNUSED_HARVESTING_MEMORY}
    values = {name: value for name, value in arguments.values.items() if value != not_set.get(name)}
    created = {name for name in values if Stage.CREATION in stages_of(PARAMETERS[name], request_type)}
    assigned = {name for name in values if PARAMETERS[name].for_assignment} - created
    assignment = {name: value for name, value in values.items() if name in assigned}
    arguments.values = {name: value for name, value in values.items() if name in created}

    bottom = history.by_requestor(LayerKind.DEFAULTS, values=defaults)
    creation = CreationArguments({**defaults, **arguments.values}, arguments.links)
    configs = _output_modules(service, creation, given)
    if _follows_the_import(service, document, configs):
        arguments.values.pop("ConfigCacheUrl", None)
    refuse(structure_problems(TYPES[request_type], creation, configs))
    shape = build_shape(TYPES[request_type], creation, configs)
    refuse(shape_problems(shape))
    _drop_unreached_map_entries(arguments, shape, notes)
    _take_names_from_datasets(arguments, shape, history)

    def build_record() -> Record:
        layer = history.first_layer(LayerKind.CREATION, arguments.values, links=arguments.links, sent=document)
        return Record(history.name, request_type, (bottom, layer), configs)

    _forget_derived_job_size(arguments.links.get(shape.first.key, arguments.values), build_record)
    return build_record(), assignment


def resubmission_record(history: History, document: Document, parent: Request, notes: Notes) -> Record:
    """Return an ACDC's record. Its document is a copy of its parent's, so whatever differs is what was set."""
    spec = parent.spec
    arguments = _read_arguments(
        _changed_fields(document, _document_of(parent.record)), spec.request_type, history, notes
    )
    path = arguments.values.get("InitialTaskPath", "")
    top = spec.find_task(path)
    if top is None:
        raise Invalid(Problem("InitialTaskPath", "not-found", f"{spec.name} has no task {quoted(path)}"))
    drop_unchangeable(arguments, spec, Stage.RESUBMISSION)
    for problem in arguments.problems:
        notes.append(Problem(problem.field, "left-out", f"the parent's counts: {problem.message}"))
    for entry in arguments.entries():
        if entry.name in NAME_PARTS:
            arguments.remove(entry)
    _drop_unreached_map_entries(arguments, parent.resolver.shape, notes)
    values = {**arguments.values, "OriginalRequestName": spec.name, "InitialTaskPath": top.path}
    layer = history.first_layer(LayerKind.RESUBMISSION, values, links=arguments.links, sent=document)
    return parent.record.resubmitted(layer)


def _read_arguments(document: Document, request_type: str, history: History, notes: Notes) -> Arguments:
    """Return a document's arguments. A bad field that no output depends on is noted, and is no reason to refuse it."""
    fields = {key: value for key, value in document.items() if key not in ("RequestType", "RequestStatus")}
    if history.facts["RequestPriority"] is not None and "RequestPriority" in fields:
        fields["RequestPriority"] = history.facts["RequestPriority"]
    arguments = read_request(fields, request_type)
    has_ended = history.facts["RequestStatus"] not in LIVE | AWAITING_ASSIGNMENT
    refusals = []
    for problem in arguments.problems:
        if problem.code == "unknown" or _may_be_left_out(document, problem.field, has_ended=has_ended):
            notes.append(Problem(problem.field, "left-out", problem.message))
        else:
            refusals.append(problem)
    refuse(refusals)
    values = {name: value for name, value in arguments.values.items() if PARAMETERS[name].reach is not Reach.NOTHING}
    return Arguments(values, arguments.links)


def _may_be_left_out(document: Document, path: str, *, has_ended: bool) -> bool:
    """Return whether the request's outputs, and any job that it has yet to run, can do without a field."""
    link, _, name = path.rpartition(".")
    fields = document.get(link) if link else document
    if name in _MAY_BE_LEFT_OUT or (isinstance(fields, dict) and fields.get(name) in _NOT_GIVEN):
        return True
    return has_ended and name in PARAMETERS and PARAMETERS[name].for_assignment


def _follows_the_import(service: Service, document: Document, config_ids: Collection[str]) -> bool:
    """Return whether a request took its configurations from ReqMgr2's own CouchDB, and their text is now here."""
    if document.get("ConfigCacheUrl") != document.get("CouchURL"):
        return False
    stored = (orjson.loads(body) for _, body in documents(service, sorted(config_ids)))
    return sum("configFile" in config.get("_attachments", ()) for config in stored) == len(config_ids)


def _output_modules(service: Service, creation: CreationArguments, imported: Configs) -> Configs:
    """Return the modules of each configuration that the request names, from the cache or else from this import."""
    named = set(configurations_named(creation).values())
    from_import = {config_id: imported[config_id] for config_id in named & imported.keys()}
    return {**from_import, **output_modules(service, named)}


def _document_of(record: Record) -> Document:
    """Return the document that a request was imported or created from."""
    first: Layer = next(layer for layer in record.layers if layer.status)
    return first.sent if isinstance(first.sent, dict) else {}


def _changed_fields(document: Document, before: Document) -> Document:
    """Return the fields that differ from the parent's document, inside each TaskN and StepN too."""
    changed = {}
    for key, value in document.items():
        if key.startswith(_LINK_PREFIXES) and isinstance(value, dict) and isinstance(before.get(key), dict):
            changed[key] = _changed_fields(value, before[key])
        elif value != before.get(key) or key in _NEVER_INHERITED:
            changed[key] = value
    return changed


def _drop_unreached_map_entries(arguments: Arguments, shape: Shape, notes: Notes) -> None:
    """Drop the entries of per-task maps that name no task. ReqMgr2 accepted those, and ignored them."""
    while problems := list(map_problems(arguments.values, Targets.of_shape(shape))):
        for problem in problems:
            field, _, shortened_name = problem.field.partition(".")
            by_task = arguments.values[field]
            arguments.values[field] = {task: value for task, value in by_task.items() if task[:200] != shortened_name}
            notes.append(Problem(problem.field, "left-out", problem.message))
    emptied = [field for field, value in arguments.values.items() if value == {} and PARAMETERS[field].by_task]
    for field in emptied:
        if PARAMETERS[field].required_in:
            raise Invalid(Problem(field, "required", "its map names none of the request's tasks"))
        del arguments.values[field]


def _take_names_from_datasets(arguments: Arguments, shape: Shape, history: History) -> None:
    """Give each link of a chain the era, processing string and version that its datasets really have.

    An assignment in ReqMgr2 renames a chain's datasets without always changing its TaskN or StepN.
    """
    top_level = {"ProcessingVersion": 1, **arguments.values}
    links = [link for link in shape.links.values() if link.key.startswith(_LINK_PREFIXES)]
    written = {link.key: _name_parts_of_output(history, link.key) for link in links}
    # If a dataset has the top level's part in place of its link's own, the assignment gave that part to every link.
    assigned_parts = set()
    for link in links:
        for part, value in written[link.key].items():
            beats_own = value != arguments.links[link.key].get(part, value)
            if beats_own and value == _value_for_task(top_level[part], link.name):
                assigned_parts.add(part)

    in_force: dict[str, Any] = {}  # Where a map leaves a link out, ReqMgr2 gives it the names of the link before.
    for link in links:
        own = arguments.links[link.key]
        from_top = {part: _value_for_task(top_level[part], link.name) for part in NAME_PARTS}
        documented = {part: own.get(part, from_top[part]) for part in NAME_PARTS}
        in_force |= {part: value for part, value in documented.items() if value is not None}
        in_force |= {part: from_top[part] for part in assigned_parts if from_top[part] is not None}
        if _has_folder(history, link, from_top) and not _has_folder(history, link, in_force):
            in_force |= from_top
        in_force |= written[link.key]
        own.update({part: value for part, value in in_force.items() if value != documented[part]})


def _has_folder(history: History, link: LinkShape, parts: dict[str, Any]) -> bool:
    """Return whether the document lists a folder of the link's under these names. Unkept outputs have one too."""
    era, string, version = (parts.get(part) for part in NAME_PARTS)
    for module in link.modules:
        folder = output_folder(link.primary, module, str(era), f"{string}-v{version}")
        if any(f"{folder}/" in f"{base}/" for base in history.facts["OutputModulesLFNBases"] or ()):
            return True
    return False


def _value_for_task(value: Any, task: str) -> Any:
    return value.get(task) if isinstance(value, dict) else value


def _name_parts_of_output(history: History, link_key: str) -> dict[str, Any]:
    """Return the era, processing string and version in the name of a link's first output dataset, if it has one."""
    outputs = history.facts["OutputDatasets"] or ()
    for dataset in history.facts["ChainParentageMap"].get(link_key, {}).get("ChildDsets", ()):
        match = _DATASET.fullmatch(dataset)
        if match and dataset in outputs:
            era, processing_string, version = match.groups()
            return dict(zip(NAME_PARTS, (era, processing_string, int(version)), strict=True))
    return {}


def _forget_derived_job_size(first_link: dict[str, Any], build_record: Callable[[], Record]) -> None:
    """Remove a job size that ReqMgr2 derived and wrote into the document, so that it follows TimePerEvent again."""
    splitting = compile_record(build_record()).top.splitting
    for name in ("EventsPerJob", "EventsPerLumi"):
        size = first_link.pop(name, None)
        if size and compile_record(build_record()).top.splitting != splitting:
            first_link[name] = size  # The formula gives another size, so a user chose this one.
