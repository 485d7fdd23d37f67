"""How links are spelt on the wire: `Task2` and `Step2` hold dicts, while a skim's fields stand at the top level."""

import re

from reqmgr.model.parameter import RERECO, STEP_CHAIN, TASK_CHAIN

LINK_PREFIX = {TASK_CHAIN: "Task", STEP_CHAIN: "Step", RERECO: "Skim"}
NAME_FIELD = {"Task": "TaskName", "Step": "StepName", "Skim": "TaskName"}
INPUT_FIELD = {"Task": "InputTask", "Step": "InputStep"}

_SKIM_SPELLING = {
    "TaskName": "SkimName{}",
    "InputFromOutputModule": "SkimInput{}",
    "ConfigCacheID": "Skim{}ConfigCacheID",
}
_SKIM_FIELD = {spelling: name for name, spelling in _SKIM_SPELLING.items()}


def link_number(key: str) -> int:
    return int(key[4:])


def wire_path(key: str, name: str) -> str:
    """Where a link's field stands in a request. An empty key is the top level."""
    if key.startswith("Skim"):
        return _SKIM_SPELLING.get(name, f"Skim{name}{{}}").format(link_number(key))
    return f"{key}.{name}" if key else name


def skim_field(wire_name: str) -> tuple[str, str] | None:
    """The link and field that a name such as `SkimMemory2` would stand for."""
    match = re.fullmatch(r"(Skim[A-Za-z]*)([1-9][0-9]{0,5})([A-Za-z]*)", wire_name)
    if not match:
        return None
    key, name = f"Skim{match[2]}", _SKIM_FIELD.get(f"{match[1]}{{}}{match[3]}", match[1][4:])
    return (key, name) if wire_path(key, name) == wire_name else None
