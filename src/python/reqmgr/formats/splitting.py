"""Splitting as ReqMgr2 lists it, and as its agents find it in a spec."""

from typing import Any

from reqmgr.model.spec import HOUSEKEEPING, Spec, Task
from reqmgr.model.splitting import EDITABLE, algorithms_for

# Each round of recovery numbers its files from here on, so that their names are new.
LFN_COUNTER_STEP = 10_000_000


def agent_splitting(spec: Spec, task: Task) -> dict[str, Any]:
    parameters = {"algorithm": task.algorithm, **task.splitting}
    if task.lumi_mask:
        parameters["runs"] = [int(run) for run in task.lumi_mask]
        parameters["lumis"] = [
            ",".join(f"{first},{last}" for first, last in ranges) for ranges in task.lumi_mask.values()
        ]
    if spec.recovery and task.parent is None:
        parameters |= {
            "collectionName": spec.recovery.collection,
            "filesetName": spec.recovery.task_path,
            "couchURL": spec.recovery.server,
            "couchDB": spec.recovery.database,
            "owner": owner(spec),
            "group": spec.value("Group"),
        }
    return parameters | lfn_counter(spec, task)


def lfn_counter(spec: Spec, task: Task) -> dict[str, int]:
    return {"initial_lfn_counter": LFN_COUNTER_STEP * spec.recovery.depth} if spec.recovery and not task.parent else {}


def owner(spec: Spec) -> str:
    """Who made the first request of the family."""
    bottom = spec.settings["JobTargetSeconds"].layer
    return bottom.who if bottom else ""


def trusts(spec: Spec, task: Task) -> tuple[bool, bool]:
    """Whether the task runs wherever its input is, and wherever its pileup is."""
    return spec.value("TrustSitelists") and task.parent is None, spec.value(
        "TrustPUSitelists"
    ) and task.type not in HOUSEKEEPING


def splitting_parameters(spec: Spec, task: Task) -> dict[str, Any]:
    trust_input, trust_pileup = trusts(spec, task)
    dataset = task.dataset
    runs = {"runWhitelist": [*dataset.run_whitelist], "runBlacklist": [*dataset.run_blacklist]} if dataset else {}
    return {
        **agent_splitting(spec, task),
        **runs,
        "trustSitelists": trust_input,
        "trustPUSitelists": trust_pileup,
        "type": task.type.value,
    }


def splitting_list(spec: Spec) -> list[dict[str, Any]]:
    return [
        _row(task, splitAlgo=task.algorithm, splitParams=splitting_parameters(spec, task)) for task in _by_path(spec)
    ]


def editable_splitting_list(spec: Spec) -> list[dict[str, Any]]:
    return [
        _row(
            task,
            splitAlgo=task.algorithm,
            splitParams={k: v for k, v in task.splitting.items() if k in EDITABLE[task.algorithm]},
        )
        for task in _by_path(spec)
        if task.type not in HOUSEKEEPING
    ]


def splitting_form(spec: Spec) -> list[dict[str, Any]]:
    """Each task's present algorithm with its values, then the others that it could have, blank."""
    rows = []
    for task in (task for task in _by_path(spec) if task.type not in HOUSEKEEPING):
        choices = []
        for algorithm in dict.fromkeys((task.algorithm, *algorithms_for(task))):
            is_present = algorithm == task.algorithm
            blank = {key: True if key.startswith("halt") else "" for key in EDITABLE[algorithm]}
            values = {key: task.splitting[key] for key in blank if key in task.splitting} if is_present else blank
            choices += [{"algorithm": algorithm, **values}] if is_present or algorithm != "TwoFileBased" else []
        rows.append(_row(task, splitParamList=choices))
    return rows


def _by_path(spec: Spec) -> list[Task]:
    return sorted(spec.tasks.values(), key=lambda task: task.path)


def _row(task: Task, **rest: Any) -> dict[str, Any]:
    return {"taskName": task.path, "taskType": task.type.value, **rest}
