"""These routes manage named tokens, and say who the caller is."""

import cherrypy

from reqmgr.model.caller import Role
from reqmgr.model.names import Form
from reqmgr.schemas.calls import Choice, Line, ListOf, Name, Object, Whole
from reqmgr.service.auth import tokens
from reqmgr.service.core.admin_token import NAME_FORM
from reqmgr.web.core.routes import DATA, Call, Reply, Routes, result

routes = Routes()

_NAME = Form(NAME_FORM, "up to 64 letters, digits, dots, dashes and underscores, with a letter or digit first")
_NEW_TOKEN = Object(
    {
        "name": Name(_NAME, "The login that the token gives.", required=True),
        "role": Choice(tokens.ROLES, required=True),
        "teams": ListOf(
            Line(), "An agent may claim only for these teams. Without this, for any.", most=20, or_one=True
        ),
        "expires_in_s": Whole("How long it lasts. Without this, it lasts until it is revoked.", least=1, most=10**9),
    },
    title="Token",
)


@routes.add("GET", f"{DATA}/whoami", for_agents=True)
def whoami(call: Call) -> Reply:
    """Show the login, subject and role that the caller's credentials give."""
    caller = call.caller
    return result({"login": caller.login, "dn": caller.dn, "role": caller.role.name.lower()})


@routes.add("GET", f"{DATA}/token", role=Role.ADMIN)
def list_tokens(call: Call) -> Reply:
    """List the named tokens, with when each expires and when it was last used, but without their secrets."""
    return result(*tokens.list_tokens(call.service, call.caller))


@routes.write("POST", f"{DATA}/token", role=Role.ADMIN, body=_NEW_TOKEN)
def create_token(call: Call) -> Reply:
    """Make a named token. Only this reply holds its secret."""
    cherrypy.response.headers["Cache-Control"] = "no-store"
    return tokens.create_token(call.service, call.write, **call.body)


@routes.write("DELETE", f"{DATA}/token/{{name}}", role=Role.ADMIN)
def revoke_token(call: Call) -> Reply:
    """Revoke a token, and with it the browser sessions that it opened."""
    return tokens.revoke_token(call.service, call.write, call.path["name"])
