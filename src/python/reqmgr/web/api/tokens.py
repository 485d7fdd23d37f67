"""Named tokens, and who the caller is."""

from reqmgr.model.caller import Role
from reqmgr.schemas.request import as_object
from reqmgr.service.auth import tokens
from reqmgr.web.routing import DATA, Call, Reply, Routes, result

routes = Routes()

_NEW_TOKEN = {
    "title": "Token",
    "type": "object",
    "properties": {"name": {"type": "string", "pattern": f"^{tokens.NAME_FORM}$"}, "role": {"enum": [*tokens.ROLES]}},
    "required": ["name", "role"],
    "additionalProperties": False,
}


@routes.add("GET", f"{DATA}/whoami")
def whoami(call: Call) -> Reply:
    """The login, subject and role that the caller's credentials give."""
    return result({"login": call.caller.login, "dn": call.caller.dn, "role": call.caller.role.name.lower()})


@routes.add("GET", f"{DATA}/token", role=Role.ADMIN)
def listing(call: Call) -> Reply:
    """The named tokens in force, without their secrets."""
    return result(*tokens.list_tokens(call.service, call.caller))


@routes.add("POST", f"{DATA}/token", role=Role.ADMIN, writer_only=True, query=("dry_run",), body=_NEW_TOKEN)
def create(call: Call) -> Reply:
    """Make a named token. Only this reply holds its secret."""
    reply = result(tokens.create_token(call.service, call.write(), as_object(call.json())))
    reply.headers["Cache-Control"] = "no-store"
    return reply


@routes.add("DELETE", f"{DATA}/token/{{name}}", role=Role.ADMIN, writer_only=True, query=("dry_run",))
def revoke(call: Call) -> Reply:
    """Revoke a token, and with it the browser sessions that it opened."""
    tokens.revoke_token(call.service, call.write(), call.path["name"])
    return result({call.path["name"]: "OK"})
