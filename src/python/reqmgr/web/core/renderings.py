"""Serves a rendering of a request, made once for each revision, with an ETag and gzip."""

from collections.abc import Callable
from dataclasses import dataclass

import cherrypy
from isal import igzip

from reqmgr.formats.version import RENDERING_VERSION
from reqmgr.service.core.context import Request, Service
from reqmgr.service.reading import queries
from reqmgr.web.core.replies import is_unchanged


@dataclass(frozen=True, slots=True)
class Rendering:
    """One format in which requests are served."""

    content_type: str
    render: Callable[[Service, Request], bytes]
    # If the format holds anything from outside the record, this returns a text that changes whenever that does.
    other_inputs: Callable[[Service, Request], str] | None = None

    def reply(self, service: Service, name: str) -> bytes:
        """Reply with the request in this format, or with 304 if the caller has it already."""
        etag = self._etag(service, name, queries.revision(service, name))
        if is_unchanged(etag):
            return b""
        zipped = service.rendered.get((self.content_type, name, etag))
        if zipped is None:
            request = service.load(name)
            etag = self._etag(service, name, request.record.revision)
            # It is kept gzipped, at an eighth of its size. The standard library's gzip would take five times as long.
            zipped = igzip.compress(self.render(service, request))
            service.rendered.put((self.content_type, name, etag), zipped, len(zipped))
        headers = cherrypy.serving.response.headers
        headers["Content-Type"] = self.content_type
        headers["ETag"] = etag
        headers["Vary"] = "Accept-Encoding"
        if "gzip" not in cherrypy.serving.request.headers.get("Accept-Encoding", ""):
            return igzip.decompress(zipped)
        headers["Content-Encoding"] = "gzip"
        return zipped

    def _etag(self, service: Service, name: str, revision: int | None) -> str:
        if self.other_inputs is None:
            return f'"{revision}-{RENDERING_VERSION}"'
        return f'"{revision}-{RENDERING_VERSION}-{self.other_inputs(service, service.load(name))}"'
