"""What kind of physics a configuration does. Agents label jobs with it for monitoring."""

import re
from collections.abc import Mapping
from itertools import pairwise

from reqmgr.model.published import Step
from reqmgr.model.spec import Task, TaskType

PhysicsTypes = Mapping[str, str]  # By configuration id.

_UNKNOWN, _DATA = "UNKNOWN", "DataProcessing"


def physics_type(configuration: str) -> str:
    """From the options that cmsDriver notes at the top of each configuration that it writes."""
    noted = re.search(r"^# with command line options:(.*)", configuration, re.MULTILINE)
    words = re.findall(r"[^\s='\"]+", noted[1] if noted else "")
    if "--data" in words:
        return _DATA
    listed = next((value for option, value in pairwise(words) if option in ("--step", "-s")), "")
    steps = {step.partition(":")[0] for step in listed.split(",")}
    mixing = "nopileup" if "--pileup_input" not in words else "premix" if "--datamix" in words else "classicalmix"
    labels = {"GEN": "GEN", "SIM": "SIM", "DIGI": f"DIGI_{mixing}", "RECO": "RECO", "PAT": "MINIAOD", "NANO": "NANOAOD"}
    labels["ALL"] = "GEN,SIM,DIGI,RECO"
    return ",".join(label for step, label in labels.items() if step in steps) or _UNKNOWN


def step_physics(step: Step, known: PhysicsTypes) -> str:
    return known.get(step.config_id or "", _UNKNOWN)


def task_physics(task: Task, known: PhysicsTypes) -> str | None:
    kinds = [step_physics(step, known) for step in task.steps]
    return None if task.type is TaskType.SKIM else _DATA if _DATA in kinds else ",".join(kinds)
