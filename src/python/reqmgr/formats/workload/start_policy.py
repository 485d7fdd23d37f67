"""This module says how the work queue cuts a request's input into the slices that it hands to agents."""

from reqmgr.formats.workload.section import Section
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import SizeKey

_ALL_RUNS = 999_999
_SLICE_TYPES: dict[SizeKey, str] = {
    "events_per_job": "NumberOfEvents",
    "lumis_per_job": "NumberOfLumis",
    "files_per_job": "NumberOfFiles",
    "two_files_per_job": "NumberOfFiles",
}


def start_policy(spec: Spec, is_staged: bool) -> Section:
    """Return the start policy. The queue reads it once the request is staged."""
    policy = Section(policyName=_policy_name(spec), **_slice(spec, spec.top))
    if spec.recovery and spec.top.type is TaskType.HARVESTING and is_staged:
        # ReqMgr2 slices it by runs. The queue cannot count those in failed work, and would never cut the request.
        policy["SliceType"] = "NumberOfFiles"
    if spec.recovery or not spec.type.only_merges:
        policy["SplittingAlgo"] = spec.top.algorithm
    timeout = spec.value("OpenRunningTimeout")
    if timeout or spec.type.has_workers:
        policy["OpenRunningTimeout"] = timeout
    if spec.type.task_per_link:
        policy["blowupFactor"] = _blowup_factor(spec)
    return policy


def _policy_name(spec: Spec) -> str:
    if spec.recovery:
        return "ResubmitBlock"
    if spec.top.dataset is None:
        return "MonteCarlo"
    if spec.type.start_policy:
        return spec.type.start_policy
    return "Dataset" if spec.top.dataset.name.endswith("/MINIAODSIM") else "Block"


def _slice(spec: Spec, top: Task) -> dict[str, object]:
    if top.type is TaskType.HARVESTING:
        at_once = top.splitting["dqmHarvestUnit"] == "multiRun" and not spec.recovery
        return {"SliceType": "NumberOfRuns", "SliceSize": _ALL_RUNS if at_once else 1}
    if top.type is TaskType.MERGE:
        return {"SliceType": "NumberOfFiles", "SliceSize": 1}
    unit = next(name for name in _SLICE_TYPES if name in top.splitting)
    members = {"SliceType": _SLICE_TYPES[unit], "SliceSize": top.splitting[unit]}
    if top.algorithm == "EventBased":
        per_lumi = top.splitting.get("events_per_lumi", top.splitting[unit])
        members |= {"SubSliceType": "NumberOfEventsPerLumi", "SubSliceSize": per_lumi}
    return members


def _blowup_factor(spec: Spec) -> float:
    """Return the whole tree's time for one event over the top task's. The queue keeps large ones from small sites."""
    if spec.top.type not in WORKERS:
        return 1
    times = [task.time_per_event_s or 0 for task in spec.tasks.values() if task.type in WORKERS]
    return sum(times) / times[0]
