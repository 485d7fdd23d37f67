"""The names of output datasets, and where their files go."""

from msgspec.structs import replace

from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.shape import MERGED, LinkShape
from reqmgr.model.parameter import STORE_RESULTS, TASK_CHAIN
from reqmgr.model.parameters import NAME_PARTS
from reqmgr.model.published import Output
from reqmgr.model.record import LayerKind
from reqmgr.model.setting import Setting, Settings


def with_physics_group(request_type: str, request: Settings) -> Setting:
    """MergedLFNBase, which in a StoreResults ends in its group, once."""
    base = request["MergedLFNBase"]
    if request_type != STORE_RESULTS or base.value.count("/") > 2:
        return base
    if base.value != "/store/results" and base.layer and base.layer.kind is not LayerKind.CREATION:
        return base
    group = request["PhysicsGroup"]
    inputs = (("MergedLFNBase", base), ("PhysicsGroup", group))
    return Setting(f"{base.value}/{group.value.lower()}", base.layer, base.path, None, "base/group", inputs)


def link_outputs(resolver: Resolver, link: LinkShape) -> tuple[Output, ...]:
    """What the link's own step writes, before merging."""
    slot, request = resolver.slots[link.name], resolver.request
    # A part is missing only where a map left this link out, which the checks then refuse.
    era, string, version = (slot[part].value if part in slot else "" for part in NAME_PARTS)
    run = f"{request['RunNumber'].value:09d}"
    run_folders = f"/{run[:3]}/{run[3:6]}/{run[6:]}" if request["RunNumber"].value else ""
    merged_base = with_physics_group(resolver.shape.request_type, request).value
    outputs = []
    for module in link.modules:
        processing = f"{module.filter_name}-" * bool(module.filter_name) + f"{string}-v{version}"
        folder = f"/{era}/{link.primary}/{module.tier}/{processing}{run_folders}"
        unmerged, merged = request["UnmergedLFNBase"].value + folder, merged_base + folder
        processed, is_merged = f"{era}-{processing}", module.name in link.merged
        outputs.append(
            Output(
                module=module.name,
                dataset=f"/{link.primary}/{processed}/{module.tier}",
                lfn_base=unmerged,
                merged_lfn_base=merged,
                is_merged=is_merged,
            )
        )
    return tuple(outputs)


def as_a_worker_writes(resolver: Resolver, outputs: tuple[Output, ...]) -> tuple[Output, ...]:
    """As in ReqMgr2, a TaskChain task with any unmerged output names no merged area until it is assigned."""
    if resolver.assigned or resolver.shape.request_type != TASK_CHAIN or all(output.is_merged for output in outputs):
        return outputs
    return tuple(replace(output, merged_lfn_base=output.lfn_base) for output in outputs)


def as_a_merge_writes(source: Output) -> Output:
    base = source.merged_lfn_base
    return replace(source, module=MERGED, lfn_base=base, is_merged=True)
