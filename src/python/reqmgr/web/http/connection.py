"""One client's connection."""

import io
import socket
from contextlib import suppress
from typing import Any

from cheroot.server import HTTPConnection

from reqmgr.web.http.request import Request

# A client that calls again this soon keeps its thread, which saves two hand-overs between threads.
_STAY_S = 0.02


class _SocketBytes(io.RawIOBase):
    """Unlike a socket's own file object, it can be read again after a time-out."""

    def __init__(self, source: socket.socket) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._source.recv_into(buffer)


class _Reader(io.BufferedReader):
    def has_data(self) -> bool:
        """cheroot asks before it leaves a connection to wait, and by then `communicate` has used up the buffer."""
        return False


class _Writer:
    """Holds the headers back until the body follows, so that both go in one packet."""

    def __init__(self, target: socket.socket) -> None:
        self._target = target
        self._held: list[bytes] = []
        self.write = self._held.append

    def flush(self) -> None:
        if self._held:
            data = b"".join(self._held)
            self._held.clear()
            self._target.sendall(data)


def _makefile(sock: socket.socket, mode: str, size: int) -> _Reader | _Writer:
    return _Reader(_SocketBytes(sock), size) if "r" in mode else _Writer(sock)


class Connection(HTTPConnection):
    RequestHandlerClass = Request

    def __init__(self, server: Any, sock: socket.socket, makefile: object = None) -> None:
        super().__init__(server, sock, _makefile)

    def communicate(self) -> bool:
        """Whether the connection stays open."""
        while super().communicate():  # type: ignore[no-untyped-call]
            self.socket.settimeout(_STAY_S)
            try:
                self.rfile.peek(1)
            except OSError as error:
                return isinstance(error, TimeoutError)
            finally:
                self.socket.settimeout(self.server.timeout)
        return False

    def set_busy(self, busy: bool) -> None:
        """While it waits for the client instead, it may be cut off to make room."""
        self.server.requests.set_busy(self, busy)

    def cut_off(self) -> None:
        """From any thread. Whoever waits on the socket then sees its end, and closes it."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # A TLS socket's own method is not thread-safe.

    def close(self) -> None:
        self.server.requests.forget(self)
        super().close()
