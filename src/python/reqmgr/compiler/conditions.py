"""Some parameters count only in some requests or links, and this module gives the condition of each."""

from collections.abc import Callable
from typing import NamedTuple

from reqmgr.compiler.reach import runs_link
from reqmgr.model.spec import WORKERS, Spec, TaskType


class Condition(NamedTuple):
    """A condition says when a parameter counts."""

    # It is given the spec and the name of the link in which the field was set, or None for the top level.
    holds: Callable[[Spec, str | None], bool]
    otherwise: str  # What the caller is told when it does not hold.


CONDITIONS: dict[str, Condition] = {}

_Test = Callable[[Spec, str | None], bool]


def _condition_of(*parameters: str, otherwise: str) -> Callable[[_Test], _Test]:
    def register(holds: _Test) -> _Test:
        CONDITIONS.update(dict.fromkeys(parameters, Condition(holds, otherwise)))
        return holds

    return register


@_condition_of(
    "RequestNumEvents",
    otherwise="it counts only in a first task that has no InputDataset; elsewhere it at most caps the size of a job",
)
@_condition_of(
    *("FirstEvent", "FirstLumi", "Seeding", "FilterEfficiency", "LheInputFiles"),
    otherwise="it counts only in a first task that has no InputDataset",
)
def _first_task_generates(spec: Spec, link: str | None) -> bool:
    return link in (None, spec.top.name) and spec.top.generation is not None


@_condition_of(
    *("RunWhitelist", "RunBlacklist", "BlockWhitelist", "BlockBlacklist", "InputDataset"),
    otherwise="it counts only in a first task that reads a dataset",
)
def _first_task_reads_a_dataset(spec: Spec, link: str | None) -> bool:
    return link in (None, spec.top.name) and spec.top.dataset is not None


@_condition_of(
    *("InputTask", "InputStep", "InputFromOutputModule"),
    otherwise="the first link reads InputDataset, or generates its events",
)
def _is_a_later_link(spec: Spec, link: str | None) -> bool:
    return link != spec.top.name


@_condition_of("LumiList", otherwise="it counts only for a task that reads files; in a StepChain, in the first step")
def _reads_masked_files(spec: Spec, link: str | None) -> bool:
    task = spec.tasks.get(link or spec.top.name)
    return bool(task and task.lumi_mask and not task.generation)


@_condition_of("IncludeParents", otherwise="it counts only for a processing task; in a StepChain, in the first step")
def _reads_parents(spec: Spec, link: str | None) -> bool:
    task = spec.tasks.get(link or spec.top.name)
    return bool(task and task.splitting.get("include_parents"))


@_condition_of("MCPileup", "DataPileup", otherwise="it is for a task that this resubmission does not run")
def _link_is_run(spec: Spec, link: str | None) -> bool:
    return link is not None and runs_link(spec, link)


@_condition_of("ConfigCacheID", otherwise="each link's own ConfigCacheID counts, and DQMConfigCacheID for harvesting")
def _is_run_as_a_configuration(spec: Spec, link: str | None) -> bool:
    return link is not None or (spec.top.type in WORKERS and not spec.links[spec.top.name].key)


@_condition_of("ConfigCacheUrl", otherwise="no task runs a configuration")
def _runs_any_configuration(spec: Spec, link: str | None) -> bool:
    return any(step.config_id for task in spec.tasks.values() for step in task.steps)


@_condition_of("PrimaryDataset", otherwise="the first task's, or else the input's, names the outputs")
def _names_the_outputs(spec: Spec, link: str | None) -> bool:
    if not spec.type.steps_in_one_job:
        return spec.type.task_per_link
    if link is None:
        return "PrimaryDataset" not in spec.top.settings
    return link == spec.top.name


@_condition_of("PhysicsGroup", otherwise="MergedLFNBase already ends in a folder of its own")
def _ends_the_merged_base(spec: Spec, link: str | None) -> bool:
    return bool(spec.value("MergedLFNBase").endswith("/" + spec.value("PhysicsGroup").lower()))


@_condition_of(
    *("RunNumber", "MergedLFNBase", "CustodialSites", "NonCustodialSites"), otherwise="no task writes a dataset"
)
def _writes_any_output(spec: Spec, link: str | None) -> bool:
    return any(task.outputs for task in spec.tasks.values())


@_condition_of(
    *("SubscriptionPriority", "DatasetLifetime", "DeleteFromSource"),
    otherwise="it counts only for outputs that go to CustodialSites or NonCustodialSites",
)
def _places_copies(spec: Spec, link: str | None) -> bool:
    may_have_sites = spec.value("CustodialSites") or spec.value("NonCustodialSites") or not spec.assigned
    return bool(may_have_sites and spec.output_datasets)


@_condition_of("RobustMerge", otherwise="there is no merge task")
def _has_a_merge(spec: Spec, link: str | None) -> bool:
    return any(task.type is TaskType.MERGE for task in spec.tasks.values())


@_condition_of(
    *("DQMConfigCacheID", "DQMUploadUrl", "DQMUploadProxy", "DQMHarvestUnit"),
    otherwise="there is no harvest task; that takes EnableHarvesting and a DQM or DQMIO output",
)
def _has_a_harvest(spec: Spec, link: str | None) -> bool:
    return any(task.type is TaskType.HARVESTING for task in spec.tasks.values())


@_condition_of("EnableHarvesting", otherwise="no merged output has the tier DQM or DQMIO")
def _harvests_a_merge(spec: Spec, link: str | None) -> bool:
    return any(task.type is TaskType.HARVESTING and task.parent for task in spec.tasks.values())


@_condition_of("PeriodicHarvestInterval", otherwise="it counts only where merged outputs are harvested")
def _harvests_periodically(spec: Spec, link: str | None) -> bool:
    return any(task.splitting.get("periodic_harvest_interval") for task in spec.tasks.values())
