"""This socket speaks TLS through pyOpenSSL.

The standard library shows a peer's certificate chain only from Python 3.13, and a grid proxy cannot be judged without
it.
"""

import errno
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from OpenSSL import SSL

T = TypeVar("T")


class TlsSocket(socket.socket):
    """This socket takes over an accepted socket.

    Its handshake is left to `tls`, and its time-outs are those of a plain socket.
    """

    def __init__(self, accepted: socket.socket, context: SSL.Context) -> None:
        timeout = accepted.gettimeout()
        super().__init__(fileno=accepted.detach())
        self.settimeout(timeout)
        self.tls = SSL.Connection(context, self.fileno())  # type: ignore[arg-type]
        self.tls.set_accept_state()

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        """Return up to `size` decrypted bytes, or none once the peer has gone."""
        try:
            return self._when_ready(self.tls.recv, size)
        except ConnectionError:
            return b""

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        """Fill a buffer as `recv` would, and return how many bytes it got."""
        data = self.recv(min(nbytes or len(buffer), 2**16))
        buffer[: len(data)] = data
        return len(data)

    def send(self, data: Any, flags: int = 0, /) -> int:
        """Send all of the data, and return its length."""
        rest = memoryview(data)
        while rest:
            rest = rest[self._when_ready(self.tls.send, rest) :]
        return len(data)

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        """Send all of the data."""
        self.send(data)

    def send_close_notify(self) -> None:
        """Tell the peer that nothing more will come."""
        with suppress(SSL.Error):
            self.tls.shutdown()

    def _when_ready(self, operation: Callable[[Any], T], argument: Any) -> T:
        while True:
            try:
                return operation(argument)
            except SSL.WantReadError:
                self.wait_for(select.POLLIN)
            except SSL.WantWriteError:
                self.wait_for(select.POLLOUT)
            except SSL.Error as error:
                raise ConnectionResetError(errno.ECONNRESET, f"the TLS connection has ended: {error}") from None

    def wait_for(self, event: int) -> None:
        """Wait until the socket can be read or written, for no longer than its time-out."""
        waiting = select.poll()
        waiting.register(self, event)
        if not waiting.poll(1000 * (self.gettimeout() or 0)):
            raise TimeoutError("timed out")
