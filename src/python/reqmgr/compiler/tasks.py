"""This module makes the frozen tasks from a request's shape and its values in force."""

import json
from collections.abc import Mapping
from typing import NamedTuple, cast

from reqmgr.compiler.builders import FIRST_STEP
from reqmgr.compiler.distribution import TaskValues
from reqmgr.compiler.job_size import algorithm_of, filter_efficiency, total_events
from reqmgr.compiler.outputs import as_a_merge_writes, as_a_worker_writes
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.shape import MERGED, Node
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.published import DatasetInput, Generation, LumiMask, Output, SplittingParameters, Step
from reqmgr.model.setting import Setting, Settings, value_of
from reqmgr.model.spec import WORKERS, Link, Task, TaskType
from reqmgr.model.splitting import EDITABLE

_SPLITTING_DEFAULTS = {
    "LumisPerJob": PARAMETERS["LumisPerJob"].default,
    "FilesPerJob": PARAMETERS["FilesPerJob"].default,
    "JobTimeLimit": 48 * 3600,
}
_FILES_PER_CLEANUP_JOB = 50
_FILES_PER_LOG_COLLECT_JOB = 500


class _Splitting(NamedTuple):
    algorithm: str
    parameters: SplittingParameters


class TaskMaker:
    """This class makes the tasks of one request."""

    def __init__(self, resolver: Resolver, links: Mapping[str, Link]) -> None:
        self._resolver = resolver
        self._links = links
        self._shape = resolver.shape
        self._request = resolver.request
        self._type = self._shape.request_type
        self._first = self._shape.first.name

    def tree(self, request_name: str) -> dict[str, Task]:
        """Return the request's tasks by name, each parent before its children."""
        nodes = self._shape.subtree(self._resolver.top, self._resolver.ignored_modules)
        in_tree = {node.name for node in nodes}
        tasks: dict[str, Task] = {}
        for node in nodes:
            parent = tasks.get(node.parent or "")
            parent_path = parent.path if parent else f"/{request_name}"
            children = tuple(name for name in node.children if name in in_tree)
            tasks[node.name] = self._task(node, f"{parent_path}/{node.name}", parent, children)
        return tasks

    def _task(self, node: Node, path: str, parent: Task | None, children: tuple[str, ...]) -> Task:
        link = self._links[node.link]
        values = self._values(node)
        splitting = self._splitting(node, values)
        extra_requirements = ""
        if node.type in WORKERS:
            extra_requirements = value_of(link.settings, "JobExtraMatchRequirements", "")
        return Task(
            name=node.name,
            path=path,
            type=node.type,
            parent=parent.name if parent else None,
            children=children,
            link=node.link,
            dataset=_dataset(values) if node.name == self._first else None,
            generation=self._generation(node, values),
            input_step=node.input_step if parent else None,
            input_module=node.input_module,
            lumi_mask=self._lumi_mask(node),
            algorithm=splitting.algorithm,
            splitting=splitting.parameters,
            memory_mb=_amount(values, "Memory"),
            memory_limit_mb=values["MemoryLimit"].value,
            retry_memory_mb=tuple(value_of(values, "RetryMemory", ())),
            time_per_event_s=_amount(values, "TimePerEvent"),
            size_per_event_kb=_amount(values, "SizePerGeneratedEvent") or _amount(values, "SizePerEvent"),
            steps=self._steps(node, values),
            prep_id=value_of(link.settings, "PrepID"),
            extra_requirements=extra_requirements,
            settings=values,
        )

    def _values(self, node: Node) -> TaskValues:
        """Return a task's values in force, with those that are derived from them."""
        if node.name != node.link:
            values = dict(self._resolver.task_values[node.name])
        else:
            values = dict(self._links[node.link].settings)

        if node.type is TaskType.PRODUCTION and self._type.task_per_link and filter_efficiency(values) != 1:
            values["SizePerGeneratedEvent"] = Setting(
                values["SizePerEvent"].value * filter_efficiency(values),
                formula="SizePerEvent x FilterEfficiency",
                inputs=(("SizePerEvent", values["SizePerEvent"]), ("FilterEfficiency", values["FilterEfficiency"])),
            )

        if memory := values.get("Memory"):
            limit = Setting(int(memory.value), formula="Memory in whole MB", inputs=(("Memory", memory),))
        else:
            limit = self._request["UnsetMemoryLimit"]
        values["MemoryLimit"] = limit
        return values

    def _generation(self, node: Node, values: Settings) -> Generation | None:
        if node.type is not TaskType.PRODUCTION:
            return None
        events = total_events(node.type, values)
        if not events:
            return None
        return Generation(
            total_events=events,
            first_event=self._request["FirstEvent"].value,
            first_lumi=self._request["FirstLumi"].value,
        )

    def _lumi_mask(self, node: Node) -> LumiMask:
        if self._type.steps_in_one_job and node.name != self._first:
            return {}
        link = node.link if self._type.task_per_link else self._first
        mask: LumiMask = value_of(self._links[link].settings, "LumiList", {})
        return mask

    def _splitting(self, node: Node, values: Settings) -> _Splitting:
        if node.type in WORKERS:
            return self._worker_splitting(node, values)
        if node.type is TaskType.MERGE:
            return self._merge_splitting(node, values)
        if node.type is TaskType.HARVESTING:
            return self._harvest_splitting(node, values)
        if node.type is TaskType.CLEANUP:
            files = value_of(values, "FilesPerJob", _FILES_PER_CLEANUP_JOB)
            return _Splitting("SiblingProcessingBased", {"files_per_job": files})
        files = value_of(values, "FilesPerJob", _FILES_PER_LOG_COLLECT_JOB)
        return _Splitting("MinFileBased", {"files_per_job": files})

    def _worker_splitting(self, node: Node, values: Settings) -> _Splitting:
        algorithm = algorithm_of(node.type, values)
        parameters = _editable_parameters(algorithm, values)
        parameters["include_parents"] = node.type is TaskType.SKIM or value_of(values, "IncludeParents", False)
        if self._type.is_chain:
            parameters["deterministicPileup"] = value_of(values, "DeterministicPileup", False)
            if "events_per_job" in parameters:
                parameters["lheInputFiles"] = value_of(values, "LheInputFiles", False)
        return _Splitting(algorithm, parameters)

    def _merge_splitting(self, node: Node, values: Settings) -> _Splitting:
        parameters = _editable_parameters("ParentlessMergeBySize", values)
        if node.parent is None:
            if values["MaxWaitTime"].is_default:
                del parameters["max_wait_time"]
            return _Splitting("ParentlessMergeBySize", parameters)

        parameters["initial_lfn_counter"] = 0
        source = self._shape.nodes[node.parent]
        # Input files that were split by events must be put back in order. A resubmission that starts at the merge
        # cannot do so, because it has only the unmerged files, and WMCore's work queue refuses to try.
        splits_files = (
            source.type is not TaskType.PRODUCTION
            and algorithm_of(source.type, self._resolver.task_values[source.name]) == "EventBased"
        )
        if splits_files and node.name != self._resolver.top:
            return _Splitting("WMBSMergeBySize", parameters)
        return _Splitting("ParentlessMergeBySize", parameters)

    def _harvest_splitting(self, node: Node, values: Settings) -> _Splitting:
        interval = self._request["PeriodicHarvestInterval"].value
        parameters: SplittingParameters = {
            "periodic_harvest_interval": value_of(values, "PeriodicHarvestInterval", interval if node.periodic else 0),
            "periodic_harvest_sibling": bool(interval and not node.periodic and node.parent),
            "dqmHarvestUnit": self._request["DQMHarvestUnit"].value,
        }
        return _Splitting("Harvest", parameters)

    def _steps(self, node: Node, values: Settings) -> tuple[Step, ...]:
        link = self._links[node.link]
        if node.type in WORKERS:
            if self._type.steps_in_one_job:
                return tuple(self._worker_step(step_link) for step_link in self._links.values())
            return (self._worker_step(link),)
        if node.type is TaskType.CLEANUP:
            return ()
        if node.type is TaskType.LOG_COLLECT:
            return (_step("logCollect1", link, {}),)

        conditions = self._request if self._type.steps_in_one_job else link.settings
        global_tag = conditions["GlobalTag"].value
        if node.type is TaskType.HARVESTING:
            config_id = self._request["DQMConfigCacheID"].value
            return (_step(FIRST_STEP, link, values, global_tag=global_tag, config_id=config_id),)
        module = MERGED if self._type.only_merges else node.input_module
        unmerged = next(output for output in link.outputs if output.module == module)
        return (_step(FIRST_STEP, link, values, global_tag=global_tag, outputs=(as_a_merge_writes(unmerged),)),)

    def _worker_step(self, link: Link) -> Step:
        values = link.settings
        keeps_output = True
        input_step = None
        if self._type.steps_in_one_job:
            keeps_output = value_of(values, "KeepOutput", True)
            if link.input_link:
                input_step = self._shape.links[link.input_link].step
        return _step(
            self._shape.links[link.name].step,
            link,
            values,
            global_tag=values["GlobalTag"].value,
            config_id=values["ConfigCacheID"].value,
            keeps_output=keeps_output,
            input_step=input_step,
            outputs=as_a_worker_writes(self._resolver, link.outputs),
        )


