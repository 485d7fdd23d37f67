"""Folds the layers into the values in force for every task. All precedence is decided here."""

from collections.abc import Iterable, Iterator
from typing import Any

from reqmgr.compiler.job_size import Fixed, JobSize, algorithm_of, chosen_size, events_in_a_job, tiling
from reqmgr.compiler.shape import Shape
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import DQM_HARVEST, STEP_CHAIN, TASK_CHAIN, Reach
from reqmgr.model.parameters import NAME_PARTS, PARAMETERS
from reqmgr.model.record import FOUNDING, Layer, LayerKind
from reqmgr.model.spec import WORKERS, Setting, TaskType
from reqmgr.model.splitting import size_parameter

Slot = dict[str, Setting]
_REACH = {name: parameter.reach for name, parameter in PARAMETERS.items()}
_MEMORY_BY_CORES = "Memory + (cores after - cores before) x int(0.6 x Memory / cores before)"


class Resolver:
    """A slot holds the values of one task or link. A StepChain's task shares the slot of its first step."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.request: Slot = {}
        self.slots: dict[str, Slot] = {name: {} for name in (*shape.nodes, *shape.links)}
        self.top = shape.first.name
        self.ignored_modules: frozenset[str] = frozenset()
        self.cuts: list[Layer] = []
        self.assigned = False
        self._fixed: dict[str, Fixed] = {}
        self._by_key = {link.key: link.name for link in shape.links.values()}
        self._workers = self._named(WORKERS)
        self._merges = self._named({TaskType.MERGE})
        self._harvests = self._named({TaskType.HARVESTING})

    def apply(self, layer: Layer) -> None:
        if layer.kind is LayerKind.RESUBMISSION:
            self._cut(layer)
        if "IgnoredOutputModules" in layer.values:
            earlier = self.ignored_modules if self.cuts else frozenset()
            self.ignored_modules = earlier.union(layer.values["IgnoredOutputModules"])
        if layer.says_anything:
            self._apply_values(layer)
        if layer.status == "assigned":
            self.assigned = True
        elif layer.status == "acquired":
            self._fix_sizes(acquired=True)

    def job_size(self, worker: str) -> JobSize | None:
        in_chain = self.shape.request_type in (TASK_CHAIN, STEP_CHAIN)
        kind, target = self.shape.nodes[worker].type, self.request["JobTargetSeconds"]
        return events_in_a_job(kind, self.slots[worker], target, in_chain, self._fixed.get(worker))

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
        fills_gaps = layer.kind is LayerKind.CAMPAIGN
        for name, values in said.items():
            slot = self.slots[name]
            if "EventsPerJob" in values and layer.kind not in FOUNDING:
                self._keep_lumi_size(name, values["EventsPerJob"].value)
            for field, setting in values.items():
                if field != "SplitFactor" and not (fills_gaps and _was_said(slot.get(field))):
                    slot[field] = self._laid_over(slot.get(field), field, setting)
            if "SplitFactor" in values and name in self._workers:
                self._split_finer(name, values["SplitFactor"])
        for field, value in layer.values.items():
            is_instruction = field in PARAMETERS and PARAMETERS[field].instruction
            if not is_instruction and not (fills_gaps and _was_said(self.request.get(field))):
                self.request[field] = self._request_wide(field, Setting(value, layer, field, self.request.get(field)))

    def _said_for_each_task(self, layer: Layer) -> dict[str, Slot]:
        """Inside a layer, a link's own value beats a map entry, which beats a single value."""
        said: dict[str, Slot] = {}
        for name, field, setting in self._in_rising_precedence(layer):
            # A resubmission writes to its parent's datasets, so it can only restate their names.
            if name in self.slots and not (self.cuts and field in NAME_PARTS):
                said.setdefault(name, {})[field] = setting
        return said

    def _in_rising_precedence(self, layer: Layer) -> Iterator[tuple[str, str, Setting]]:
        if "HarvestingMemory" in layer.values and self.shape.request_type != DQM_HARVEST:
            setting = Setting(layer.values["HarvestingMemory"], layer, "HarvestingMemory")
            yield from ((name, "Memory", setting) for name in self._harvests)
        for field, value in layer.values.items():
            if isinstance(value, dict) and field in PARAMETERS and PARAMETERS[field].by_task:
                yield from ((name, field, Setting(entry, layer, f"{field}.{name}")) for name, entry in value.items())
            elif targets := self._reached_by_single_value(field, layer):
                setting = Setting(value, layer, field)
                yield from ((name, field, setting) for name in targets)
        for key, values in layer.links.items():
            for field, value in values.items():
                if not (key.startswith("Step") and field == "Memory"):  # A StepChain is one job.
                    yield self._by_key[key], field, Setting(value, layer, wire_path(key, field))
        for name, values in layer.tasks.items():
            yield from ((name, field, Setting(value, layer, f"{name}.{field}")) for field, value in values.items())

    def _reached_by_single_value(self, field: str, layer: Layer) -> Iterable[str]:
        reach = _REACH.get(field)
        if reach is Reach.LINKS:
            return self.shape.links
        if reach is Reach.FIRST:
            return (self.shape.first.name,)
        if reach is Reach.MERGES:
            return self._merges
        if reach is not Reach.WORKERS:
            return ()
        reached = list(self._workers)
        if field in ("Memory", "TimePerEvent") and layer.kind not in FOUNDING:
            harvests_have_their_own = field == "Memory" and "HarvestingMemory" in layer.values
            reached += () if harvests_have_their_own else self._harvests
        if field == "Memory" and (self.cuts or self.shape.request_type == DQM_HARVEST):
            reached.append(self.top)
        return reached

    def _laid_over(self, old: Setting | None, field: str, new: Setting) -> Setting:
        if field == "Memory" and isinstance(new.value, str):
            limit = self.request["UnsetMemoryLimit"]
            base = old or Setting(
                int(limit.value), formula="the watchdog's limit", inputs=(("UnsetMemoryLimit", limit),)
            )
            return Setting(
                _plus(base.value, new.value), new.layer, new.said_as, base, f"the value in force {new.value}"
            )
        return Setting(new.value, new.layer, new.said_as, old) if old else new

    def _request_wide(self, field: str, setting: Setting) -> Setting:
        """The top level shows the number that a "+N" resulted in. Maps are shown from the tasks themselves."""
        if field != "Memory" or not isinstance(setting.value, str) or setting.replaced is None:
            return setting
        before = setting.replaced.value
        if self.shape.request_type != TASK_CHAIN or self.top not in self._workers:
            return self.slots[self.top].get("Memory", setting.replaced)
        return setting._replace(value=before if isinstance(before, dict) else _plus(before, setting.value))

    def _scale_with_cores(self, layer: Layer, said: dict[str, Slot]) -> None:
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
                    slot[field] = Setting(value, layer, "ScaleWithCores", slot[field], formula, cores)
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
        new = Setting(value, factor.layer, factor.said_as, old, f"{field} / SplitFactor", (("SplitFactor", factor),))
        if lumi and kind is TaskType.PRODUCTION and name in self._fixed:
            new = tiling(new, lumi, self._fixed[name].size.per_job)
        self._keep_lumi_size(name, new.value)
        slot[field] = new


def resolve(shape: Shape, layers: Iterable[Layer]) -> Resolver:
    resolver = Resolver(shape)
    for layer in layers:
        resolver.apply(layer)
    return resolver


def _was_said(setting: Setting | None) -> bool:
    return bool(setting and setting.layer and setting.layer.kind not in (LayerKind.DEFAULTS, LayerKind.CAMPAIGN))


def _value(setting: Setting) -> Any:
    return setting.value


def _plus(memory: float, increase: str) -> float:
    total = memory + float(increase)
    return int(total) if total == int(total) else total
