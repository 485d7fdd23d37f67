"""This module has the nodes of the tree that ReqMgr2 calls a spec, and writes its dotted text."""

from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import Any, ParamSpec, cast

_Arguments = ParamSpec("_Arguments")


class Section(dict[str, Any]):
    """A section is a node of the tree.

    Members that are Sections are its children; any other, a plain dict too, is a value.
    """

    wmcore_class = "WMCore.Configuration.ConfigSection"
    is_top: bool | None = None  # Only tasks and steps say whether they are the first of their tree.
    # A shared section keeps its pickled form here, for each name and depth at which it has stood.
    pickled: dict[tuple[str, int], str] | None = None


class WorkloadSection(Section):
    """This section is the root of the tree."""

    wmcore_class = "WMCore.WMSpec.WMWorkload.WMWorkload"


class TaskSection(Section):
    """This section is a task."""

    wmcore_class = "WMCore.WMSpec.WMTask.WMTask"


class StepSection(Section):
    """This section is a step of a task."""

    wmcore_class = "WMCore.WMSpec.WMStep.WMStep"


class UserSection(Section):
    """A user chose the member names of this section. They may be many and long, so no cache keeps them."""


def share(section: Section) -> Section:
    """Mark a section as one that never changes, so that it can stand in many trees and be pickled once."""
    section.pickled = {}
    return section


def shared(make: Callable[_Arguments, Section]) -> Callable[_Arguments, Section]:
    """Decorate a function that makes a section from a few small values, so that equal values share one section.

    Most of a tree is the same in every request, and this is what makes an export quick.
    """

    @wraps(make)
    def make_shared(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Section:
        return share(make(*arguments, **keywords))

    return cast(Callable[_Arguments, Section], lru_cache(maxsize=64, typed=True)(make_shared))


EMPTY = share(Section())


def without_none(**members: Any) -> dict[str, Any]:
    """Return the members that are not None. WMCore tells an absent member from one that is None."""
    return {name: value for name, value in members.items() if value is not None}


def place(node: Section, parent_name: str | None, children: dict[str, Section]) -> Section:
    """Give a task or a step its place in its tree, and return it."""
    node.is_top = parent_name is None
    node["tree"] = Section(parent=parent_name, childNames=list(children), children=Section(children) or EMPTY)
    return node


def dotted_lines(path: str, section: Section) -> Iterator[str]:
    """Yield a line of `path = value` for each value in the tree, as ReqMgr2 prints a spec."""
    # A long chain is hundreds of sections deep, and nested generators would hand each line up through all of them.
    open_sections = [(path, iter(section.items()))]
    while open_sections:
        path, members = open_sections[-1]
        for name, member in members:
            if isinstance(member, Section):
                yield f"{path}.section_({name!r})"
                open_sections.append((f"{path}.{name}", iter(member.items())))
                break
            yield f"{path}.{name} = {member!r}"
        else:
            open_sections.pop()
