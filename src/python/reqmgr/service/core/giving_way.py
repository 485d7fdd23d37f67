"""This module lets short calls through while a long one keeps the interpreter busy.

A read gives up Python's global lock at each use of the socket or the store. Beside a busy thread it then waits a whole
switch interval to get the lock back. A short interval costs throughput, so it is kept for the time of a long call.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SHORT_INTERVAL_S = 0.0002


class _LongCalls:
    """This class counts the long calls that are under way, since the switch interval belongs to the whole process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._count = 0
        self._usual_interval_s = 0.0

    def enter(self) -> None:
        with self._lock:
            if self._count == 0:
                self._usual_interval_s = sys.getswitchinterval()
                sys.setswitchinterval(_SHORT_INTERVAL_S)
            self._count += 1

    def leave(self) -> None:
        with self._lock:
            self._count -= 1
            if self._count == 0:
                sys.setswitchinterval(self._usual_interval_s)


_LONG_CALLS = _LongCalls()


@contextmanager
def giving_way() -> Iterator[None]:
    """Make threads take turns more often for as long as the block, or the decorated function, runs."""
    _LONG_CALLS.enter()
    try:
        yield
    finally:
        _LONG_CALLS.leave()
