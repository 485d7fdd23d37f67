"""Which tasks a request has. Only its founding layers decide that; values are resolved on top of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from reqmgr.model.links import link_number
from reqmgr.model.record import CREATION_KINDS, Layer, OutputModule
from reqmgr.model.spec import TaskType

Configs = Mapping[str, tuple[OutputModule, ...]]
MERGED = "Merged"


@dataclass(slots=True)
class CreationArguments:
    """The founding layers laid over each other."""

    values: dict[str, Any]
    links: dict[str, dict[str, Any]]  # In the order of their numbers.

    @classmethod
    def of(cls, layers: Iterable[Layer]) -> "CreationArguments":
        values: dict[str, Any] = {}
        links: dict[str, dict[str, Any]] = {}
        for layer in layers:
            if layer.kind in CREATION_KINDS:
                values.update(layer.values)
                for key, said in layer.links.items():
                    links.setdefault(key, {}).update(said)
        return cls(values, {key: links[key] for key in sorted(links, key=link_number)})


@dataclass(slots=True)
class LinkShape:
    key: str
    name: str
    step: str
    primary: str
    modules: tuple[OutputModule, ...]
    merged: frozenset[str]
    input_link: str | None = None
    input_module: str | None = None


@dataclass(slots=True)
class Node:
    name: str
    type: TaskType
    link: str
    parent: str | None = None
    input_step: str | None = None
    input_module: str | None = None
    periodic: bool = False
    children: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Shape:
    request_type: str
    links: dict[str, LinkShape] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    doubled: list[Node] = field(default_factory=list)  # Tasks whose composed name was already taken.

    def add(self, node: Node) -> Node:
        if node.name in self.nodes:
            self.doubled.append(node)
            return node
        self.nodes[node.name] = node
        if node.parent:
            self.nodes[node.parent].children.append(node.name)
        return node

    @property
    def first(self) -> LinkShape:
        return next(iter(self.links.values()))

    def subtree(self, top: str, ignored_modules: frozenset[str]) -> list[Node]:
        """Each parent before its children."""
        found, waiting = [], [self.nodes[top]]
        while waiting:
            found.append(node := waiting.pop())
            children = (self.nodes[name] for name in reversed(node.children))
            waiting += (child for child in children if child.input_module not in ignored_modules)
        return found
