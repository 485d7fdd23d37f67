"""One builder for each request type. They take a founding that `structure` has passed."""

from collections.abc import Callable, Mapping
from typing import Any

from reqmgr.compiler.shape import MERGED, Configs, CreationArguments, LinkShape, Node, Shape
from reqmgr.model.links import link_number
from reqmgr.model.parameter import DQM_HARVEST, RERECO, STEP_CHAIN, STORE_RESULTS, TASK_CHAIN
from reqmgr.model.record import OutputModule
from reqmgr.model.spec import TaskType

FIRST_STEP = "cmsRun1"
RERECO_TOP = "DataProcessing"


def build_shape(request_type: str, founding: CreationArguments, configs: Configs) -> Shape:
    shape = Shape(request_type)
    _BUILDERS[request_type](shape, founding, configs)
    return shape


def _rereco(shape: Shape, founding: CreationArguments, configs: Configs) -> None:
    primary = _primary_of(founding.values["InputDataset"])
    top = _add_link(shape, "", RERECO_TOP, founding.values, configs, primary)
    _add_worker(shape, founding, top, TaskType.PROCESSING, "LogCollect")
    for key, said in founding.links.items():
        skim = _add_link(shape, key, said["TaskName"], said, configs, primary, RERECO_TOP)
        _add_worker(shape, founding, skim, TaskType.SKIM, f"{skim.name}LogCollect")


def _task_chain(shape: Shape, founding: CreationArguments, configs: Configs) -> None:
    first = founding.links["Task1"]
    inherited = _primary_of(first["InputDataset"]) if "InputDataset" in first else first["PrimaryDataset"]
    for key, said in founding.links.items():
        source = said.get("InputTask") if said is not first else None
        link = _add_link(shape, key, said["TaskName"], said, configs, said.get("PrimaryDataset", inherited), source)
        kind = _first_type(first) if said is first else TaskType.PROCESSING
        _add_worker(shape, founding, link, kind, f"LogCollectFor{link.name}")


def _step_chain(shape: Shape, founding: CreationArguments, configs: Configs) -> None:
    first = founding.links["Step1"]
    primary = first.get("PrimaryDataset") or founding.values["PrimaryDataset"] or _primary_of(first["InputDataset"])
    top = shape.add(Node(first["StepName"], _first_type(first), first["StepName"]))
    for key, said in founding.links.items():
        source = said.get("InputStep") if said is not first else None
        link = _add_link(shape, key, said["StepName"], said, configs, primary, source)
        link.step = f"cmsRun{link_number(key)}"
        for module in link.modules:
            if module.name in link.merged:
                _add_merge(shape, founding, top, link, module)
                _add_cleanup(shape, top, link, module)


def _dqm_harvest(shape: Shape, founding: CreationArguments, configs: Configs) -> None:
    _add_lone_task(shape, founding, "EndOfRunDQMHarvest", TaskType.HARVESTING, ())


def _store_results(shape: Shape, founding: CreationArguments, configs: Configs) -> None:
    _add_lone_task(
        shape, founding, "StoreResults", TaskType.MERGE, (OutputModule(MERGED, founding.values["DataTier"], ""),)
    )


def _add_lone_task(
    shape: Shape, founding: CreationArguments, name: str, kind: TaskType, modules: tuple[OutputModule, ...]
) -> None:
    primary = _primary_of(founding.values["InputDataset"])
    shape.links[name] = LinkShape("", name, FIRST_STEP, primary, modules, frozenset(module.name for module in modules))
    _add_log_collection(shape, shape.add(Node(name, kind, name)), f"{name}LogCollect")


def _first_type(first: Mapping[str, Any]) -> TaskType:
    return TaskType.PROCESSING if "InputDataset" in first else TaskType.PRODUCTION


def _primary_of(dataset: str) -> str:
    return dataset.split("/")[1]


def _add_link(
    shape: Shape,
    key: str,
    name: str,
    said: Mapping[str, Any],
    configs: Configs,
    primary: str,
    source: str | None = None,
) -> LinkShape:
    modules = configs[said["ConfigCacheID"]]
    kept = frozenset(module.name for module in modules if said.get("KeepOutput", True))
    merged = kept.difference(said.get("TransientOutputModules", ()))
    input_module = said["InputFromOutputModule"] if source else None
    shape.links[name] = LinkShape(key, name, FIRST_STEP, primary, modules, merged, source, input_module)
    return shape.links[name]


def _add_worker(
    shape: Shape, founding: CreationArguments, link: LinkShape, kind: TaskType, log_collection: str
) -> None:
    worker = Node(link.name, kind, link.name)
    if link.input_link:
        worker.parent, worker.input_step, worker.input_module = link.input_link, FIRST_STEP, link.input_module
        if link.input_module in shape.links[link.input_link].merged:
            worker.parent, worker.input_module = f"{link.input_link}Merge{link.input_module}", MERGED
    shape.add(worker)
    _add_log_collection(shape, worker, log_collection)
    for module in sorted(link.modules) if not link.key else link.modules:
        if module.name in link.merged:
            _add_merge(shape, founding, worker, link, module)
        _add_cleanup(shape, worker, link, module)


def _add_merge(shape: Shape, founding: CreationArguments, worker: Node, link: LinkShape, module: OutputModule) -> None:
    name = f"{link.name}Merge{module.name}"
    merge = shape.add(Node(name, TaskType.MERGE, link.name, worker.name, link.step, module.name))
    _add_log_collection(shape, merge, f"{link.name}{module.name}MergeLogCollect")
    if founding.values["EnableHarvesting"] and module.tier in ("DQM", "DQMIO"):
        for when in ("Periodic", "EndOfRun") if founding.values["PeriodicHarvestInterval"] else ("EndOfRun",):
            harvest = Node(f"{name}{when}DQMHarvestMerged", TaskType.HARVESTING, link.name, name, FIRST_STEP, MERGED)
            harvest.periodic = when == "Periodic"
            _add_log_collection(shape, shape.add(harvest), f"{name}Merged{when}DQMHarvestLogCollect")


def _add_cleanup(shape: Shape, worker: Node, link: LinkShape, module: OutputModule) -> None:
    name = f"{link.name}CleanupUnmerged{module.name}"
    shape.add(Node(name, TaskType.CLEANUP, worker.link, worker.name, FIRST_STEP, module.name))


def _add_log_collection(shape: Shape, parent: Node, name: str) -> None:
    shape.add(Node(name, TaskType.LOG_COLLECT, parent.link, parent.name, "logArch1", "logArchive"))


_BUILDERS: dict[str, Callable[[Shape, CreationArguments, Configs], None]] = {
    RERECO: _rereco,
    TASK_CHAIN: _task_chain,
    STEP_CHAIN: _step_chain,
    DQM_HARVEST: _dqm_harvest,
    STORE_RESULTS: _store_results,
}
