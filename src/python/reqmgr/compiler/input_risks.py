"""This module warns where a request is likely to read other input than its author means, or none."""

from collections.abc import Iterator

from reqmgr.compiler.builders import HARVESTED_TIERS
from reqmgr.model import names
from reqmgr.model.problems import Problem
from reqmgr.model.published import DatasetInput
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType

_ALGORITHMS_THAT_IGNORE_A_MASK = ("EventBased", "TwoFileBased")
_SELECTIONS = ("LumiList", "RunWhitelist", "RunBlacklist", "BlockWhitelist", "BlockBlacklist")
# Only a simulation that follows the conditions of real runs gives its events another run number.
_SIMULATED_RUN = 1


def input_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings about the input dataset, and about the lists and masks that select from it."""
    top = spec.top
    if top.dataset:
        yield from _dataset_warnings(top, top.dataset)
    if spec.recovery:
        yield from _selection_of_failed_work(spec)
    for task in spec.tasks.values():
        if task.lumi_mask and not task.generation:
            yield from _ignored_mask(spec, task)
            yield from _mask_on_generated_events(spec, task)


def _dataset_warnings(task: Task, dataset: DatasetInput) -> Iterator[Problem]:
    tier = dataset.name.rpartition("/")[2]
    if task.type is TaskType.HARVESTING and tier not in HARVESTED_TIERS:
        message = (
            f"a harvest reads the tier {' or '.join(HARVESTED_TIERS)}, and is unlikely to find histograms in {tier}"
        )
        yield Problem("InputDataset", "not-dqm", message)
    if tier == "RAW" and task.splitting.get("include_parents"):
        message = "RAW data comes from the detector, and has no parent files to read"
        yield Problem(task.settings["IncludeParents"].sent_as, "inconsistent", message)
    for field, blocks in (("BlockWhitelist", dataset.block_whitelist), ("BlockBlacklist", dataset.block_blacklist)):
        if foreign := [block for block in blocks if names.dataset_of(block) != dataset.name]:
            message = f"{len(foreign)} of its blocks, such as {foreign[0]}, do not belong to {dataset.name}"
            yield Problem(task.settings[field].sent_as, "inconsistent", message)
    if "SIM" in tier or tier in ("GEN", "LHE"):
        for field in _lists_without_the_simulated_run(task, dataset):
            yield _no_simulated_events(task.settings[field].sent_as)


def _lists_without_the_simulated_run(task: Task, dataset: DatasetInput) -> Iterator[str]:
    if dataset.run_whitelist and _SIMULATED_RUN not in dataset.run_whitelist:
        yield "RunWhitelist"
    if _SIMULATED_RUN in dataset.run_blacklist:
        yield "RunBlacklist"
    if task.lumi_mask and str(_SIMULATED_RUN) not in task.lumi_mask:
        yield "LumiList"


def _mask_on_generated_events(spec: Spec, task: Task) -> Iterator[Problem]:
    if spec.top.generation and task.type in WORKERS and str(_SIMULATED_RUN) not in task.lumi_mask:
        yield _no_simulated_events(task.settings["LumiList"].sent_as)


def _no_simulated_events(path: str) -> Problem:
    message = f"it leaves out run {_SIMULATED_RUN}, which has all simulated events unless they follow real runs"
    return Problem(path, "selects-nothing", message)


def _selection_of_failed_work(spec: Spec) -> Iterator[Problem]:
    """Warn of each list or mask that a resubmission has changed for its first task."""
    for field in _SELECTIONS:
        setting = spec.top.settings.get(field)
        if not (setting and setting.value):
            continue
        inherited = (each.value for each in setting.history() if each.layer and each.layer.request != spec.name)
        if setting.value != next(inherited, None):
            message = f"{spec.top.name} is given the work that failed, and agents do not select from that by {field}"
            yield Problem(setting.sent_as, "mask-ignored", message)


def _ignored_mask(spec: Spec, task: Task) -> Iterator[Problem]:
    if task.parent is None and spec.type.only_merges:
        yield Problem("LumiList", "mask-ignored", "a merge takes whole files, so the output will have other lumis too")
    elif task.type in WORKERS and task.algorithm in _ALGORITHMS_THAT_IGNORE_A_MASK:
        if task.parent and spec.tasks[task.parent].lumi_mask == task.lumi_mask:
            return  # Its input has no other lumis, unless an earlier task has drawn this warning.
        message = (
            f"WMCore's {task.algorithm} splitting does not read it, so its jobs of {task.name} take other lumis too; "
            "set SplittingAlgo to EventAwareLumiBased or LumiBased"
        )
        yield Problem("LumiList", "mask-ignored", message)
