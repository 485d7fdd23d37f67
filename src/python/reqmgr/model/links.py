"""This module says how links and tasks are named on the wire.

A link is one part of a request that has fields of its own: a chain's `Task2` or `Step2` dict, or a ReReco's skim. A
skim's fields stand at the top level, with its number in their names, as in `SkimMemory2`. A link's key is `Task2`,
`Step2` or `Skim2`, and the empty key stands for the top level.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True, eq=False)
class LinkKind:
    """This is one of the three kinds of link: a chain's task, a chain's step, or a skim."""

    prefix: str
    name_field: str  # The field that names the link.
    input_field: str | None  # The field that names the link that it reads. A skim always reads the first task.
    is_dict: bool = True  # Its fields are sent as one dict, rather than at the top level.

    @property
    def noun(self) -> str:
        """Return the word for such a link in a message."""
        return self.prefix.lower()

    def key(self, number: int) -> str:
        """Return the key of the link with this number."""
        return f"{self.prefix}{number}"


TASK_LINK = LinkKind("Task", name_field="TaskName", input_field="InputTask")
STEP_LINK = LinkKind("Step", name_field="StepName", input_field="InputStep")
SKIM_LINK = LinkKind("Skim", name_field="TaskName", input_field=None, is_dict=False)
LINK_KINDS = {kind.prefix: kind for kind in (TASK_LINK, STEP_LINK, SKIM_LINK)}

_PREFIX_LENGTH = 4
# The fields of a skim whose names do not follow the pattern `Skim<field><number>`.
_SKIM_SPELLING = {
    "TaskName": "SkimName{}",
    "InputFromOutputModule": "SkimInput{}",
    "ConfigCacheID": "Skim{}ConfigCacheID",
}
_SKIM_FIELD = {spelling: name for name, spelling in _SKIM_SPELLING.items()}


class LinkField(NamedTuple):
    """This is one field of one link."""

    key: str
    name: str


def link_kind(key: str) -> LinkKind:
    """Return the kind of the link that has this key."""
    return LINK_KINDS[key[:_PREFIX_LENGTH]]


def link_number(key: str) -> int:
    """Return the number in a link's key."""
    return int(key[_PREFIX_LENGTH:])


def wire_path(key: str, name: str) -> str:
    """Return the path at which a link's field stands in a request. The empty key is the top level."""
    if not key:
        return name
    if link_kind(key).is_dict:
        return f"{key}.{name}"
    spelling = _SKIM_SPELLING.get(name, f"Skim{name}{{}}")
    return spelling.format(link_number(key))


def skim_field(wire_name: str) -> LinkField | None:
    """Return the link and field that a name such as `SkimMemory2` stands for, or None if it is no such name."""
    match = re.fullmatch(r"(Skim[A-Za-z]*)([1-9][0-9]{0,5})([A-Za-z]*)", wire_name)
    if not match:
        return None
    before, number, after = match.groups()
    name = _SKIM_FIELD.get(f"{before}{{}}{after}", before.removeprefix(SKIM_LINK.prefix))
    key = SKIM_LINK.key(int(number))
    if wire_path(key, name) != wire_name:
        return None
    return LinkField(key, name)


def task_name(name_or_path: str) -> str:
    """Return the name of a task, given that name or the task's path."""
    return name_or_path.rstrip("/").rpartition("/")[2]


def is_name_or_path(text: str, task_path: str) -> bool:
    """Return whether the text is the bare name or the whole path of the task that has this path."""
    if "/" in text:
        return task_path == "/" + text.strip("/")
    return text == task_name(task_path)
