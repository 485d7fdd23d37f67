"""Serves a rendering of a request, made once for each revision, with an ETag and gzip."""

import gzip
import threading
from collections.abc import Callable

from cachetools import LRUCache

from reqmgr.service import queries
from reqmgr.service.context import Request
from reqmgr.web.routing import Call, Reply

_CACHE_BYTES = 16 * 2**20


class Rendering:
    def __init__(self, content_type: str, render: Callable[[Request, str], bytes]) -> None:
        """`render` takes the request and this server's address."""
        self._content_type, self._render = content_type, render
        self._made: LRUCache[tuple[str, int | None, bool], bytes] = LRUCache(_CACHE_BYTES, len)
        self._lock = threading.Lock()

    def reply(self, call: Call, name: str) -> Reply:
        revision = queries.revision(call.service, name)
        if revision and call.headers.get("if-none-match", "").removeprefix("W/") == f'"{revision}"':
            return Reply(b"", 304, headers={"ETag": f'"{revision}"'})
        zipped = "gzip" in call.headers.get("accept-encoding", "")
        with self._lock:
            body = self._made.get((name, revision, zipped))
        if body is None:
            request = call.service.load(name)
            revision, body = request.record.revision, self._render(request, call.service.settings.url)
            body = gzip.compress(body, compresslevel=3) if zipped else body
            if len(body) <= _CACHE_BYTES:
                with self._lock:
                    self._made[name, revision, zipped] = body
        headers = {
            "ETag": f'"{revision}"',
            "Vary": "Accept-Encoding",
            **({"Content-Encoding": "gzip"} if zipped else {}),
        }
        return Reply(body, content_type=self._content_type, headers=headers)
