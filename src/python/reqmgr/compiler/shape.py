"""This module says which tasks a request has.

Its creation decides that once, and later layers only change the tasks' values.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from reqmgr.model.links import link_number
from reqmgr.model.record import CREATION_KINDS, Layer, OutputModule
from reqmgr.model.request_types import RequestType
from reqmgr.model.spec import TaskType

# The output modules of each configuration, by its id.
Configs = Mapping[str, tuple[OutputModule, ...]]
# The name of a merge task's one output module.
MERGED = "Merged"


@dataclass(slots=True)
class CreationArguments:
    """These are the fields with which a request was created, laid over the defaults."""

    values: dict[str, Any]
    links: dict[str, dict[str, Any]]  # By key, in the order of their numbers.

    @classmethod
    def of(cls, layers: Iterable[Layer]) -> "CreationArguments":
        """Return the arguments that the creation layers among these give."""
        values: dict[str, Any] = {}
        links: dict[str, dict[str, Any]] = {}
        for layer in layers:
            if layer.kind in CREATION_KINDS:
                values.update(layer.values)
                for key, fields in layer.links.items():
                    links.setdefault(key, {}).update(fields)
        return cls(values, {key: links[key] for key in sorted(links, key=link_number)})


class LinkShape(Struct):
    """This says what one link reads and writes."""

    key: str
    name: str
    step: str  # The cmsRun step that runs it.
    primary: str  # The primary dataset of its outputs.
    modules: tuple[OutputModule, ...]
    merged: frozenset[str]  # The names of the modules whose files are merged into datasets.
    input_link: str | None = None
    input_module: str | None = None


class Node(Struct):
    """This is one task's place in the tree."""

    name: str
    type: TaskType
    link: str
    parent: str | None = None
    input_step: str | None = None
    input_module: str | None = None
    periodic: bool = False  # It is a harvest that runs at intervals.
    children: list[str] = []  # A Struct gives each instance a list of its own.


@dataclass(slots=True)
class Shape:
    """This is the whole tree of an original request. A resubmission runs a subtree of it."""

    request_type: RequestType
    links: dict[str, LinkShape] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    duplicates: list[Node] = field(default_factory=list)  # Tasks that were left out because their name was taken.

    def add(self, node: Node) -> Node:
        """Put a task below its parent, and return it."""
        if node.name in self.nodes:
            self.duplicates.append(node)
            return node
        self.nodes[node.name] = node
        if node.parent:
            self.nodes[node.parent].children.append(node.name)
        return node

    @property
    def first(self) -> LinkShape:
        """Return the first link, which has the name of the first task."""
        return next(iter(self.links.values()))

    def subtree(self, top: str, ignored_modules: frozenset[str]) -> Iterator[tuple[Node, tuple[str, ...]]]:
        """Yield a task and those below it, parents first, each with the names of its children.

        The branches that read an ignored module are left out.
        """
        waiting = [top]
        while waiting:
            node = self.nodes[waiting.pop()]
            children = node.children
            if ignored_modules:
                children = [name for name in children if self.nodes[name].input_module not in ignored_modules]
            yield node, tuple(children)
            waiting += reversed(children)
