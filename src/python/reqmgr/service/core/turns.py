"""This module has writes decide one after another.

Python runs one thread at a time, so writes gain nothing by deciding side by side. They only lose time in handing the
interpreter round, and every read and commit has to wait among them. Nothing relies on turns to be correct.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_LONGEST_TURN_S = 0.01  # A write that is slower, perhaps because it waits for a catalogue, goes on beside the next one.
# The write that has a turn puts a word in this when it is done. It is far cheaper to make than an Event.
_Signal = queue.SimpleQueue[str]
_OWN_TURN_IS_OVER: ContextVar[_Signal | None] = ContextVar("own_turn_is_over", default=None)


class Turns:
    """This is the queue of the writes that have yet to decide."""

    def __init__(self) -> None:
        # A thread that joins the queue calls this first, and says whether another is waiting there already.
        self.on_joining: Callable[[bool], None] = lambda is_crowded: None
        self._next_in_line = threading.Lock()
        self._is_over = _Signal()
        self._is_over.put("done")

    @contextmanager
    def take(self) -> Iterator[None]:
        """Wait for a turn. It lasts until the block ends or calls `end_early`."""
        self.on_joining(self._next_in_line.locked())
        is_over = _Signal()
        with self._next_in_line:
            with suppress(queue.Empty):
                self._is_over.get(timeout=_LONGEST_TURN_S)
            self._is_over = is_over
        _OWN_TURN_IS_OVER.set(is_over)
        try:
            yield
        finally:
            is_over.put("done")

    def end_early(self) -> None:
        """End this thread's turn, if it has one, because all that it has left to do is wait."""
        if is_over := _OWN_TURN_IS_OVER.get():
            is_over.put("done")

    def let_others_decide(self) -> None:
        """Wait until the writes that are in the queue now have had their turns."""
        with self.take():
            pass
