"""This module makes the frozen tasks from a request's shape and its values in force."""

import json
from collections.abc import Mapping
from typing import cast

from msgspec import Struct

from reqmgr.compiler.builders import FIRST_STEP
from reqmgr.compiler.distribution import TaskValues
from reqmgr.compiler.job_size import algorithm_of, filter_efficiency, total_events
from reqmgr.compiler.outputs import as_a_merge_writes, as_a_worker_writes
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.shape import MERGED, Node
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.published import DatasetInput, Generation, LumiMask, Output, SplittingParameters, Step
from reqmgr.model.record import Values
from reqmgr.model.setting import Setting, Settings, plain_values
from reqmgr.model.spec import WORKERS, Link, Task, TaskType
from reqmgr.model.splitting import EDITABLE

_SPLITTING_DEFAULTS = {
    "LumisPerJob": PARAMETERS["LumisPerJob"].default,
    "FilesPerJob": PARAMETERS["FilesPerJob"].default,
    "JobTimeLimit": 48 * 3600,
}
# These are the algorithm and the default number of files in a job.
_HOUSEKEEPING_SPLITTING = {
    TaskType.CLEANUP: ("SiblingProcessingBased", 50),
    TaskType.LOG_COLLECT: ("MinFileBased", 500),
}


class _Splitting(Struct, frozen=True):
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
        self._link_values = {name: plain_values(link.settings) for name, link in links.items()}
        # A link has several tasks that collect logs, and all of them run the same step.
        self._log_steps = {name: _step("logCollect1", link, {}) for name, link in links.items()}

    def tree(self, request_name: str) -> dict[str, Task]:
        """Return the request's tasks by name, each parent before its children."""
        tasks: dict[str, Task] = {}
        for node, children in self._shape.subtree(self._resolver.top, self._resolver.ignored_modules):
            parent = tasks.get(node.parent or "")
            parent_path = parent.path if parent else f"/{request_name}"
            tasks[node.name] = self._task(node, f"{parent_path}/{node.name}", parent, children)
        return tasks

    def _task(self, node: Node, path: str, parent: Task | None, children: tuple[str, ...]) -> Task:
        settings = self._settings(node)
        values = plain_values(settings)
        link_values = self._link_values[node.link]
        splitting = self._splitting(node, settings, values)
        return Task(
            name=node.name,
            path=path,
            type=node.type,
            parent=parent.name if parent else None,
            children=children,
            link=node.link,
            dataset=_dataset(values) if node.name == self._first else None,
            generation=self._generation(node, settings),
            input_step=node.input_step if parent else None,
            input_module=node.input_module,
            lumi_mask=self._lumi_mask(node),
            algorithm=splitting.algorithm,
            splitting=splitting.parameters,
            memory_mb=values.get("Memory"),
            memory_limit_mb=values["MemoryLimit"],
            retry_memory_mb=tuple(values.get("RetryMemory", ())),
            time_per_event_s=values.get("TimePerEvent"),
            size_per_event_kb=values.get("SizePerGeneratedEvent") or values.get("SizePerEvent"),
            steps=self._steps(node, values),
            prep_id=link_values.get("PrepID"),
            extra_requirements=link_values.get("JobExtraMatchRequirements", "") if node.type in WORKERS else "",
            settings=settings,
        )

    def _settings(self, node: Node) -> TaskValues:
        """Return a task's values in force, with those that are derived from them."""
        if node.name != node.link:
            settings = dict(self._resolver.task_values[node.name])
        else:
            settings = dict(self._links[node.link].settings)

        efficiency = settings.get("FilterEfficiency")
        if efficiency and efficiency.value != 1 and node.type is TaskType.PRODUCTION and self._type.task_per_link:
            size = settings["SizePerEvent"]
            settings["SizePerGeneratedEvent"] = Setting(
                size.value * filter_efficiency(settings),
                formula="SizePerEvent x FilterEfficiency",
                inputs=(("SizePerEvent", size), ("FilterEfficiency", efficiency)),
            )

        if memory := settings.get("Memory"):
            limit = Setting(int(memory.value), formula="Memory in whole MB", inputs=(("Memory", memory),))
        else:
            limit = self._request["UnsetMemoryLimit"]
        settings["MemoryLimit"] = limit
        return settings

    def _generation(self, node: Node, settings: Settings) -> Generation | None:
        if node.type is not TaskType.PRODUCTION:
            return None
        events = total_events(node.type, settings)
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
        mask: LumiMask = self._link_values[link].get("LumiList", {})
        return mask

    def _splitting(self, node: Node, settings: Settings, values: Values) -> _Splitting:
        if node.type in _HOUSEKEEPING_SPLITTING:
            algorithm, files = _HOUSEKEEPING_SPLITTING[node.type]
            return _Splitting(algorithm, {"files_per_job": values.get("FilesPerJob", files)})
        if node.type in WORKERS:
            return self._worker_splitting(node, algorithm_of(node.type, settings), values)
        if node.type is TaskType.MERGE:
            return self._merge_splitting(node, settings, values)
        return self._harvest_splitting(node, values)

    def _worker_splitting(self, node: Node, algorithm: str, values: Values) -> _Splitting:
        parameters = _editable_parameters(algorithm, values)
        parameters["include_parents"] = node.type is TaskType.SKIM or values.get("IncludeParents", False)
        if self._type.is_chain:
            parameters["deterministicPileup"] = values.get("DeterministicPileup", False)
            if "events_per_job" in parameters:
                parameters["lheInputFiles"] = values.get("LheInputFiles", False)
        return _Splitting(algorithm, parameters)

    def _merge_splitting(self, node: Node, settings: Settings, values: Values) -> _Splitting:
        parameters = _editable_parameters("ParentlessMergeBySize", values)
        if node.parent is None:
            if settings["MaxWaitTime"].is_default:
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

    def _harvest_splitting(self, node: Node, values: Values) -> _Splitting:
        interval = self._request["PeriodicHarvestInterval"].value
        parameters: SplittingParameters = {
            "periodic_harvest_interval": values.get("PeriodicHarvestInterval", interval if node.periodic else 0),
            "periodic_harvest_sibling": bool(interval and not node.periodic and node.parent),
            "dqmHarvestUnit": self._request["DQMHarvestUnit"].value,
        }
        return _Splitting("Harvest", parameters)

    def _steps(self, node: Node, values: Values) -> tuple[Step, ...]:
        link = self._links[node.link]
        if node.type in WORKERS:
            if self._type.steps_in_one_job:
                return tuple(self._worker_step(step_link) for step_link in self._links.values())
            return (self._worker_step(link),)
        if node.type is TaskType.CLEANUP:
            return ()
        if node.type is TaskType.LOG_COLLECT:
            return (self._log_steps[node.link],)

        conditions = self._request if self._type.steps_in_one_job else link.settings
        global_tag = conditions["GlobalTag"].value
        if node.type is TaskType.HARVESTING:
            config_id = self._request["DQMConfigCacheID"].value
            return (_step(FIRST_STEP, link, values, global_tag=global_tag, config_id=config_id),)
        module = MERGED if self._type.only_merges else node.input_module
        unmerged = next(output for output in link.outputs if output.module == module)
        return (_step(FIRST_STEP, link, values, global_tag=global_tag, outputs=(as_a_merge_writes(unmerged),)),)

    def _worker_step(self, link: Link) -> Step:
        values = self._link_values[link.name]
        keeps_output = True
        input_step = None
        if self._type.steps_in_one_job:
            keeps_output = values.get("KeepOutput", True)
            if link.input_link:
                input_step = self._shape.links[link.input_link].step
        return _step(
            self._shape.links[link.name].step,
            link,
            values,
            global_tag=values["GlobalTag"],
            config_id=values["ConfigCacheID"],
            keeps_output=keeps_output,
            input_step=input_step,
            outputs=as_a_worker_writes(self._resolver, link.outputs),
        )


