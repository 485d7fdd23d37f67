"""This module makes the tree of tasks."""

from typing import Any

from reqmgr.formats.splitting import agent_splitting, trusts_input_sites, trusts_pileup_sites
from reqmgr.formats.workload.physics import PhysicsTypes, task_physics
from reqmgr.formats.workload.section import EMPTY, Section, TaskSection, place, share, shared, without_none
from reqmgr.formats.workload.steps import steps_section
from reqmgr.model.published import DatasetInput
from reqmgr.model.setting import value_of
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType

_WATCHDOG_INTERVAL_S = 300
_NOTIFICATIONS = share(Section(targets=[]))
_ANY_SITE = share(Section(whitelist=[], blacklist=[], trustlists=False, trustPUlists=False))
_NO_SUBSCRIPTIONS = share(Section(outputSubs=[]))


def tasks_section(spec: Spec, physics: PhysicsTypes) -> Section:
    """Return the section that holds a request's tree of tasks."""
    sections = {task.name: _task(spec, task, physics) for task in spec.tasks.values()}
    for task in spec.tasks.values():
        place(sections[task.name], task.parent, {name: sections[name] for name in task.children})
    top = spec.top.name
    return Section({"tasklist": [top], top: sections[top]})


def link_value(spec: Spec, link: str, parameter: str, default: Any = None) -> Any:
    """Return the value of a parameter in one link."""
    return value_of(spec.links[link].settings, parameter, default)


def _task(spec: Spec, task: Task, physics: PhysicsTypes) -> TaskSection:
    section = TaskSection(
        objectType="WMTask",
        pathName=task.path,
        taskType=task.type.value,
        prepID=task.prep_id,
        parameters=_parameters(spec, task),
        **_lfn_bases(spec, task),
        constraints=Section(sites=_sites(spec, task)),
        input=_input(spec, task),
        steps=steps_section(spec, task, physics),
        subscriptions=_subscriptions(spec, task),
        watchdog=_watchdog(task.memory_limit_mb, spec.soft_timeout_s, spec.hard_timeout_s),
        notifications=_NOTIFICATIONS,
        environment=EMPTY,
        pythonLibs=EMPTY,
    )
    if task.type in WORKERS:
        campaigns = (link_value(spec, step.link, "Campaign", spec.value("Campaign")) for step in task.steps)
        section["campaignName"] = ",".join(dict.fromkeys(campaigns))
        section["physicsTaskType"] = task_physics(task, physics)
        section["constraints"]["jobExtraMatchRequirements"] = task.extra_requirements
    if generation := task.generation:
        seeding = link_value(spec, task.link, "Seeding", "AutomaticSeeding")
        section["generators"] = Section({seeding: Section()})
        section["production"] = Section(
            totalEvents=generation.total_events, firstEvent=generation.first_event, firstLumi=generation.first_lumi
        )
    return section


def _parameters(spec: Spec, task: Task) -> Section:
    # In a StepChain, ReqMgr2 gives these to the tasks that write no dataset only at assignment.
    writes_datasets = task.type in WORKERS or task.type is TaskType.MERGE
    if spec.type.steps_in_one_job and not writes_datasets and not spec.assigned:
        return EMPTY
    values = spec.links[task.link].settings
    return _dataset_name_parts(
        value_of(values, "AcquisitionEra"), value_of(values, "ProcessingString"), value_of(values, "ProcessingVersion")
    )


@shared
def _dataset_name_parts(era: str, processing_string: str, version: int) -> Section:
    return Section(acquisitionEra=era, processingString=processing_string, processingVersion=version)


def _lfn_bases(spec: Spec, task: Task) -> dict[str, str]:
    """Return where the task's files go. ReqMgr2 gives some of these to some tasks only at assignment."""
    bases = {}
    if spec.assigned or not spec.type.is_chain or task.type not in HOUSEKEEPING:
        bases["logBaseLFN"] = spec.value("UnmergedLFNBase")
    if spec.assigned or not (spec.type.is_chain or spec.type.only_harvests):
        bases["mergedLFNBase"] = spec.value("MergedLFNBase")
        bases["unmergedLFNBase"] = spec.value("UnmergedLFNBase")
    return bases


