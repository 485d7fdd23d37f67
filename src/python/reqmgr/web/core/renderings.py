"""This module serves a rendering of a request, made once for each revision, with an ETag and gzip."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cherrypy
from isal import isal_zlib

from reqmgr.formats.version import RENDERING_VERSION
from reqmgr.service.core.context import Request, Service
from reqmgr.service.reading import queries
from reqmgr.web.core.replies import is_unchanged

_GZIP_FORMAT = 31  # This is zlib's code for gzip with the largest window.


@dataclass(frozen=True, slots=True)
class Rendering:
    """This is one format in which requests are served."""

    content_type: str
    render: Callable[[Service, Request], bytes]
    # If the format holds anything from outside the record, this returns a text that changes whenever that does.
    other_inputs: Callable[[Service, Request], str] | None = None

    def reply(self, service: Service, name: str) -> bytes:
        """Reply with the request in this format, or with 304 if the caller has it already."""
        revision = queries.revision(service, name)
        etag = self._etag(service, name, revision)
        if is_unchanged(etag):
            return b""
        wants_gzip = "gzip" in cherrypy.serving.request.headers.get("Accept-Encoding", "")
        zipped = service.rendered.get((self.content_type, name, etag))
        if zipped is None:
            request = service.load(name)
            if request.record.revision != revision:
                etag = self._etag(service, name, request.record.revision)
            body = self.render(service, request)
            keep = partial(_keep_zipped, service, (self.content_type, name, etag), body)
            if wants_gzip:
                body = keep()
            else:
                # This caller need not wait for the zipping.
                cherrypy.serving.request.hooks.attach("on_end_request", keep)
        elif wants_gzip:
            body = zipped
        else:
            body = isal_zlib.decompress(zipped, wbits=_GZIP_FORMAT)

        headers = cherrypy.serving.response.headers
        headers["Content-Type"] = self.content_type
        headers["ETag"] = etag
        headers["Vary"] = "Accept-Encoding"
        if wants_gzip:
            headers["Content-Encoding"] = "gzip"
        return body

    def _etag(self, service: Service, name: str, revision: int | None) -> str:
        if self.other_inputs is None:
            return f'"{revision}-{RENDERING_VERSION}"'
        return f'"{revision}-{RENDERING_VERSION}-{self.other_inputs(service, service.load(name))}"'


def _keep_zipped(service: Service, key: tuple[str, str, str], body: bytes) -> bytes:
    """Put a rendering in the cache at an eighth of its size, and return it zipped."""
    # The standard library's zlib would take five times as long.
    zipped = isal_zlib.compress(body, wbits=_GZIP_FORMAT)
    service.rendered.put(key, zipped, len(zipped))
    return zipped
