import pytest
import requests

from reqmgr.client import Client
from support.credentials import bearer, configured_server, frontend_key_file, signed
from support.examples import CONFIGS, PLACEMENT, rereco
from support.steps import approved, refusal


@pytest.fixture(scope="module")
def pair(couch, tmp_path_factory):
    """Only the replica has the front end's key, and each has an admin token of its own."""
    folder, store = tmp_path_factory.mktemp("pair"), ("--couch-url", couch.new_url())
    with configured_server(folder / "writer", *store, configs=CONFIGS) as writer:
        key = frontend_key_file(folder)
        with configured_server(folder / "replica", *store, writer_url=writer.url, frontend_key_file=key) as replica:
            yield writer, replica


def test_the_writer_records_who_called_the_replica(pair):
    writer, replica = pair
    headers = signed(authn_login="zoe", authn_dn="/O=A&B/CN=Zo\u00eb", authz_data_manager="group:reqmgr")
    made = requests.post(f"{replica.data}/request", json=rereco(), headers=headers).json()["result"][0]["request"]
    replica.client.approve(made)
    history = writer.client.document(made)["RequestTransition"]
    assert [move["DN"] for move in history] == ["/O=A&B/CN=Zo\u00eb", "/CN=admin"]


def test_a_role_is_not_raised_on_the_way(pair):
    writer, replica = pair
    ppd = Client(replica.url, writer.client.create_token("pat", "ppd"))
    assert refusal(ppd.assign, approved(ppd, rereco()), PLACEMENT)[0] == 403


def test_an_agent_gains_no_team_on_the_way(pair):
    writer, replica = pair
    agent = Client(replica.url, writer.client.create_token("farm", "agent", teams=["red", "dark blue"]))
    assert agent.claim("dark blue", "a") is None
    assert refusal(agent.claim, "green", "a") == (403, {"team": "forbidden"})


def test_tokens_and_sessions_hold_everywhere_until_revoked_anywhere(pair):
    writer, replica = pair
    for _ in range(2):  # The name can be used again.
        token = replica.client.create_token("sam", "reader")
        cookies = requests.get(f"{replica.url}/reqmgr2/signin?token={token}", allow_redirects=False).cookies
        calls = [
            (f"{each.data}/whoami", how) for each in pair for how in ({"headers": bearer(token)}, {"cookies": cookies})
        ]
        assert [requests.get(address, **how).status_code for address, how in calls] == [200] * 4
        writer.client.revoke_token("sam")
        assert [requests.get(address, **how).status_code for address, how in calls] == [401] * 4
