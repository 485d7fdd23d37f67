"""Threads for the connections that have something to say, and room for new connections at the cost of quiet ones."""

import logging
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from reqmgr.web.http.connection import Connection

_MOST_CONNECTIONS = 2048
_TIME_TO_SPEAK_S = 1.0
_log = logging.getLogger("reqmgr")


def connection_limit() -> int:
    """Well under the limit on open files, at which cheroot would spin. That limit is raised if it can be."""
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _MOST_CONNECTIONS if ceiling == resource.RLIM_INFINITY else min(2 * _MOST_CONNECTIONS, ceiling)
    if allowed != resource.RLIM_INFINITY and allowed < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
    return min(_MOST_CONNECTIONS, wanted * 2 // 3)


class Pool:
    """Stands in for cheroot's, which has a fixed size: there, ten long waits would block everyone."""

    def __init__(self, server: Any, limit: int) -> None:
        self._server, self._limit = server, limit
        self._threads = ThreadPoolExecutor(limit + 64, "http")
        self._changed = threading.Condition(threading.Lock())
        # Every open connection is in one of these, oldest first, with the time at which it got there.
        self._silent: dict[Connection, float] = {}
        self._idle: dict[Connection, float] = {}
        self._busy: dict[Connection, float] = {}

    def start(self) -> None:
        """Threads start as they are needed."""

    def put(self, connection: Connection) -> None:
        if connection.last_used is not None:
            self._threads.submit(self._serve, connection)
        elif self._admit(connection):
            self._server.put_conn(connection)  # It gets a thread once it sends something.
        else:
            connection.close()

    def set_busy(self, connection: Connection, busy: bool) -> None:
        with self._changed:
            if self._remove(connection):
                (self._busy if busy else self._idle)[connection] = time.monotonic()

    def forget(self, connection: Connection) -> None:
        with self._changed:
            self._remove(connection)
            self._changed.notify_all()

    def stop(self, timeout: float) -> None:
        """Calls under way get `timeout` seconds to finish."""
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, timeout)
            for connection in (*self._silent, *self._idle, *self._busy):
                connection.cut_off()
        self._threads.shutdown()

    def _remove(self, connection: Connection) -> bool:
        return any(group.pop(connection, None) is not None for group in (self._busy, self._idle, self._silent))

    def _admit(self, connection: Connection) -> bool:
        with self._changed:
            now = time.monotonic()
            if len(self._silent) + len(self._idle) + len(self._busy) >= self._limit:
                has_had_its_time = next(iter(self._silent.values()), now) < now - _TIME_TO_SPEAK_S
                prefer_silent = has_had_its_time or len(self._silent) > len(self._idle)
                oldest = next(iter(self._silent if prefer_silent else self._idle), None)
                if oldest is None:
                    return False
                self._remove(oldest)
                oldest.cut_off()
            self._silent[connection] = now
            return True

    def _serve(self, connection: Connection) -> None:
        try:
            if connection.communicate():
                self._server.put_conn(connection)
                return
        except Exception:
            _log.exception("a connection failed")
        with suppress(OSError):
            connection.close()