def _editable_parameters(algorithm: str, values: Settings) -> SplittingParameters:
    """Return the parameters of an algorithm that a splitting edit may set, as far as they have values."""
    parameters = {}
    for key, name in EDITABLE[algorithm].items():
        value = value_of(values, name, _SPLITTING_DEFAULTS.get(name))
        if value is not None:
            parameters[key] = value
    return cast(SplittingParameters, parameters)


def _step(
    name: str,
    link: Link,
    values: Settings,
    *,
    global_tag: str | None = None,
    config_id: str | None = None,
    keeps_output: bool = True,
    input_step: str | None = None,
    outputs: tuple[Output, ...] = (),
) -> Step:
    """Return a step that runs the link's software with the hardware and pileup in `values`."""
    gpu_parameters = value_of(values, "GPUParams", "null")
    return Step(
        name=name,
        link=link.name,
        release=link.settings["CMSSWVersion"].value,
        architectures=tuple(link.settings["ScramArch"].value),
        global_tag=global_tag,
        config_id=config_id,
        cores=value_of(values, "Multicore", 1),
        event_streams=value_of(values, "EventStreams", 0),
        gpu=value_of(values, "RequiresGPU", "forbidden"),
        gpu_requirements=None if gpu_parameters == "null" else json.loads(gpu_parameters),
        mc_pileup=value_of(values, "MCPileup"),
        data_pileup=value_of(values, "DataPileup"),
        keeps_output=keeps_output,
        input_step=input_step,
        input_module=link.input_module if input_step else None,
        outputs=outputs,
    )


def _amount(values: Settings, name: str) -> float | None:
    """Return a numeric value in force. From here on, mypy follows it to the job ad."""
    amount: float | None = value_of(values, name)
    return amount


def _dataset(values: Settings) -> DatasetInput | None:
    if "InputDataset" not in values:
        return None
    return DatasetInput(
        name=values["InputDataset"].value,
        run_whitelist=tuple(value_of(values, "RunWhitelist", ())),
        run_blacklist=tuple(value_of(values, "RunBlacklist", ())),
        block_whitelist=tuple(value_of(values, "BlockWhitelist", ())),
        block_blacklist=tuple(value_of(values, "BlockBlacklist", ())),
    )
