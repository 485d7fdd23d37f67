"""This module says whether one more job fits beside those that are running."""

import math
from collections.abc import Iterable

from reqmgr.agent.jobs.description import Description
from reqmgr.agent.settings import AgentSettings


class FreeCapacity:
    """This class counts down the free slots, and for the local backend also the free cores, memory and GPUs."""

    def __init__(self, settings: AgentSettings, running: Iterable[Description]) -> None:
        self._is_empty = True
        self._slots = settings.slots
        self._cores = settings.cores or math.inf
        self._memory_mb = settings.memory_mb or math.inf
        self._has_gpus = bool(settings.gpu_devices)
        self._free_gpus = dict.fromkeys(settings.gpu_devices)
        for job in running:
            self.take(job)

    @property
    def free_gpu(self) -> str | None:
        """Return a GPU that no job has, if there is one."""
        return next(iter(self._free_gpus), None)

    def fits(self, cores: int, memory_limit_mb: float, gpus: int = 0) -> bool:
        """Return whether a job can start now. A job that is larger than the whole machine runs alone."""
        if self._is_empty:
            return True
        if self._has_gpus and gpus > len(self._free_gpus):
            return False
        return self._slots > 0 and cores <= self._cores and memory_limit_mb <= self._memory_mb

    def take(self, job: Description) -> None:
        """Count a job that has started."""
        self._is_empty = False
        self._slots -= 1
        self._cores -= job.needs.cores
        self._memory_mb -= job.needs.memory_limit_mb
        if job.gpu_device:
            self._free_gpus.pop(job.gpu_device, None)
