"""This module turns refusals and failures into problem+json replies, through CherryPy's error handling."""

import logging
from collections.abc import Callable, Sequence
from http import HTTPStatus

import cherrypy
import orjson

from reqmgr.model import problems
from reqmgr.model.problems import Problem, Refusal
from reqmgr.web.core.logs import REQUEST_ID

PROBLEM_JSON = "application/problem+json"

_log = logging.getLogger("reqmgr")


class WrongMethod(Refusal):
    """The address is served, but not for this method."""


_STATUS: dict[type[Refusal], int] = {
    problems.Invalid: 400,
    problems.Unauthenticated: 401,
    problems.Forbidden: 403,
    problems.NotFound: 404,
    WrongMethod: 405,
    problems.Clash: 409,
    problems.Stale: 412,
    problems.TooLarge: 413,
    problems.Unavailable: 503,
}


class Refused(cherrypy.HTTPError):  # type: ignore[misc]
    """This is a refusal on its way through CherryPy. `explain` may give a body to send in place of problem+json."""

    def __init__(self, refusal: Refusal, explain: Callable[[], bytes | None] | None = None) -> None:
        super().__init__(status_of(refusal))
        self.refusal = refusal
        self._explain = explain

    def set_response(self) -> None:
        """Make the refusal the reply. CherryPy calls this when it catches the error."""
        response = cherrypy.serving.response
        _reply_with_problems(self.code, self.refusal.problems)
        if isinstance(self.refusal, problems.Unauthenticated):
            response.headers["WWW-Authenticate"] = "Bearer"
        if isinstance(self.refusal, problems.Unavailable):
            response.headers["Retry-After"] = "1"
            cherrypy.serving.request.outage = str(self.refusal.__cause__ or self.refusal)
        if self._explain and (body := self._explain()):
            response.body = body


def status_of(refusal: Refusal) -> int:
    """Return the HTTP status of a refusal."""
    return next(status for kind, status in _STATUS.items() if isinstance(refusal, kind))


def reply_to_failure() -> None:
    """Log the exception that is being handled, and reply with 500. This is CherryPy's `error_response`."""
    _log.exception("unexpected error")
    message = f"something went wrong here; the server's log has more under the id {REQUEST_ID.get()}"
    _reply_with_problems(500, [Problem("", "internal", message)])


def problem_body(status: int, errors: Sequence[Problem]) -> bytes:
    """Return the problem+json document of an error."""
    detail = _detail(errors)[:1000]
    return orjson.dumps({"title": HTTPStatus(status).phrase, "status": status, "detail": detail, "errors": errors})


def _reply_with_problems(status: int, errors: Sequence[Problem]) -> None:
    response = cherrypy.serving.response
    response.status = status
    response.stream = False
    response.body = problem_body(status, errors)
    headers = response.headers
    for name in ("ETag", "Content-Encoding", "Content-Length"):
        headers.pop(name, None)
    headers["Content-Type"] = PROBLEM_JSON
    # ReqMgr2's clients read these three.
    headers["X-Error-Detail"] = _detail(errors)[:200].encode("unicode_escape").decode()[:200]
    headers["X-Error-HTTP"] = str(status)
    if status == 400:
        headers["X-REST-Status"] = "1101" if errors[0].code == "transition" else "1102"


def _detail(errors: Sequence[Problem]) -> str:
    return "; ".join(map(str, errors))
