"""Says how far each task has come, when that has changed."""

import logging
import time
from collections.abc import Iterable

from reqmgr.agent.claim import Claim

_EVERY_S = 2

_log = logging.getLogger(__name__)


class Progress:
    def __init__(self) -> None:
        self._shown: dict[str, dict[str, dict[str, int]]] = {}
        self._next_time = 0.0

    def show(self, claims: Iterable[Claim]) -> None:
        if time.monotonic() >= self._next_time:
            self._next_time = time.monotonic() + _EVERY_S
            for claim in claims:
                self._show(claim)

    def finish(self, claim: Claim) -> None:
        self._show(claim)
        del self._shown[claim.name]
        _log.info("%s: %s", claim.name, claim.outcome)

    def _show(self, claim: Claim) -> None:
        shown = self._shown.setdefault(claim.name, {})
        for name, task in claim.jobs.tasks.items() if claim.jobs else ():
            counts = task.counts()
            if any(counts.values()) and counts != shown.get(name):
                shown[name], total = counts, sum(counts.values())
                others = "".join(
                    f", {count} {state}" for state, count in counts.items() if count and state != "succeeded"
                )
                details = {"details": {"request": claim.name, "task": name, **counts}}
                _log.info(
                    "%s %s: %d of %d succeeded%s", claim.name, name, counts["succeeded"], total, others, extra=details
                )
