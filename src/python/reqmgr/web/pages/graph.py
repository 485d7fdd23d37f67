"""Lays the task tree out from left to right, with the longest branch along the top."""

from dataclasses import dataclass
from itertools import accumulate

from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType
from reqmgr.web.pages.words import counted, number

HEIGHT = 48
_ROW = HEIGHT + 14
_GAP = 26
_MARGIN = 4  # Room for a focus ring.
_PADDING = 24
_LONGEST_LABEL = 32
_NAMED_BY_MODULE = (TaskType.MERGE, TaskType.CLEANUP)


@dataclass(frozen=True, slots=True)
class Node:
    task: Task
    title: str
    detail: str
    x: int
    y: int
    width: int


@dataclass(frozen=True, slots=True)
class Graph:
    nodes: list[Node]
    edges: list[str]  # SVG paths.
    width: int
    height: int


def graph(spec: Spec, with_housekeeping: bool) -> Graph:
    tasks = {name: task for name, task in spec.tasks.items() if with_housekeeping or task.type not in HOUSEKEEPING}
    cells = _cells(tasks)
    labels = {name: _labels(task) for name, task in tasks.items()}
    widths = [0] * (1 + max(column for column, _ in cells.values()))
    for name, (column, _) in cells.items():
        title, detail = labels[name]
        widths[column] = max(widths[column], _PADDING + max(_text_width(title, 14), _text_width(detail, 12)))
    lefts = list(accumulate((width + _GAP for width in widths), initial=_MARGIN))
    nodes = {
        name: Node(tasks[name], *labels[name], lefts[column], _MARGIN + row * _ROW, widths[column])
        for name, (column, row) in cells.items()
    }
    edges = [_edge(nodes[node.task.parent], node) for node in nodes.values() if node.task.parent]
    bottom = max(node.y for node in nodes.values()) + HEIGHT
    return Graph(list(nodes.values()), edges, lefts[-1] - _GAP + _MARGIN, bottom + _MARGIN)


def _cells(tasks: dict[str, Task]) -> dict[str, tuple[int, int]]:
    """Each task's column and row: level with its parent if it can be, and else just below what its column holds."""
    depth: dict[str, int] = {}
    for task in reversed(tasks.values()):
        depth[task.name] = 1 + max((depth[child] for child in task.children if child in tasks), default=0)
    cells: dict[str, tuple[int, int]] = {}
    next_free = [0] * max(depth.values())
    waiting = [(next(iter(tasks)), 0, 0)]
    while waiting:
        name, column, parent_row = waiting.pop()
        row = max(parent_row, *next_free[column : column + depth[name]])
        children = sorted((child for child in tasks[name].children if child in tasks), key=lambda child: -depth[child])
        cells[name], next_free[column] = (column, row), row + 1
        waiting += ((child, column + 1, row) for child in reversed(children))
    return cells


def _labels(task: Task) -> tuple[str, str]:
    if task.type not in WORKERS:
        return task.type.value, _shortened(task.input_module or "") if task.type in _NAMED_BY_MODULE else ""
    return _shortened(task.name), f"{number(task.memory_mb or 0)} MB · {counted(task.cores, 'core')}"


def _text_width(text: str, font_size: int) -> int:
    """A generous guess, as the font is the browser's choice."""
    return round(font_size * sum(0.75 if letter.isupper() else 0.54 for letter in text))


def _shortened(label: str) -> str:
    return (
        label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL // 2]}…{label[1 - _LONGEST_LABEL // 2 :]}"
    )


def _edge(parent: Node, child: Node) -> str:
    start, bend, level = parent.x + parent.width, child.x - _GAP // 2, child.y + HEIGHT // 2
    begin = f"M{start} {parent.y + HEIGHT // 2}"
    if parent.y == child.y:
        return f"{begin}H{child.x}"
    return f"{begin}H{bend - 6}q6 0 6 6V{level - 6}q0 6 6 6H{child.x}"
