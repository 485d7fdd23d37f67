"""Serves a rendering of a request, made once for each revision, with an ETag and gzip."""

import gzip
import threading
from collections.abc import Callable

from cachetools import LRUCache

from reqmgr.service.core.context import Request
from reqmgr.service.reading import queries
from reqmgr.web.routing import Call, Reply

_CACHE_BYTES = 8 * 2**20


class Rendering:
    def __init__(self, content_type: str, render: Callable[[Request], bytes]) -> None:
        self._content_type, self._render = content_type, render
        # Kept gzipped: a tenth of the size, and unzipping takes a twentieth of the time that rendering does.
        self._made: LRUCache[tuple[str, int | None], bytes] = LRUCache(_CACHE_BYTES, len)
        self._lock = threading.Lock()

    def reply(self, call: Call, name: str) -> Reply:
        revision = queries.revision(call.service, name)
        if revision and call.headers.get("if-none-match", "").removeprefix("W/") == f'"{revision}"':
            return Reply(b"", 304, headers={"ETag": f'"{revision}"'})
        with self._lock:
            zipped = self._made.get((name, revision))
        if zipped is None:
            revision, zipped = self._make(call.service.load(name))
        headers = {"ETag": f'"{revision}"', "Vary": "Accept-Encoding"}
        if "gzip" in call.headers.get("accept-encoding", ""):
            return Reply(zipped, content_type=self._content_type, headers=headers | {"Content-Encoding": "gzip"})
        return Reply(gzip.decompress(zipped), content_type=self._content_type, headers=headers)

    def _make(self, request: Request) -> tuple[int, bytes]:
        record, zipped = request.record, gzip.compress(self._render(request), compresslevel=3)
        if len(zipped) <= _CACHE_BYTES:
            with self._lock:
                self._made[record.name, record.revision] = zipped
        return record.revision, zipped
