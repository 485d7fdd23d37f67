"""This module finds the sizes that a family has learnt, so that no resubmission repeats a mended failure."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from reqmgr.model.spec import WORKERS, Spec, Task
from reqmgr.model.splitting import size_parameter
from reqmgr.recovery.proposals.evidence import Proposal, Reason


class LearntValue(NamedTuple):
    """This is a change that a task needs because of what was learnt elsewhere in the family."""

    task: str
    reason: Reason


class _JobSize(NamedTuple):
    algorithm: str
    size: int


class LearntSizes:
    """This class finds the most memory and time, and the smallest job, that each task has been found to need."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, str], float] = {}  # By task and field.
        self._job_sizes: dict[str, _JobSize] = {}

    def learn_from_proposal(self, proposal: Proposal, task: str) -> None:
        """Note the memory and the time that are proposed for a task."""
        for field in ("Memory", "TimePerEvent"):
            if field in proposal.fields:
                self._raise(task, field, proposal.fields[field][task])

    def learn_from_resubmission(self, task: Task, in_parent: Task) -> None:
        """Note how a resubmission has changed its first task."""
        before = _values_of(in_parent)
        for field, value in _values_of(task).items():
            if value > before[field]:
                self._raise(task.name, field, value)
        size = _job_size_of(task)
        if size and _is_smaller(size, _job_size_of(in_parent)):
            known = self._job_sizes.get(task.name)
            if known is None or _is_smaller(size, known):
                self._job_sizes[task.name] = size

    def values_for(self, spec: Spec) -> Iterator[LearntValue]:
        """Yield the Memory and TimePerEvent that the tasks of a planned resubmission lack."""
        if not self._values:
            return
        for task in spec.tasks.values():
            for field, value in _values_of(task).items():
                learnt = self._values.get((task.name, field), 0)
                if learnt > value:
                    message = f"{task.name} was found to need this elsewhere in the family"
                    yield LearntValue(task.name, Reason(field, value, learnt, message))

    def split_factors_for(self, spec: Spec) -> Iterator[LearntValue]:
        """Yield the factors by which the jobs of a planned resubmission are too large."""
        for name, learnt in self._job_sizes.items():
            size = _job_size_of(spec.tasks[name]) if name in spec.tasks else None
            if size and _is_smaller(learnt, size):
                # The job size is rounded down, so the factor is too.
                factor = math.floor(size.size / learnt.size * 10**6) / 10**6
                message = f"{name} was found to need smaller jobs elsewhere in the family"
                yield LearntValue(name, Reason("SplitFactor", 1, factor, message))

    def _raise(self, task: str, field: str, value: float) -> None:
        self._values[task, field] = max(value, self._values.get((task, field), 0))


def _values_of(task: Task) -> dict[str, float]:
    return {"Memory": task.memory_mb or task.memory_limit_mb, "TimePerEvent": task.time_per_event_s or 0}


def _job_size_of(task: Task) -> _JobSize | None:
    if task.type not in WORKERS:
        return None
    name, _ = size_parameter(task.algorithm)
    return _JobSize(task.algorithm, task.splitting[name])


def _is_smaller(one: _JobSize, other: _JobSize | None) -> bool:
    return other is not None and one.algorithm == other.algorithm and one.size < other.size
