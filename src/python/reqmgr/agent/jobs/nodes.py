"""This module tells a node that fails every job from jobs that fail by themselves, and rests such a node."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from reqmgr.model.attempt import Attempt
from reqmgr.recovery.blame import SEVERAL_JOBS
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.verdicts import AT_ONCE_S, UNCHARGED

MOST_RESTS = 4

_log = logging.getLogger(__name__)


@dataclass
class Failure:
    """This is one failed attempt.

    Its node may turn out to be at fault only once later attempts have failed there too.
    """

    job: Hashable
    seen_at: float  # This is read from the agent's monotonic clock.
    at_once: bool
    is_charged: bool


@dataclass
class _Node:
    """This is what has happened on a node since a job last succeeded there."""

    quick_failures: list[Failure] = field(default_factory=list)
    rests: int = 0
    resting_until: float = 0
    last_fault: str = ""


class Nodes:
    """This class keeps the record of every node on which jobs are failing."""

    def __init__(self, rest_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rest_s = rest_s
        self._clock = clock
        self._nodes: defaultdict[str, _Node] = defaultdict(_Node)

    def note_success(self, record: Attempt) -> None:
        """Clear the record of the node on which an attempt succeeded."""
        self._nodes.pop(record.node or "", None)

    def note_failure(
        self, job: Hashable, record: Attempt, cause: Cause, last_successes: Mapping[str, float]
    ) -> Failure:
        """Rest the attempt's node if it is to blame. `last_successes` has the task's last success on each node."""
        at_once = (record.wall_s or 0) < AT_ONCE_S and record.end not in ("removed", "lost") and not record.stopped
        failure = Failure(job, self._clock(), at_once, is_charged=cause not in UNCHARGED)
        if at_once and record.node:
            node = self._nodes[record.node]
            node.quick_failures.append(failure)
            if cause is Cause.SITE or _fails_alone(record.node, node.quick_failures, last_successes):
                self._rest(record.node, record.reason or f"exit code {record.exit_code}")
        return failure

    def resting(self) -> tuple[str, ...]:
        """Return the nodes that should get no job now."""
        now = self._clock()
        return tuple(sorted(name for name, node in self._nodes.items() if node.resting_until > now))

    def why_hopeless(self, names: set[str]) -> str | None:
        """Return why none of these nodes can run jobs, or None while one of them might."""
        if not names or any(name not in self._nodes or self._nodes[name].rests < MOST_RESTS for name in names):
            return None
        faults = "; ".join(f"{name}: {self._nodes[name].last_fault}" for name in sorted(names)[:5])
        return f"every node has been rested {MOST_RESTS} times for failing jobs at once ({faults})"

    def _rest(self, name: str, fault: str) -> None:
        node = self._nodes[name]
        for failure in node.quick_failures:
            failure.is_charged = False
        if node.resting_until <= self._clock():
            node.rests += 1
            node.resting_until = self._clock() + self._rest_s
            node.last_fault = fault
            _log.warning("resting %s for %g s: it fails jobs at once (%s)", name, self._rest_s, fault)


def _fails_alone(name: str, failures: list[Failure], last_successes: Mapping[str, float]) -> bool:
    """Return whether other nodes do better. Failing fast proves nothing, since a broken payload does so everywhere."""
    successes_elsewhere = [when for other, when in last_successes.items() if other != name]
    if not successes_elsewhere or len({failure.job for failure in failures}) < SEVERAL_JOBS:
        return False
    return name not in last_successes or max(successes_elsewhere) > failures[0].seen_at
