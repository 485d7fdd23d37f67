"""Every route refuses what its schemas do not declare."""

import re

import pytest
import requests

from reqmgr.schemas.calls import Object
from reqmgr.web.application import ROUTES
from support.examples import rereco
from support.steps import refusal

OURS = [route for route in ROUTES if not route.path.startswith("/couchdb")]
WITH_CLOSED_BODY = [route for route in OURS if isinstance(route.body, Object) and not route.body.open]


def label(route):
    return f"{route.method} {route.path}"


def call(server, route, **options):
    address = server.url + re.sub(r"\{\w+\}", "absent", route.path)
    headers = {"Accept": "application/problem+json"}
    return requests.request(route.method, address, headers=headers, allow_redirects=False, timeout=60, **options)


def test_an_unknown_query_key_is_refused_on_every_route_of_ours(server):
    replies = {label(route): call(server, route, params={"tsak": "x"}) for route in OURS}
    assert [route for route, reply in replies.items() if reply.status_code != 400 or "tsak" not in reply.text] == []


def test_an_unknown_member_is_refused_in_every_body_that_lists_its_members(server):
    for route in WITH_CLOSED_BODY:
        body = dict.fromkeys(route.body.members) | {"tsak": "x"}
        errors = call(server, route, json=body).json()["errors"]
        assert ("tsak", "unknown") in [(error["field"], error["code"]) for error in errors], label(route)


def test_every_write_has_a_schema_for_its_body():
    assert [label(route) for route in OURS if route.is_write and route.body is None] == []


def test_a_misspelt_key_gets_a_suggestion(server):
    reply = requests.get(f"{server.data}/explain/absent?tsak=x")
    assert reply.json()["detail"] == "tsak: not a query parameter here; did you mean task?"


def test_couchdbs_options_are_taken_where_a_document_is_read(server, client):
    name = client.create(rereco()).name
    for path in ("_all_dbs", "reqmgr_workload_cache/", f"reqmgr_workload_cache/{name}", "reqmgr_config_cache/gen"):
        assert requests.get(f"{server.url}/couchdb/{path}?rev=1-a&attachments=false").status_code == 200


def test_all_the_problems_of_a_body_are_listed_with_their_paths(client):
    rows = [{"taskName": "A"}, {"taskNmae": "B", "splitParams": []}]
    expected = {"[1].taskNmae": "unknown", "[1].splitParams": "invalid", "[1].taskName": "required"}
    assert refusal(client.write, "POST", "splitting/absent", rows) == (400, expected)


@pytest.mark.parametrize("text", ["a;b", "=?x?y?z?=", "\xe9"])
def test_a_query_is_split_only_at_ampersands(server, client, text):
    name = client.create(rereco(PrepID=f"q{len(text)}", RequestString="splitquery")).name
    assert requests.get(f"{server.data}/request?detail=false&name={text}&name={name}").json()["result"] == [name]
