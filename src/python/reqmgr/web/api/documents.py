"""These routes serve campaigns, agents' settings and the other auxiliary documents.

Every kind has the same four calls.
"""

import cherrypy

from reqmgr.model.auxiliary import CONFIG_TYPES
from reqmgr.model.caller import Role
from reqmgr.schemas.calls import Document
from reqmgr.service.documents import auxiliary
from reqmgr.web.core.replies import streamed_result
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()

_DOCUMENT = Document({"type": "object", "minProperties": 1})


def _add_routes(kind: str) -> None:
    paths = (f"{DATA}/{kind}", f"{DATA}/{kind}/{{name}}")

    @routes.add("GET", *paths)
    def read(call: Call) -> Reply:
        """Read one auxiliary document, or with the name ALL_DOCS all of this kind. Its ETag serves for If-Match."""
        if call.path.get("name", "").lower() == auxiliary.ALL_DOCUMENTS:
            return streamed_result(auxiliary.read_all(call.service, kind))
        document, version = auxiliary.read(call.service, kind, call.path.get("name"))
        cherrypy.response.headers["ETag"] = f'"{version}"'
        return result(document)

    @routes.write("POST", *paths, role=Role.OPS, body=_DOCUMENT)
    @routes.write("PUT", *paths, role=Role.OPS, body=_DOCUMENT)
    def save(call: Call) -> Reply:
        """Store an auxiliary document. PUT replaces one that exists, and POST refuses to."""
        replace = cherrypy.request.method == "PUT"
        return auxiliary.save(call.service, call.write, kind, call.path.get("name"), call.body, replace=replace)

    @routes.write("DELETE", *paths, role=Role.OPS)
    def delete(call: Call) -> Reply:
        """Remove an auxiliary document."""
        return auxiliary.delete(call.service, call.write, kind, call.path.get("name"))


for _kind in CONFIG_TYPES:
    _add_routes(_kind)
