"""This module warns of jobs that no node is likely to match, or that may start on a node where they cannot run."""

from collections.abc import Iterable, Iterator

from reqmgr.model import names
from reqmgr.model.job import capabilities_in_common, processors_in_common
from reqmgr.model.parameters import SITE_LISTS
from reqmgr.model.problems import Problem
from reqmgr.model.published import GpuRequirements, Step
from reqmgr.model.setting import value_of
from reqmgr.model.spec import WORKERS, Spec, Task

# Grid sites offer about 2000 MB a core, mostly in slots of 8 or 16 cores. These bounds are far beyond that.
_MOST_CORES = 128
_MOST_MEMORY_MB = 512_000
_MOST_MEMORY_OF_A_SMALL_JOB_MB = 64_000
_MOST_MEMORY_PER_CORE_MB = 8000
_LEAST_MEMORY_MB = 100
_MOST_GPU_MEMORY_MB = 200_000
_HIGHEST_CUDA_CAPABILITY = 20
_NEVER_STARTS = "which hardly any node has, so it may never start"
# WMCore's agents know these processors and operating systems. Each system is given with its major version of RHEL.
_PROCESSORS = ("amd64", "aarch64", "ppc64le")
_SYSTEMS = {"slc5": 6, "slc6": 6, "slc7": 7, "el8": 8, "cc8": 8, "cs8": 8, "alma8": 8, "el9": 9, "cs9": 9}


