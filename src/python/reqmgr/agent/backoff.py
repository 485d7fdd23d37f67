"""A backoff keeps the agent's loop away from something that is down."""

import logging
import time
from collections.abc import Callable

from reqmgr.agent.errors import Outage
from reqmgr.client import Refused, Unreachable

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 10

_log = logging.getLogger(__name__)


class Backoff:
    """This class pauses for longer after each failure, and logs only the first failure and the recovery."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pause_s = 0.0
        self._next_try = 0.0

    def attempt(self, action: Callable[[], None]) -> None:
        """Run the action, unless it failed too short a time ago."""
        if time.monotonic() < self._next_try:
            return
        try:
            action()
        except (Outage, Unreachable, Refused) as error:
            if isinstance(error, Refused) and error.status < 500:
                raise
            if not self._pause_s:
                _log.warning("waiting for %s: %s", self._name, error)
            self._pause_s = min(max(1.5 * self._pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
            self._next_try = time.monotonic() + self._pause_s
        else:
            if self._pause_s:
                _log.info("%s answers again", self._name)
            self._pause_s = 0
