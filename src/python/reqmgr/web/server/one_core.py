"""This module keeps the threads of a crowd of writes on one core. It needs Linux.

Only one of them can run Python at a time. When they are spread over cores, each hand-over wakes another core and finds
its caches cold, which costs more than a tenth of the writes.
"""

import os
import random
import time
from contextlib import suppress

_CROWD_LASTS_S = 1.0


class OneCore:
    """This class places each thread that starts a write: on one core during a crowd, and otherwise on any."""

    def __init__(self) -> None:
        self._all_cores = os.sched_getaffinity(0)
        self._one_core: set[int] = set()
        self._crowded_until = 0.0

    def place_thread(self, is_crowded: bool) -> None:
        """Place this thread until its next write, since it has yet to send this reply and read the next call."""
        now = time.monotonic()
        if is_crowded:
            if now > self._crowded_until:
                # Each crowd draws anew, so that two servers on one machine do not keep meeting on one core.
                self._one_core = {random.choice(list(self._all_cores))}
            self._crowded_until = now + _CROWD_LASTS_S
        if not self._one_core:
            return  # There has been no crowd yet, so every thread has all the cores.
        with suppress(OSError):  # A container may have lost the core since the start.
            os.sched_setaffinity(0, self._one_core if now < self._crowded_until else self._all_cores)
