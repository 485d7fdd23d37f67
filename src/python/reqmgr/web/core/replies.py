"""This module makes the replies that are not plain JSON with the status 200."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TypeVar

import cherrypy
import msgspec

T = TypeVar("T")

PLAIN_TEXT = "text/plain; charset=utf-8"
# A long reply is sent in pieces of about this size. Larger ones are slower, since each copy takes fresh memory.
_PIECE_BYTES = 2**16


def set_headers(headers: Mapping[str, str]) -> None:
    """Set headers of the reply. CherryPy's own `update` skips its case folding, and may then send a header twice."""
    for name, value in headers.items():
        cherrypy.response.headers[name] = value


def typed(body: bytes, content_type: str) -> bytes:
    """Set the Content-Type of the reply, and return its body."""
    cherrypy.response.headers["Content-Type"] = content_type
    return body


def created(reply: T) -> T:
    """Set the status to 201, which CouchDB's clients expect of a write, and return the reply."""
    cherrypy.response.status = 201
    return reply


def redirect(address: str) -> bytes:
    """Send the browser on to another of our addresses.

    CherryPy's own redirect makes the address absolute, with a host that may be wrong behind a proxy.
    """
    cherrypy.response.status = 303
    cherrypy.response.headers["Location"] = address
    return typed(b"", "text/plain")


def is_unchanged(etag: str) -> bool:
    """Give the reply its ETag. If the caller holds that version already, make the status 304 and return True."""
    response = cherrypy.serving.response
    response.headers["ETag"] = etag
    if cherrypy.serving.request.headers.get("If-None-Match", "").removeprefix("W/") != etag:
        return False
    response.status = 304
    return True


def joined(start: bytes, parts: Iterable[bytes], end: bytes, separator: bytes = b",") -> bytes | Iterator[bytes]:
    """Return a body that has the parts between its start and its end. It is streamed unless it is short.

    The first parts are read before answering, so that a store that is down still gives a 503.
    """
    pieces = _pieces(start, parts, end, separator)
    first = next(pieces)
    second = next(pieces, None)
    if second is None:
        return first
    return chain([first, second], pieces)


def streamed_result(items: Iterable[object]) -> bytes | Iterator[bytes]:
    """Return a reply in ReqMgr2's envelope, whose items are read only as they are sent."""
    return joined(b'{"result":[', map(msgspec.json.encode, items), b"]}")


def _pieces(start: bytes, parts: Iterable[bytes], end: bytes, separator: bytes) -> Iterator[bytes]:
    waiting = [start]
    size = 0
    before = b""
    for part in parts:
        waiting.append(before)
        before = separator
        if size and size + len(part) > _PIECE_BYTES:
            yield b"".join(waiting)
            waiting = []
            size = 0
        waiting.append(part)
        size += len(part)
    yield b"".join([*waiting, end])
