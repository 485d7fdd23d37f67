"""This module handles one client's connection."""

import socket
import time
from contextlib import suppress

from cheroot.server import HTTPConnection

from reqmgr.web.server.request import Request


class Connection(HTTPConnection):
    """This is cheroot's connection, with our `Request`, and with what the `Pool` needs to make room for new ones."""

    RequestHandlerClass = Request
    is_busy = False
    last_active: float | None = None  # This is None until its first call.

    def set_busy(self, busy: bool) -> None:
        """Note whether a call is being served. A connection that waits for its client may be cut off.

        This takes no lock. Every call comes here several times, and in a crowd they would all queue for it.
        """
        self.last_active = time.monotonic()
        self.is_busy = busy

    def cut_off(self) -> None:
        """End the connection from any thread. Whoever waits on the socket then sees its end, and closes it."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Close the connection, and give its place in the pool back."""
        self.server.requests.forget(self)
        super().close()
