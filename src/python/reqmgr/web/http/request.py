"""One HTTP request: its head, its body if the application wants it, and errors that come before any route."""

import re
import socket
import time
from contextlib import suppress
from http.client import responses
from typing import Any

from cheroot.server import HTTPRequest

from reqmgr.model.problems import Invalid, Problem, TooLarge
from reqmgr.web.errors import problem_reply

HEAD_LIMIT = 512 * 2**10

_PIECE = 2**16
_DISCARD_S = 10
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]{1,12})[ \t]*(?:;[^\r\n]*)?\r\n")
_MOST_TRAILERS = 100


class Request(HTTPRequest):
    headers: dict[str, str]  # By lower-case name, as Latin-1.
    _unread = False
    _awaits_continue = False

    def parse_request(self) -> None:
        try:
            super().parse_request()
        except (ValueError, UnboundLocalError):
            # cheroot trips over an address such as `//[`, and over a first header that starts with a space.
            self.simple_response("400", "the request line or a header is malformed")
        if not self.ready:
            return
        length, coding = self.headers.get("content-length"), self.headers.get("transfer-encoding")
        if length is not None and not (length.isascii() and length.isdigit()):
            self.simple_response("400", "Content-Length must be a whole number")
        elif coding is not None and not self.chunked_read:
            self.simple_response("400", "the only Transfer-Encoding is chunked, in HTTP/1.1")
        else:
            # WMCore's client sends both. The chunks count, and RFC 9112 6.3 then has the connection closed.
            self.close_connection |= self.chunked_read and length is not None
            self._unread = self.chunked_read or int(length or 0) > 0
            self.conn.set_busy(True)

    def header_reader(self, rfile: Any, into: dict[bytes, bytes]) -> None:
        HTTPRequest.header_reader(rfile, into)
        # cheroot would invite the body at once, even one that is about to be refused.
        self._awaits_continue = into.pop(b"Expect", b"").lower() == b"100-continue"
        self.headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in into.items()}

    def read_body(self, limit: int) -> bytes:
        if not self._unread:
            return b""
        length = 0 if self.chunked_read else int(self.headers.get("content-length", 0))
        if length > limit:
            raise _too_large(limit)
        self.conn.set_busy(False)
        try:
            if self._awaits_continue:
                self.conn.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = self._chunked_body(limit) if self.chunked_read else self.rfile.read(length)
        except OSError:
            body = None
        finally:
            self.conn.set_busy(True)
        if body is None or len(body) < length:
            raise Invalid(Problem("", "incomplete", "the body was cut short, or its chunks are malformed"))
        self._unread = False
        return bytes(body)

    def _chunked_body(self, limit: int) -> bytearray | None:
        """cheroot's reader takes a chunk of any size into memory, and leaves the last line for the next request."""
        stream, body = self.conn.rfile, bytearray()
        while match := _CHUNK_SIZE.fullmatch(stream.readline(1024)):
            if (size := int(match[1], 16)) == 0:
                return body if any(stream.readline(_PIECE) == b"\r\n" for _ in range(_MOST_TRAILERS)) else None
            if len(body) + size > limit:
                raise _too_large(limit)
            body += stream.read(size)
            if stream.read(2) != b"\r\n":
                break
        return None

    def send_headers(self) -> None:
        # cheroot reads past an unread body to keep the connection, which is right only for a small one on its way.
        if self._unread and (self.chunked_read or self._awaits_continue or self.rfile.remaining > _PIECE):
            self.close_connection = True
        self.conn.set_busy(not self._unread)
        super().send_headers()

    def write(self, chunk: bytes) -> None:
        super().write(chunk)
        self.conn.wfile.flush()

    def respond(self) -> None:
        super().respond()
        self.conn.wfile.flush()
        self.conn.set_busy(False)
        if self._unread and self.close_connection:
            self._discard_the_rest()

    def simple_response(self, status: str, msg: str = "") -> None:
        """cheroot's own refusals, as problem+json. An HTTP version or coding that we lack is the caller's to mend."""
        code = {413: 431, 501: 400, 505: 400}.get(int(status[:3]), int(status[:3]))
        if code in (414, 431):
            msg = f"the request line and headers are past the limit of {HEAD_LIMIT // 2**10} KB"
        reply = problem_reply(code, Problem("", "http", msg or status[4:].lower()))
        assert isinstance(reply.body, bytes)
        headers = {"Content-Type": reply.content_type, "Content-Length": len(reply.body), "Connection": "close"}
        lines = (f"HTTP/1.1 {status_line(code)}", *(f"{name}: {value}" for name, value in headers.items()))
        self.ready = False
        with suppress(OSError):
            self.conn.socket.sendall("\r\n".join(lines).encode() + b"\r\n\r\n" + reply.body)
            self._discard_the_rest()

    def _discard_the_rest(self) -> None:
        """Closing with bytes unread resets the connection, and a caller that is still sending would lose the reply."""
        deadline = time.monotonic() + _DISCARD_S
        with suppress(OSError):
            self.conn.socket.settimeout(1)
            self.conn.socket.shutdown(socket.SHUT_WR)
            while self.conn.socket.recv(_PIECE) and time.monotonic() < deadline:
                pass


def status_line(status: int) -> str:
    return f"{status} {responses.get(status, '')}"


def _too_large(limit: int) -> TooLarge:
    return TooLarge(Problem("", "too-large", f"the body is past the limit of {limit / 2**20:g} MB"))
