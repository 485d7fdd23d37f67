"""Refusals as HTTP replies."""

from http import HTTPStatus

import orjson

from reqmgr.model import problems
from reqmgr.model.problems import Problem, Refusal
from reqmgr.web.routing import Reply

PROBLEM_JSON = "application/problem+json"
_STATUS: dict[type[Refusal], int] = {
    problems.Invalid: 400,
    problems.Unauthenticated: 401,
    problems.Forbidden: 403,
    problems.NotFound: 404,
    problems.Clash: 409,
    problems.Stale: 412,
    problems.TooLarge: 413,
    problems.Unavailable: 503,
}


def refusal_reply(refusal: Refusal) -> Reply:
    reply = problem_reply(
        next(status for kind, status in _STATUS.items() if isinstance(refusal, kind)), *refusal.problems
    )
    if isinstance(refusal, problems.Unauthenticated):
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def problem_reply(status: int, *errors: Problem) -> Reply:
    detail = "; ".join(map(str, errors))
    body = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail[:1000], "errors": errors}
    headers = {"X-Error-Detail": detail[:200].encode("unicode_escape").decode()[:200], "X-Error-HTTP": str(status)}
    if status == 400:
        headers["X-REST-Status"] = "1101" if errors[0].code == "transition" else "1102"
    return Reply(orjson.dumps(body), status, PROBLEM_JSON, headers)
