"""Warnings for what a caller said that no job will get, or not exactly."""

from collections.abc import Callable, Iterator
from typing import Any

from reqmgr.model.links import wire_path
from reqmgr.model.parameter import NO_DEFAULT, STEP_CHAIN, TASK_CHAIN, Reach
from reqmgr.model.parameters import HARDWARE, JOB_SIZES, NAME_PARTS, PARAMETERS
from reqmgr.model.problems import Problem
from reqmgr.model.record import Layer
from reqmgr.model.setting import Setting, Settings
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import EDITABLE, job_size

# Given the spec and the link that a field was said in (None at the top level): whether any task uses it.
Use = Callable[[Spec, str | None], bool]


def _has(kind: TaskType) -> Use:
    return lambda spec, _: any(task.type is kind for task in spec.tasks.values())


def _first(test: Callable[[Task], Any]) -> Use:
    return lambda spec, link: link in (None, spec.top.name) and bool(test(spec.top))


def _masks(spec: Spec, link: str | None) -> bool:
    task = spec.tasks.get(link or spec.top.name)
    return bool(task and task.lumi_mask and not task.generation)


def _reads_parents(spec: Spec, link: str | None) -> bool:
    task = spec.tasks.get(link or spec.top.name)
    return bool(task and task.splitting.get("include_parents"))


def _runs_link(spec: Spec, link: str | None) -> bool:
    return any(step.link == link for task in spec.tasks.values() if task.type in WORKERS for step in task.steps)


def _names_outputs(spec: Spec, link: str | None) -> bool:
    if spec.request_type == STEP_CHAIN:
        return link == spec.top.name or (link is None and "PrimaryDataset" not in spec.top.settings)
    return spec.request_type == TASK_CHAIN


def _places_copies(spec: Spec, _: str | None) -> bool:
    has_sites = spec.value("CustodialSites") or spec.value("NonCustodialSites") or not spec.assigned
    return bool(has_sites and spec.output_datasets)


_USED_ONLY: dict[str, tuple[Use, str]] = {
    **dict.fromkeys(
        ("FirstEvent", "FirstLumi", "Seeding", "FilterEfficiency", "RequestNumEvents", "LheInputFiles"),
        (_first(lambda task: task.generation), "it counts only in a first task that has no InputDataset"),
    ),
    **dict.fromkeys(
        ("DQMConfigCacheID", "DQMUploadUrl", "DQMUploadProxy", "DQMHarvestUnit"),
        (_has(TaskType.HARVESTING), "there is no harvest task; that takes EnableHarvesting and a DQM or DQMIO output"),
    ),
    **dict.fromkeys(
        ("InputTask", "InputStep", "InputFromOutputModule"),
        (lambda spec, link: link != spec.top.name, "the first link reads InputDataset, or generates its events"),
    ),
    **dict.fromkeys(
        ("RunWhitelist", "RunBlacklist", "BlockWhitelist", "BlockBlacklist", "InputDataset"),
        (_first(lambda task: task.dataset), "it counts only in a first task that reads a dataset"),
    ),
    "PeriodicHarvestInterval": (
        lambda spec, _: any(task.splitting.get("periodic_harvest_interval") for task in spec.tasks.values()),
        "it counts only where merged outputs are harvested",
    ),
    "IncludeParents": (_reads_parents, "it counts only for a processing task; in a StepChain, in the first step"),
    **dict.fromkeys(
        ("RunNumber", "MergedLFNBase", "CustodialSites", "NonCustodialSites"),
        (lambda spec, _: any(task.outputs for task in spec.tasks.values()), "no task writes a dataset"),
    ),
    **dict.fromkeys(
        ("SubscriptionPriority", "DatasetLifetime", "DeleteFromSource"),
        (_places_copies, "it counts only for outputs that go to CustodialSites or NonCustodialSites"),
    ),
    "EnableHarvesting": (
        lambda spec, _: any(task.type is TaskType.HARVESTING and task.parent for task in spec.tasks.values()),
        "no merged output has the tier DQM or DQMIO",
    ),
    "ConfigCacheUrl": (
        lambda spec, _: any(step.config_id for task in spec.tasks.values() for step in task.steps),
        "no task runs a configuration",
    ),
    "PhysicsGroup": (
        lambda spec, _: spec.value("MergedLFNBase").endswith("/" + spec.value("PhysicsGroup").lower()),
        "MergedLFNBase already ends in a folder of its own",
    ),
    **dict.fromkeys(
        ("MCPileup", "DataPileup"),
        (_runs_link, "it is for a task that this resubmission does not run"),
    ),
    "RobustMerge": (_has(TaskType.MERGE), "there is no merge task"),
    "LumiList": (_masks, "it counts only for a task that reads files; in a StepChain, in the first step"),
    "PrimaryDataset": (_names_outputs, "the first task's, or else the input's, names the outputs"),
    "ConfigCacheID": (
        lambda spec, link: bool(link) or (spec.top.type in WORKERS and not spec.links[spec.top.name].key),
        "each link's own ConfigCacheID counts, and DQMConfigCacheID for harvesting",
    ),
}


