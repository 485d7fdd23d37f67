"""Folds the layers into the values in force for every task. All precedence is decided here."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from reqmgr.compiler.job_size import Fixed, JobSize, algorithm_of, chosen_size, events_in_a_job, tiling
from reqmgr.compiler.shape import CreationArguments, Shape
from reqmgr.model.parameter import DQM_HARVEST, STEP_CHAIN, TASK_CHAIN, Reach
from reqmgr.model.parameters import NAME_PARTS, PARAMETERS
from reqmgr.model.record import CREATION_KINDS, Layer, LayerKind
from reqmgr.model.setting import FieldPath, Scope, Setting
from reqmgr.model.spec import WORKERS, TaskType
from reqmgr.model.splitting import size_parameter

TaskValues = dict[str, Setting]
_TO_TASKS = (Reach.LINKS, Reach.FIRST, Reach.MERGES, Reach.WORKERS)
_REACH = {name: parameter.reach for name, parameter in PARAMETERS.items() if parameter.reach in _TO_TASKS}
_BY_TASK = frozenset(name for name, parameter in PARAMETERS.items() if parameter.by_task)
_INSTRUCTIONS = frozenset(name for name, parameter in PARAMETERS.items() if parameter.instruction)
_MEMORY_BY_CORES = "Memory + (cores after - cores before) x int(0.6 x Memory / cores before)"


class Resolver:
    """A slot holds the values of one task or link. A StepChain's task shares the slot of its first step."""

    def __init__(self, shape: Shape, founding: CreationArguments) -> None:
        self.shape, self.founding = shape, founding
        self.applied = 0
        self.request: TaskValues = {}
        self.slots: dict[str, TaskValues] = {name: {} for name in (*shape.nodes, *shape.links)}
        self.top = shape.first.name
        self.ignored_modules: frozenset[str] = frozenset()
        self.cuts: list[Layer] = []
        self.assigned = False
        self._fixed: dict[str, Fixed] = {}
        self._by_key = {link.key: link.name for link in shape.links.values()}
        self._workers = self._named(WORKERS)
        self._merges = self._named({TaskType.MERGE})
        self._harvests = self._named({TaskType.HARVESTING})

    def copy(self) -> "Resolver":
        twin = copy.copy(self)
        twin.request, twin.cuts, twin._fixed = dict(self.request), list(self.cuts), dict(self._fixed)
        twin.slots = {name: dict(slot) for name, slot in self.slots.items()}
        return twin

    def apply(self, layer: Layer) -> None:
        self.applied += 1
        if layer.kind is LayerKind.RESUBMISSION:
            self._cut(layer)
        if "IgnoredOutputModules" in layer.values:
            earlier = self.ignored_modules if self.cuts else frozenset()
            self.ignored_modules = earlier.union(layer.values["IgnoredOutputModules"])
        if layer.sets_values:
            self._apply_values(layer)
        if layer.status == "assigned":
            self.assigned = True
        elif layer.status == "acquired":
            self._fix_sizes(acquired=True)

    def job_size(self, worker: str) -> JobSize | None:
        in_chain = self.shape.request_type in (TASK_CHAIN, STEP_CHAIN)
        kind, target = self.shape.nodes[worker].type, self.request["JobTargetSeconds"]
        return events_in_a_job(kind, self.slots[worker], target, in_chain, self._fixed.get(worker))

    def sized(self, link: str) -> TaskValues:
        """A link's values, with the job size that follows from them."""
        size = self.job_size(link) if link in self._workers else None
        sizes = {"EventsPerJob": size.per_job, "EventsPerLumi": size.per_lumi} if size else {}
        return self.slots[link] | {field: setting for field, setting in sizes.items() if setting}

    def _named(self, types: Iterable[TaskType]) -> list[str]:
        return [name for name, node in self.shape.nodes.items() if node.type in types]

    def _cut(self, layer: Layer) -> None:
        self._fix_sizes(acquired=False)
        self.top = layer.values["InitialTaskPath"].rpartition("/")[2]
        self.cuts.append(layer)
        self.request.pop("CollectionName", None)

    def _fix_sizes(self, acquired: bool) -> None:
        for name in self._workers:
            slot, is_generator = self.slots[name], self.shape.nodes[name].type is TaskType.PRODUCTION
            if (is_generator or not acquired) and (size := self.job_size(name)):
                self._fixed[name] = Fixed(size, slot["TimePerEvent"].value, chosen_size(slot), acquired)
                if is_generator and not acquired:
                    slot["ParentEventsPerJob"] = size.per_job

    def _apply_values(self, layer: Layer) -> None:
        said = self._said_for_each_task(layer)
        if layer.values.get("ScaleWithCores"):
            self._scale_with_cores(layer, said)
        for name, values in said.items():
            self._apply_to_task(layer, name, values)
        request, fills_gaps = self.request, layer.kind is LayerKind.CAMPAIGN
        for field, value in layer.values.items():
            old = request.get(field)
            if field not in _INSTRUCTIONS and not (fills_gaps and _was_said(old)):
                request[field] = Setting(value, layer, FieldPath(field), old)
        if isinstance(layer.values.get("Memory"), str):
            request["Memory"] = self._resulting_memory(request["Memory"])

    def _apply_to_task(self, layer: Layer, name: str, values: TaskValues) -> None:
        slot, factor = self.slots[name], values.pop("SplitFactor", None)
        if "EventsPerJob" in values and layer.kind not in CREATION_KINDS:
            self._keep_lumi_size(name, values["EventsPerJob"].value)
        if layer.kind is LayerKind.CAMPAIGN:
            values = {field: setting for field, setting in values.items() if not _was_said(slot.get(field))}
        if "Memory" in values and isinstance(values["Memory"].value, str):
            slot["Memory"] = self._increased(slot.get("Memory"), values.pop("Memory"))
        for field, new in values.items():
            slot[field] = Setting(new.value, layer, new.path, slot[field]) if field in slot else new
        if factor and name in self._workers:
            self._split_finer(name, factor)

    def _said_for_each_task(self, layer: Layer) -> dict[str, TaskValues]:
        """Inside a layer, a link's own value beats a map entry, which beats a single value."""
        said: defaultdict[str, TaskValues] = defaultdict(dict)
        for field, value in layer.values.items():
            if field in _BY_TASK and isinstance(value, dict):
                for name, entry in value.items():
                    said[name][field] = Setting(entry, layer, FieldPath(field, Scope.MAP_ENTRY, name))
            elif field in _REACH:
                setting = Setting(value, layer, FieldPath(field))
                for name in self._reached_by_single_value(field, layer):
                    said[name][field] = setting
        if "HarvestingMemory" in layer.values and self.shape.request_type != DQM_HARVEST:
            for name in self._harvests:
                said[name].setdefault(
                    "Memory", Setting(layer.values["HarvestingMemory"], layer, FieldPath("HarvestingMemory"))
                )
        for key, values in layer.links.items():
            own = {field: Setting(value, layer, FieldPath(field, Scope.LINK, key)) for field, value in values.items()}
            if key.startswith("Step"):
                own.pop("Memory", None)  # A StepChain is one job.
            said[self._by_key[key]].update(own)
        for name, values in layer.tasks.items():
            said[name].update(
                {field: Setting(value, layer, FieldPath(field, Scope.TASK, name)) for field, value in values.items()}
            )
        # A resubmission writes to its parent's datasets, so it can only restate their names.
        for slot in said.values() if self.cuts else ():
            for part in NAME_PARTS:
                slot.pop(part, None)
        return {name: slot for name, slot in said.items() if name in self.slots}

    def _reached_by_single_value(self, field: str, layer: Layer) -> Iterable[str]:
        reach = _REACH[field]
        if reach is Reach.LINKS:
            return self.shape.links
        if reach is Reach.FIRST:
            return (self.shape.first.name,)
        if reach is Reach.MERGES:
            return self._merges
        reached = list(self._workers)
        if field in ("Memory", "TimePerEvent") and layer.kind not in CREATION_KINDS:
            harvests_have_their_own = field == "Memory" and "HarvestingMemory" in layer.values
            reached += () if harvests_have_their_own else self._harvests
        if field == "Memory" and (self.cuts or self.shape.request_type == DQM_HARVEST):
            reached.append(self.top)
        return reached

    def _increased(self, old: Setting | None, new: Setting) -> Setting:
        limit = self.request["UnsetMemoryLimit"]
        base = old or Setting(int(limit.value), formula="the watchdog's limit", inputs=(("UnsetMemoryLimit", limit),))
        return Setting(_plus(base.value, new.value), new.layer, new.path, base, f"the value in force {new.value}")

    def _resulting_memory(self, setting: Setting) -> Setting:
        """The top level shows the number that a "+N" resulted in. Maps are shown from the tasks themselves."""
        assert setting.replaced  # The bottom layer has a Memory.
        before = setting.replaced.value
        if self.shape.request_type != TASK_CHAIN or self.top not in self._workers:
            return self.slots[self.top].get("Memory", setting.replaced)
        return setting._replace(value=before if isinstance(before, dict) else _plus(before, setting.value))

    def _scale_with_cores(self, layer: Layer, said: dict[str, TaskValues]) -> None:
        """Each added core adds 60% of the present memory per core, and time falls in proportion."""
        for name in self._workers:
            steps = self.shape.links if self.shape.request_type == STEP_CHAIN else (name,)
            old = max((self.slots[step]["Multicore"] for step in steps), key=_value)
            new = max(
                (said.get(step, {}).get("Multicore", self.slots[step]["Multicore"]) for step in steps), key=_value
            )
            if new.value == old.value:
                continue
            slot, cores = self.slots[name], (("cores before", old), ("cores after", new))
            memory, time = slot["Memory"].value, slot["TimePerEvent"].value
            scaled = {
                "Memory": (memory + (new.value - old.value) * int(0.6 * memory / old.value), _MEMORY_BY_CORES),
                "TimePerEvent": (time * old.value / new.value, "TimePerEvent x cores before / cores after"),
            }
            for field, (value, formula) in scaled.items():
                own = said.get(name, {}).get(field)
                if own is None or isinstance(own.value, str):
                    slot[field] = Setting(value, layer, FieldPath("ScaleWithCores"), slot[field], formula, cores)
        for field in ("Memory", "TimePerEvent") if self._workers else ():
            first = self.slots[self._workers[0]][field]
            all_alike = all(self.slots[name][field].value == first.value for name in self._workers)
            if first.layer is layer and (all_alike or self.shape.request_type != TASK_CHAIN):
                self.request[field] = first

    def _keep_lumi_size(self, name: str, events_per_job: int) -> None:
        """A new job size leaves the size of a lumi as it was, where that still fits in a job."""
        size = self.job_size(name) if name in self._workers else None
        if size and size.per_lumi and size.per_lumi.value <= events_per_job:
            self.slots[name]["EventsPerLumi"] = size.per_lumi

    def _split_finer(self, name: str, factor: Setting) -> None:
        slot, kind = self.slots[name], self.shape.nodes[name].type
        _, field = size_parameter(algorithm_of(kind, slot))
        size = self.job_size(name)
        old = size.per_job if size else slot.get(field) or Setting(PARAMETERS[field].default)
        value, lumi = max(1, int(old.value / factor.value)), size.per_lumi if size else None
        if lumi and (value >= lumi.value or name in self._fixed):
            value = lumi.value * max(1, value // lumi.value)
        new = Setting(value, factor.layer, factor.path, old, f"{field} / SplitFactor", (("SplitFactor", factor),))
        if lumi and kind is TaskType.PRODUCTION and name in self._fixed:
            new = tiling(new, lumi, self._fixed[name].size.per_job)
        self._keep_lumi_size(name, new.value)
        slot[field] = new


def _was_said(setting: Setting | None) -> bool:
    return bool(setting and setting.layer and setting.layer.kind not in (LayerKind.DEFAULTS, LayerKind.CAMPAIGN))


def _value(setting: Setting) -> Any:
    return setting.value


def _plus(memory: float, increase: str) -> float:
    total = memory + float(increase)
    return int(total) if total == int(total) else total
