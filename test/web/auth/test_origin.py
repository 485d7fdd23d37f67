"""The Host and origin checks. Every address here is only ever the text of a header."""

import socket

import pytest
import requests

from reqmgr.model.problems import Forbidden
from reqmgr.settings import Settings
from reqmgr.web.auth.origin import Guard
from support.examples import rereco

LOCAL = {}
PROXIED = {"public_url": "https://ReqMgr.example.org:443", "allowed_hosts": ("Alias.example.org", "inner:8246")}
EVERYWHERE = {"host": "0.0.0.0"}


def verdict(settings, method, **headers):
    try:
        Guard(Settings(**settings)).check(method, {name.replace("_", "-"): text for name, text in headers.items()})
    except Forbidden as refusal:
        return refusal.problems[0].code
    return "ok"


@pytest.mark.parametrize(
    ("settings", "host"),
    [
        *((LOCAL, host) for host in ("localhost", "LocalHost.:8246", "127.0.0.1:9000", "[::1]:8246")),
        *((PROXIED, host) for host in ("reqmgr.example.org", "alias.example.org:8443", "inner", "127.0.0.1:8246")),
        (EVERYWHERE, f"{socket.gethostname()}:8246"),
        ({"host": "2001:db8::5"}, "[2001:db8::5]:8246"),
    ],
)
def test_our_own_names_are_served(settings, host):
    assert verdict(settings, "GET", host=host) == "ok"


@pytest.mark.parametrize("settings", [LOCAL, PROXIED, EVERYWHERE])
@pytest.mark.parametrize(
    "host",
    ["other.example", "localhost.other.example", "localhost:1@other.example", "[::1]other", "203.0.113.9", "", "\xe9"],
)
def test_a_foreign_host_is_refused_even_for_reads(settings, host):
    assert verdict(settings, "GET", host=host) == "foreign-host"


@pytest.mark.parametrize(
    ("settings", "host", "origin", "expected"),
    [
        (LOCAL, "localhost:8246", "http://localhost:8246", "ok"),
        (LOCAL, "localhost:9000", "http://localhost:9000", "ok"),  # Through a tunnel.
        (LOCAL, "localhost:8246", "http://localhost:3000", "foreign-origin"),
        (LOCAL, "localhost:8246", "http://localhost:8246.other.example", "foreign-origin"),
        (LOCAL, "localhost:8246", "null", "foreign-origin"),
        (LOCAL, "localhost:8246", "", "foreign-origin"),
        (PROXIED, "reqmgr.example.org", "https://reqmgr.example.org", "ok"),
        (PROXIED, "127.0.0.1:8246", "https://reqmgr.example.org", "ok"),  # The proxy puts its own Host.
        (PROXIED, "alias.example.org:443", "https://alias.example.org", "ok"),
        (PROXIED, "reqmgr.example.org", "http://reqmgr.example.org", "foreign-origin"),
        (PROXIED, "reqmgr.example.org", "https://wiki.example.org", "foreign-origin"),
        (PROXIED, "127.0.0.1:8246", "https://other.example", "foreign-origin"),
    ],
)
@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_only_our_origin_may_write(settings, host, origin, expected, method):
    assert verdict(settings, method, host=host, origin=origin) == expected


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
def test_a_browser_that_sends_no_origin_is_still_noticed(site):
    assert verdict(LOCAL, "POST", host="localhost", sec_fetch_site=site) == "foreign-origin"
    assert verdict(LOCAL, "GET", host="localhost", sec_fetch_site=site) == "ok"


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://other.example"}, {"Host": "other.example", "X-Forwarded-Host": "localhost"}]
)
def test_the_guards_hold_for_the_dev_user_and_nothing_is_stored(server, client, headers):
    body = rereco(PrepID=f"guarded-{len(headers)}")
    refused = requests.post(f"{server.data}/request", json=body, headers=headers)
    assert refused.status_code == 403
    assert "Access-Control-Allow-Origin" not in refused.headers
    assert client.names(prep_id=body["PrepID"]) == []
    requests.post(f"{server.data}/request", json=body, headers={"Origin": server.url})
    assert len(client.names(prep_id=body["PrepID"])) == 1