def _sites(spec: Spec, task: Task) -> Section:
    section = Section(
        whitelist=[] if task.parent else spec.value("SiteWhitelist", []),
        blacklist=spec.value("SiteBlacklist"),
        trustlists=trusts_input_sites(spec, task),
        trustPUlists=trusts_pileup_sites(spec, task),
    )
    return _ANY_SITE if section == _ANY_SITE else section


def _input(spec: Spec, task: Task) -> Section:
    performance = _performance(task.memory_mb, task.time_per_event_s, task.size_per_event_kb)
    section = Section(sandbox=None, WMBS=EMPTY, splitting=Section(agent_splitting(spec, task), performance=performance))
    if task.input_module is not None:
        section["outputModule"] = task.input_module
    if tier := _input_tier(spec, task):
        section["dataTier"] = tier
    if task.dataset:
        section["dataset"] = _dataset(spec, task.dataset)

    if task.parent:
        section["inputStep"] = f"{spec.tasks[task.parent].path}/{task.input_step}"
    elif recovery := spec.recovery:
        section["inputStep"] = None
        section["acdc"] = Section(
            server=recovery.server,
            database=recovery.database,
            collection=recovery.collection,
            fileset=recovery.task_path,
        )

    pileup: set[str] = set()
    for step in task.steps:
        pileup.update(filter(None, (step.mc_pileup, step.data_pileup)))
    if pileup:
        section["pileup"] = Section(datasets=sorted(pileup))
    return section


@shared
def _performance(memory_mb: float | None, time_per_event_s: float | None, size_per_event_kb: float | None) -> Section:
    return Section(
        without_none(memoryRequirement=memory_mb, timePerEvent=time_per_event_s, sizePerEvent=size_per_event_kb)
    )


def _input_tier(spec: Spec, task: Task) -> str | None:
    if task.type is TaskType.MERGE and task.input_module:
        return task.outputs[0].tier
    if task.type is not TaskType.CLEANUP or task.parent is None:
        return None
    # A StepChain's steps may have modules of one name, so the task's own name tells which of them it follows.
    tiers = {}
    for step in spec.tasks[task.parent].steps:
        for output in step.outputs:
            tiers[f"{step.link}CleanupUnmerged{output.module}"] = output.tier
    return tiers[task.name]


def _dataset(spec: Spec, dataset: DatasetInput) -> Section:
    _, primary, processed, tier = dataset.name.split("/")
    return Section(
        name=dataset.name,
        primary=primary,
        processed=processed,
        tier=tier,
        dbsurl=spec.value("DbsUrl"),
        runs=Section(whitelist=list(dataset.run_whitelist), blacklist=list(dataset.run_blacklist)),
        blocks=Section(whitelist=list(dataset.block_whitelist), blacklist=list(dataset.block_blacklist)),
    )


def _subscriptions(spec: Spec, task: Task) -> Section:
    """Return where copies of the task's outputs are to be kept."""
    custodial_sites = spec.value("CustodialSites")
    other_sites = spec.value("NonCustodialSites")
    if not custodial_sites and not other_sites:
        return _NO_SUBSCRIPTIONS
    kept = [output for step in task.steps if step.keeps_output for output in step.outputs]
    subscriptions = {}
    for number, output in enumerate(kept, start=1):
        subscriptions[f"output{number}"] = Section(
            dataset=output.dataset,
            outputModule=output.module,
            custodialSites=custodial_sites,
            nonCustodialSites=other_sites,
            priority=spec.value("SubscriptionPriority"),
            deleteFromSource=spec.value("DeleteFromSource"),
            datasetLifetime=spec.value("DatasetLifetime") or None,
        )
    return Section(outputSubs=list(subscriptions), **subscriptions)


@shared
def _watchdog(memory_limit_mb: float, soft_timeout_s: int, hard_timeout_s: int) -> Section:
    return Section(
        interval=_WATCHDOG_INTERVAL_S,
        monitors=["PerformanceMonitor"],
        PerformanceMonitor=Section(maxPSS=memory_limit_mb, softTimeout=soft_timeout_s, hardTimeout=hard_timeout_s),
    )