def _editable_parameters(algorithm: str, values: Values) -> SplittingParameters:
    """Return the parameters of an algorithm that a splitting edit may set, as far as they have values."""
    parameters = {}
    for key, name in EDITABLE[algorithm].items():
        value = values.get(name, _SPLITTING_DEFAULTS.get(name))
        if value is not None:
            parameters[key] = value
    return cast(SplittingParameters, parameters)


def _step(
    name: str,
    link: Link,
    values: Values,
    *,
    global_tag: str | None = None,
    config_id: str | None = None,
    keeps_output: bool = True,
    input_step: str | None = None,
    outputs: tuple[Output, ...] = (),
) -> Step:
    """Return a step that runs the link's software with the hardware and pileup in `values`."""
    gpu_parameters = values.get("GPUParams", "null")
    return Step(
        name=name,
        link=link.name,
        release=link.settings["CMSSWVersion"].value,
        architectures=tuple(link.settings["ScramArch"].value),
        global_tag=global_tag,
        config_id=config_id,
        cores=values.get("Multicore", 1),
        event_streams=values.get("EventStreams", 0),
        gpu=values.get("RequiresGPU", "forbidden"),
        gpu_requirements=None if gpu_parameters == "null" else json.loads(gpu_parameters),
        mc_pileup=values.get("MCPileup"),
        data_pileup=values.get("DataPileup"),
        keeps_output=keeps_output,
        input_step=input_step,
        input_module=link.input_module if input_step else None,
        outputs=outputs,
    )


def _dataset(values: Values) -> DatasetInput | None:
    if "InputDataset" not in values:
        return None
    return DatasetInput(
        name=values["InputDataset"],
        run_whitelist=tuple(values.get("RunWhitelist", ())),
        run_blacklist=tuple(values.get("RunBlacklist", ())),
        block_whitelist=tuple(values.get("BlockWhitelist", ())),
        block_blacklist=tuple(values.get("BlockBlacklist", ())),
    )
