"""This module says whether one more job fits beside those that are running."""

import math
from collections.abc import Collection

from reqmgr.agent.jobs.description import Needs
from reqmgr.agent.settings import AgentSettings


class FreeCapacity:
    """This class counts down the free slots, and for the local backend also the free cores and memory."""

    def __init__(self, settings: AgentSettings, running: Collection[Needs]) -> None:
        self._is_empty = not running
        self._slots = settings.slots - len(running)
        self._cores = (settings.cores or math.inf) - sum(needs.cores for needs in running)
        self._memory_mb = (settings.memory_mb or math.inf) - sum(needs.memory_limit_mb for needs in running)

    def fits(self, cores: int, memory_limit_mb: float) -> bool:
        """Return whether a job can start now. A job that is larger than the whole machine runs alone."""
        if self._is_empty:
            return True
        return self._slots > 0 and cores <= self._cores and memory_limit_mb <= self._memory_mb

    def take(self, needs: Needs) -> None:
        """Count a job that has started."""
        self._is_empty = False
        self._slots -= 1
        self._cores -= needs.cores
        self._memory_mb -= needs.memory_limit_mb
