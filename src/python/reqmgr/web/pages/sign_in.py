"""These routes sign a browser in with a token, and out again."""

from urllib.parse import parse_qs

from reqmgr.model.problems import Unauthenticated
from reqmgr.schemas.calls import Text
from reqmgr.web.auth import signin
from reqmgr.web.core.routes import Call, RawBody, Reply, Routes
from reqmgr.web.pages.addresses import HOME
from reqmgr.web.pages.rendering import render, sign_in_form

routes = Routes()


@routes.add("GET", f"{HOME}/signin", role=None, query={"token": Text(default=""), "next": Text(default="")})
def by_link(call: Call) -> Reply:
    """Sign in with the token in a link. Without one, show the form."""
    if token := call.query["token"]:
        return _sign_in(call, token, call.query["next"])
    return render(call, "sign_in.html", then=call.query["next"], problems=())


@routes.add("POST", f"{HOME}/signin", role=None, body=RawBody(), body_limit=2**20)
def by_form(call: Call) -> Reply:
    """Sign in with the token that was typed."""
    typed = {name: values[-1] for name, values in parse_qs(call.raw_body.decode("latin-1")).items()}
    return _sign_in(call, typed.get("token", ""), typed.get("next", ""))


@routes.add("POST", f"{HOME}/signout", role=None)
def sign_out(call: Call) -> Reply:
    """End the browser's session."""
    return signin.sign_out(call.service)


def _sign_in(call: Call, token: str, then: str) -> Reply:
    try:
        return signin.sign_in(call.service, token, then=then)
    except Unauthenticated as refusal:
        return sign_in_form(call, then, refusal.problems)
