"""This module logs how far each task has come, whenever that has changed."""

import logging
import time
from collections.abc import Iterable

from reqmgr.agent.claim import Claim
from reqmgr.agent.jobs.task_run import State

_EVERY_S = 2

_log = logging.getLogger(__name__)


class Progress:
    """This class remembers the counts that it last showed for each task of each request."""

    def __init__(self) -> None:
        self._shown: dict[str, dict[str, dict[State, int]]] = {}
        self._next_time = 0.0

    def show(self, claims: Iterable[Claim]) -> None:
        """Log the counts that have changed, unless that was done a moment ago."""
        if time.monotonic() >= self._next_time:
            self._next_time = time.monotonic() + _EVERY_S
            for claim in claims:
                self._show_changes(claim)

    def finish(self, claim: Claim) -> None:
        """Log a request's last counts and its outcome."""
        self._show_changes(claim)
        self._shown.pop(claim.name, None)
        _log.info("%s: %s", claim.name, claim.outcome)

    def _show_changes(self, claim: Claim) -> None:
        if claim.run is None:
            return
        shown = self._shown.setdefault(claim.name, {})
        for task, task_run in claim.run.task_runs.items():
            counts = task_run.counts()
            if any(counts.values()) and counts != shown.get(task):
                shown[task] = counts
                _log_counts(claim.name, task, counts)


def _log_counts(request: str, task: str, counts: dict[State, int]) -> None:
    parts = [f"{counts[State.SUCCEEDED]} of {sum(counts.values())} succeeded"]
    parts += [f"{count} {state}" for state, count in counts.items() if count and state is not State.SUCCEEDED]
    details = {"request": request, "task": task} | {state.value: count for state, count in counts.items()}
    _log.info("%s %s: %s", request, task, ", ".join(parts), extra={"details": details})
