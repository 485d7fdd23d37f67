"""Turns a template into a reply, and a refusal into a page."""

from collections.abc import Callable, Sequence
from functools import wraps
from http import HTTPStatus
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from reqmgr.model.caller import Role
from reqmgr.model.problems import Problem, Refusal
from reqmgr.web.errors import refusal_reply
from reqmgr.web.pages import addresses, assets, words
from reqmgr.web.routing import DATA, Call, Handler, Reply, Routes
from reqmgr.web.signin import session_secret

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
    request_url=addresses.request_url,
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
    tone=words.tone,
)


def render(call: Call, template: str, status: int = 200, /, **context: Any) -> Reply:
    has_session = bool(session_secret(call.headers))
    html = _TEMPLATES.get_template(template).render(user=call.identity, has_session=has_session, **context)
    return Reply(html.encode(), status, "text/html; charset=utf-8", dict(_HEADERS))


def sign_in_form(call: Call, then: str, problems: Sequence[Problem] = ()) -> Reply:
    """`then` is the page to go on to."""
    reply = render(call, "sign_in.html", 401, then=then, problems=problems)
    reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def redirect(address: str) -> Reply:
    return Reply(status=303, content_type="text/plain", headers={"Location": address})


class Pages(Routes):
    def page(self, *paths: str, role: Role = Role.READER) -> Callable[[Handler], Handler]:
        """A route for people: without credentials it gives the sign-in form, and a refusal is a page too."""

        def register(handler: Handler) -> Handler:
            @wraps(handler)
            def serve(call: Call) -> Reply:
                if call.identity is None:
                    return sign_in_form(call, call.target)
                try:
                    call.caller.require(role, "this page")
                    return handler(call)
                except Refusal as refusal:
                    status = HTTPStatus(refusal_reply(refusal).status)
                    return render(call, "refused.html", status, status=status, problems=refusal.problems)

            return self.add("GET", *paths, role=None)(serve)

        return register
