"""This module names the output datasets, and says where their files go."""

from msgspec.structs import replace

from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.shape import MERGED, LinkShape
from reqmgr.model.parameters import NAME_PARTS
from reqmgr.model.published import Output
from reqmgr.model.record import LayerKind, OutputModule
from reqmgr.model.request_types import RequestType
from reqmgr.model.setting import Setting, Settings, value_of

# This stands in a dataset's name for a part that a map has left out. The assignment then has to give that part.
_PART_NOT_GIVEN = "UNSET"


def merged_lfn_base(request_type: RequestType, request: Settings) -> Setting:
    """Return the MergedLFNBase in force. In a StoreResults, the physics group is its last folder."""
    base = request["MergedLFNBase"]
    has_last_folder = base.value.count("/") > 2
    if not request_type.only_merges or has_last_folder:
        return base
    # ReqMgr2 adds the group to what the creation gives, but takes any other base that comes later as it is.
    given_at_creation = base.layer is not None and base.layer.kind is LayerKind.CREATION
    if not given_at_creation and base.value != request_type.defaults["MergedLFNBase"]:
        return base
    group = request["PhysicsGroup"]
    inputs = (("MergedLFNBase", base), ("PhysicsGroup", group))
    with_group = f"{base.value}/{group.value.lower()}"
    return Setting(with_group, base.layer, base.path, formula="base/group", inputs=inputs, adjusted_from=base)


def link_outputs(resolver: Resolver, link: LinkShape) -> tuple[Output, ...]:
    """Return what the link's own step writes, before any merging."""
    request = resolver.request
    era, string, version = (value_of(resolver.task_values[link.name], part, _PART_NOT_GIVEN) for part in NAME_PARTS)
    run_folders = _run_folders(request["RunNumber"].value)
    unmerged_base = request["UnmergedLFNBase"].value
    merged_base = merged_lfn_base(resolver.shape.request_type, request).value
    processing = f"{string}-v{version}"
    outputs = []
    for module in link.modules:
        folder = output_folder(link.primary, module, era, processing) + run_folders
        output = Output(
            module=module.name,
            dataset=f"/{link.primary}/{era}-{_with_filter(module, processing)}/{module.tier}",
            lfn_base=unmerged_base + folder,
            merged_lfn_base=merged_base + folder,
            is_merged=module.name in link.merged,
        )
        outputs.append(output)
    return tuple(outputs)


def output_folder(primary: str, module: OutputModule, era: str, processing: str) -> str:
    """Return the folder of a module's files below an LFN base. `processing` is the string with its version."""
    return f"/{era}/{primary}/{module.tier}/{_with_filter(module, processing)}"


def as_a_worker_writes(resolver: Resolver, outputs: tuple[Output, ...]) -> tuple[Output, ...]:
    """Return a link's outputs as its worker has them.

    As in ReqMgr2, a TaskChain's task with any unmerged output names no merged area until the request is assigned.
    """
    all_merged = all(output.is_merged for output in outputs)
    if resolver.assigned or all_merged or not resolver.shape.request_type.task_per_link:
        return outputs
    return tuple(replace(output, merged_lfn_base=output.lfn_base) for output in outputs)


def as_a_merge_writes(source: Output) -> Output:
    """Return the output of the task that merges this one."""
    return replace(source, module=MERGED, lfn_base=source.merged_lfn_base, is_merged=True)


def _with_filter(module: OutputModule, processing: str) -> str:
    return f"{module.filter_name}-{processing}" if module.filter_name else processing


def _run_folders(run_number: int) -> str:
    if not run_number:
        return ""
    digits = f"{run_number:09d}"
    return f"/{digits[:3]}/{digits[3:6]}/{digits[6:]}"
