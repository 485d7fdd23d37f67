"""The job description: all that a job is told, and all that a backend needs to run it."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from reqmgr.agent.inputs import Spec, Task
from reqmgr.agent.work import InputFile, Work, count
from reqmgr.model.job import disk_kb, wall_time_minutes
from reqmgr.model.names import site_of

Description = dict[str, Any]

NO_SITE, INPUT_TOO_LARGE = 71101, 99305


def describe(spec: Spec, task: Task, job: str, attempt: int, work: Work, inputs: Iterable[InputFile]) -> Description:
    steps = [step for step in task["steps"] if step["keeps_output"]]
    return {
        "request": spec["name"],
        "task": task["name"],
        "type": task["type"],
        "job": job,
        "attempt": attempt,
        "work": work,
        "inputs": [asdict(file) for file in inputs],
        "outputs": [_output(step, output) for step in steps for output in step["outputs"]],
        **from_spec(spec, task, work),
    }


def from_spec(spec: Spec, task: Task, work: Work) -> Description:
    """The part that follows live overrides until the job starts."""
    events, job = work.get("events") or 0, task["job"]
    needs = {
        **{name: job[name] for name in ("memory_mb", "cores", "gpus", "priority")},
        "memory_limit_mb": task["memory_limit_mb"],
        "wall_time_minutes": wall_time_minutes(events, task["time_per_event_s"] or 0),
        "disk_kb": disk_kb(events, task["size_per_event_kb"] or 0),
        "soft_timeout_s": spec["soft_timeout_s"],
        "hard_timeout_s": spec["hard_timeout_s"],
        "sites": _sites(spec["sites"], work.get("locations") or []),
        "banned_sites": spec["sites"]["blacklist"],
        "extra_requirements": task["extra_requirements"],
    }
    return {"needs": needs, **{name: task[name] for name in ("steps", "splitting", "time_per_event_s")}}


def obstacle(description: Description, own_site: str | None) -> tuple[int, str] | None:
    """The exit code and the reason, if a job should not even be started."""
    needs, inputs = description["needs"], description["inputs"]
    if needs["sites"] == []:
        return NO_SITE, "no site both holds the input and is allowed by the site lists"
    if own_site and (own_site not in (needs["sites"] or [own_site]) or own_site in needs["banned_sites"]):
        return NO_SITE, f"this agent runs jobs at {own_site}, which the site lists or the input's location rule out"
    limit_s = description["splitting"].get("job_time_limit")
    for file in inputs if limit_s else ():
        if count(file["lumis"]) == 1 and file["events"] * description["time_per_event_s"] > limit_s:
            return INPUT_TOO_LARGE, f"{file['lfn']} is one lumi, and would take longer than {limit_s} s"
    return None


def _sites(lists: Mapping[str, Any], locations: list[str]) -> list[str] | None:
    """None where any site will do."""
    holders = [] if lists["trust_input"] else [site_of(name) or name for name in locations]
    limits = [set(sites) for sites in (holders, lists["whitelist"]) if sites]
    return sorted(set.intersection(*limits) - set(lists["blacklist"])) if limits else None


def _output(step: Mapping[str, Any], output: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "step": step["name"],
        "module": output["module"],
        "dataset": output["dataset"],
        "file": f"{step['name']}-{output['module']}.root",
        "lfn": f"{output['lfn_base']}/{uuid.uuid4()}.root",
    }
