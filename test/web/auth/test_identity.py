"""Tokens, sessions and the front end, on a server that has no dev user."""

import json
import re
import time
import uuid

import pytest
import requests

from reqmgr.client import Client
from support.couch import eventually
from support.credentials import bearer, configured_server, frontend_key_file, signed
from support.examples import CONFIGS, rereco
from support.steps import refusal


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identity")
    with configured_server(folder, configs=CONFIGS, frontend_key_file=frontend_key_file(folder)) as running:
        yield running


@pytest.fixture
def name():
    return f"pat_{uuid.uuid4().hex[:8]}"


def whoami(server, **options):
    response = requests.get(f"{server.data}/whoami", **options)
    return response.json()["result"][0]["login"] if response.ok else response.status_code


def sign_in(server, token, **query):
    return requests.get(f"{server.url}/reqmgr2/signin", {"token": token, **query}, allow_redirects=False)


def test_the_admin_token_is_private_and_the_client_finds_it(server):
    path = server.data_dir / "admin-token"
    assert path.stat().st_mode & 0o777 == 0o600
    assert server.client.whoami() == {"login": "admin", "dn": "/CN=admin", "role": "admin"}
    assert path.read_text().strip() not in server.log.read_text()


def test_the_printed_link_signs_a_browser_in(server):
    browser = requests.Session()
    landed = browser.get(re.search(r"http\S+signin\S+", server.log.read_text())[0])
    assert (landed.status_code, landed.url) == (200, f"{server.url}/reqmgr2/")
    assert whoami(server, cookies=browser.cookies) == "admin"


def test_history_names_the_token_that_acted(server, client, name):
    made = Client(server.url, client.create_token(name, "ppd")).create(rereco(Requestor="someone-else")).name
    document = client.document(made)
    assert (document["Requestor"], document["RequestTransition"][0]["DN"]) == (name, f"/CN={name}")


def test_a_token_is_also_the_password_of_basic(server, client, name):
    token = client.create_token(name, "reader")
    assert whoami(server, auth=("anyone", token)) == name
    assert whoami(server, headers={"Authorization": f"bearer  {token}"}) == name
    assert whoami(server, auth=(token, "")) == 401


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer \xe9", "Basic", "Basic !", "Basic /w==", "Basic \xe9", "Digest x", "x" * 5000]
)
def test_malformed_credentials_get_401(server, header):
    assert whoami(server, headers={"Authorization": header}) == 401


def test_a_secret_under_another_name_is_worth_nothing(server, client, name):
    reader, _ = client.create_token(name, "reader"), client.create_token(f"{name}2", "admin")
    for other in (f"{name}2", "admin"):
        assert whoami(server, headers=bearer(reader.replace(name, other))) == 401


def test_no_secret_is_stored_listed_or_logged(server, client, name):
    token = client.create_token(name, "ops")
    session = sign_in(server, token).cookies["reqmgr_session"]
    kept = b"".join(path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())
    assert name.encode() in kept
    assert not any(secret[-48:].encode() in kept for secret in (token, session))
    [listed] = [each for each in client.tokens() if each["name"] == name]
    assert listed.keys() == {"name", "role", "teams", "created", "created_by", "expires", "expired", "last_used"}


def test_revoking_ends_the_token_and_its_sessions_even_if_the_name_is_used_again(server, client, name):
    token = client.create_token(name, "ops")
    cookies = sign_in(server, token).cookies
    assert whoami(server, headers=bearer(token)) == whoami(server, cookies=cookies) == name
    client.revoke_token(name)
    assert whoami(server, headers=bearer(token)) == whoami(server, cookies=cookies) == 401
    client.create_token(name, "admin")
    assert whoami(server, headers=bearer(token)) == whoami(server, cookies=cookies) == 401
    assert sign_in(server, token).status_code == 401


def test_signing_out_ends_the_session_on_the_server(server, client, name):
    token = client.create_token(name, "reader")
    first, second = sign_in(server, token), sign_in(server, token)
    assert {"HttpOnly", "SameSite=Lax"} <= set(first.headers["Set-Cookie"].split("; "))
    out = requests.post(f"{server.url}/reqmgr2/signout", cookies=first.cookies, allow_redirects=False)
    assert "Max-Age=0" in out.headers["Set-Cookie"]
    assert (whoami(server, cookies=first.cookies), whoami(server, cookies=second.cookies)) == (401, name)


def test_a_session_is_no_token(server, client, name):
    session = sign_in(server, client.create_token(name, "reader")).cookies["reqmgr_session"]
    assert whoami(server, headers=bearer(session)) == sign_in(server, session).status_code == 401


