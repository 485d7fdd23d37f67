"""The style sheets, scripts and icon."""

import zlib
from functools import cache
from importlib.resources import files

from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.routing import Call, Reply, Routes

routes = Routes()

_TYPES = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}


@cache
def _assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}


@routes.add("GET", f"{HOME}/static/{{file}}", role=None)
def asset(call: Call) -> Reply:
    """A file that the pages load."""
    name = call.path["file"]
    if name not in _assets():
        raise NotFound(Problem("", "not-found", f"there is no file {quoted(name)}"))
    content = _assets()[name]
    headers = {"ETag": f'"{zlib.crc32(content):08x}"', "Cache-Control": "no-cache"}
    content_type = _TYPES[name.rpartition(".")[2]]
    if call.headers.get("if-none-match") == headers["ETag"]:
        return Reply(b"", 304, content_type, headers)
    return Reply(content, 200, content_type, headers)
