"""This module lays the task tree out from left to right, with the longest branch along the top."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType
from reqmgr.web.pages.words import counted, number

HEIGHT = 48
_ROW = HEIGHT + 14
_GAP = 26
_MARGIN = 4  # This leaves room for a focus ring.
_PADDING = 24
_LONGEST_LABEL = 32
_NAMED_BY_MODULE = (TaskType.MERGE, TaskType.CLEANUP)


@dataclass(frozen=True, slots=True)
class Node:
    """This is one task's box, in pixels."""

    task: Task
    title: str
    detail: str
    x: int
    y: int
    width: int


@dataclass(frozen=True, slots=True)
class Graph:
    """These are the boxes of a request's tasks, and the SVG paths that join them."""

    nodes: list[Node]
    edges: list[str]
    width: int
    height: int


class _Cell(NamedTuple):
    column: int
    row: int


class _Label(NamedTuple):
    title: str
    detail: str

    @property
    def width(self) -> int:
        return _PADDING + max(_text_width(self.title, 14), _text_width(self.detail, 12))


def graph(spec: Spec, with_housekeeping: bool) -> Graph:
    """Lay out a request's tasks, with or without those that clean up and collect logs."""
    tasks = {name: task for name, task in spec.tasks.items() if with_housekeeping or task.type not in HOUSEKEEPING}
    cells = _place(tasks)
    labels = {name: _label_of(task) for name, task in tasks.items()}
    widths: defaultdict[int, int] = defaultdict(int)
    for name, cell in cells.items():
        widths[cell.column] = max(widths[cell.column], labels[name].width)
    lefts = [_MARGIN]
    for column in range(len(widths)):
        lefts.append(lefts[-1] + widths[column] + _GAP)

    nodes = {}
    for name, cell in cells.items():
        label = labels[name]
        top = _MARGIN + cell.row * _ROW
        nodes[name] = Node(tasks[name], label.title, label.detail, lefts[cell.column], top, widths[cell.column])
    edges = [_edge(nodes[node.task.parent], node) for node in nodes.values() if node.task.parent]
    bottom = max(node.y for node in nodes.values()) + HEIGHT
    return Graph(list(nodes.values()), edges, lefts[-1] - _GAP + _MARGIN, bottom + _MARGIN)


def _place(tasks: dict[str, Task]) -> dict[str, _Cell]:
    """Put each task level with its parent if it can be, and else just below what its columns hold."""
    children = {name: [child for child in task.children if child in tasks] for name, task in tasks.items()}
    depth: dict[str, int] = {}
    for name in reversed(tasks):
        depth[name] = 1 + max((depth[child] for child in children[name]), default=0)

    cells = {}
    first_free_row = [0] * max(depth.values())
    waiting = [(next(iter(tasks)), _Cell(column=0, row=0))]
    while waiting:
        name, highest = waiting.pop()
        column = highest.column
        row = max(highest.row, *first_free_row[column : column + depth[name]])
        cells[name] = _Cell(column, row)
        first_free_row[column] = row + 1
        deepest_first = sorted(children[name], key=lambda child: -depth[child])
        waiting += [(child, _Cell(column + 1, row)) for child in reversed(deepest_first)]
    return cells


def _label_of(task: Task) -> _Label:
    if task.type in WORKERS:
        return _Label(_shorten(task.name), f"{number(task.memory_mb or 0)} MB · {counted(task.cores, 'core')}")
    if task.type in _NAMED_BY_MODULE:
        return _Label(task.type.value, _shorten(task.input_module or ""))
    return _Label(task.type.value, "")


def _text_width(text: str, font_size: int) -> int:
    """Return a generous guess, since the font is the browser's choice."""
    return round(font_size * sum(0.75 if letter.isupper() else 0.54 for letter in text))


def _shorten(label: str) -> str:
    if len(label) <= _LONGEST_LABEL:
        return label
    half = _LONGEST_LABEL // 2
    return f"{label[:half]}…{label[1 - half :]}"


def _edge(parent: Node, child: Node) -> str:
    start = f"M{parent.x + parent.width} {parent.y + HEIGHT // 2}"
    if parent.y == child.y:
        return f"{start}H{child.x}"
    bend = child.x - _GAP // 2
    level = child.y + HEIGHT // 2
    return f"{start}H{bend - 6}q6 0 6 6V{level - 6}q0 6 6 6H{child.x}"
