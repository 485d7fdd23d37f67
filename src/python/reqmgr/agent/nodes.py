"""Tells a node that eats jobs from jobs that fail by themselves, and rests it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from reqmgr.agent.results import Record
from reqmgr.recovery.blame import SEVERAL_JOBS
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.verdicts import AT_ONCE_S

MOST_RESTS = 4

_log = logging.getLogger(__name__)


@dataclass
class Failure:
    """One failed attempt. Its node may turn out to be at fault only when later ones have failed too."""

    job: Hashable
    when: float
    at_once: bool
    is_charged: bool


@dataclass
class _Node:
    streak: list[Failure] = field(default_factory=list)
    rests: int = 0
    resting_until: float = 0
    last_fault: str = ""


class Nodes:
    def __init__(self, rest_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rest_s, self._clock = rest_s, clock
        self._nodes: defaultdict[str, _Node] = defaultdict(_Node)

    def succeeded(self, name: str) -> None:
        self._nodes.pop(name, None)

    def failed(self, job: Hashable, record: Record, cause: Cause, good_nodes: Mapping[str, float]) -> Failure:
        """`good_nodes` says when the same task last succeeded on each node."""
        ran_s = record["ended"] - record["started"] if "started" in record and "ended" in record else 0
        at_once = ran_s < AT_ONCE_S and record["end"] not in ("removed", "lost")
        failure = Failure(job, record.get("ended", 0), at_once, is_charged=cause is not Cause.SITE)
        if at_once and (name := record.get("node")):
            node = self._nodes[name]
            node.streak.append(failure)
            if cause is Cause.SITE or _fails_alone(name, node.streak, good_nodes):
                self._rest(name, record.get("reason") or f"exit code {record.get('exit_code')}")
        return failure

    def resting(self) -> list[str]:
        now = self._clock()
        return sorted(name for name, node in self._nodes.items() if node.resting_until > now)

    def why_hopeless(self, names: set[str]) -> str | None:
        if not names or any(name not in self._nodes or self._nodes[name].rests < MOST_RESTS for name in names):
            return None
        faults = "; ".join(f"{name}: {self._nodes[name].last_fault}" for name in sorted(names)[:5])
        return f"every node has been rested {MOST_RESTS} times for failing jobs at once ({faults})"

    def _rest(self, name: str, fault: str) -> None:
        node = self._nodes[name]
        for failure in node.streak:
            failure.is_charged = False
        if node.resting_until <= self._clock():
            node.rests, node.resting_until, node.last_fault = node.rests + 1, self._clock() + self._rest_s, fault
            _log.warning("resting %s for %g s: it fails jobs at once (%s)", name, self._rest_s, fault)


def _fails_alone(name: str, streak: list[Failure], good_nodes: Mapping[str, float]) -> bool:
    """Failing fast proves nothing by itself, since a broken payload does that everywhere. Others must do better."""
    elsewhere = [when for other, when in good_nodes.items() if other != name]
    others_do_better = elsewhere and (name not in good_nodes or max(elsewhere) > streak[0].when)
    return bool(others_do_better) and len({failure.job for failure in streak}) >= SEVERAL_JOBS
