"""The task tree."""

from typing import Any

from reqmgr.formats.splitting import agent_splitting, trusts
from reqmgr.formats.workload.physics import PhysicsTypes, task_physics
from reqmgr.formats.workload.section import Section, TaskSection, attach, empty, given
from reqmgr.formats.workload.steps import steps_section
from reqmgr.model.published import DatasetInput
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType

_WATCHDOG_INTERVAL_S = 300


def tasks_section(spec: Spec, physics: PhysicsTypes) -> Section:
    made: dict[str, Section] = {}
    for task in spec.tasks.values():
        made[task.name] = _task(spec, task, physics)
        attach(task.name, made[task.name], task.parent, made.get(task.parent or ""))
    return Section(tasklist=[spec.top.name], **{spec.top.name: made[spec.top.name]})


def link_value(spec: Spec, link: str, parameter: str, default: Any = None) -> Any:
    setting = spec.links[link].settings.get(parameter)
    return default if setting is None else setting.value


def _task(spec: Spec, task: Task, physics: PhysicsTypes) -> TaskSection:
    section = TaskSection(
        objectType="WMTask",
        pathName=task.path,
        taskType=task.type.value,
        prepID=task.prep_id,
        **_naming(spec, task),
        constraints=Section(sites=_sites(spec, task)),
        input=_input(spec, task),
        steps=steps_section(spec, task, physics),
        subscriptions=_subscriptions(spec, task),
        watchdog=_watchdog(spec, task),
        notifications=Section(targets=[]),
        **empty("environment", "pythonLibs"),
    )
    if task.type in WORKERS:
        campaigns = (link_value(spec, step.link, "Campaign", spec.value("Campaign")) for step in task.steps)
        section["campaignName"] = ",".join(dict.fromkeys(campaigns))
        section["physicsTaskType"] = task_physics(task, physics)
        section["constraints"]["jobExtraMatchRequirements"] = task.extra_requirements
    if generation := task.generation:
        section["generators"] = Section(empty(link_value(spec, task.link, "Seeding", "AutomaticSeeding")))
        section["production"] = Section(
            totalEvents=generation.total_events, firstEvent=generation.first_event, firstLumi=generation.first_lumi
        )
    return section


def _naming(spec: Spec, task: Task) -> dict[str, Any]:
    """ReqMgr2 gives some of these to the tasks that write no dataset only at assignment."""
    members: dict[str, Any] = {"parameters": Section()}
    if spec.assigned or not spec.type.steps_in_one_job or task.type in (*WORKERS, TaskType.MERGE):
        members["parameters"].update(
            acquisitionEra=link_value(spec, task.link, "AcquisitionEra"),
            processingString=link_value(spec, task.link, "ProcessingString"),
            processingVersion=link_value(spec, task.link, "ProcessingVersion"),
        )
    if spec.assigned or not spec.type.is_chain or task.type not in HOUSEKEEPING:
        members["logBaseLFN"] = spec.value("UnmergedLFNBase")
    if spec.assigned or not (spec.type.is_chain or spec.type.only_harvests):
        members.update(mergedLFNBase=spec.value("MergedLFNBase"), unmergedLFNBase=spec.value("UnmergedLFNBase"))
    return members


def _sites(spec: Spec, task: Task) -> Section:
    trusts_input, trusts_pileup = trusts(spec, task)
    return Section(
        whitelist=[] if task.parent else spec.value("SiteWhitelist", []),
        blacklist=spec.value("SiteBlacklist"),
        trustlists=trusts_input,
        trustPUlists=trusts_pileup,
    )


def _input(spec: Spec, task: Task) -> Section:
    performance = given(
        memoryRequirement=task.memory_mb, timePerEvent=task.time_per_event_s, sizePerEvent=task.size_per_event_kb
    )
    section = Section(
        sandbox=None,
        WMBS=Section(),
        splitting=Section(agent_splitting(spec, task), performance=Section(performance)),
        **given(outputModule=task.input_module, dataTier=_input_tier(spec, task)),
    )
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
    if pileup := {dataset for step in task.steps for dataset in (step.mc_pileup, step.data_pileup) if dataset}:
        section["pileup"] = Section(datasets=sorted(pileup))
    return section


def _input_tier(spec: Spec, task: Task) -> str | None:
    if task.type is TaskType.MERGE and task.input_module:
        return task.outputs[0].tier
    if task.type is not TaskType.CLEANUP or task.parent is None:
        return None
    # A StepChain's steps may have modules of one name, so the task's own name tells which of them it follows.
    steps = spec.tasks[task.parent].steps
    return {f"{step.link}CleanupUnmerged{each.module}": each.tier for step in steps for each in step.outputs}[task.name]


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
    custodial, others = spec.value("CustodialSites"), spec.value("NonCustodialSites")
    kept = [output for step in task.steps if step.keeps_output for output in step.outputs]
    copies = {
        f"output{number}": Section(
            dataset=output.dataset,
            outputModule=output.module,
            custodialSites=custodial,
            nonCustodialSites=others,
            priority=spec.value("SubscriptionPriority"),
            deleteFromSource=spec.value("DeleteFromSource"),
            datasetLifetime=spec.value("DatasetLifetime") or None,
        )
        for number, output in enumerate(kept if custodial or others else (), start=1)
    }
    return Section(outputSubs=list(copies), **copies)


def _watchdog(spec: Spec, task: Task) -> Section:
    return Section(
        interval=_WATCHDOG_INTERVAL_S,
        monitors=["PerformanceMonitor"],
        PerformanceMonitor=Section(
            maxPSS=task.memory_limit_mb, softTimeout=spec.soft_timeout_s, hardTimeout=spec.hard_timeout_s
        ),
    )
