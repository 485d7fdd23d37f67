"""compile(record): the one way from what was said to what the jobs get."""

from reqmgr.compiler.builders import build_shape
from reqmgr.compiler.outputs import link_outputs, with_physics_group
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.shape import CreationArguments
from reqmgr.compiler.tasks import TaskMaker
from reqmgr.model.published import Recovery
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.setting import Setting
from reqmgr.model.spec import Link, Spec

_CHANGES = (LayerKind.CAMPAIGN, LayerKind.ASSIGNMENT, LayerKind.EDIT, LayerKind.SPLITTING)


def compile_record(record: Record) -> Spec:
    return spec_of(record, fold(record))


def start(record: Record) -> Resolver:
    """The record's tasks, before any layer has given them values."""
    founding = CreationArguments.of((*record.inherited, *record.layers))
    return Resolver(build_shape(record.request_type, founding, record.configs), founding)


def fold(record: Record, earlier: Resolver | None = None) -> Resolver:
    """`earlier` is the fold of this record's first layers, if that is at hand. It only saves doing those again."""
    resolver = earlier.copy() if earlier else start(record)
    layers = [layer for layer in (*record.inherited, *record.layers) if layer.kind is not LayerKind.STATISTICS]
    for layer in layers[resolver.applied :]:
        resolver.apply(layer)
    return resolver


def spec_of(record: Record, resolver: Resolver) -> Spec:
    shape, request = resolver.shape, dict(resolver.request)
    request["MergedLFNBase"] = with_physics_group(record.request_type, request)
    request.setdefault("Campaign", _default_campaign(resolver.founding))
    links = {
        name: Link(
            link.key,
            name,
            link.input_link,
            link.input_module,
            link_outputs(resolver, link),
            resolver.sized(name),
            link.modules,
        )
        for name, link in shape.links.items()
    }
    soft_timeout = request["SoftTimeout"]
    if not resolver.assigned and soft_timeout.replaced is None:
        soft_timeout = request["UnassignedSoftTimeout"]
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
        tasks=TaskMaker(resolver, links).tree(record.name),
        links=links,
        settings=request,
    )


def _default_campaign(founding: CreationArguments) -> Setting:
    """The era at creation. A new one at assignment does not move the request to another campaign."""
    era = founding.values["AcquisitionEra"]
    return Setting(next(iter(era.values())) if isinstance(era, dict) else era, formula="AcquisitionEra at creation")


def _recovery(resolver: Resolver) -> Recovery | None:
    if not resolver.cuts:
        return None
    request = resolver.request
    parent = request["OriginalRequestName"].value
    return Recovery(
        parent=parent,
        task_path=request["InitialTaskPath"].value,
        collection=request["CollectionName"].value if "CollectionName" in request else parent,
        server=request["ACDCServer"].value,
        database=request["ACDCDatabase"].value,
        depth=len(resolver.cuts),
    )
