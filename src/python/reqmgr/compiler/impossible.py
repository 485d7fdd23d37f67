"""This module finds what is certain to fail later: in the work queue, at stage-out or in DBS.

A write is refused only for those of these problems that it brings in. A request that was stored or imported with one
can still be changed and resubmitted, and shows it among its warnings.
"""

from collections.abc import Iterator

from reqmgr.model import names
from reqmgr.model.job import processors_in_common
from reqmgr.model.links import wire_path
from reqmgr.model.lumis import LumiSet
from reqmgr.model.parameters import LFN_BASES
from reqmgr.model.problems import Problem, quoted
from reqmgr.model.spec import WORKERS, Spec


def impossibilities(spec: Spec) -> Iterator[Problem]:
    """Yield each reason why the request cannot do what it says."""
    yield from _empty_selection(spec)
    yield from _masks_that_rule_each_other_out(spec)
    yield from _names_refused_later(spec)
    steps = spec.top.steps
    if len(steps) > 1 and not processors_in_common(steps):
        message = "the steps run in one job, and their architectures have no processor in common"
        yield Problem("ScramArch", "no-such-node", message)


def new_impossibilities(before: Spec | None, after: Spec) -> list[Problem]:
    """Return the impossibilities that a write brings in. A clone of an original request inherits no excuse."""
    found = list(impossibilities(after))
    if not found or before is None or (before.name != after.name and not after.recovery):
        return found
    known = set(impossibilities(before))
    return [problem for problem in found if problem not in known]


def _empty_selection(spec: Spec) -> Iterator[Problem]:
    task = spec.top
    dataset = task.dataset
    if dataset is None:
        return

    def selects_nothing(field: str, why: str) -> Problem:
        return Problem(task.settings[field].sent_as, "selects-nothing", f"{why}, so there is nothing to read")

    whitelisted = set(dataset.run_whitelist)
    masked = {int(run) for run in task.lumi_mask}
    runs = whitelisted & masked if whitelisted and masked else whitelisted | masked
    if whitelisted and masked and not runs:
        yield selects_nothing("RunWhitelist", "none of its runs is in LumiList")
    elif runs and runs <= set(dataset.run_blacklist):
        yield selects_nothing("RunBlacklist", "it has every run that RunWhitelist and LumiList allow")

    blocks = {block for block in dataset.block_whitelist if names.dataset_of(block) == dataset.name}
    if dataset.block_whitelist and not blocks:
        yield selects_nothing("BlockWhitelist", f"none of its blocks belongs to {dataset.name}")
    elif blocks and blocks <= set(dataset.block_blacklist):
        yield selects_nothing("BlockBlacklist", "it has every block that BlockWhitelist allows")


def _masks_that_rule_each_other_out(spec: Spec) -> Iterator[Problem]:
    """Yield a problem for each later task whose mask has none of the lumis that the mask of its input lets through."""
    for task in spec.tasks.values():
        source = spec.tasks.get(spec.links[task.link].input_link or "")
        if task.type not in WORKERS or not (source and source.lumi_mask and task.lumi_mask):
            continue
        if task.lumi_mask != source.lumi_mask and not LumiSet.of(task.lumi_mask) & LumiSet.of(source.lumi_mask):
            message = f"none of its lumis is in the LumiList of {source.name}, so {task.name} has nothing to read"
            yield Problem(task.settings["LumiList"].sent_as, "selects-nothing", message)


def _names_refused_later(spec: Spec) -> Iterator[Problem]:
    for name in LFN_BASES:
        base = spec.value(name)
        if not names.STAGE_OUT_BASE.matches(base):
            message = f"WMCore stages no file out below {base}: expected {names.STAGE_OUT_BASE.expected}"
            yield Problem(name, "refused-later", message)

    tags = [spec.settings["GlobalTag"], *(link.settings["GlobalTag"] for link in spec.links.values())]
    for path, tag in {setting.sent_as: setting.value for setting in tags}.items():
        if not names.GLOBAL_TAG.matches(tag):
            message = f"DBS takes no file with the tag {quoted(tag)}: expected {names.GLOBAL_TAG.expected}"
            yield Problem(path, "refused-later", message)

    for link in spec.links.values():
        for output in link.outputs:
            if output.is_merged and len(output.module) > names.LONGEST_MODULE_NAME:
                limit = f"DBS holds {names.LONGEST_MODULE_NAME} characters"
                message = f"the name of its output module {output.module} is too long: {limit}"
                yield Problem(wire_path(link.key, "ConfigCacheID"), "refused-later", message)
