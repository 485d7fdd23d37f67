"""Campaigns, agents' settings and the other auxiliary documents. Every kind has the same four calls."""

from reqmgr.model.caller import Role
from reqmgr.service.documents import auxiliary
from reqmgr.web.routing import DATA, Call, Reply, Routes, json_reply, result

routes = Routes()


def _serve(kind: str) -> None:
    paths = (f"{DATA}/{kind}", f"{DATA}/{kind}/{{name}}")
    body = {"type": "object", "minProperties": 1}

    @routes.add("GET", *paths)
    def read(call: Call) -> Reply:
        """One auxiliary document, or with the name ALL_DOCS all of this kind. Its ETag serves for If-Match."""
        if call.path.get("name", "").lower() == auxiliary.ALL_DOCUMENTS:
            return result(*auxiliary.read_all(call.service, kind))
        document, version = auxiliary.read(call.service, kind, call.path.get("name"))
        reply = result(document)
        reply.headers["ETag"] = f'"{version}"'
        return reply

    @routes.add("POST", *paths, role=Role.OPS, writer_only=True, query=("dry_run",), body=body)
    @routes.add("PUT", *paths, role=Role.OPS, writer_only=True, query=("dry_run",), body=body)
    def save(call: Call) -> Reply:
        """Store an auxiliary document. PUT replaces one that exists, and POST refuses to."""
        name, replace = call.path.get("name"), call.method == "PUT"
        return json_reply(auxiliary.save(call.service, call.write(), kind, name, call.json(), replace=replace))

    @routes.add("DELETE", *paths, role=Role.OPS, writer_only=True, query=("dry_run",))
    def delete(call: Call) -> Reply:
        """Remove an auxiliary document."""
        return json_reply(auxiliary.delete(call.service, call.write(), kind, call.path.get("name")))


for _kind in auxiliary.KINDS:
    _serve(_kind)
