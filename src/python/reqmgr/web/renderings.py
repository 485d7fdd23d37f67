"""Serves a rendering of a request, made once for each revision, with an ETag and gzip."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass

from reqmgr.service.core.context import Request, Service
from reqmgr.service.reading import queries
from reqmgr.web.routing import Call, Reply


@dataclass(frozen=True, slots=True)
class Rendering:
    """One format in which requests are served."""

    content_type: str
    render: Callable[[Service, Request], bytes]

    def reply(self, call: Call, name: str) -> Reply:
        """Reply with the request in this format, or with 304 if the caller has it already."""
        service = call.service
        etag = f'"{queries.revision(service, name)}"'
        if call.headers.get("if-none-match", "").removeprefix("W/") == etag:
            return Reply(b"", 304, headers={"ETag": etag})
        zipped = service.rendered.get((self.content_type, name, etag))
        if zipped is None:
            request = service.load(name)
            etag = f'"{request.record.revision}"'
            # It is kept gzipped: that is a tenth of the size, and unzipping is twenty times as fast as rendering.
            zipped = gzip.compress(self.render(service, request), compresslevel=3)
            service.rendered.put((self.content_type, name, etag), zipped, len(zipped))
        headers = {"ETag": etag, "Vary": "Accept-Encoding"}
        if "gzip" in call.headers.get("accept-encoding", ""):
            return Reply(zipped, content_type=self.content_type, headers=headers | {"Content-Encoding": "gzip"})
        return Reply(gzip.decompress(zipped), content_type=self.content_type, headers=headers)
