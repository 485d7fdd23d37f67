"""These tools read a call's input and check it against the route's schemas."""

from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, unquote

import cherrypy

from reqmgr.model.problems import Invalid, Problem, Refusal, refuse, suggestion
from reqmgr.schemas.calls import ListOf, Object, Value
from reqmgr.schemas.json_input import MOST_VALUES, check_value_count, parse_json
from reqmgr.service.core.context import Service
from reqmgr.web.core.routes import Call, Route, current_call

READ_BODY = "reqmgr.read_body"  # In the WSGI environment: a function that takes a limit and returns the body.


def begin_call(service: Service) -> None:
    """Note the route that the dispatcher has found, with the values of its placeholders."""
    request = cherrypy.serving.request
    route: Route | None = getattr(request.handler, "callable", None)
    request.params.clear()
    request.call = Call(service, route, _placeholders(route, request.target) if route else {})


def _placeholders(route: Route, target: str) -> dict[str, str]:
    """Read the values from the path as it arrived. In the dispatcher's, `%2F` may be a slash or those characters."""
    names = filter(None, route.path.split("/"))
    segments = filter(None, target.partition("?")[0].split("/"))
    return {name[1:-1]: unquote(text) for name, text in zip(names, segments, strict=False) if name.startswith("{")}


def read_body() -> None:
    """Read the body up to the route's limit. Its Content-Type is ignored, since `curl -d` calls JSON a form."""
    call = current_call()
    assert call.route is not None
    try:
        call.raw_body = cherrypy.serving.request.wsgi_environ[READ_BODY](call.route.body_limit)
    except Refusal as refusal:
        raise call.refused(refusal) from None


def check_input() -> None:
    """Read the query and the body with the route's schemas."""
    request = cherrypy.serving.request
    call = current_call()
    assert call.route is not None
    if request.is_relayed:
        return  # The writer checks them.
    try:
        call.query = _read_query(request.query_string, call.route.query)
        if isinstance(call.route.body, Value):
            check_value_count(call.raw_body, MOST_VALUES)
            call.body = call.route.body.read(parse_json(call.raw_body) if call.raw_body.strip() else {})
    except Refusal as refusal:
        raise call.refused(refusal) from None


def drop_body() -> None:
    """Free the body at once. A call that was refused stays in memory until the collector runs."""
    call = current_call()
    call.raw_body = b""
    call.body = None


def _read_query(query: str, schema: Object) -> dict[str, Any]:
    given: dict[str, Any] = {}
    repeated = []
    for name, texts in parse_qs(query, keep_blank_values=True).items():
        if isinstance(schema.members.get(name), ListOf):
            given[name] = texts
            continue
        given[name] = texts[0]
        if len(set(texts)) > 1:
            repeated.append(Problem(name[:200], "duplicate", "it is given twice, with different values"))
    try:
        loaded: dict[str, Any] = schema.read(given)
    except Invalid as refusal:
        raise Invalid(*(_in_terms_of_a_query(problem, schema) for problem in refusal.problems)) from None
    refuse(repeated)
    return loaded


def _in_terms_of_a_query(problem: Problem, schema: Object) -> Problem:
    if problem.code != "unknown":
        return problem
    return replace(problem, message=f"not a query parameter here{suggestion(problem.field, schema.members)}")
