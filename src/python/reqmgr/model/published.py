"""This module declares the spec as agents pull it, once.

The compiler fills these types, the server encodes them, and the client and the agent decode into them. The published
JSON Schema and the field names in a write's `changes` are read from the same declarations.

A field that is added later needs the default None, False or (), so that specs from an earlier release still decode. It
is left out of the JSON while it has that default, so the specs of requests that do not use it stay as they were.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Final, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

from reqmgr.model.status import STATUSES

SPEC_FORMAT: Final = 1

Whole = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(gt=0)]
GpuUse = Literal["forbidden", "optional", "required"]
# The keys are run numbers, and each range is [first lumi, last lumi].
LumiMask = dict[str, list[list[int]]]

_DEPENDS_ON_FILES = Meta(description="It is null where it depends on how many events the input files hold.")


@dataclass(frozen=True)
class ShownAs:
    """This gives a field the name that it has in changes and comparisons, which is that of its parameter."""

    name: str


class TaskType(StrEnum):
    """These are the kinds of task, by WMCore's names."""

    PRODUCTION = "Production"
    PROCESSING = "Processing"
    SKIM = "Skim"
    MERGE = "Merge"
    HARVESTING = "Harvesting"
    CLEANUP = "Cleanup"
    LOG_COLLECT = "LogCollect"


class Output(Struct, frozen=True, kw_only=True):
    """This says what one output module of a step writes."""

    module: str
    dataset: str
    lfn_base: Annotated[str, Meta(description="The step writes its files here.")]
    merged_lfn_base: str
    is_merged: Annotated[bool, Meta(description="Its files go into the dataset, not only to a later task or step.")]

    @property
    def primary(self) -> str:
        """Return the name of the primary dataset."""
        return self.dataset.split("/")[1]

    @property
    def processed(self) -> str:
        """Return the name of the processed dataset."""
        return self.dataset.split("/")[2]

    @property
    def tier(self) -> str:
        """Return the data tier."""
        return self.dataset.split("/")[3]


class GpuRequirements(TypedDict):
    """This is the GPU that a step needs, with the keys of GPUParams."""

    GPUMemoryMB: int
    CUDARuntime: str
    CUDACapabilities: list[str]
    GPUName: NotRequired[str]
    CUDADriverVersion: NotRequired[str]
    CUDARuntimeVersion: NotRequired[str]


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A step is one run of the experiment's software. The agent adds the stage-out and the archiving of logs."""

    name: str
    link: str
    cores: Annotated[Count, ShownAs("Multicore")]
    event_streams: Annotated[Whole, ShownAs("EventStreams")]
    gpu: Annotated[GpuUse, ShownAs("RequiresGPU")]
    gpu_requirements: Annotated[GpuRequirements | None, ShownAs("GPUParams")]
    release: Annotated[str, ShownAs("CMSSWVersion")]
    architectures: Annotated[tuple[str, ...], ShownAs("ScramArch")]
    global_tag: Annotated[str | None, ShownAs("GlobalTag")]
    config_id: Annotated[str | None, ShownAs("ConfigCacheID")]
    mc_pileup: Annotated[str | None, ShownAs("MCPileup")]
    data_pileup: Annotated[str | None, ShownAs("DataPileup")]
    keeps_output: bool
    input_step: str | None
    input_module: str | None
    outputs: tuple[Output, ...]


class DatasetInput(Struct, frozen=True, kw_only=True):
    """This is the dataset that the first task reads, and the runs and blocks that it is limited to."""

    name: Annotated[str, ShownAs("InputDataset")]
    run_whitelist: Annotated[tuple[Count, ...], ShownAs("RunWhitelist")]
    run_blacklist: Annotated[tuple[Count, ...], ShownAs("RunBlacklist")]
    block_whitelist: Annotated[tuple[str, ...], ShownAs("BlockWhitelist")]
    block_blacklist: Annotated[tuple[str, ...], ShownAs("BlockBlacklist")]


class Generation(Struct, frozen=True, kw_only=True):
    """These are the events that a task with no input generates."""

    total_events: Annotated[Count, ShownAs("TotalEvents")]
    first_event: Count
    first_lumi: Count


class TaskInput(Struct, frozen=True, kw_only=True):
    """This says where a task's events come from: a dataset, a generator, or an output of its parent task."""

    dataset: DatasetInput | None
    generation: Generation | None
    step: Annotated[str | None, Meta(description="The task reads this step of its parent task.")]
    module: str | None
    lumi_mask: Annotated[str | None, Meta(description="It is a key of lumi_masks.")]