def node_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings about what the jobs of every task need of a node and a site."""
    yield from _unknown_architectures(spec)
    yield from _storage_among_sites(spec)
    for task in spec.tasks.values():
        if "Memory" in task.settings:
            yield from _memory_warnings(task)
        if task.type not in WORKERS:
            continue
        for step in task.steps:
            yield from _core_warnings(step)
            if step.gpu_requirements:
                yield from _gpu_warnings(step, step.gpu_requirements)
        if len(task.steps) > 1:
            yield from _conflicting_architectures(task.steps)
            yield from _conflicting_gpus(task)
    yield from _gpu_never_asked_for(spec)


def _storage_among_sites(spec: Spec) -> Iterator[Problem]:
    for field in SITE_LISTS:
        listed = spec.value(field, ())
        for name in listed:
            site = names.site_beside(name)
            if site != name and site not in listed:
                yield Problem(field, "inconsistent", f"{name} is storage, and runs no jobs; the site is {site}")


def _memory_warnings(task: Task) -> Iterator[Problem]:
    memory = task.settings["Memory"]
    if memory.value < _LEAST_MEMORY_MB:
        message = f"it is in MB, so a job of {task.name} is killed above {memory.value:g} MB"
        yield Problem(memory.sent_as, "wrong-unit", message)
    most_mb = max(_MOST_MEMORY_OF_A_SMALL_JOB_MB, min(_MOST_MEMORY_MB, _MOST_MEMORY_PER_CORE_MB * task.cores))
    for field, size_mb in (("Memory", memory.value), ("RetryMemory", max(task.retry_memory_mb, default=0))):
        if size_mb > most_mb:
            message = f"a job of {task.name} asks for {size_mb:.0f} MB at Multicore {task.cores}, {_NEVER_STARTS}"
            yield Problem(task.settings[field].sent_as, "no-such-node", message)


def _core_warnings(step: Step) -> Iterator[Problem]:
    if step.cores > _MOST_CORES:
        yield Problem("Multicore", "no-such-node", f"{step.link} asks for {step.cores} cores, {_NEVER_STARTS}")
    if step.event_streams > step.cores and step.gpu == "forbidden":  # A stream that waits for a GPU needs no core.
        message = (
            f"{step.link} has {step.event_streams} streams at Multicore {step.cores}, and the rest only take memory"
        )
        yield Problem("EventStreams", "inconsistent", message)


def _unknown_architectures(spec: Spec) -> Iterator[Problem]:
    for link in spec.links.values():
        architectures = link.settings["ScramArch"]
        for name in architectures.value:
            system, processor, _ = name.split("_")
            if processor not in _PROCESSORS:
                message = f"WMCore's agents submit no job for {name}: they know {', '.join(_PROCESSORS)}"
                yield Problem(architectures.sent_as, "no-such-node", message)
            elif system not in _SYSTEMS:
                message = f"WMCore's agents find no node for {name}: they know {', '.join(_SYSTEMS)}"
                yield Problem(architectures.sent_as, "no-such-node", message)


def _conflicting_architectures(steps: tuple[Step, ...]) -> Iterator[Problem]:
    """Warn where a node that suits the first step of a job may not suit the others."""
    first = steps[0]
    systems = set.intersection(*(_systems_of(step.architectures) for step in steps))
    processors = processors_in_common(steps)
    if not processors:
        return  # That is among the impossibilities.
    if not systems:
        message = "the steps run in one job, and their architectures have no operating system in common"
        yield Problem("ScramArch", "no-such-node", message)
    elif systems != _systems_of(first.architectures) or processors != processors_in_common((first,)):
        message = (
            f"WMCore's agents ask for any architecture of {first.link}, and a later step cannot run on them all; "
            f"give {first.link} only those that suit every step"
        )
        yield Problem("ScramArch", "first-step-only", message)


def _systems_of(architectures: Iterable[str]) -> set[int | str]:
    systems = (name.partition("_")[0] for name in architectures)
    return {_SYSTEMS.get(system, system) for system in systems}


def _gpu_warnings(step: Step, needs: GpuRequirements) -> Iterator[Problem]:
    for capability in needs["CUDACapabilities"]:
        if capability.count(".") > 1:
            message = f"WMCore's agents read a CUDA capability as a number, and submit no job with {capability}"
            yield Problem("GPUParams", "refused-later", message)
    if step.gpu != "required":
        return
    memory_mb = needs["GPUMemoryMB"]
    if memory_mb > _MOST_GPU_MEMORY_MB:
        yield Problem("GPUParams", "no-such-node", f"{step.link} asks for a GPU of {memory_mb} MB, {_NEVER_STARTS}")
    elif memory_mb < _LEAST_MEMORY_MB:
        yield Problem("GPUParams", "wrong-unit", f"GPUMemoryMB is in MB, so {step.link} may get a GPU of any size")
    capability_needed = capabilities_in_common([needs]).lowest
    if capability_needed > _HIGHEST_CUDA_CAPABILITY:
        message = f"{step.link} asks for the CUDA capability {capability_needed}, {_NEVER_STARTS}"
        yield Problem("GPUParams", "no-such-node", message)


def _gpu_never_asked_for(spec: Spec) -> Iterator[Problem]:
    links = spec.links.values()
    described = [link for link in links if value_of(link.settings, "GPUParams", "null") != "null"]
    if described and not any(link.settings["RequiresGPU"].was_set for link in links):
        message = "no job gets a GPU unless RequiresGPU is required or optional"
        yield Problem(described[0].settings["GPUParams"].sent_as, "inconsistent", message)


def _conflicting_gpus(task: Task) -> Iterator[Problem]:
    """Warn where the steps of one job need different GPUs."""
    described = {step.link: step.gpu_requirements for step in task.steps if step.gpu_requirements}
    if len(described) < 2:
        return
    required = [described[step.link] for step in task.steps if step.gpu == "required" and step.link in described]
    if key := _need_that_no_gpu_meets(required):
        yield Problem("GPUParams", "no-such-node", f"the steps run in one job, and no GPU has the {key} of them all")
        return
    first_name, first = next(iter(described.items()))
    for step in task.steps:
        needs = step.gpu_requirements
        if needs is None or step.gpu == "forbidden":
            continue
        suits_it_too = (
            needs["GPUMemoryMB"] <= first["GPUMemoryMB"]
            and _version(needs["CUDARuntime"]) <= _version(first["CUDARuntime"])
            and capabilities_in_common([first, needs]) == capabilities_in_common([first])
        )
        if not suits_it_too:
            message = (
                f"WMCore's agents ask for the GPU of {first_name}, the first step that describes one, and "
                f"{step.link} needs more; give {first_name} the needs of every step"
            )
            yield Problem("GPUParams", "first-step-only", message)


def _need_that_no_gpu_meets(required: list[GpuRequirements]) -> str | None:
    """Return the key of GPUParams in which these needs rule each other out, if there is one."""
    if not required:
        return None
    common = capabilities_in_common(required)
    if common.lowest > common.highest:
        return "CUDACapabilities"
    if len({needs["GPUName"] for needs in required if "GPUName" in needs}) > 1:
        return "GPUName"
    return None


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]
