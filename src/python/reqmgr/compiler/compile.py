"""This module compiles a record into its spec. This is the only way from what callers sent to what the jobs get."""

from collections.abc import Collection
from typing import NamedTuple

from reqmgr.compiler.builders import build_shape
from reqmgr.compiler.outputs import link_outputs, merged_lfn_base
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.shape import CreationArguments, LinkShape
from reqmgr.compiler.tasks import TaskMaker
from reqmgr.model.published import Recovery
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.setting import Setting, value_of
from reqmgr.model.spec import Link, Spec, TaskType

# A layer of one of these kinds raises the spec's generation if it sets a value.
_CHANGES = (LayerKind.CAMPAIGN, LayerKind.ASSIGNMENT, LayerKind.EDIT, LayerKind.SPLITTING, LayerKind.UNDO)


class Snapshots(NamedTuple):
    """These are the values in force just before a layer was applied, and just after."""

    before: Resolver
    after: Resolver


def compile_record(record: Record) -> Spec:
    """Return the spec of a record."""
    return spec_of(record, fold(record))


def new_resolver(record: Record) -> Resolver:
    """Return a resolver that has the record's tasks, and to which no layer has been applied yet."""
    creation = CreationArguments.of((*record.inherited, *record.layers))
    return Resolver(build_shape(record.type, creation, record.configs), creation)


def fold(record: Record, earlier: Resolver | None = None) -> Resolver:
    """Return a resolver with all the record's layers applied.

    `earlier` is one to which the first of those layers have been applied. It saves applying them again.
    """
    layers = (*record.inherited, *record.layers)
    pending = layers[earlier.layers_applied :] if earlier else layers
    if any(layer.undoes for layer in pending):
        resolver, _ = fold_with_snapshots(record)
        return resolver
    resolver = earlier.copy() if earlier else new_resolver(record)
    for layer in pending:
        resolver.apply(layer)
    return resolver


def fold_with_snapshots(record: Record, layer_ids: Collection[str] = ()) -> tuple[Resolver, dict[str, Snapshots]]:
    """Apply all the record's layers from the start, and return the result with snapshots by the id of a layer.

    Snapshots are taken around the layers in `layer_ids`, and around those that an undo needs to look back at.
    """
    layers = (*record.inherited, *record.layers)
    watched = set(layer_ids).union(*(layer.undoes for layer in layers))
    resolver = new_resolver(record)
    snapshots: dict[str, Snapshots] = {}
    for layer in layers:
        before = resolver.copy() if layer.id in watched else None
        if layer.undoes:
            resolver.undo(layer, snapshots[layer.undoes[0]].before, snapshots[layer.undoes[-1]].after)
        else:
            resolver.apply(layer)
        if before:
            snapshots[layer.id] = Snapshots(before, resolver.copy())
    return resolver, snapshots


def spec_of(record: Record, resolver: Resolver) -> Spec:
    """Return the spec of a record, given the result of `fold`."""
    request = dict(resolver.request)
    request["MergedLFNBase"] = merged_lfn_base(record.type, request)
    request.setdefault("Campaign", _default_campaign(resolver.creation))
    links = {name: _link(resolver, link) for name, link in resolver.shape.links.items()}
    soft_timeout = request["SoftTimeout"]
    if soft_timeout.is_default and not resolver.assigned:
        soft_timeout = request["UnassignedSoftTimeout"]
    tasks = TaskMaker(resolver, links).tree(record.name)
    return Spec(
        name=record.name,
        request_type=record.request_type,
        status=record.status,
        revision=record.revision,
        generation=1 + sum(layer.sets_values and layer.kind in _CHANGES for layer in record.layers),
        assigned=resolver.assigned,
        soft_timeout_s=soft_timeout.value,
        hard_timeout_s=soft_timeout.value + request["GracePeriod"].value,
        recovery=_recovery(resolver),
        tasks=tasks,
        top=tasks[resolver.top],
        output_datasets=[task.outputs[0].dataset for task in tasks.values() if task.type is TaskType.MERGE],
        links=links,
        settings=request,
    )


def _link(resolver: Resolver, link: LinkShape) -> Link:
    return Link(
        key=link.key,
        name=link.name,
        input_link=link.input_link,
        input_module=link.input_module,
        outputs=link_outputs(resolver, link),
        settings=resolver.link_values(link.name),
        modules=link.modules,
    )


def _default_campaign(creation: CreationArguments) -> Setting:
    """Return the era at creation. A new era at assignment does not move the request to another campaign."""
    era = creation.values["AcquisitionEra"]
    if isinstance(era, dict):
        era = next(iter(era.values()))
    return Setting(era, formula="AcquisitionEra at creation")


def _recovery(resolver: Resolver) -> Recovery | None:
    if not resolver.resubmission_depth:
        return None
    request = resolver.request
    parent = request["OriginalRequestName"].value
    return Recovery(
        parent=parent,
        task_path=request["InitialTaskPath"].value,
        collection=value_of(request, "CollectionName", parent),
        server=request["ACDCServer"].value,
        database=request["ACDCDatabase"].value,
        depth=resolver.resubmission_depth,
    )
