"""This module handles one HTTP request: its head, its body if that is wanted, and the errors before any route."""

import re
import socket
import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from cheroot.server import HTTPRequest

from reqmgr.model.problems import Invalid, Problem, TooLarge
from reqmgr.web.core.errors import PROBLEM_JSON, problem_body

HEAD_LIMIT = 512 * 2**10

_PIECE = 2**16
_LARGEST_WRITE = 2**19
_DISCARD_S = 10
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,12})[ \t]*(?:;[^\r\n]*)?\r\n")
_MOST_TRAILERS = 100
# cheroot's 413 is for headers. An HTTP version or a coding that we lack is the caller's to mend.
_BETTER_STATUS = {413: 431, 501: 400, 505: 400}


class Request(HTTPRequest):
    """This is cheroot's request, mended. It also tells the pool when its connection is busy."""

    _has_unread_body = False
    _awaits_continue = False

    def parse_request(self) -> None:
        """Read the request line and the headers.

        Fault: cheroot gives 500 for an address such as `//[` or a first header that starts with a space, and takes
        a Content-Length of `-1` or `1_0`.
        Test: test_odd_input_gets_a_problem_and_never_a_500.
        """
        try:
            super().parse_request()
        except (ValueError, UnboundLocalError):
            self.simple_response("400", "the request line or a header is malformed")
        if not self.ready:
            return
        length = self.inheaders.get(b"Content-Length")
        if length is not None and not length.isdigit():
            self.simple_response("400", "Content-Length must be a whole number")
        elif b"Transfer-Encoding" in self.inheaders and not self.chunked_read:
            self.simple_response("400", "the only Transfer-Encoding is chunked, in HTTP/1.1")
        else:
            if self.chunked_read and length is not None:
                # WMCore's client sends both. The chunks count, and RFC 9112 6.3 then has the connection closed.
                self.close_connection = True
            self._has_unread_body = self.chunked_read or int(length or 0) > 0
            self.conn.set_busy(True)

    def header_reader(self, rfile: Any, into: dict[bytes, bytes]) -> None:
        """Read the headers, and keep `Expect` for `read_body`.

        Fault: cheroot invites the body at once, even one that is about to be refused.
        Test: test_a_body_is_invited_only_if_it_will_be_read.
        """
        HTTPRequest.header_reader(rfile, into)
        self._awaits_continue = into.pop(b"Expect", b"").lower() == b"100-continue"

    def read_body(self, limit: int) -> bytes:
        """Return the whole body, or refuse one that is past the limit or cut short.

        Fault: cheroot takes a chunk of any size into memory, and leaves the last line of a chunked body to be taken
        for the next request.
        Test: test_the_next_call_on_the_connection_is_understood.
        """
        if not self._has_unread_body:
            return b""
        length = 0 if self.chunked_read else int(self.inheaders[b"Content-Length"])
        if length > limit:
            raise _too_large(limit)
        self.conn.set_busy(False)
        try:
            if self._awaits_continue:
                self.conn.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = self._read_chunks(limit) if self.chunked_read else self.rfile.read(length)
        except OSError:
            body = None
        finally:
            self.conn.set_busy(True)
        if body is None or len(body) < length:
            self.close_connection = True
            raise Invalid(Problem("", "incomplete", "the body was cut short, or its chunks are malformed"))
        self._has_unread_body = False
        return bytes(body)

    def send_headers(self) -> None:
        """Send the headers of the reply, and give up the connection if a body that matters is left unread.

        Fault: cheroot takes unread chunks for the next request, and reads any other unread body into memory.
        Test: test_chunks_that_are_unread_or_come_with_a_length_end_the_connection.
        """
        if self._has_unread_body and (self.chunked_read or self._awaits_continue or self.rfile.remaining > _PIECE):
            self.close_connection = True
        self.conn.set_busy(not self._has_unread_body)
        super().send_headers()

    def write(self, chunk: bytes) -> None:
        """Send a part of the reply, a piece at a time.

        Fault: cheroot copies all that is left to send each time that the socket takes some, in quadratic time.
        Test: test_a_large_reply_is_not_copied_whole_for_each_send.
        """
        for start in range(0, len(chunk), _LARGEST_WRITE):
            super().write(chunk[start : start + _LARGEST_WRITE])

    def respond(self) -> None:
        """Run the application, then wait for the rest of a body that it refused.

        Fault: closing with bytes unread resets the connection, so a caller that is still sending loses the reply.
        Test: test_a_refused_body_is_waited_for.
        """
        super().respond()
        self.conn.set_busy(False)
        if self._has_unread_body and self.close_connection:
            self._discard_the_rest()

    def simple_response(self, status: str, msg: str = "") -> None:
        """Send one of cheroot's own refusals.

        Fault: they are plain text, and some are 5xx for what is the caller's mistake.
        Test: test_odd_input_gets_a_problem_and_never_a_500.
        """
        given = int(status[:3])
        code = _BETTER_STATUS.get(given, given)
        if code in (414, 431):
            msg = f"the request line and headers are past the limit of {HEAD_LIMIT // 2**10} KB"
        body = problem_body(code, [Problem("", "http", msg or status[4:].lower())])
        head = (
            f"HTTP/1.1 {code} {HTTPStatus(code).phrase}\r\n"
            f"Content-Type: {PROBLEM_JSON}\r\n"
            f"Content-Length: {len(body)}\r\n"
            "Connection: close\r\n\r\n"
        )
        self.ready = False
        with suppress(OSError):
            self.conn.socket.sendall(head.encode() + body)
            self._discard_the_rest()

    def _read_chunks(self, limit: int) -> bytearray | None:
        """Return a chunked body, or None if it is malformed."""
        stream = self.conn.rfile
        body = bytearray()
        while match := _CHUNK_SIZE.fullmatch(stream.readline(1024)):
            size = int(match[1], 16)
            if size == 0:
                trailers_end = any(stream.readline(_PIECE) == b"\r\n" for _ in range(_MOST_TRAILERS))
                return body if trailers_end else None
            if len(body) + size > limit:
                raise _too_large(limit)
            body += stream.read(size)
            if stream.read(2) != b"\r\n":
                break
        return None

    def _discard_the_rest(self) -> None:
        deadline = time.monotonic() + _DISCARD_S
        with suppress(OSError):
            self.conn.socket.settimeout(1)
            self.conn.socket.shutdown(socket.SHUT_WR)
            while self.conn.socket.recv(_PIECE) and time.monotonic() < deadline:
                pass


def _too_large(limit: int) -> TooLarge:
    return TooLarge(Problem("", "too-large", f"the body is past the limit of {limit / 2**20:g} MB"))
