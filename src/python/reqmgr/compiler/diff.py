"""What differs between two specs, task by task."""

from collections.abc import Iterator
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import CONSTANTS, PARAMETERS
from reqmgr.model.spec import HOUSEKEEPING, Spec, Step, Task


class Change(NamedTuple):
    task: str | None  # None for the request as a whole.
    field: str
    before: Any
    after: Any


_RESOURCES = ("Memory", "Multicore", "TimePerEvent", "SizePerEvent", "events_per_job", "lumis_per_job", "files_per_job")
_REQUEST_WIDE = [
    name for name, p in PARAMETERS.items() if p.reach in (Reach.REQUEST, Reach.RECORD) and name not in CONSTANTS
]
_REQUEST_WIDE += ["Campaign"]

_sources_of_facts = attrgetter(
    *(f.name for f in fields(Task) if f.name not in ("path", "settings", "parent", "children"))
)


def changes(before: Spec | None, after: Spec) -> Iterator[Change]:
    """With nothing before, the resources that each task starts with."""
    if before is None:
        for task in after.tasks.values():
            facts = task_facts(task) if task.memory_mb else {}
            yield from (Change(task.name, name, None, facts[name]) for name in _RESOURCES if facts.get(name))
        return
    if before.status != after.status and before.name == after.name:
        yield Change(None, "RequestStatus", before.status, after.status)
    was, now = before.settings, after.settings
    for name in _REQUEST_WIDE:
        if was.get(name) is not now.get(name) and (old := before.value(name)) != (new := after.value(name)):
            yield Change(None, name, old, new)
    for task in after.tasks.values():
        earlier = before.tasks.get(task.name)
        if earlier is None or _sources_of_facts(earlier) != _sources_of_facts(task):
            old, new = task_facts(earlier) if earlier else {}, task_facts(task)
            yield from (
                Change(task.name, k, old.get(k), new.get(k)) for k in {**new, **old} if old.get(k) != new.get(k)
            )


def task_facts(task: Task) -> dict[str, Any]:
    """All that a task's jobs get, by the name that sets it. A StepChain's steps are told apart as `Name.Field`."""
    facts = {
        "Memory": task.memory_mb,
        "MemoryLimit": task.memory_limit_mb,
        "TimePerEvent": task.time_per_event_s,
        "SizePerEvent": task.size_per_event_kb,
        "Multicore": task.cores,
        "SplittingAlgo": task.algorithm,
        **task.splitting,
        "PrepID": task.prep_id if task.type not in HOUSEKEEPING else None,
        "JobExtraMatchRequirements": task.extra_requirements or None,
        "LumiList": task.lumi_mask or None if task.parent is None or task.name == task.link else None,
    }
    if task.dataset:
        facts["InputDataset"] = task.dataset.name
        facts["RunWhitelist"], facts["RunBlacklist"] = task.dataset.run_whitelist, task.dataset.run_blacklist
        facts["BlockWhitelist"], facts["BlockBlacklist"] = task.dataset.block_whitelist, task.dataset.block_blacklist
    if task.generation:
        facts["TotalEvents"] = task.generation.total_events
    for step in task.steps if task.type not in HOUSEKEEPING else ():
        prefix = f"{step.link}." if len(task.steps) > 1 else ""
        facts |= {prefix + name: value for name, value in _step_facts(step).items()}
    return facts


def _step_facts(step: Step) -> dict[str, Any]:
    return {
        "Multicore": step.cores,
        "EventStreams": step.event_streams,
        "RequiresGPU": step.gpu,
        "GPUParams": step.gpu_requirements,
        "CMSSWVersion": step.release,
        "ScramArch": step.architectures,
        "GlobalTag": step.global_tag,
        "ConfigCacheID": step.config_id,
        "MCPileup": step.mc_pileup,
        "DataPileup": step.data_pileup,
        "OutputDatasets": [output.dataset for output in step.outputs],
    }