def unreached(spec: Spec, layer: Layer) -> Iterator[Problem]:
    link_names = {link.key: link.name for link in spec.links.values()}
    reached = _reached_paths(spec, layer)
    for key, values in {"": layer.values, **layer.links}.items():
        for field, value in values.items():
            parameter, path = PARAMETERS[field], wire_path(key, field)
            if why := _why_unused(spec, layer, field, value, link_names[key] if key else None, path in reached):
                says_nothing_new = value == parameter.default or (not value and parameter.default is NO_DEFAULT)
                if parameter.group == "Resources" or not says_nothing_new:
                    yield Problem(path, "no-effect", f"it reaches no task: {why}")
    yield from _beaten_entries(spec, layer)
    for task in spec.tasks.values():
        if task.type in WORKERS:
            yield from _inexact(task, layer)


def _beaten_entries(spec: Spec, layer: Layer) -> Iterator[Problem]:
    """A map's entries for links that have another value of their own in the same layer."""
    maps = {field: value for field, value in layer.values.items() if isinstance(value, dict)}
    for link in spec.links.values() if maps else ():
        for field, entries in maps.items():
            own, setting = wire_path(link.key, field), link.settings.get(field)
            is_own = link.key and setting and setting.layer is layer and setting.sent_as == own
            if is_own and entries.get(link.name) not in (None, layer.links[link.key][field]):
                yield Problem(f"{field}.{link.name}", "no-effect", f"it reaches no task: {own} counts instead")


def _reached_paths(spec: Spec, layer: Layer) -> set[str]:
    """A map counts as reached if any of its entries is, since it may name links that were cut off."""
    found: list[tuple[str, Setting]] = []
    for task in spec.tasks.values():
        if task.type in WORKERS:
            unused = set(JOB_SIZES) - set(EDITABLE[task.algorithm].values())
            found += (item for item in task.settings.items() if item[0] not in unused)
            for step in task.steps[1:]:
                found += (i for i in spec.links[step.link].settings.items() if PARAMETERS[i[0]].group != "Splitting")
        else:
            found += _applicable(task)
    if spec.top.type not in WORKERS:
        found += (i for i in spec.links[spec.top.link].settings.items() if i[0] in _TAKEN_FROM_LINK)
    # A value that the same layer then split finer has been used too.
    found += [(field, each.replaced) for field, each in found if each.replaced and each.formula.endswith("SplitFactor")]
    paths = {setting.sent_as: field for field, setting in found if setting.layer is layer}
    return {*paths, *(path.partition(".")[0] for path in paths if path.partition(".")[0] in PARAMETERS)}


_TAKEN_FROM_LINK = (*NAME_PARTS, "CMSSWVersion", "ScramArch", "GlobalTag", "PrepID", "Campaign")


def _applicable(task: Task) -> Iterator[tuple[str, Setting]]:
    settings: Settings = task.settings
    own = ("Memory", "TimePerEvent", "SizePerEvent", *HARDWARE, *EDITABLE[task.algorithm].values())
    return ((name, settings[name]) for name in own if name in settings)


