"""This module warns where a request's output is likely to be lost, misplaced or refused."""

from collections.abc import Iterator

from reqmgr.compiler.checks import missing_name_parts, repeated_datasets
from reqmgr.model import names
from reqmgr.model.links import wire_path
from reqmgr.model.problems import Problem
from reqmgr.model.spec import Spec, TaskType

# An agent's database holds 1250 characters of a log archive's name, which is the task's path and about 110 more.
_LONGEST_TASK_PATH = 1140
_FEWEST_BYTES = 100_000  # A smaller size was meant in MB or GB.


def output_warnings(spec: Spec) -> Iterator[Problem]:
    """Yield the warnings about the datasets, their files and the names that go with them."""
    yield from _dataset_warnings(spec)
    yield from _unread_outputs(spec)
    yield from _file_warnings(spec)
    yield from _names_refused_later(spec)
    for missing in missing_name_parts(spec):
        yield Problem(missing.field, "incomplete", f"{missing.message}, so the assignment has to give one")


def _dataset_warnings(spec: Spec) -> Iterator[Problem]:
    datasets = spec.output_datasets
    top = spec.top
    if top.dataset and top.dataset.name in datasets:
        message = f"the request would write to its own input, {top.dataset.name}; give the output another name"
        yield Problem("ProcessingVersion", "inconsistent", message)
    if spec.type.has_workers and not (datasets or spec.recovery):
        yield Problem("ConfigCacheID", "no-output", "no output module is merged, so the request writes no dataset")
    if not spec.assigned:
        yield from repeated_datasets(spec)


def _unread_outputs(spec: Spec) -> Iterator[Problem]:
    read = {link.input_link for link in spec.links.values()}
    for link in spec.links.values():
        keeps_output = link.settings.get("KeepOutput")
        if keeps_output and not keeps_output.value and link.name not in read:
            message = f"{link.name} keeps no output and nothing reads it, so its jobs run in vain"
            yield Problem(wire_path(link.key, "KeepOutput"), "no-output", message)


def _file_warnings(spec: Spec) -> Iterator[Problem]:
    merged_base = spec.value("MergedLFNBase")
    if merged_base == spec.value("UnmergedLFNBase") or f"{merged_base}/".startswith("/store/unmerged/"):
        message = f"{merged_base} is an area for unmerged files, which sites clean out"
        yield Problem("MergedLFNBase", "inconsistent", message)
    for field in ("MergedLFNBase", "UnmergedLFNBase"):
        if not spec.value(field).startswith("/store/"):
            yield Problem(field, "refused-later", "CMS's sites store files only below /store")

    sizes = [spec.settings["BlockCloseMaxSize"]]
    for task in spec.tasks.values():
        if task.type is not TaskType.MERGE:
            continue
        smallest, largest = task.settings["MinMergeSize"], task.settings["MaxMergeSize"]
        sizes.append(largest)
        if smallest.value > largest.value:
            yield Problem(smallest.sent_as, "inconsistent", "it is above MaxMergeSize, so merges wait for MaxWaitTime")
    for size in sizes:
        if size.value < _FEWEST_BYTES:
            yield Problem(size.sent_as, "wrong-unit", f"it is in bytes, and every file is larger than {size.value}")


def _names_refused_later(spec: Spec) -> Iterator[Problem]:
    for link in spec.links.values():
        release = link.settings["CMSSWVersion"]
        if not names.PLAIN_RELEASE.matches(release.value):
            message = f"WMCore's lexicon refuses {release.value}: expected {names.PLAIN_RELEASE.expected}"
            yield Problem(release.sent_as, "refused-later", message)
        if link.outputs and not names.PRIMARY_DATASET.matches(link.outputs[0].primary):
            message = f"the outputs take its primary name, and DBS expects {names.PRIMARY_DATASET.expected}"
            yield Problem("InputDataset", "refused-later", message)

    deepest = max(spec.tasks.values(), key=lambda task: len(task.path))
    if len(deepest.path) > _LONGEST_TASK_PATH:
        message = (
            f"the path of {deepest.name} has {len(deepest.path)} characters, and WMAgent's database has room for "
            f"{_LONGEST_TASK_PATH}; give the tasks shorter names"
        )
        yield Problem("TaskName", "refused-later", message)

    if any(task.type is TaskType.HARVESTING for task in spec.tasks.values()):
        for address in spec.value("DQMUploadUrl").split(";"):
            if not names.URL.matches(address):
                message = f"harvests cannot upload to {address!r}: expected {names.URL.expected}"
                yield Problem("DQMUploadUrl", "refused-later", message)
