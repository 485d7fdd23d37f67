"""Warns of what is likely to go badly in a request as it stands, although its author could mean it."""

from collections.abc import Iterator

from reqmgr.compiler.builders import HARVESTED_TIERS
from reqmgr.compiler.checks import missing_name_parts
from reqmgr.compiler.job_risks import job_warnings
from reqmgr.model import names
from reqmgr.model.parameters import SITE_LISTS
from reqmgr.model.problems import Problem
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType

_ALGORITHMS_THAT_IGNORE_A_MASK = ("EventBased", "TwoFileBased")


def spec_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings that are true of a request for as long as its spec stays as it is."""
    yield from job_warnings(spec)
    yield from _input_warnings(spec.top)
    for task in spec.tasks.values():
        if task.lumi_mask:
            yield from _ignored_mask(spec, task)
    yield from _output_warnings(spec)
    yield from _storage_among_sites(spec)
    for missing in missing_name_parts(spec):
        yield Problem(missing.field, "incomplete", f"{missing.message}, so the assignment has to give one")


def _input_warnings(task: Task) -> Iterator[Problem]:
    dataset = task.dataset
    if dataset is None:
        return
    tier = dataset.name.rpartition("/")[2]
    if task.type is TaskType.HARVESTING and tier not in HARVESTED_TIERS:
        message = (
            f"a harvest reads the tier {' or '.join(HARVESTED_TIERS)}, and is unlikely to find histograms in {tier}"
        )
        yield Problem("InputDataset", "not-dqm", message)
    for field, blocks in (("BlockWhitelist", dataset.block_whitelist), ("BlockBlacklist", dataset.block_blacklist)):
        if foreign := [block for block in blocks if names.dataset_of(block) != dataset.name]:
            message = f"{len(foreign)} of its blocks, such as {foreign[0]}, do not belong to {dataset.name}"
            yield Problem(task.settings[field].sent_as, "inconsistent", message)


def _ignored_mask(spec: Spec, task: Task) -> Iterator[Problem]:
    if task.generation:
        return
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


def _output_warnings(spec: Spec) -> Iterator[Problem]:
    datasets = spec.output_datasets
    top = spec.top
    if top.dataset and top.dataset.name in datasets:
        message = f"the request would write to its own input, {top.dataset.name}; give the output another name"
        yield Problem("ProcessingVersion", "inconsistent", message)
    if spec.type.has_workers and not (datasets or spec.recovery):
        yield Problem("ConfigCacheID", "no-output", "no output module is merged, so the request writes no dataset")
    merged_base = spec.value("MergedLFNBase")
    if merged_base == spec.value("UnmergedLFNBase") or f"{merged_base}/".startswith("/store/unmerged/"):
        message = f"{merged_base} is an area for unmerged files, which sites clean out"
        yield Problem("MergedLFNBase", "inconsistent", message)
    if spec.value("MinMergeSize") > spec.value("MaxMergeSize"):
        yield Problem("MinMergeSize", "inconsistent", "it is above MaxMergeSize, so merges wait for MaxWaitTime")
    for link in spec.links.values():
        release = link.settings["CMSSWVersion"]
        if not names.PLAIN_RELEASE.matches(release.value):
            message = f"WMCore's lexicon refuses {release.value}: expected {names.PLAIN_RELEASE.expected}"
            yield Problem(release.sent_as, "refused-later", message)


def _storage_among_sites(spec: Spec) -> Iterator[Problem]:
    for field in SITE_LISTS:
        listed = spec.value(field, ())
        for name in listed:
            site = names.site_beside(name)
            if site != name and site not in listed:
                yield Problem(field, "inconsistent", f"{name} is storage, and runs no jobs; the site is {site}")
