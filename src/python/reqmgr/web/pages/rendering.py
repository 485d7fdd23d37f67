"""This module turns a template into a reply, and a refusal into a page."""

import time
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus

import cherrypy
from jinja2 import Environment, PackageLoader, StrictUndefined

from reqmgr.model.caller import Role
from reqmgr.model.problems import Problem, Refusal, Unauthenticated
from reqmgr.schemas.calls import Value
from reqmgr.web.auth.signin import session_secret
from reqmgr.web.core.errors import status_of
from reqmgr.web.core.replies import set_headers, typed
from reqmgr.web.core.routes import DATA, Call, Handler, Routes
from reqmgr.web.pages import addresses, assets, charts, words

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin", "Cache-Control": "no-store"}

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    HOME=addresses.HOME,
    DATA=DATA,
    STATIC=assets.STATIC,
    Role=Role,
    now=time.time,
    request_url=addresses.request_url,
    campaign_url=addresses.campaign_url,
    hold_api_url=addresses.hold_api_url,
    segments=charts.segments,
    list_url=addresses.list_url,
    with_query=addresses.with_query,
)
_TEMPLATES.filters.update(
    number=words.number,
    counted=words.counted,
    duration=words.duration,
    moment=words.moment,
    typed=words.typed,
    percent=words.percent,
    pieces=words.pieces,
    indented_json=words.indented_json,
    one_line_json=words.one_line_json,
    rounded=words.rounded,
    share=words.share,
    age=words.age,
    sentence=words.sentence,
    tone=words.tone,
)


def render(call: Call, template: str, status: int = 200, /, **context: object) -> bytes:
    """Reply with a page."""
    has_session = bool(session_secret(cherrypy.request.headers))
    html = _TEMPLATES.get_template(template).render(user=call.identity, has_session=has_session, **context)
    cherrypy.response.status = status
    set_headers(_HEADERS)
    return typed(html.encode(), "text/html; charset=utf-8")


def has_query() -> bool:
    """Return whether the address that was asked for has a query."""
    return bool(cherrypy.request.query_string)


def sign_in_form(call: Call, then: str, problems: Sequence[Problem] = ()) -> bytes:
    """Reply with the sign-in form, which leads on to the page `then`."""
    cherrypy.response.headers["WWW-Authenticate"] = "Bearer"
    return render(call, "sign_in.html", 401, then=then, problems=problems)


class Pages(Routes):
    """These are the routes of one module of pages."""

    def page(
        self, *paths: str, role: Role = Role.READER, query: Mapping[str, Value] | None = None
    ) -> Callable[[Handler], Handler]:
        """Declare a route for people. Without credentials it gives the sign-in form, and a refusal is a page too."""
        return self.add("GET", *paths, role=role, query=query, explain_refusal=_refusal_page)


def explain_wrong_address(call: Call, refusal: Refusal) -> bytes | None:
    """Return a page for an address that nothing is served at, or None if it looks as if a program had asked."""
    request = cherrypy.request
    if request.method != "GET" or f"{request.path_info}/".startswith((f"{DATA}/", "/couchdb/")):
        return None
    if request.path_info.startswith(f"{addresses.HOME}/") or "text/html" in request.headers.get("Accept", ""):
        return _refusal_page(call, refusal)
    return None


def _refusal_page(call: Call, refusal: Refusal) -> bytes:
    if isinstance(refusal, Unauthenticated):
        return sign_in_form(call, cherrypy.request.target)
    status = HTTPStatus(status_of(refusal))
    return render(call, "refused.html", status, status=status, problems=refusal.problems)