def _why_unused(spec: Spec, layer: Layer, field: str, value: Any, link: str | None, reached: bool) -> str:
    parameter = PARAMETERS[field]
    if parameter.reach is Reach.NOTHING:
        return "" if field == "HardTimeout" and value == spec.hard_timeout_s else parameter.help
    if field in _USED_ONLY:
        is_used, why = _USED_ONLY[field]
        return "" if is_used(spec, link) else why
    if field == "ScaleWithCores":
        return "" if reached else "no task's cores changed without its Memory and TimePerEvent being given too"
    if field == "IgnoredOutputModules":
        known = {output.module for task in spec.tasks.values() for output in task.outputs}
        return ", ".join(f"none that it runs has an output module {name}" for name in value if name not in known)
    if (
        reached
        or parameter.reach in (Reach.REQUEST, Reach.RECORD)
        or field in ("Campaign", "PrepID", "TransientOutputModules")
    ):
        return ""
    if field in NAME_PARTS and spec.recovery:
        return ""
    if link and spec.request_type == STEP_CHAIN and field == "Memory":
        return "a StepChain runs as one job, so the top-level Memory counts"
    if spec.request_type == STEP_CHAIN and parameter.group == "Splitting" and link != spec.top.name:
        return f"a StepChain runs as one job, so Step1.{field} counts"
    if isinstance(value, dict) and not spec.recovery and all(_runs_link(spec, name) for name in value):
        return ""  # Each entry was beaten by its link's own value, and has its own warning.
    if (link and link not in spec.tasks) or isinstance(value, dict):
        return "it is for tasks that this request does not run"
    task = spec.tasks[link] if link else spec.top
    if parameter.group == "Splitting":
        return _why_not_split_so(spec, task, field, link)
    if parameter.reach is Reach.MERGES:
        return "there is no merge task"
    if parameter.reach is Reach.HARVESTS:
        return "no merged output is harvested; a DQMHarvest takes Memory"
    if any(task.type in WORKERS for task in spec.tasks.values()) and any(
        field in said for said in layer.links.values()
    ):
        is_what_they_have = all(said.get(field, value) == value for said in layer.links.values())
        return "" if is_what_they_have else "every link has its own, which counts instead"
    by_name = f'; to set it all the same, name the task: {{"{task.name}": ...}}' * (
        parameter.by_task and not parameter.instruction
    )
    return f"a single value goes to production, processing and skim tasks, and there are none{by_name}"


def _why_not_split_so(spec: Spec, task: Task, field: str, link: str | None) -> str:
    takes, key = EDITABLE[task.algorithm].values(), spec.links[task.link].key
    if link is None and key and task.type in WORKERS:
        return f"it is for {next(iter(spec.links))}, which this resubmission does not run; use {wire_path(key, field)}"
    if field == "EventsPerLumi" and field in takes:
        return ""  # It was cut to fit a job, which has its own warning.
    return f"{task.name} is split by {task.algorithm}, which takes {' and '.join(takes)}"


def _inexact(task: Task, layer: Layer) -> Iterator[Problem]:
    algorithm = task.settings.get("SplittingAlgo")
    if algorithm and algorithm.layer is layer and algorithm.value != task.algorithm:
        yield Problem(algorithm.sent_as, "no-effect", f"{task.name} generates its events, so it is always EventBased")
    job, lumi = task.settings.get("EventsPerJob"), task.settings.get("EventsPerLumi")
    if job and layer.came_with(job.layer) and job.inputs and job.inputs[0][0] == "EventsPerJob":
        yield Problem(job.sent_as, "adjusted", f"{task.name} gets {job_size(task)} a job: {job.formula}")
    if job and lumi and lumi.layer is None and lumi.replaced and (lumi.replaced.layer is layer or job.layer is layer):
        yield Problem(lumi.replaced.sent_as, "adjusted", f"{task.name} gets {lumi.value}: a lumi must fit in a job")
