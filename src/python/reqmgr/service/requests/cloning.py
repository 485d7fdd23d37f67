"""This module clones a request: it makes a fresh one with its source's present values and the caller's overrides."""

from typing import Any

from msgspec.structs import replace

from reqmgr.compiler.compile import new_resolver
from reqmgr.compiler.copying import copy_for_clone
from reqmgr.compiler.restating import drop_copies_of_document, drop_unchangeable
from reqmgr.compiler.unreached import lost_in_clone
from reqmgr.model.caller import Role
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.schemas.request import Arguments, as_object
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.creation import (
    check_new_request,
    defaults_layer,
    drop_fields_of_later_stages,
    first_layer,
    new_name,
    read_new_request,
    request_type_of,
)
from reqmgr.service.requests.layering import Checked, check_new_layer


def plan_clone(service: Service, write: Write, source: Request, body: Any) -> Plan:
    """Return the plan that creates a clone of `source`, with the overrides in `body`."""
    write.caller.require(Role.PPD, "cloning a request")
    write.check_revision(source)
    spec = source.spec
    arguments = read_new_request(as_object(body), spec.request_type)
    if body.get("RequestType") and request_type_of(body) != spec.own_type:
        message = f"a clone of a {spec.own_type} is a {spec.own_type}"
        arguments.problems.append(Problem("RequestType", "immutable", message))
    name = new_name(write, arguments.values.get("RequestString", spec.value("RequestString")), arguments)
    if spec.recovery:
        checked = _clone_resubmission(service, write, source, name, arguments, body)
    else:
        checked = _clone_original(service, write, source, name, arguments, body)
    return Plan(checked.request, origin=source, warnings=checked.warnings)


def _clone_original(
    service: Service, write: Write, source: Request, name: str, arguments: Arguments, body: Any
) -> Checked:
    request_type = source.spec.request_type
    drop_fields_of_later_stages(arguments, request_type, exact=write.exact)
    if arguments.is_document and not write.exact:
        # A version that is sent counts, or the clone would get the next one instead.
        drop_copies_of_document(arguments, source.spec, but=["ProcessingVersion"])
    defaults = defaults_layer(service, write, name, request_type)
    own = first_layer(write, LayerKind.CLONE, name, arguments, sent=body)
    copy = copy_for_clone(source.record, source.spec, defaults, write.layer(LayerKind.COPY, name), own)
    draft = Record(name, request_type, (defaults, copy, own), source.record.configs, cloned_from=source.record.name)
    request, warnings = check_new_request(service, draft, arguments, source.spec)
    lost = lost_in_clone(request.spec, request.resolver.report_on(copy))
    return Checked(request, (*lost, *warnings))


def _clone_resubmission(
    service: Service, write: Write, source: Request, name: str, arguments: Arguments, body: Any
) -> Checked:
    """Recover the same task of the same parent, with the same overrides, and so write to the same datasets."""
    spec = source.spec
    unchanged = {
        "OriginalRequestName": (None, spec.value("OriginalRequestName")),
        "InitialTaskPath": (None, spec.value("InitialTaskPath"), spec.top.name),
    }
    for field, allowed in unchanged.items():
        if arguments.values.pop(field, None) not in allowed:
            message = "a clone recovers the same task; resubmit the other one"
            arguments.problems.append(Problem(field, "immutable", message))
    drop_unchangeable(arguments, spec, Stage.RESUBMISSION, exact=write.exact)
    if arguments.is_document and not write.exact:
        drop_copies_of_document(arguments, spec)
    copies = _copies_of_layers(write, name, source.record)
    own = first_layer(write, LayerKind.EDIT, name, arguments, sent=body)
    record = replace(source.record, name=name, layers=(*copies, own), cloned_from=source.record.name)
    return check_new_layer(service, record, arguments, spec, new_resolver(record))


def _copies_of_layers(write: Write, name: str, source: Record) -> list[Layer]:
    """Return the layers that hold a resubmission's overrides, as its clone has them."""
    copies: dict[str, Layer] = {}
    for layer in filter(_holds_overrides, source.layers):
        copy = _copy_of_layer(write, name, layer)
        if layer.kind is LayerKind.UNDO:
            undone = tuple(copies[layer_id].id for layer_id in layer.undoes if layer_id in copies)
            if not undone:
                continue
            copy = replace(copy, kind=LayerKind.UNDO, undoes=undone)
        copies[layer.id] = copy
    return list(copies.values())


def _holds_overrides(layer: Layer) -> bool:
    return layer.sets_values and layer.kind not in (LayerKind.STATISTICS, LayerKind.CAMPAIGN)


def _copy_of_layer(write: Write, name: str, layer: Layer) -> Layer:
    """Return a resubmission's layer as its clone has it. What a later layer set for the assignment stays behind."""
    if layer.kind is LayerKind.RESUBMISSION:
        return write.layer(layer.kind, name, values=layer.values, links=layer.links, tasks=layer.tasks)
    values = {field: value for field, value in layer.values.items() if not PARAMETERS[field].for_assignment}
    return write.layer(LayerKind.EDIT, name, values=values, links=layer.links, tasks=layer.tasks)
