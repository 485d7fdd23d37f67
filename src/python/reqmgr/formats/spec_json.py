"""This module renders the spec as agents pull it. Its shape is declared in `model.published`."""

from collections.abc import Iterator
from typing import Any

import msgspec

from reqmgr.formats.splitting import lfn_counter
from reqmgr.model.job import job_needs
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.published import (
    SPEC_FORMAT,
    PublishedSpec,
    PublishedTask,
    Sites,
    SpecFields,
    Splitting,
    TaskFields,
    TaskInput,
)
from reqmgr.model.replies.generated import JobNeedsJson, SpecJson
from reqmgr.model.replies.writes import JobNeedsRow
from reqmgr.model.spec import Spec, Task


def publish(spec: Spec) -> PublishedSpec:
    """Return the part of a compiled request that agents get."""
    dbs_url = spec.value("DbsUrl")
    return PublishedSpec(
        **_shared_fields(spec, SpecFields),
        format=SPEC_FORMAT,
        priority=spec.value("RequestPriority"),
        team=spec.value("Team"),
        campaign=spec.value("Campaign"),
        dbs_url=None if dbs_url == PARAMETERS["DbsUrl"].default else dbs_url,
        sites=Sites(
            whitelist=tuple(spec.value("SiteWhitelist", ())),
            blacklist=tuple(spec.value("SiteBlacklist")),
            trust_input=spec.value("TrustSitelists"),
            trust_pileup=spec.value("TrustPUSitelists"),
        ),
        output_datasets=tuple(spec.output_datasets),
        lumi_masks={task.link: task.lumi_mask for task in spec.tasks.values() if task.lumi_mask},
        tasks=tuple(_publish_task(spec, task) for task in spec.tasks.values()),
    )


def spec_json(spec: Spec) -> SpecJson:
    """Return the published spec as plain dicts and lists, just as a client receives it."""
    received: SpecJson = msgspec.json.decode(msgspec.json.encode(publish(spec)))
    return received


def job_rows(spec: Spec) -> Iterator[JobNeedsRow]:
    """Yield what one job will ask for, for each task whose resources are set."""
    priority = spec.value("RequestPriority")
    for task in spec.tasks.values():
        if task.memory_mb:
            needs: JobNeedsJson = msgspec.to_builtins(job_needs(task, priority))
            yield {"task": task.name, **needs}


def _publish_task(spec: Spec, task: Task) -> PublishedTask:
    splitting: Splitting = {"algorithm": task.algorithm, **task.splitting, **lfn_counter(spec, task)}
    return PublishedTask(
        **_shared_fields(task, TaskFields),
        input=TaskInput(
            dataset=task.dataset,
            generation=task.generation,
            step=task.input_step,
            module=task.input_module,
            lumi_mask=task.link if task.lumi_mask else None,
        ),
        splitting=splitting,
        cores=task.cores,
        job=job_needs(task, spec.value("RequestPriority")),
    )


def _shared_fields(compiled: msgspec.Struct, base: type[msgspec.Struct]) -> dict[str, Any]:
    """Return the fields that a compiled object and its published form both inherit from one base."""
    return {name: getattr(compiled, name) for name in base.__struct_fields__}