def test_other_programs_cookies_do_not_get_in_the_way(server, client, name):
    session = sign_in(server, client.create_token(name, "reader")).cookies["reqmgr_session"]
    assert whoami(server, headers={"Cookie": f'a,b={{"c": 1}}; reqmgr_session={session}; $x=y'}) == name


@pytest.mark.parametrize("then", ["//other.example", "https://other.example/reqmgr2/", "/reqmgr2/\r\nX: y", "/\\other"])
def test_signing_in_leads_only_to_our_pages(server, client, name, then):
    assert sign_in(server, client.create_token(name, "reader"), next=then).headers["Location"] == "/reqmgr2/"


def test_bad_names_and_roles_are_refused_by_field(client, name):
    assert refusal(client.create_token, "a b", "root") == (400, {"name": "invalid", "role": "invalid"})
    assert refusal(client.create_token, "Admin", "ops") == (400, {"name": "reserved"})
    assert refusal(client.write, "POST", "token", {"name": name, "rol": "ops"})[1]["rol"] == "unknown"
    assert refusal(client.revoke_token, name) == (404, {"name": "not-found"})
    client.write("POST", "token", {"name": name, "role": "ops"}, dry_run=True)
    client.create_token(name, "OPS")
    assert refusal(client.create_token, name, "ops") == (409, {"name": "taken"})


def test_the_front_end_signs_bytes_and_outranks_the_token_that_it_passes_on(server, client):
    dn = (
        "/O=Grid/CN=Zo\u00eb =?utf-8?q?x?= \u00e0"  # It ends in the byte of a no-break space, which strip() would take.
    )
    headers = signed(authn_login="zoe", authn_dn=dn, authz_data_manager="group:reqmgr") | bearer("the.front.ends")
    made = requests.post(f"{server.data}/request", json=rereco(), headers=headers).json()["result"][0]["request"]
    assert (client.document(made)["Requestor"], client.document(made)["RequestorDN"]) == ("zoe", dn)


@pytest.mark.parametrize("common_name", ["Zo\u00eb van Dam", "host/agent.example.org", "\u674e", "_x" * 100])
def test_any_subject_gives_a_request_name_that_can_be_used(server, client, common_name):
    headers = signed(authn_dn=f"/O=Grid/CN={common_name}", authz_data_manager="group:reqmgr")
    made = requests.post(f"{server.data}/request", json=rereco(), headers=headers).json()["result"][0]["request"]
    assert client.document(made)["Requestor"] == common_name
    assert client.document(client.resubmit(made, "DataProcessing").name)["OriginalRequestName"] == made


def listed(client, name):
    return next(each for each in client.tokens() if each["name"] == name)


def test_an_expired_token_and_its_sessions_are_refused_and_it_stays_in_the_list(server, client, name):
    token = client.create_token(name, "ops", expires_in_s=2)
    cookies = sign_in(server, token).cookies
    eventually(lambda: listed(client, name)["expired"])
    assert listed(client, name)["expires"] <= time.time() + 0.1
    assert whoami(server, headers=bearer(token)) == whoami(server, cookies=cookies) == 401
    assert "(expired)" in server.cli("token", "list").stdout


def test_the_list_shows_the_last_use_of_each_token(server, client, name):
    token = client.create_token(name, "reader")
    assert whoami(server, headers=bearer(token[:-48] + "0" * 48)) == 401
    assert listed(client, name)["last_used"] is None
    before = int(time.time())
    whoami(server, headers=bearer(token))
    assert before <= listed(client, name)["last_used"] <= time.time()
    client.revoke_token(name)
    client.create_token(name, "reader")
    assert listed(client, name)["last_used"] is None


def test_the_command_takes_an_expiry_with_its_unit(server, client, name):
    assert "a unit" in server.cli("token", "create", name, "--expires", "90").stderr
    token = server.cli("token", "create", name, "--role", "agent", "--team", "t", "--expires", "90D").stdout.strip()
    row = listed(client, name)
    assert row["expires"] - row["created"] in (90 * 86400, 90 * 86400 + 1)
    assert (row["role"], row["expired"], whoami(server, headers=bearer(token))) == ("agent", False, name)


def test_the_token_commands(server, name):
    token = server.cli("token", "create", name, "--role", "ops").stdout.strip()
    assert whoami(server, headers=bearer(token)) == name
    assert re.search(rf"{name} +ops +20\S+ \S+ UTC +admin", server.cli("token", "list").stdout)
    assert json.loads(server.cli("token", "revoke", name, "--json").stdout) == {"revoked": name}
    assert whoami(server, headers=bearer(token)) == 401
