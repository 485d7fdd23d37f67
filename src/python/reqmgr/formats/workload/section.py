"""The tree that ReqMgr2 calls a spec, and its dotted text."""

from collections.abc import Iterator
from typing import Any


class Section(dict[str, Any]):
    """A node of the tree. Members that are Sections are its children; any other, a plain dict too, is a value."""

    wmcore_class = ("WMCore.Configuration", "ConfigSection")
    is_top: bool | None = None  # Only tasks and steps say whether they are the first of their tree.


class WorkloadSection(Section):
    wmcore_class = ("WMCore.WMSpec.WMWorkload", "WMWorkload")


class TaskSection(Section):
    wmcore_class = ("WMCore.WMSpec.WMTask", "WMTask")


class StepSection(Section):
    wmcore_class = ("WMCore.WMSpec.WMStep", "WMStep")


def empty(*names: str) -> dict[str, Section]:
    return {name: Section() for name in names}


def given(**members: Any) -> dict[str, Any]:
    """Those that are not None. WMCore tells an absent member from one that is None."""
    return {name: value for name, value in members.items() if value is not None}


def attach(name: str, node: Section, parent_name: str | None = None, parent: Section | None = None) -> None:
    """Give a task or a step its place in its tree."""
    node.is_top = parent is None
    node["tree"] = Section(parent=parent_name, childNames=[], children=Section())
    if parent is not None:
        parent["tree"]["childNames"].append(name)
        parent["tree"]["children"][name] = node


def dotted_lines(path: str, section: Section) -> Iterator[str]:
    for name, member in section.items():
        if isinstance(member, Section):
            yield f"{path}.section_({name!r})"
            yield from dotted_lines(f"{path}.{name}", member)
        else:
            yield f"{path}.{name} = {member!r}"
