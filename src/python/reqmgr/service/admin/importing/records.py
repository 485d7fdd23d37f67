"""Makes the record of a request from its ReqMgr2 document, which shows only the values that were left in the end."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from reqmgr.compiler.builders import build_shape
from reqmgr.compiler.checks import map_problems
from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.reach import Targets
from reqmgr.compiler.restating import drop_unchangeable
from reqmgr.compiler.shape import Configs, CreationArguments, Shape
from reqmgr.compiler.structure import configurations_named, shape_problems, structure_problems
from reqmgr.model.parameter import Reach, Stage
from reqmgr.model.parameters import NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.problems import Invalid, Problem, quoted, refuse
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.request_types import TYPES
from reqmgr.schemas.request import Arguments, read_request
from reqmgr.service.admin.importing.history import History
from reqmgr.service.catalogues.output_modules import output_modules
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Write
from reqmgr.service.requests.creation import defaults_layer

Document = dict[str, Any]
Notes = list[Problem]

_UNUSED_HARVESTING_MEMORY = 3000  # ReqMgr2 writes this into every document, and gives harvests 3072.


def original_record(
    service: Service, write: Write, history: History, document: Document, given: Configs, notes: Notes
) -> tuple[Record, dict[str, Any]]:
    """The record up to the request's creation, and the values that belong to its assignment."""
    request_type = history.facts["RequestType"]
    defaults = defaults_layer(service, write, history.name, request_type).values
    arguments = _read(document, request_type, notes)
    # ReqMgr2 writes its defaults into the document. They stay defaults here, which a campaign may replace.
    not_set = {**defaults, "HarvestingMemory": _UNUSED_HARVESTING_MEMORY}
    values = {name: value for name, value in arguments.values.items() if value != not_set.get(name)}
    created = {name for name in values if Stage.CREATION in stages_of(PARAMETERS[name], request_type)}
    assignment = {
        name: value for name, value in values.items() if PARAMETERS[name].for_assignment and name not in created
    }
    arguments.values = {name: value for name, value in values.items() if name in created}
    bottom = history.by_requestor(LayerKind.DEFAULTS, values=defaults)
    creation = CreationArguments({**defaults, **arguments.values}, arguments.links)
    configs = _configs(service, creation, given)
    refuse(structure_problems(TYPES[request_type], creation, configs))
    shape = build_shape(TYPES[request_type], creation, configs)
    refuse(shape_problems(shape))
    _drop_unreached_map_entries(arguments, shape, notes)
    _name_as_the_datasets_are(arguments, shape, history)

    def record() -> Record:
        layer = history.first_layer(LayerKind.CREATION, arguments.values, links=arguments.links, sent=document)
        return Record(history.name, request_type, (bottom, layer), configs)

    _forget_derived_job_size(arguments.links.get(shape.first.key, arguments.values), record)
    return record(), assignment


def resubmission_record(history: History, document: Document, parent: Request, notes: Notes) -> Record:
    """Its document is its parent's with changes, so whatever differs from that one is what was set."""
    spec = parent.spec
    arguments = _read(_changes(document, _document_of(parent.record)), spec.request_type, notes)
    path = arguments.values.get("InitialTaskPath", "")
    if (top := spec.find_task(path)) is None:
        raise Invalid(Problem("InitialTaskPath", "not-found", f"{spec.name} has no task {quoted(path)}"))
    drop_unchangeable(arguments, spec, Stage.RESUBMISSION)
    notes += (Problem(each.field, "left-out", f"the parent's counts: {each.message}") for each in arguments.problems)
    for entry in arguments.entries():
        if entry.name in NAME_PARTS:
            arguments.remove(entry)
    _drop_unreached_map_entries(arguments, parent.resolver.shape, notes)
    values = {**arguments.values, "OriginalRequestName": spec.name, "InitialTaskPath": top.path}
    layer = history.first_layer(LayerKind.RESUBMISSION, values, links=arguments.links, sent=document)
    return parent.record.resubmitted(layer)


