"""This module says what kind of physics a configuration does. Agents label jobs with it for monitoring."""

import re
from collections.abc import Mapping
from itertools import pairwise

from reqmgr.model.published import Step
from reqmgr.model.spec import Task, TaskType

# The physics type of each configuration, by its id.
PhysicsTypes = Mapping[str, str]

_UNKNOWN = "UNKNOWN"
_DATA = "DataProcessing"


def physics_type(configuration: str) -> str:
    """Return a configuration's physics type, read from the options that cmsDriver notes at its top."""
    header = re.search(r"^# with command line options:(.*)", configuration, re.MULTILINE)
    if header is None:
        return _UNKNOWN
    words = re.findall(r"[^\s='\"]+", header[1])
    if "--data" in words:
        return _DATA

    step_option = next((value for option, value in pairwise(words) if option in ("--step", "-s")), "")
    steps = {step.partition(":")[0] for step in step_option.split(",")}
    labels = {
        "GEN": "GEN",
        "SIM": "SIM",
        "DIGI": f"DIGI_{_pileup_mixing(words)}",
        "RECO": "RECO",
        "PAT": "MINIAOD",
        "NANO": "NANOAOD",
        "ALL": "GEN,SIM,DIGI,RECO",
    }
    return ",".join(label for step, label in labels.items() if step in steps) or _UNKNOWN


def _pileup_mixing(words: list[str]) -> str:
    if "--pileup_input" not in words:
        return "nopileup"
    return "premix" if "--datamix" in words else "classicalmix"


def step_physics(step: Step, known: PhysicsTypes) -> str:
    """Return the physics type of a step's configuration."""
    return known.get(step.config_id or "", _UNKNOWN)


def task_physics(task: Task, known: PhysicsTypes) -> str | None:
    """Return the physics types of a task's steps, joined by commas. A skim has none."""
    if task.type is TaskType.SKIM:
        return None
    types = [step_physics(step, known) for step in task.steps]
    return _DATA if _DATA in types else ",".join(types)