class SplittingParameters(TypedDict, total=False):
    """These are the parameters of all splitting algorithms, spelled as in WMCore."""

    events_per_job: int
    events_per_lumi: int
    lumis_per_job: int
    files_per_job: int
    two_files_per_job: int
    job_time_limit: int
    halt_job_on_file_boundaries: bool
    include_parents: bool
    deterministicPileup: bool
    lheInputFiles: bool
    min_merge_size: int
    max_merge_size: int
    max_merge_events: int
    max_wait_time: int
    initial_lfn_counter: int
    periodic_harvest_interval: int
    periodic_harvest_sibling: bool
    dqmHarvestUnit: str


class Splitting(SplittingParameters):
    """This says how a task's input is split into jobs. Each algorithm has only its own keys, spelled as in WMCore."""

    algorithm: str


class JobNeeds(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """This says what one job asks of the batch system."""

    memory_mb: Count
    cores: Count
    gpus: Whole
    events: Annotated[Count | None, _DEPENDS_ON_FILES]
    wall_time_minutes: Annotated[Count | None, _DEPENDS_ON_FILES]
    disk_kb: Annotated[Count | None, _DEPENDS_ON_FILES]
    priority: Whole


class TaskFields(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """These are the fields of a compiled task that are published just as they are."""

    name: str
    path: str
    type: TaskType
    parent: str | None
    children: tuple[str, ...]
    memory_mb: Annotated[Amount | None, ShownAs("Memory")]
    memory_limit_mb: Annotated[Amount, ShownAs("MemoryLimit"), Meta(description="The watchdog kills a job above it.")]
    time_per_event_s: Annotated[Amount | None, ShownAs("TimePerEvent")]
    size_per_event_kb: Annotated[Amount | None, ShownAs("SizePerEvent")]
    prep_id: Annotated[str | None, ShownAs("PrepID")]
    extra_requirements: Annotated[str, ShownAs("JobExtraMatchRequirements")]
    steps: Annotated[tuple[Step, ...], Meta(description="A cleanup task has none.")]
    retry_memory_mb: Annotated[
        tuple[Count, ...],
        ShownAs("RetryMemory"),
        Meta(description="A job that is killed for memory is run again at the next of these sizes."),
    ] = ()


class PublishedTask(TaskFields, frozen=True, kw_only=True):
    """This is one task, with what one of its jobs will ask for."""

    input: TaskInput
    splitting: Splitting
    cores: Count
    job: JobNeeds


class Sites(Struct, frozen=True, kw_only=True):
    """These are the sites at which a request's jobs may run."""

    whitelist: tuple[str, ...]
    blacklist: tuple[str, ...]
    trust_input: bool
    trust_pileup: bool


class Recovery(Struct, frozen=True, kw_only=True):
    """This says where a resubmission's failed work is listed."""

    parent: str
    task_path: Annotated[str, Meta(description="It is the path of the failed task in the parent.")]
    collection: str
    server: str
    database: str
    depth: Annotated[Count, Meta(description="It is 1 for a resubmission of an original request.")]


class SpecFields(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """These are the fields of a compiled request that are published just as they are."""

    name: str
    request_type: Annotated[str, Meta(description="It is the original request's type, so never Resubmission.")]
    status: Annotated[str, Meta(extra_json_schema={"enum": list(STATUSES)})]
    revision: Annotated[Count, Meta(description="It rises with every write.")]
    generation: Annotated[Count, Meta(description="It rises with every write that sets a value.")]
    soft_timeout_s: Count
    hard_timeout_s: Count
    recovery: Recovery | None


class PublishedSpec(SpecFields, frozen=True, kw_only=True):
    """This is a compiled request. Later releases may add properties without raising `format`."""

    format: Literal[1]
    priority: Whole
    team: str | None
    campaign: str
    sites: Sites
    output_datasets: tuple[str, ...]
    lumi_masks: Annotated[dict[str, LumiMask], Meta(description="Tasks share masks, so each mask stands here once.")]
    tasks: Annotated[tuple[PublishedTask, ...], Meta(min_length=1, description="Parents come before their children.")]
    dbs_url: Annotated[str | None, Meta(description="It names the DBS of the input, unless that is CMS's own.")] = None
