"""These threads serve connections, in place of cheroot's pool.

Fault: cheroot's pool has a fixed size, so ten long polls block everyone.
Test: test_500_long_waits_beside_busy_clients.

Fault: a new connection holds a thread until it speaks, and at the limit on open files no new one gets in.
Test: test_1000_quiet_connections_neither_spin_the_server_nor_lock_out_a_client.
"""

import logging
import resource
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from reqmgr.web.server.connection import Connection

_MOST_CONNECTIONS = 2048
_TIME_TO_SPEAK_S = 1.0
# A client that calls again this soon keeps its thread, which saves two hand-overs between threads.
_STAY_MS = 500
_log = logging.getLogger("reqmgr")


def connection_limit() -> int:
    """Raise the limit on open files if it can be, and return a number of connections that is well under it."""
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * _MOST_CONNECTIONS
    if ceiling != resource.RLIM_INFINITY:
        wanted = min(wanted, ceiling)
    if allowed != resource.RLIM_INFINITY and allowed < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
    return min(_MOST_CONNECTIONS, wanted * 2 // 3)


class Pool:
    """The pool gives a thread to each connection that has sent something. When it is full, quiet ones make room."""

    def __init__(self, server: Any, limit: int) -> None:
        self._server = server
        self._limit = limit
        self._threads = ThreadPoolExecutor(limit + 64, "http")
        self._lock = threading.Lock()
        self._opened: dict[Connection, float] = {}  # These are the open connections, oldest first, with their times.

    def start(self) -> None:
        """Do nothing, since threads start as they are needed."""

    def put(self, connection: Connection) -> None:
        """Take a connection from cheroot: a new one, or one that has sent something."""
        if connection.last_used is not None:
            self._threads.submit(self._serve, connection)
        elif self._admit(connection):
            self._server.put_conn(connection)  # It gets a thread once it sends something.
        else:
            connection.close()

    def forget(self, connection: Connection) -> None:
        """Note that a connection has been closed."""
        with self._lock:
            self._opened.pop(connection, None)

    def stop(self, timeout: float) -> None:
        """Give the calls that are under way `timeout` seconds to finish, then end every connection."""
        deadline = time.monotonic() + timeout
        while any(connection.is_busy for connection in self._open_connections()) and time.monotonic() < deadline:
            time.sleep(0.01)
        for connection in self._open_connections():
            connection.cut_off()
        self._threads.shutdown()

    def _open_connections(self) -> list[Connection]:
        with self._lock:
            return list(self._opened)

    def _admit(self, connection: Connection) -> bool:
        with self._lock:
            if len(self._opened) >= self._limit:
                quietest = self._quietest()
                if quietest is None:
                    return False
                del self._opened[quietest]
                quietest.cut_off()
            self._opened[connection] = time.monotonic()
            return True

    def _quietest(self) -> Connection | None:
        """Return the connection that can best be spared, or None if all are busy."""
        silent = [connection for connection in self._opened if connection.last_active is None]
        idle = [connection for connection in self._opened if connection.last_active and not connection.is_busy]
        if silent:
            has_had_its_time = time.monotonic() - self._opened[silent[0]] > _TIME_TO_SPEAK_S
            if has_had_its_time or len(silent) > len(idle):
                return silent[0]
        return min(idle, key=lambda connection: connection.last_active or 0.0, default=None)

    def _serve(self, connection: Connection) -> None:
        try:
            while connection.communicate():  # type: ignore[no-untyped-call]
                if not _calls_again_soon(connection):
                    self._server.put_conn(connection)
                    return
        except Exception:
            _log.exception("a connection failed")
        with suppress(OSError):
            connection.close()


def _calls_again_soon(connection: Connection) -> bool:
    if connection.rfile.has_data():
        return True
    waiting = select.poll()
    waiting.register(connection.socket, select.POLLIN)
    return bool(waiting.poll(_STAY_MS))
