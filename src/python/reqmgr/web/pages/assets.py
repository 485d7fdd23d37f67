"""This route serves the style sheets, scripts and icon. Their address changes with them, so browsers may keep them."""

import hashlib
from importlib.resources import files

import cherrypy

from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.web.core.replies import typed
from reqmgr.web.core.routes import Call, Reply, Routes
from reqmgr.web.pages.addresses import HOME

routes = Routes()

_TYPES = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}
_FILES = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
_VERSION = hashlib.sha256(b"".join(content for _, content in sorted(_FILES.items()))).hexdigest()[:12]

STATIC = f"{HOME}/static/{_VERSION}"


@routes.add("GET", f"{HOME}/static/{{version}}/{{file}}", role=None)
def asset(call: Call) -> Reply:
    """Serve a file that the pages load."""
    name = call.path["file"]
    if name not in _FILES:
        raise NotFound(Problem("", "not-found", f"there is no file {quoted(name)}"))
    # During an upgrade, a page from one replica may ask another.
    cache_control = "max-age=31536000, immutable" if call.path["version"] == _VERSION else "no-store"
    cherrypy.response.headers["Cache-Control"] = cache_control
    return typed(_FILES[name], _TYPES[name.rpartition(".")[2]])
