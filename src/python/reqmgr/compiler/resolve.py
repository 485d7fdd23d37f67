"""This module applies a record's layers in turn, to find the values in force for the request and for every task.

A layer is what one write sent. A later layer beats an earlier one, but a campaign's layer only fills in what no user
has set. Where several fields of one layer reach the same task, `distribution` picks the winner.

A link is a TaskN, StepN or skim of the request. A worker is a production, processing or skim task, as opposed to a
merge, harvest or cleanup. A generator's job size is fixed once its work is cut into jobs, since its event and lumi
numbers follow from that size.
"""

import copy
from operator import attrgetter

from msgspec.structs import replace

from reqmgr.compiler.distribution import LayerReport, TaskValues, distribute
from reqmgr.compiler.job_size import FixedSize, JobSize, algorithm_of, chosen_size, job_size_of, lowered_to_divide
from reqmgr.compiler.reach import Targets
from reqmgr.compiler.shape import CreationArguments, Shape
from reqmgr.compiler.site_lists import apply_site_edit, list_given_by_user
from reqmgr.model.cut import cuts_work
from reqmgr.model.links import task_name
from reqmgr.model.parameters import LISTS_OF_SITES, PARAMETERS
from reqmgr.model.record import CREATION_KINDS, Layer, LayerKind, Values
from reqmgr.model.relative import ListEdit, MemoryIncrease
from reqmgr.model.setting import FieldPath, Setting
from reqmgr.model.spec import TaskType
from reqmgr.model.splitting import size_parameter

# These parameters, such as SplitFactor, act on other values and are not kept themselves.
_INSTRUCTIONS = frozenset(name for name, parameter in PARAMETERS.items() if parameter.instruction)
_MEMORY_BY_CORES = "Memory + (cores after - cores before) x int(0.6 x Memory / cores before)"
_TIME_BY_CORES = "TimePerEvent x cores before / cores after"


