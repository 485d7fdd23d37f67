"""This module renders splitting as ReqMgr2 lists it, and as its agents find it in a spec."""

from typing import Any

from reqmgr.model.published import SplittingParameters
from reqmgr.model.replies.requests import SplittingRow
from reqmgr.model.spec import HOUSEKEEPING, Spec, Task
from reqmgr.model.splitting import EDITABLE, algorithms_for

# Each round of recovery numbers its files from a multiple of this, so that their names are new.
LFN_COUNTER_STEP = 10_000_000


def agent_splitting(spec: Spec, task: Task) -> dict[str, Any]:
    """Return the arguments that WMCore's agents pass to a task's splitting algorithm."""
    parameters: dict[str, object] = {"algorithm": task.algorithm, **task.splitting}
    if task.lumi_mask:
        parameters["runs"] = [int(run) for run in task.lumi_mask]
        parameters["lumis"] = [_joined_ranges(ranges) for ranges in task.lumi_mask.values()]
    if spec.recovery and task.parent is None:
        parameters |= {
            "collectionName": spec.recovery.collection,
            "filesetName": spec.recovery.task_path,
            "couchURL": spec.recovery.server,
            "couchDB": spec.recovery.database,
            "owner": owner(spec),
            "group": spec.value("Group"),
        }
    return {**parameters, **lfn_counter(spec, task)}


def _joined_ranges(ranges: list[list[int]]) -> str:
    return ",".join(f"{first},{last}" for first, last in ranges)


def lfn_counter(spec: Spec, task: Task) -> SplittingParameters:
    """Return the splitting parameter that gives a resubmission's files new names. Only its first task has one."""
    if spec.recovery and task.parent is None:
        return {"initial_lfn_counter": LFN_COUNTER_STEP * spec.recovery.depth}
    return {}


def owner(spec: Spec) -> str:
    """Return who created the original request of the family."""
    defaults_layer = spec.settings["JobTargetSeconds"].layer
    return defaults_layer.who if defaults_layer else ""


def trusts_input_sites(spec: Spec, task: Task) -> bool:
    """Return whether the task may run at any listed site, wherever its input is."""
    return task.parent is None and spec.value("TrustSitelists")


def trusts_pileup_sites(spec: Spec, task: Task) -> bool:
    """Return whether the task may run at any listed site, wherever its pileup is."""
    return task.type not in HOUSEKEEPING and spec.value("TrustPUSitelists")


def splitting_parameters(spec: Spec, task: Task) -> dict[str, Any]:
    """Return a task's `splitParams` as ReqMgr2 lists them."""
    parameters = agent_splitting(spec, task)
    if task.dataset:
        parameters["runWhitelist"] = list(task.dataset.run_whitelist)
        parameters["runBlacklist"] = list(task.dataset.run_blacklist)
    parameters["trustSitelists"] = trusts_input_sites(spec, task)
    parameters["trustPUSitelists"] = trusts_pileup_sites(spec, task)
    parameters["type"] = task.type.value
    return parameters


def splitting_list(spec: Spec) -> list[SplittingRow]:
    """Return every task's splitting, with all its parameters."""
    return [_row(task, splitting_parameters(spec, task)) for task in _by_path(spec)]


def editable_splitting_list(spec: Spec) -> list[SplittingRow]:
    """Return the splitting of the tasks that operators edit, with only the parameters that an edit may set."""
    return [_row(task, _editable_parameters(task)) for task in _by_path(spec) if task.type not in HOUSEKEEPING]


def splitting_form(spec: Spec) -> list[dict[str, Any]]:
    """Return each task's present algorithm with its values, followed by a blank form for each other one."""
    rows = []
    for task in _by_path(spec):
        if task.type in HOUSEKEEPING:
            continue
        choices = [{"algorithm": task.algorithm, **_editable_parameters(task)}]
        for algorithm in algorithms_for(task):
            # ReqMgr2's form does not offer TwoFileBased.
            if algorithm not in (task.algorithm, "TwoFileBased"):
                choices.append(_blank_form(algorithm))
        rows.append({"taskName": task.path, "taskType": task.type.value, "splitParamList": choices})
    return rows


def _editable_parameters(task: Task) -> dict[str, Any]:
    return {key: value for key, value in task.splitting.items() if key in EDITABLE[task.algorithm]}


def _blank_form(algorithm: str) -> dict[str, Any]:
    form: dict[str, Any] = {"algorithm": algorithm, **dict.fromkeys(EDITABLE[algorithm], "")}
    if "halt_job_on_file_boundaries" in form:
        form["halt_job_on_file_boundaries"] = True
    return form


def _by_path(spec: Spec) -> list[Task]:
    return sorted(spec.tasks.values(), key=lambda task: task.path)


def _row(task: Task, parameters: dict[str, Any]) -> SplittingRow:
    return SplittingRow(taskName=task.path, taskType=task.type.value, splitAlgo=task.algorithm, splitParams=parameters)
