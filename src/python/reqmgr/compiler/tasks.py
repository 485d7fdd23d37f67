"""Makes the frozen tasks from a shape and the values in force."""

import json
from collections.abc import Mapping
from typing import Any

from reqmgr.compiler.builders import FIRST_STEP
from reqmgr.compiler.job_size import algorithm_of, filter_efficiency, total_events
from reqmgr.compiler.outputs import as_a_merge_writes, as_a_worker_writes
from reqmgr.compiler.resolve import Resolver, TaskValues
from reqmgr.compiler.shape import MERGED, Node
from reqmgr.model.parameters import HARDWARE, PARAMETERS
from reqmgr.model.request_types import TYPES
from reqmgr.model.setting import Scope, Setting, Settings
from reqmgr.model.spec import WORKERS, DatasetInput, Generation, Link, LumiMask, Step, Task, TaskType
from reqmgr.model.splitting import EDITABLE

_UNSAID_SPLITTING = {name: PARAMETERS[name].default for name in ("LumisPerJob", "FilesPerJob")}
_UNSAID_SPLITTING["JobTimeLimit"] = 48 * 3600
_HOUSEKEEPING_SPLIT = {TaskType.CLEANUP: ("SiblingProcessingBased", 50), TaskType.LOG_COLLECT: ("MinFileBased", 500)}

Splitting = tuple[str, dict[str, Any]]


def _get(slot: Settings, name: str, default: Any = None) -> Any:
    return slot[name].value if name in slot else default