class Resolver:
    """A resolver holds the values in force after the layers that have been applied so far."""

    def __init__(self, shape: Shape, creation: CreationArguments) -> None:
        self.shape = shape
        self.creation = creation
        self.targets = Targets.of_shape(shape)
        self.layers_applied = 0
        self.request: TaskValues = {}
        # By the name of a task or link. A StepChain's task has the name of its first step, and so its values too.
        self.task_values: dict[str, TaskValues] = {name: {} for name in (*shape.nodes, *shape.links)}
        self.ignored_modules: frozenset[str] = frozenset()
        self.resubmission_depth = 0
        self.assigned = False
        # What each layer did, by its id. The defaults and the layers that set no value are left out.
        self.reports: dict[str, LayerReport] = {}
        self._fixed_sizes: dict[str, FixedSize] = {}
        self._site_edits: tuple[Setting, ...] = ()

    @property
    def top(self) -> str:
        """Return the name of the first task that the request runs."""
        return self.targets.top

    def copy(self) -> "Resolver":
        """Return a resolver to which more layers can be applied without changing this one."""
        other = copy.copy(self)
        other.request = dict(self.request)
        other.task_values = {name: dict(values) for name, values in self.task_values.items()}
        other.reports = dict(self.reports)
        other._fixed_sizes = dict(self._fixed_sizes)
        return other

    def apply(self, layer: Layer) -> None:
        """Lay one more layer on top."""
        self.layers_applied += 1
        if layer.kind is LayerKind.RESUBMISSION:
            self._start_resubmission(layer)
        if "IgnoredOutputModules" in layer.values:
            inherited = self.ignored_modules if self.resubmission_depth else frozenset()
            self.ignored_modules = inherited.union(layer.values["IgnoredOutputModules"])
        if layer.sets_values and layer.kind is not LayerKind.STATISTICS:
            self._apply_values(layer)
        if layer.status == "assigned":
            self.assigned = True
        if cuts_work(layer):
            self._fix_sizes_of_generators()

    def undo(self, layer: Layer, before: "Resolver", after: "Resolver") -> None:
        """Lay an undo on top. `before` and `after` are snapshots from either side of the write that it undoes."""
        self.layers_applied += 1
        given_back: list[tuple[str | None, Values]] = [(None, layer.values), *layer.tasks.items()]
        for task, fields in given_back:
            values = self.values_of(task)
            earlier = before.values_of(task)
            for field in fields:
                if field in earlier:
                    values[field] = earlier[field]
                else:
                    values.pop(field, None)
        # Site edits are kept for a campaign's lists, so they come and go with the lists that they edited.
        made = [edit for edit in after._site_edits if edit not in before._site_edits]
        removed = [edit for edit in before._site_edits if edit not in after._site_edits]
        restored = [edit for edit in removed if edit.sent_as in layer.values]
        kept = [edit for edit in self._site_edits if edit not in made or edit.sent_as not in layer.values]
        self._site_edits = (*kept, *restored)

    def values_of(self, task: str | None) -> TaskValues:
        """Return the values of a task or link, or for None those of the request as a whole."""
        return self.request if task is None else self.task_values[task]

    def report_on(self, layer: Layer) -> LayerReport:
        """Return what each field of a layer did."""
        return self.reports.get(layer.id) or LayerReport(layer)

    def job_size(self, name: str) -> JobSize | None:
        """Return the size of a task's jobs, or None unless it is a worker whose algorithm counts events."""
        if name not in self.targets.workers:
            return None
        return job_size_of(
            self.shape.nodes[name].type,
            self.task_values[name],
            self.request["JobTargetSeconds"],
            in_chain=self.shape.request_type.is_chain,
            fixed=self._fixed_sizes.get(name),
        )

    def link_values(self, name: str) -> TaskValues:
        """Return a link's values, with the job size that follows from them."""
        values = dict(self.task_values[name])
        if size := self.job_size(name):
            values["EventsPerJob"] = size.per_job
            if size.per_lumi:
                values["EventsPerLumi"] = size.per_lumi
        return values

    def _start_resubmission(self, layer: Layer) -> None:
        """Note the job sizes by which the parent's work was cut, and start from the task at InitialTaskPath."""
        for name in self.targets.workers:
            size = self._fix_size(name, is_final=False)
            if size and self._is_generator(name):
                self.task_values[name]["ParentEventsPerJob"] = size.per_job
        top = task_name(layer.values["InitialTaskPath"])
        self.targets = self.targets.resubmitted_at(top)
        self.resubmission_depth += 1
        self.request.pop("CollectionName", None)

    def _fix_sizes_of_generators(self) -> None:
        for name in self.targets.workers:
            if self._is_generator(name):
                self._fix_size(name, is_final=True)

    def _fix_size(self, name: str, *, is_final: bool) -> JobSize | None:
        """Note a task's present job size as one by which work has been cut, and return it if the task has one."""
        size = self.job_size(name)
        if size:
            values = self.task_values[name]
            self._fixed_sizes[name] = FixedSize(size, values["TimePerEvent"].value, chosen_size(values), is_final)
        return size

    def _is_generator(self, name: str) -> bool:
        return self.shape.nodes[name].type is TaskType.PRODUCTION

    def _apply_values(self, layer: Layer) -> None:
        report = distribute(layer, self.targets)
        if layer.kind is LayerKind.CAMPAIGN:
            self._let_users_values_win(report)
        if layer.values.get("ScaleWithCores"):
            self._scale_with_cores(report)
        for name, new_values in report.winners.items():
            self._apply_to_task(layer, name, new_values)
        if layer.kind is LayerKind.CAMPAIGN:
            self._fill_in_request(layer)
        else:
            self._apply_to_request(layer)
        if layer.kind is not LayerKind.DEFAULTS:
            self.reports[layer.id] = report

    def _let_users_values_win(self, report: LayerReport) -> None:
        for name, winners in report.winners.items():
            for field in winners:
                in_force = self.task_values[name].get(field)
                if in_force and in_force.set_by_user:
                    winners[field] = in_force

    def _apply_to_task(self, layer: Layer, name: str, new_values: TaskValues) -> None:
        values = self.task_values[name]
        if "EventsPerJob" in new_values and layer.kind not in CREATION_KINDS:
            self._keep_lumi_size(name, new_values["EventsPerJob"].value)
        for field, new in new_values.items():
            old = values.get(field)
            if new is old or field in _INSTRUCTIONS:
                continue
            if isinstance(new.value, MemoryIncrease):
                values[field] = self._increased(old, new)
            elif old:
                values[field] = Setting(new.value, layer, new.path, old)
            else:
                values[field] = new
        if "SplitFactor" in new_values and name in self.targets.workers:
            self._split_finer(name, new_values["SplitFactor"])

    def _apply_to_request(self, layer: Layer) -> None:
        site_edits = []
        for field, value in layer.values.items():
            if isinstance(value, ListEdit):
                site_edits.append(Setting(value, layer, FieldPath(field)))
            elif field not in _INSTRUCTIONS:
                self.request[field] = Setting(value, layer, FieldPath(field), self.request.get(field))
        # Edits go last, so that one call can give a whitelist and ban one of its sites.
        for edit in site_edits:
            apply_site_edit(self.request, edit)
        self._site_edits += tuple(site_edits)
        if isinstance(layer.values.get("Memory"), MemoryIncrease):
            self.request["Memory"] = self._top_level_memory_after(self.request["Memory"])

    def _fill_in_request(self, campaign: Layer) -> None:
        """Give the request as a whole those values of a campaign that no user has set."""
        filled = []
        for field, value in campaign.values.items():
            old = self.request.get(field)
            if field in LISTS_OF_SITES:
                user_wins = list_given_by_user(old) is not None
            else:
                user_wins = old is not None and old.set_by_user
            if not user_wins:
                self.request[field] = Setting(value, campaign, FieldPath(field), old)
                filled.append(field)
        # A site that was banned before the assignment is banned from the campaign's lists too.
        for edit in self._site_edits:
            apply_site_edit(self.request, edit, only=filled)

    def _increased(self, old: Setting | None, increase: Setting) -> Setting:
        """Return the Memory that results from a "+N". A task without a Memory starts from the watchdog's limit."""
        if old is None:
            limit = self.request["UnsetMemoryLimit"]
            old = Setting(int(limit.value), formula="the watchdog's limit", inputs=(("UnsetMemoryLimit", limit),))
        formula = f"the value in force {increase.value}"
        return Setting(increase.value.added_to(old.value), increase.layer, increase.path, old, formula)

    def _top_level_memory_after(self, increase: Setting) -> Setting:
        """Return what the top level shows after a "+N", which is the number that resulted."""
        before = increase.replaced
        assert before, "the defaults always hold a Memory"
        top_level_describes_top_task = not (self.shape.request_type.task_per_link and self.top in self.targets.workers)
        if top_level_describes_top_task:
            return self.task_values[self.top].get("Memory", before)
        if isinstance(before.value, dict):
            # Only its names count: documents read a map's numbers from the tasks.
            return replace(increase, value=before.value)
        return replace(increase, value=increase.value.added_to(before.value))

    def _scale_with_cores(self, report: LayerReport) -> None:
        """Scale the Memory and TimePerEvent of each worker whose cores this layer changes."""
        workers = self.targets.workers
        for name in workers:
            self._scale_worker(report, name)
        if not workers:
            return
        for field in ("Memory", "TimePerEvent"):
            first = self.task_values[workers[0]][field]
            all_alike = all(self.task_values[name][field].value == first.value for name in workers)
            if first.layer is report.layer and (all_alike or not self.shape.request_type.task_per_link):
                self.request[field] = first

    def _scale_worker(self, report: LayerReport, name: str) -> None:
        """Add 60% of the present memory per core for each added core, and cut the time in proportion."""
        steps = self.targets.links if self.shape.request_type.steps_in_one_job else (name,)
        cores_before = {step: self.task_values[step]["Multicore"] for step in steps}
        cores_after = [report.winners.get(step, {}).get("Multicore", cores_before[step]) for step in steps]
        old = max(cores_before.values(), key=attrgetter("value"))
        new = max(cores_after, key=attrgetter("value"))
        if new.value == old.value:
            return
        values = self.task_values[name]
        given = report.winners.get(name, {})
        inputs = (("cores before", old), ("cores after", new))

        def scale(field: str, value: float, formula: str) -> None:
            values[field] = Setting(value, report.layer, FieldPath("ScaleWithCores"), values[field], formula, inputs)
            report.scaled.append(name)

        if "Memory" not in given or isinstance(given["Memory"].value, MemoryIncrease):
            memory = values["Memory"].value
            scale("Memory", memory + (new.value - old.value) * int(0.6 * memory / old.value), _MEMORY_BY_CORES)
        if "TimePerEvent" not in given:
            scale("TimePerEvent", values["TimePerEvent"].value * old.value / new.value, _TIME_BY_CORES)

    def _keep_lumi_size(self, name: str, events_per_job: int) -> None:
        """Keep the size of a lumi through a change of job size, if a lumi still fits in a job."""
        size = self.job_size(name)
        if size and size.per_lumi and size.per_lumi.value <= events_per_job:
            self.task_values[name]["EventsPerLumi"] = size.per_lumi

    def _split_finer(self, name: str, factor: Setting) -> None:
        """Divide a task's job size by a SplitFactor, keeping whole lumis in a job where that is needed."""
        values = self.task_values[name]
        _, field = size_parameter(algorithm_of(self.shape.nodes[name].type, values))
        if size := self.job_size(name):
            old = size.per_job
            lumi = size.per_lumi
        else:
            old = values.get(field) or Setting(PARAMETERS[field].default)
            lumi = None
        fixed = self._fixed_sizes.get(name)
        smaller = max(1, int(old.value / factor.value))
        if lumi and (smaller >= lumi.value or fixed):
            smaller = lumi.value * max(1, smaller // lumi.value)
        new = Setting(smaller, factor.layer, factor.path, old, f"{field} / SplitFactor", (("SplitFactor", factor),))
        if lumi and fixed and self._is_generator(name):
            new = lowered_to_divide(new, lumi, fixed.size.per_job)
        self._keep_lumi_size(name, new.value)
        values[field] = new
