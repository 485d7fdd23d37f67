"""This module signs a browser in and out. The pages own the routes and draw the form."""

import re
from collections.abc import Mapping

import cherrypy

from reqmgr.model.problems import Problem, Unauthenticated
from reqmgr.service.auth import sessions
from reqmgr.service.auth.tokens import token_for
from reqmgr.service.core.context import Service
from reqmgr.web.core.replies import redirect, set_headers

SESSION_COOKIE = "reqmgr_session"
HOME = "/reqmgr2/"
SIGN_IN = "/reqmgr2/signin"
UNKNOWN_TOKEN = "this token is not known here: it is mistyped, has expired or was revoked"

_COOKIE = re.compile(rf"(?:^|;)\s*{SESSION_COOKIE}=([^;\s]+)")
_OUR_PAGE = re.compile(r"/reqmgr2/[!-\[\]-~]{0,2000}")  # Printable ASCII but the backslash.


def admin_link(service: Service) -> str:
    """Return a link that signs a browser in as admin, during the first hour of this process."""
    return f"{service.settings.url}{SIGN_IN}?token={service.admin_token.link_secret}"


def sign_in(service: Service, secret: str, then: str = HOME) -> bytes:
    """Open a session and go on to `then`, if that is one of our pages."""
    token = token_for(service, secret.strip())
    if token is None:
        raise Unauthenticated(Problem("token", "unknown-token", UNKNOWN_TOKEN))
    sessions.close_session(service, session_secret(cherrypy.request.headers))
    session = sessions.open_session(service, token)
    return _redirect(service, then if _OUR_PAGE.fullmatch(then) else HOME, session, sessions.SESSION_LIFE_S)


def sign_out(service: Service) -> bytes:
    """End the session in the store too, so that a copy of the cookie is worth nothing."""
    sessions.close_session(service, session_secret(cherrypy.request.headers))
    return _redirect(service, SIGN_IN, "", 0)


def session_secret(headers: Mapping[str, str]) -> str:
    """Return the secret in the session cookie, or an empty text."""
    match = _COOKIE.search(headers.get("cookie", ""))
    return match[1] if match else ""


def _redirect(service: Service, location: str, session: str, life_s: int) -> bytes:
    # Lax, so that a link to a request in a mail opens signed in. The guard refuses writes from other sites.
    cookie = f"{SESSION_COOKIE}={session}; Path=/; Max-Age={life_s}; HttpOnly; SameSite=Lax"
    if service.settings.url.startswith("https:"):
        cookie += "; Secure"
    set_headers({"Set-Cookie": cookie, "Cache-Control": "no-store"})
    return redirect(location)
