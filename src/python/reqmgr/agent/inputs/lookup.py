"""Input is found and split in a thread of its own, so that a slow catalogue holds up no other request."""

import threading
import time
from concurrent.futures import Future
from typing import NamedTuple

from reqmgr.agent.inputs.finding import InputFinder
from reqmgr.agent.inputs.splitting import InputToSplit, count_events
from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet
from reqmgr.model.published import Splitting
from reqmgr.model.replies.agents import InputTotals


class FoundInput(NamedTuple):
    """This is the input of a request's first task, and what it was split into."""

    input: InputToSplit
    splitting: Splitting
    new_work: list[Work]
    totals: InputTotals


class Lookup:
    """This is one search for the input of a request's first task. It starts when it is made."""

    def __init__(self, finder: InputFinder, splitting: Splitting, taken: list[Work]) -> None:
        """`taken` is the work of the jobs that the task already has."""
        self._finder = finder
        self._started = time.monotonic()
        self._future: Future[FoundInput] = Future()
        # An executor's threads would keep the agent from exiting while DBS hangs.
        threading.Thread(target=self._run, args=(splitting, taken), daemon=True).start()

    @property
    def age_s(self) -> float:
        """Return how long ago the search started."""
        return time.monotonic() - self._started

    @property
    def is_done(self) -> bool:
        """Return whether `result` can be called without waiting."""
        return self._future.done()

    def result(self) -> FoundInput:
        """Return what was found, or raise what the search raised."""
        return self._future.result()

    def cancel(self) -> None:
        """End the search soon."""
        self._finder.cancelled.set()

    def _run(self, splitting: Splitting, taken: list[Work]) -> None:
        try:
            found = self._finder.find()
            new_work = found.split(splitting, taken)
            self._future.set_result(FoundInput(found, splitting, new_work, _totals(found, [*taken, *new_work])))
        except Exception as error:
            self._future.set_exception(error)


def _totals(found: InputToSplit, works: list[Work]) -> InputTotals:
    if found.generated:
        events = sum(piece.events or 0 for piece in found.generated)
        lumis = LumiSet.of(*(work.lumis for work in works))
    else:
        events = count_events(found.slices)
        lumis = LumiSet.union(part.lumis for part in found.slices)
    return InputTotals(
        total_jobs=len(works),
        input_events=events,
        input_lumis=lumis.count(),
        input_num_files=len({part.file.lfn for part in found.slices}),
    )
