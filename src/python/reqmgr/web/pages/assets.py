"""The style sheets, scripts and icon. Their address changes whenever one of them does, so browsers may keep them."""

import hashlib
from importlib.resources import files

from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.routing import Call, Reply, Routes

routes = Routes()

_TYPES = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}
_FILES = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
_VERSION = hashlib.sha256(b"".join(content for _, content in sorted(_FILES.items()))).hexdigest()[:12]

STATIC = f"{HOME}/static/{_VERSION}"


@routes.add("GET", f"{HOME}/static/{{version}}/{{file}}", role=None)
def asset(call: Call) -> Reply:
    """A file that the pages load."""
    name = call.path["file"]
    if name not in _FILES:
        raise NotFound(Problem("", "not-found", f"there is no file {quoted(name)}"))
    # During an upgrade, a page from one replica may ask another.
    keeping = "max-age=31536000, immutable" if call.path["version"] == _VERSION else "no-store"
    return Reply(_FILES[name], 200, _TYPES[name.rpartition(".")[2]], {"Cache-Control": keeping})