class TaskMaker:
    def __init__(self, resolver: Resolver, links: Mapping[str, Link]) -> None:
        self.resolver, self.links = resolver, links
        self.shape, self.request = resolver.shape, resolver.request
        self.request_type = TYPES[self.shape.request_type]
        self.first = self.shape.first.name

    def tree(self, request_name: str) -> dict[str, Task]:
        nodes = self.shape.subtree(self.resolver.top, self.resolver.ignored_modules)
        kept = {node.name for node in nodes}
        tasks: dict[str, Task] = {}
        for node in nodes:
            parent = tasks.get(node.parent or "")
            path = f"{parent.path if parent else '/' + request_name}/{node.name}"
            tasks[node.name] = self._task(node, path, parent, tuple(name for name in node.children if name in kept))
        return tasks

    def _task(self, node: Node, path: str, parent: Task | None, children: tuple[str, ...]) -> Task:
        link = self.links[node.link].settings
        slot = dict(link if node.name == node.link else self.resolver.slots[node.name])
        algorithm, splitting = self._splitting(node, slot)
        if node.type is TaskType.PRODUCTION and self.request_type.task_per_link and filter_efficiency(slot) != 1:
            inputs = tuple((name, slot[name]) for name in ("SizePerEvent", "FilterEfficiency"))
            size = slot["SizePerEvent"].value * filter_efficiency(slot)
            slot["SizePerGeneratedEvent"] = Setting(size, formula="SizePerEvent x FilterEfficiency", inputs=inputs)
        slot["MemoryLimit"] = self.request["UnsetMemoryLimit"]
        if memory := slot.get("Memory"):
            slot["MemoryLimit"] = Setting(int(memory.value), formula="Memory in whole MB", inputs=(("Memory", memory),))
        is_first = node.name == self.first
        return Task(
            name=node.name,
            path=path,
            type=node.type,
            parent=parent.name if parent else None,
            children=children,
            link=node.link,
            dataset=self._dataset(slot) if is_first else None,
            generation=self._generation(node, slot),
            input_step=node.input_step if parent else None,
            input_module=node.input_module,
            lumi_mask=self._lumi_mask(node),
            algorithm=algorithm,
            splitting=splitting,
            memory_mb=_get(slot, "Memory"),
            memory_limit_mb=slot["MemoryLimit"].value,
            time_per_event_s=_get(slot, "TimePerEvent"),
            size_per_event_kb=_get(slot, "SizePerGeneratedEvent", _get(slot, "SizePerEvent")),
            steps=self._steps(node, slot),
            prep_id=_get(link, "PrepID"),
            extra_requirements=_get(link, "JobExtraMatchRequirements", "") if node.type in WORKERS else "",
            settings=slot,
        )

    def _dataset(self, slot: Settings) -> DatasetInput | None:
        if "InputDataset" not in slot:
            return None
        lists = ("RunWhitelist", "RunBlacklist", "BlockWhitelist", "BlockBlacklist")
        return DatasetInput(slot["InputDataset"].value, *(tuple(_get(slot, name, ())) for name in lists))

    def _generation(self, node: Node, slot: Settings) -> Generation | None:
        total = total_events(node.type, slot) if node.type is TaskType.PRODUCTION else None
        return Generation(total, self.request["FirstEvent"].value, self.request["FirstLumi"].value) if total else None

    def _lumi_mask(self, node: Node) -> LumiMask:
        if self.request_type.steps_in_one_job and node.name != self.first:
            return {}
        mask: LumiMask = _get(
            self.links[node.link if self.request_type.task_per_link else self.first].settings, "LumiList", {}
        )
        return mask

    def _splitting(self, node: Node, slot: Settings) -> Splitting:
        if node.type in WORKERS:
            return self._worker_splitting(node, slot)
        if node.type is TaskType.MERGE:
            return self._merge_splitting(node, slot)
        if node.type is TaskType.HARVESTING:
            interval = self.request["PeriodicHarvestInterval"].value
            has_sibling = bool(interval and not node.periodic and node.parent)
            return "Harvest", {
                "periodic_harvest_interval": _get(slot, "PeriodicHarvestInterval", interval if node.periodic else 0),
                "periodic_harvest_sibling": has_sibling,
                "dqmHarvestUnit": self.request["DQMHarvestUnit"].value,
            }
        algorithm, files = _HOUSEKEEPING_SPLIT[node.type]
        return algorithm, {"files_per_job": _get(slot, "FilesPerJob", files)}

    def _worker_splitting(self, node: Node, slot: Settings) -> Splitting:
        algorithm = algorithm_of(node.type, slot)
        editable = ((key, _get(slot, name, _UNSAID_SPLITTING.get(name))) for key, name in EDITABLE[algorithm].items())
        splitting = {key: value for key, value in editable if value is not None}
        splitting["include_parents"] = node.type is TaskType.SKIM or _get(slot, "IncludeParents", False)
        if self.request_type.is_chain:
            splitting["deterministicPileup"] = _get(slot, "DeterministicPileup", False)
            if "events_per_job" in splitting:
                splitting["lheInputFiles"] = _get(slot, "LheInputFiles", False)
        return algorithm, splitting

    def _merge_splitting(self, node: Node, slot: Settings) -> Splitting:
        limits = {key: slot[name].value for key, name in EDITABLE["ParentlessMergeBySize"].items()}
        if node.parent is None:
            if slot["MaxWaitTime"].is_default:
                del limits["max_wait_time"]
            return "ParentlessMergeBySize", limits
        source = self.shape.nodes[node.parent]
        # Files cut by events must be put back in their parents' order.
        by_events = algorithm_of(source.type, self.resolver.slots[source.name]) == "EventBased"
        keeps_order = by_events and source.type is not TaskType.PRODUCTION
        return "WMBSMergeBySize" if keeps_order else "ParentlessMergeBySize", {**limits, "initial_lfn_counter": 0}

    def _steps(self, node: Node, slot: TaskValues) -> tuple[Step, ...]:
        link = self.links[node.link]
        if node.type in WORKERS:
            return tuple(map(self._worker_step, self.links.values() if self.request_type.steps_in_one_job else (link,)))
        if node.type is TaskType.CLEANUP:
            return ()
        release, architectures = link.settings["CMSSWVersion"].value, tuple(link.settings["ScramArch"].value)
        if node.type is TaskType.LOG_COLLECT:
            return (Step("logCollect1", link.name, release, architectures),)
        if node.name == link.name:
            # The one task of a DQMHarvest or StoreResults is no worker: only a map gives it cores or a GPU.
            for name in HARDWARE:
                setting: Setting | None = slot.pop(name)
                while setting and setting.scope is Scope.SINGLE:
                    setting = setting.replaced
                slot.update({name: setting} if setting else {})
        tag = (self.request if self.request_type.steps_in_one_job else link.settings)["GlobalTag"].value
        if node.type is TaskType.HARVESTING:
            return (
                Step(
                    FIRST_STEP,
                    link.name,
                    release,
                    architectures,
                    tag,
                    self.request["DQMConfigCacheID"].value,
                    *_hardware(slot),
                ),
            )
        module = MERGED if self.request_type.only_merges else node.input_module
        merged = as_a_merge_writes(next(output for output in link.outputs if output.module == module))
        return (Step(FIRST_STEP, link.name, release, architectures, tag, None, *_hardware(slot), outputs=(merged,)),)

    def _worker_step(self, link: Link) -> Step:
        slot, in_steps = link.settings, self.request_type.steps_in_one_job
        source = self.shape.links[link.input_link] if in_steps and link.input_link else None
        return Step(
            self.shape.links[link.name].step,
            link.name,
            slot["CMSSWVersion"].value,
            tuple(slot["ScramArch"].value),
            slot["GlobalTag"].value,
            slot["ConfigCacheID"].value,
            *_hardware(slot),
            keeps_output=_get(slot, "KeepOutput", True) or not in_steps,
            input_step=source.step if source else None,
            input_module=link.input_module if source else None,
            mc_pileup=_get(slot, "MCPileup"),
            data_pileup=_get(slot, "DataPileup"),
            outputs=as_a_worker_writes(self.resolver, link.outputs),
        )


def _hardware(slot: Settings) -> tuple[int, int, str, dict[str, Any] | None]:
    gpu, parameters = _get(slot, "RequiresGPU", "forbidden"), _get(slot, "GPUParams", "null")
    requirements = None if parameters == "null" else json.loads(parameters)
    return _get(slot, "Multicore", 1), _get(slot, "EventStreams", 0), gpu, requirements
