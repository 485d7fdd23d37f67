"""This module builds the task tree of each request type, with the task names that WMCore uses.

Builders assume that the creation arguments passed `structure_problems`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from reqmgr.compiler.shape import MERGED, Configs, CreationArguments, LinkShape, Node, Shape
from reqmgr.model.links import link_number
from reqmgr.model.record import OutputModule, Values
from reqmgr.model.request_types import DQM_HARVEST, RERECO, STEP_CHAIN, STORE_RESULTS, TASK_CHAIN, RequestType
from reqmgr.model.spec import TaskType

FIRST_STEP = "cmsRun1"
HARVESTED_TIERS = ("DQM", "DQMIO")
# Every task that is named after an output module has one of these words in its name.
_WORDS_OF_COMPOSED_NAMES = ("Merge", "Cleanup", "LogCollect")


def build_shape(request_type: RequestType, arguments: CreationArguments, configs: Configs) -> Shape:
    """Return the task tree of a request."""
    builder = _Builder(Shape(request_type), arguments, configs)
    _BUILDERS[request_type](builder)
    return builder.shape


def may_be_composed(task_name: str) -> bool:
    """Return whether some configuration could give a request a merge, harvest or housekeeping task of this name."""
    return any(word in task_name for word in _WORDS_OF_COMPOSED_NAMES)


@dataclass(slots=True)
class _Builder:
    """This class has the steps that the request types have in common."""

    shape: Shape
    arguments: CreationArguments
    configs: Configs

    @property
    def first_task(self) -> str:
        name = self.shape.request_type.first_task
        assert name, "only a chain leaves the name of its first task to a link"
        return name

    def add_link(self, key: str, name: str, fields: Values, primary: str, source: str | None = None) -> LinkShape:
        modules = self.configs[fields["ConfigCacheID"]]
        merged: frozenset[str] = frozenset()
        if fields.get("KeepOutput", True):
            merged = frozenset(module.name for module in modules).difference(fields.get("TransientOutputModules", ()))
        input_module = fields["InputFromOutputModule"] if source else None
        link = LinkShape(key, name, FIRST_STEP, primary, modules, merged, source, input_module)
        self.shape.links[name] = link
        return link

    def add_worker(self, link: LinkShape, task_type: TaskType, log_collection: str) -> None:
        """Add the task that runs a link, with the merges and housekeeping below it."""
        worker = Node(link.name, task_type, link.name)
        if link.input_link:
            worker.input_step = FIRST_STEP
            if link.input_module in self.shape.links[link.input_link].merged:
                worker.parent = f"{link.input_link}Merge{link.input_module}"
                worker.input_module = MERGED
            else:
                worker.parent = link.input_link
                worker.input_module = link.input_module
        self.shape.add(worker)
        self.add_log_collection(worker, log_collection)
        # ReqMgr2 takes the modules of a ReReco's first task in alphabetical order.
        modules = link.modules if link.key else sorted(link.modules)
        for module in modules:
            if module.name in link.merged:
                self.add_merge(worker, link, module)
            self.add_cleanup(worker, link, module)

    def add_only_task(self, task_type: TaskType, modules: tuple[OutputModule, ...]) -> None:
        """Add the one task of a request that has no workers."""
        name = self.first_task
        primary = _primary_of(self.arguments.values["InputDataset"])
        merged = frozenset(module.name for module in modules)
        self.shape.links[name] = LinkShape("", name, FIRST_STEP, primary, modules, merged)
        task = self.shape.add(Node(name, task_type, name))
        self.add_log_collection(task, f"{name}LogCollect")

    def add_merge(self, worker: Node, link: LinkShape, module: OutputModule) -> None:
        name = f"{link.name}Merge{module.name}"
        merge = self.shape.add(Node(name, TaskType.MERGE, link.name, worker.name, link.step, module.name))
        self.add_log_collection(merge, f"{link.name}{module.name}MergeLogCollect")
        if self.arguments.values["EnableHarvesting"] and module.tier in HARVESTED_TIERS:
            if self.arguments.values["PeriodicHarvestInterval"]:
                self.add_harvest(merge, periodic=True)
            self.add_harvest(merge, periodic=False)

    def add_harvest(self, merge: Node, *, periodic: bool) -> None:
        when = "Periodic" if periodic else "EndOfRun"
        name = f"{merge.name}{when}DQMHarvestMerged"
        harvest = self.shape.add(Node(name, TaskType.HARVESTING, merge.link, merge.name, FIRST_STEP, MERGED, periodic))
        self.add_log_collection(harvest, f"{merge.name}Merged{when}DQMHarvestLogCollect")

    def add_cleanup(self, worker: Node, link: LinkShape, module: OutputModule) -> None:
        name = f"{link.name}CleanupUnmerged{module.name}"
        self.shape.add(Node(name, TaskType.CLEANUP, worker.link, worker.name, FIRST_STEP, module.name))

    def add_log_collection(self, parent: Node, name: str) -> None:
        self.shape.add(Node(name, TaskType.LOG_COLLECT, parent.link, parent.name, "logArch1", "logArchive"))


def _build_rereco(builder: _Builder) -> None:
    arguments = builder.arguments
    primary = _primary_of(arguments.values["InputDataset"])
    first = builder.add_link("", builder.first_task, arguments.values, primary)
    builder.add_worker(first, TaskType.PROCESSING, "LogCollect")
    for key, fields in arguments.links.items():
        skim = builder.add_link(key, fields["TaskName"], fields, primary, first.name)
        builder.add_worker(skim, TaskType.SKIM, f"{skim.name}LogCollect")


def _build_task_chain(builder: _Builder) -> None:
    first = builder.arguments.links["Task1"]
    usual_primary = _primary_of(first["InputDataset"]) if "InputDataset" in first else first["PrimaryDataset"]
    for key, fields in builder.arguments.links.items():
        primary = fields.get("PrimaryDataset", usual_primary)
        if fields is first:
            link = builder.add_link(key, fields["TaskName"], fields, primary)
            task_type = _type_of_first_task(first)
        else:
            link = builder.add_link(key, fields["TaskName"], fields, primary, fields["InputTask"])
            task_type = TaskType.PROCESSING
        builder.add_worker(link, task_type, f"LogCollectFor{link.name}")


def _build_step_chain(builder: _Builder) -> None:
    arguments = builder.arguments
    first = arguments.links["Step1"]
    primary = first.get("PrimaryDataset") or arguments.values["PrimaryDataset"] or _primary_of(first["InputDataset"])
    worker = builder.shape.add(Node(first["StepName"], _type_of_first_task(first), first["StepName"]))
    for key, fields in arguments.links.items():
        source = None if fields is first else fields["InputStep"]
        link = builder.add_link(key, fields["StepName"], fields, primary, source)
        link.step = f"cmsRun{link_number(key)}"
        for module in link.modules:
            if module.name in link.merged:
                builder.add_merge(worker, link, module)
                builder.add_cleanup(worker, link, module)


def _build_dqm_harvest(builder: _Builder) -> None:
    builder.add_only_task(TaskType.HARVESTING, modules=())


def _build_store_results(builder: _Builder) -> None:
    output = OutputModule(MERGED, builder.arguments.values["DataTier"], filter_name="")
    builder.add_only_task(TaskType.MERGE, modules=(output,))


def _type_of_first_task(first_link: Values) -> TaskType:
    return TaskType.PROCESSING if "InputDataset" in first_link else TaskType.PRODUCTION


def _primary_of(dataset: str) -> str:
    return dataset.split("/")[1]


_BUILDERS: dict[RequestType, Callable[[_Builder], None]] = {
    RERECO: _build_rereco,
    TASK_CHAIN: _build_task_chain,
    STEP_CHAIN: _build_step_chain,
    DQM_HARVEST: _build_dqm_harvest,
    STORE_RESULTS: _build_store_results,
}