def _read(document: Document, request_type: str, notes: Notes) -> Arguments:
    """Older documents have fields that nothing reads any more, which are no reason to leave a request behind."""
    arguments = read_request(
        {k: v for k, v in document.items() if k not in ("RequestType", "RequestStatus")}, request_type
    )
    notes += (Problem(each.field, "left-out", each.message) for each in arguments.problems if each.code == "unknown")
    refuse(each for each in arguments.problems if each.code != "unknown")
    return Arguments(
        {n: v for n, v in arguments.values.items() if PARAMETERS[n].reach is not Reach.NOTHING}, arguments.links
    )


def _configs(service: Service, creation: CreationArguments, given: Configs) -> Configs:
    named = set(configurations_named(creation).values())
    return {**{each: given[each] for each in named & given.keys()}, **output_modules(service, named)}


def _document_of(record: Record) -> Document:
    first: Layer = next(layer for layer in record.layers if layer.status)
    return first.sent if isinstance(first.sent, dict) else {}


def _changes(document: Document, before: Document) -> Document:
    changed = {}
    for key, value in document.items():
        if key[:4] in ("Task", "Step") and isinstance(value, dict) and isinstance(before.get(key), dict):
            changed[key] = _changes(value, before[key])
        elif value != before.get(key) or key in ("InitialTaskPath", "CollectionName", "RequestPriority"):
            changed[key] = value
    return changed


def _drop_unreached_map_entries(arguments: Arguments, shape: Shape, notes: Notes) -> None:
    """ReqMgr2 accepted these names and ignored them."""
    while problems := list(map_problems(arguments.values, Targets.of_shape(shape))):
        for problem in problems:
            field, _, name = problem.field.partition(".")
            arguments.values[field] = {
                task: value for task, value in arguments.values[field].items() if task[:200] != name
            }
            notes.append(Problem(problem.field, "left-out", problem.message))
    for field in [field for field, value in arguments.values.items() if value == {} and PARAMETERS[field].by_task]:
        if PARAMETERS[field].required_in:
            raise Invalid(Problem(field, "required", "its map names none of the request's tasks"))
        del arguments.values[field]


def _name_as_the_datasets_are(arguments: Arguments, shape: Shape, history: History) -> None:
    """An assignment renames a chain's datasets without always changing its links, but the datasets' names tell."""
    facts, top_level = history.facts, {"ProcessingVersion": 1, **arguments.values}
    previous: dict[str, Any] = {}
    for link in (link for link in shape.links.values() if link.key.startswith(("Task", "Step"))):
        own = arguments.links[link.key]
        shown = {part: own.get(part, _for_task(top_level[part], link.name)) for part in NAME_PARTS}
        datasets = facts["ChainParentageMap"].get(link.key, {}).get("ChildDsets", ())
        true = next(_name_parts(each for each in datasets if each in (facts["OutputDatasets"] or ())), {})
        # Where a map leaves a link out, ReqMgr2 gives it the name of the one before.
        previous = previous | {part: value for part, value in shown.items() if value is not None} | true
        own.update({part: value for part, value in previous.items() if value != shown[part]})


def _for_task(value: Any, task: str) -> Any:
    return value.get(task) if isinstance(value, dict) else value


def _name_parts(datasets: Iterator[str]) -> Iterator[dict[str, Any]]:
    for dataset in datasets:
        if match := re.fullmatch(r"/[^/]+/([a-zA-Z]\w*)-(?:\w+-)?(\w+)-v([0-9]{1,9})/[^/]+", dataset, re.ASCII):
            yield dict(zip(NAME_PARTS, (match[1], match[2], int(match[3])), strict=True))


def _forget_derived_job_size(first_link: dict[str, Any], record: Callable[[], Record]) -> None:
    """ReqMgr2 writes a derived size into the document, where it would pass for a chosen one and stop following."""
    splitting = compile_record(record()).top.splitting
    for name in ("EventsPerJob", "EventsPerLumi"):
        if (size := first_link.pop(name, None)) and compile_record(record()).top.splitting != splitting:
            first_link[name] = size
