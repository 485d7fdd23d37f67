"""Warns of jobs that are too long or too large, or that no node is likely to match."""

from collections.abc import Iterator

from reqmgr.compiler.job_size import filter_efficiency
from reqmgr.model.job import LARGEST_DISK_GB, LONGEST_JOB_HOURS, capabilities_in_common
from reqmgr.model.problems import Problem
from reqmgr.model.spec import WORKERS, Spec, Task

_FEWEST_EVENTS_IN_A_LUMI = 20  # Below this, the bookkeeping for each lumi outweighs its events.
# Grid sites offer about 2000 MB a core, mostly in slots of 8 or 16 cores. These bounds are far beyond that.
_MOST_CORES = 128
_MOST_MEMORY_MB = 512_000
_MOST_MEMORY_OF_A_SMALL_JOB_MB = 64_000
_MOST_MEMORY_PER_CORE_MB = 8000
_LEAST_MEMORY_MB = 100
_MOST_GPU_MEMORY_MB = 200_000
_NEVER_STARTS = "which hardly any node has, so it may never start"


def job_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings about the jobs of every task."""
    for task in spec.tasks.values():
        if "Memory" in task.settings:
            yield from _memory_warnings(task)
            yield from _badly_sized_jobs(spec, task)
        if "Multicore" in task.settings or "GPUParams" in task.settings:
            yield from _hardware_warnings(task)
        if task.retry_memory_mb and task.retry_memory_mb[-1] <= task.memory_limit_mb:
            message = f"no size is above the {task.memory_limit_mb:g} MB of {task.name}, so no retry would get more"
            yield Problem(task.settings["RetryMemory"].sent_as, "no-effect", message)
    if spec.top.generation:
        yield from _badly_sized_lumis(spec)


def _longest_job_s(spec: Spec) -> int:
    return min(spec.soft_timeout_s, LONGEST_JOB_HOURS * 3600)


def _limit_in_words(spec: Spec) -> str:
    if spec.soft_timeout_s < LONGEST_JOB_HOURS * 3600:
        return f"the SoftTimeout of {spec.soft_timeout_s / 3600:.3g} hours"
    return str(LONGEST_JOB_HOURS)


def _badly_sized_jobs(spec: Spec, task: Task) -> Iterator[Problem]:
    events = task.splitting.get("events_per_job")
    if not events:
        return  # The input files decide how large a job is.
    seconds = events * (task.time_per_event_s or 0)
    if seconds > _longest_job_s(spec):
        is_cut_short = spec.settings["SoftTimeout"].was_set and seconds <= LONGEST_JOB_HOURS * 3600
        message = f"a job of {task.name} would take {seconds / 3600:.1f} hours, above {_limit_in_words(spec)}"
        yield Problem("SoftTimeout" if is_cut_short else "TimePerEvent", "long-job", f"{message}; split it finer")
    gigabytes = events * (task.size_per_event_kb or 0) / 1e6
    if gigabytes > LARGEST_DISK_GB:
        message = f"a job of {task.name} would write {gigabytes:.1f} GB, above {LARGEST_DISK_GB}; split it finer"
        yield Problem("SizePerEvent", "large-job", message)


def _badly_sized_lumis(spec: Spec) -> Iterator[Problem]:
    """Warn of a generator's lumis. No later task can cut one in two, unless it is split by events."""
    generator = spec.top
    kept = generator.splitting["events_per_lumi"] * filter_efficiency(generator.settings)
    if kept < _FEWEST_EVENTS_IN_A_LUMI:
        message = f"a lumi of {generator.name} would keep {kept:g} events, under {_FEWEST_EVENTS_IN_A_LUMI}"
        yield Problem("EventsPerLumi", "small-lumi", f"{message}; raise EventsPerLumi")
    for task in spec.tasks.values():
        if task is generator or task.type not in WORKERS or task.algorithm == "EventBased":
            continue
        lumis = task.splitting.get("lumis_per_job", 1)
        seconds = lumis * kept * (task.time_per_event_s or 0)
        if seconds > _longest_job_s(spec):
            work = "one lumi" if lumis == 1 else f"a job of {lumis} lumis"
            message = (
                f"a lumi of {generator.name} has {kept:.0f} events, so {work} would take {task.name} "
                f"{seconds / 3600:.1f} hours, above {_limit_in_words(spec)}; lower EventsPerLumi"
            )
            yield Problem("EventsPerLumi", "long-job", message)


def _memory_warnings(task: Task) -> Iterator[Problem]:
    memory = task.settings["Memory"]
    if memory.value < _LEAST_MEMORY_MB:
        message = f"it is in MB, so a job of {task.name} is killed above {memory.value:g} MB"
        yield Problem(memory.sent_as, "small-memory", message)
    elif memory.value > _MOST_MEMORY_OF_A_SMALL_JOB_MB and memory.value > _memory_of_its_cores_mb(task):
        message = f"a job of {task.name} asks for {memory.value:.0f} MB at Multicore {task.cores}, {_NEVER_STARTS}"
        yield Problem(memory.sent_as, "no-such-node", message)


def _memory_of_its_cores_mb(task: Task) -> int:
    return min(_MOST_MEMORY_MB, _MOST_MEMORY_PER_CORE_MB * task.cores)


def _hardware_warnings(task: Task) -> Iterator[Problem]:
    for step in task.steps:
        if step.cores > _MOST_CORES:
            yield Problem("Multicore", "no-such-node", f"{step.link} asks for {step.cores} cores, {_NEVER_STARTS}")
        if step.gpu_requirements is None:
            continue
        memory_mb = step.gpu_requirements["GPUMemoryMB"]
        if step.gpu == "required" and memory_mb > _MOST_GPU_MEMORY_MB:
            yield Problem("GPUParams", "no-such-node", f"{step.link} asks for a GPU of {memory_mb} MB, {_NEVER_STARTS}")
    if len(task.steps) > 1:
        yield from _conflicting_gpus(task)


def _conflicting_gpus(task: Task) -> Iterator[Problem]:
    """Warn where the steps of one job need different GPUs."""
    described = {step.link: step.gpu_requirements for step in task.steps if step.gpu_requirements}
    if len(described) < 2:
        return
    required = [described[step.link] for step in task.steps if step.gpu == "required" and step.link in described]
    if required:
        common = capabilities_in_common(required)
        if common.lowest > common.highest:
            message = "the steps run in one job, and no GPU has the CUDACapabilities of them all"
            yield Problem("GPUParams", "no-such-node", message)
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
            yield Problem("GPUParams", "first-gpu-only", message)


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]
