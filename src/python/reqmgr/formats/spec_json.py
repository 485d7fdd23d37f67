"""The spec as agents pull it. `spec_schema` describes the same shape."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from reqmgr.formats.splitting import lfn_counter
from reqmgr.model.job import job_needs
from reqmgr.model.spec import Output, Spec, Step, Task

SPEC_FORMAT = 1


def spec_json(spec: Spec) -> dict[str, Any]:
    return {
        "format": SPEC_FORMAT,
        "name": spec.name,
        "request_type": spec.request_type,
        "status": spec.status,
        "revision": spec.revision,
        "generation": spec.generation,
        "priority": spec.value("RequestPriority"),
        "team": spec.value("Team"),
        "campaign": spec.value("Campaign"),
        "sites": {
            "whitelist": spec.value("SiteWhitelist", []),
            "blacklist": spec.value("SiteBlacklist"),
            "trust_input": spec.value("TrustSitelists"),
            "trust_pileup": spec.value("TrustPUSitelists"),
        },
        "soft_timeout_s": spec.soft_timeout_s,
        "hard_timeout_s": spec.hard_timeout_s,
        "recovery": spec.recovery and asdict(spec.recovery),
        "output_datasets": spec.output_datasets,
        "lumi_masks": {task.link: task.lumi_mask for task in spec.tasks.values() if task.lumi_mask},
        "tasks": [_task(spec, task) for task in spec.tasks.values()],
    }


def job_rows(spec: Spec) -> Iterator[dict[str, Any]]:
    """What one job will ask for, of each task whose resources are set."""
    priority = spec.value("RequestPriority")
    return ({"task": t.name, **_fields(job_needs(t, priority))} for t in spec.tasks.values() if t.memory_mb)


def _task(spec: Spec, task: Task) -> dict[str, Any]:
    return {
        "name": task.name,
        "path": task.path,
        "type": task.type.value,
        "parent": task.parent,
        "children": list(task.children),
        "prep_id": task.prep_id,
        "input": {
            "dataset": task.dataset and _fields(task.dataset),
            "generation": task.generation and _fields(task.generation),
            "step": task.input_step,
            "module": task.input_module,
            # Masks can be long and many tasks share one, so each stands once, in `lumi_masks`.
            "lumi_mask": task.link if task.lumi_mask else None,
        },
        "splitting": {"algorithm": task.algorithm, **task.splitting, **lfn_counter(spec, task)},
        "memory_mb": task.memory_mb,
        "memory_limit_mb": task.memory_limit_mb,
        "cores": task.cores,
        "time_per_event_s": task.time_per_event_s,
        "size_per_event_kb": task.size_per_event_kb,
        "extra_requirements": task.extra_requirements,
        "job": _fields(job_needs(task, spec.value("RequestPriority"))),
        "steps": [_step(step) for step in task.steps],
    }


def _step(step: Step) -> dict[str, Any]:
    return {**_fields(step), "outputs": [_output(output) for output in step.outputs]}


def _output(output: Output) -> dict[str, Any]:
    return {
        "module": output.module,
        "dataset": output.dataset,
        "lfn_base": output.lfn_base,
        "merged_lfn_base": output.merged_lfn_base,
        "is_merged": output.is_merged,
    }


def _fields(instance: Any) -> dict[str, Any]:
    values = ((name, getattr(instance, name)) for name in instance.__slots__)
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values}
