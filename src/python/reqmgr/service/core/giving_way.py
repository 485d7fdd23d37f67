"""This module lets short calls through while a long one keeps the interpreter busy, and holds background work back.

A read gives up Python's global lock at each use of the socket or the store. Beside a busy thread it then waits a whole
switch interval to get the lock back. A short interval costs throughput, so it is kept for the time of a long call.
"""

import sys
import threading
import time
from collections.abc import Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext

_SHORT_INTERVAL_S = 0.0002
_REST_FOR_EACH_SECOND_OF_WORK = 20
_LONGEST_REST_S = 1
_MANY_REQUESTS = 1000  # A call that reads this many requests is a long one.


class _LongCalls:
    """This class counts the long calls that are under way, since the switch interval belongs to the whole process."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._count = 0
        self._usual_interval_s = 0.0

    def enter(self) -> None:
        with self._changed:
            if self._count == 0:
                self._usual_interval_s = sys.getswitchinterval()
                sys.setswitchinterval(_SHORT_INTERVAL_S)
            self._count += 1

    def leave(self) -> None:
        with self._changed:
            self._count -= 1
            if self._count == 0:
                sys.setswitchinterval(self._usual_interval_s)
                self._changed.notify_all()

    def wait_until_none(self, longest_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._count == 0, longest_s)


_LONG_CALLS = _LongCalls()


@contextmanager
def giving_way() -> Iterator[None]:
    """Make threads take turns more often for as long as the block, or the decorated function, runs."""
    _LONG_CALLS.enter()
    try:
        yield
    finally:
        _LONG_CALLS.leave()


def giving_way_if_many(requests: Sized) -> AbstractContextManager[None]:
    """Return `giving_way` for a block that reads these requests, if they are enough to make it a long one."""
    return giving_way() if len(requests) >= _MANY_REQUESTS else nullcontext()


@contextmanager
def in_the_background() -> Iterator[None]:
    """Rest after the block if a long call is under way, for a time in proportion to the block's work.

    Threads that read the store side by side hand the interpreter over at every row, which costs more than the rows.
    """
    started = time.thread_time()
    yield
    worked_s = time.thread_time() - started
    _LONG_CALLS.wait_until_none(min(_REST_FOR_EACH_SECOND_OF_WORK * worked_s, _LONGEST_REST_S))
