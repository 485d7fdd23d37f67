"""Some answers take too long to work out during a call. They are worked out in the background, and kept for a while."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

Answer = TypeVar("Answer")

_MOST_KEPT = 200
_REST_FACTOR = 10  # An answer is worked out again after this many times as long as it took, to spare the server.
_RECENT_S = 60  # An answer that is overdue by more than this is out of date, and worth a short wait for the new one.
_LONGEST_WAIT_S = 0.05


@dataclass(frozen=True, slots=True)
class Dated(Generic[Answer]):
    """This is an answer, with the time that it stands for. `as_of` is None if it was worked out for this very call."""

    answer: Answer
    as_of: float | None = None
    is_out_of_date: bool = False  # It is old, and the next one is on its way.


class SlowAnswer(Generic[Answer]):
    """This is the latest answer to one question, and the work on the next."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Dated[Answer] | None = None
        self._due = float("-inf")  # This is on the monotonic clock.
        self._work: Future[None] | None = None

    def get(self, work_out: Callable[[], Answer]) -> Dated[Answer] | None:
        """Return the latest answer, or None if the first is not ready yet. Start on the next one if that is due."""
        with self._lock:
            overdue_s = time.monotonic() - self._due
            if overdue_s >= 0 and self._work is None:
                self._work = Future()
                threading.Thread(target=self._run, args=(work_out, self._work), name="summing", daemon=True).start()
            work = self._work
        is_out_of_date = overdue_s > _RECENT_S
        if work and is_out_of_date:
            wait([work], _LONGEST_WAIT_S)
        if work and work.done():
            with self._lock:
                if self._work is work:
                    self._work = None
            work.result()  # If the work failed, this call fails with the same error.
        elif self._latest and is_out_of_date:
            return replace(self._latest, is_out_of_date=True)
        return self._latest

    def _run(self, work_out: Callable[[], Answer], work: Future[None]) -> None:
        as_of = time.time()
        started = time.monotonic()
        try:
            answer = work_out()
        except Exception as error:
            work.set_exception(error)
            return
        ended = time.monotonic()
        with self._lock:
            self._latest = Dated(answer, as_of)
            self._due = ended + _REST_FACTOR * (ended - started)
            self._work = None
        work.set_result(None)


class SlowAnswers:
    """These are the slow answers that were asked for last, by question."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_question: LRUCache[tuple[str, ...], SlowAnswer[Any]] = LRUCache(_MOST_KEPT)

    def get(self, question: tuple[str, ...], work_out: Callable[[], Answer]) -> Dated[Answer] | None:
        """Return the latest answer to a question, or None if the first is not ready yet."""
        with self._lock:
            slow_answer: SlowAnswer[Answer] = self._by_question.setdefault(question, SlowAnswer())
        return slow_answer.get(work_out)
