"""The description is valid and true, and calls made up from it never get a 500.

For a longer hunt: FUZZ_EXAMPLES=200 FUZZ_SEED=2 pytest test/web/system/test_openapi.py
"""

import os
import re

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import response_schema_conformance

from reqmgr.web.application import ROUTES
from reqmgr.web.system.openapi import describe
from support.examples import BY_TYPE, task_chain
from support.server import Server
from support.steps import approved, assigned

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", 4)), int(os.environ.get("FUZZ_SEED", 1))
SERVED = [route for route in ROUTES if ".pages." not in route.handler.__module__]
WAITING = ("wait", "feed", "timeout", "heartbeat")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its own, since the calls write at random."""
    with Server(tmp_path_factory.mktemp("fuzzed"), "--dev-user", "ops") as running:
        running.names = [approved(running.client, task_chain()), assigned(running.client, task_chain())]
        yield running


@pytest.fixture(scope="module")
def description(server):
    return requests.get(f"{server.url}/openapi.json").json()


@pytest.fixture(scope="module")
def api(description):
    return schemathesis.openapi.from_dict(description)


def test_it_is_valid_openapi_and_describes_every_route(description):
    validate(description)
    described = {
        (method.upper(), path): each for path, at in description["paths"].items() for method, each in at.items()
    }
    assert described.keys() == {(route.method, route.path) for route in SERVED}
    assert [key for key, operation in described.items() if not operation["summary"]] == []
    shapes = [re.sub(r"\{\w+\}", "{}", path) for path in description["paths"]]
    assert len(set(shapes)) == len(shapes)


@pytest.mark.parametrize("request_type", BY_TYPE)
def test_it_takes_a_good_request_and_not_a_misspelt_one(request_type):
    validator = Draft202012Validator(describe(SERVED)["components"]["schemas"][request_type])
    validator.validate(BY_TYPE[request_type]())
    assert not validator.is_valid(BY_TYPE[request_type](Memroy=2000))


@pytest.mark.parametrize("route", SERVED, ids=lambda route: f"{route.method} {route.path}")
def test_made_up_calls_get_no_500_and_replies_fit_their_schema(server, api, route):
    operation = api[route.path][route.method]
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @seed(SEED)
    @settings(max_examples=EXAMPLES, derandomize=False, phases=[Phase.generate])
    @given(cases, st.sampled_from([*server.names, None]))
    def attempt(case, real_name):
        # With made-up names alone, most calls would end at a 404.
        if real_name and "name" in (case.path_parameters or ()):
            case.path_parameters["name"] = real_name
        for name in WAITING:
            (case.query or {}).pop(name, None)
        response = case.call(base_url=server.url, timeout=60, allow_redirects=False)
        case.validate_response(response, checks=[schemathesis.checks.not_a_server_error, response_schema_conformance])

    attempt()
