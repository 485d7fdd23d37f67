"""This module makes a job's description from the spec, and says what keeps a job from being started."""

import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from reqmgr.agent.inputs.files import InputFile
from reqmgr.agent.jobs.description import Description, JobInput, JobOutput, Needs
from reqmgr.agent.jobs.task_run import Job, TaskRun
from reqmgr.agent.settings import AgentSettings
from reqmgr.model.attempt import Work
from reqmgr.model.job import disk_kb, processors_in_common, wall_time_minutes
from reqmgr.model.lumis import lumi_count
from reqmgr.model.names import site_of
from reqmgr.model.published import PublishedSpec, PublishedTask, Sites
from reqmgr.model.sites import is_site_allowed


class Restrictions(NamedTuple):
    """These keep a request's jobs from starting for a while, everywhere or in some places. They fail no job."""

    is_held: bool = False
    held_sites: tuple[str, ...] = ()
    resting_nodes: tuple[str, ...] = ()


def describe(spec: PublishedSpec, task_run: TaskRun, job: Job, restrictions: Restrictions) -> Description:
    """Return the description of a job's next attempt."""
    task = task_run.task
    return Description(
        request=spec.name,
        task=task.name,
        type=task.type,
        job=job.id,
        attempt=job.attempts + 1,
        work=job.work,
        inputs=tuple(_job_input(task_run.files[lfn]) for lfn in job.work.files if lfn in task_run.files),
        outputs=tuple(_job_outputs(task)),
        needs=_needs(spec, task, job),
        steps=task.steps,
        splitting=task.splitting,
        time_per_event_s=task.time_per_event_s,
        resting_nodes=restrictions.resting_nodes,
        held_sites=restrictions.held_sites,
        is_held=restrictions.is_held,
    )


def describe_again(
    before: Description, spec: PublishedSpec, task_run: TaskRun, job: Job, restrictions: Restrictions
) -> Description:
    """Return a queued attempt's description under a newer spec. Its inputs and outputs stay as they were."""
    return replace(describe(spec, task_run, job, restrictions), inputs=before.inputs, outputs=before.outputs)


def why_task_cannot_run(spec: PublishedSpec, task: PublishedTask, settings: AgentSettings) -> str | None:
    """Return why this agent can run no job of a task, or None if it can."""
    own_sites = settings.reachable_sites
    if own_sites and not _filter_sites(own_sites, spec.sites):
        return f"the site lists rule out {', '.join(own_sites)}, where this agent runs jobs"
    if task.job.gpus and settings.counts_gpus and not settings.gpu_devices:
        return f"{task.name} requires a GPU, and the agent's `gpu_devices` lists none"
    processors = processors_in_common(task.steps)
    if not processors:
        return f"the ScramArch lists of the steps of {task.name} have no processor in common"
    if settings.processors and processors.isdisjoint(settings.processors):
        own = ", ".join(settings.processors)
        return (
            f"{task.name} needs the processor {' or '.join(sorted(processors))}, and the agent's `processors` are {own}"
        )
    return None


def are_all_sites_held(spec: PublishedSpec, settings: AgentSettings, held_sites: tuple[str, ...]) -> bool:
    """Return whether every site at which this agent could run the request's jobs is held."""
    sites = _filter_sites(settings.reachable_sites or spec.sites.whitelist, spec.sites)
    return bool(sites) and set(sites) <= set(held_sites)


def why_input_is_out_of_reach(description: Description, settings: AgentSettings) -> str | None:
    """Return why the place of a job's input keeps this agent from running the job, or None if it does not."""
    sites = description.needs.sites
    if sites is None:
        return None
    where = f"some input of {description.task} is only at {', '.join(description.work.locations)}"
    advice = "TrustSitelists lets jobs read it from anywhere"
    if not sites:
        return f"{where}, which the site lists rule out; {advice}"
    if settings.reachable_sites and set(sites).isdisjoint(settings.reachable_sites):
        return f"{where}, and this agent runs jobs at {', '.join(settings.reachable_sites)}; {advice}"
    return None


def why_lumi_is_too_long(description: Description) -> str | None:
    """Return why a job would pass JobTimeLimit however it were split, or None if it would not."""
    limit_s = description.splitting.get("job_time_limit")
    if not (limit_s and description.time_per_event_s):
        return None
    for file in description.inputs:
        if lumi_count(file.lumis) == 1 and file.events * description.time_per_event_s > limit_s:
            return f"{file.lfn} is one lumi, and would take longer than {limit_s} s"
    return None


def _needs(spec: PublishedSpec, task: PublishedTask, job: Job) -> Needs:
    events = job.work.events or 0
    return Needs(
        memory_mb=max(task.job.memory_mb, job.retry_memory_mb),
        cores=task.job.cores,
        gpus=task.job.gpus,
        priority=task.job.priority,
        memory_limit_mb=job.memory_limit_mb(task),
        wall_time_minutes=wall_time_minutes(events, task.time_per_event_s or 0),
        disk_kb=disk_kb(events, task.size_per_event_kb or 0),
        soft_timeout_s=spec.soft_timeout_s,
        hard_timeout_s=spec.hard_timeout_s,
        sites=_allowed_sites(spec.sites, job.work),
        banned_sites=spec.sites.blacklist,
        extra_requirements=task.extra_requirements,
    )


def _allowed_sites(lists: Sites, work: Work) -> tuple[str, ...] | None:
    if work.locations and not lists.trust_input:
        candidates = {site_of(location) or location for location in work.locations}
    elif lists.whitelist:
        candidates = set(lists.whitelist)
    else:
        return None
    return _filter_sites(candidates, lists)


def _filter_sites(sites: Iterable[str], lists: Sites) -> tuple[str, ...]:
    return tuple(sorted(site for site in sites if is_site_allowed(site, lists.whitelist, lists.blacklist)))


def _job_input(file: InputFile) -> JobInput:
    return JobInput(
        lfn=file.lfn,
        events=file.events,
        lumis=file.lumis.mask(),
        size=file.size,
        path=file.path,
        block=file.block,
        sites=file.sites,
    )


def _job_outputs(task: PublishedTask) -> Iterator[JobOutput]:
    for step in task.steps:
        if not step.keeps_output:
            continue
        for output in step.outputs:
            yield JobOutput(
                step=step.name,
                module=output.module,
                dataset=output.dataset,
                file=f"{step.name}-{output.module}.root",
                lfn=f"{output.lfn_base}/{uuid.uuid4()}.root",
            )
