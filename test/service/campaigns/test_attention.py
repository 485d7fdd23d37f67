"""Each reason for attention, and that the command which it gives really mends it."""

import shlex
import time

import pytest
import requests

from support.agents import Site, lone_task
from support.attempts import ALPHA, BETA, failed
from support.campaigns import complete, incomplete, new_campaign, resubmissions, status, waiting
from support.couch import eventually
from support.examples import rereco
from support.families import claimed, merged, run
from support.server import Server
from support.steps import advance, approved, assigned, tasks


@pytest.fixture
def campaign(client):
    return new_campaign(client)


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    """On this server, a second without progress is a long time."""
    with Server(tmp_path_factory.mktemp("impatient"), "--dev-user", "ops", env={"REQMGR_STALLED_S": "1"}) as server:
        yield server


def codes(client, name):
    return [row["code"] for row in client.attention(name=name)]


def mend(server, name, code, *more):
    """Check that the family is listed for this reason, run its command, and return the row."""
    eventually(lambda: codes(server.client, name) == [code], 30)
    (row,) = server.client.attention(name=name)
    assert 0 <= time.time() - row["since"] < 300
    program, *arguments = shlex.split(row["command"])
    done = server.cli(*arguments, *more)
    assert (program, done.returncode) == ("reqmgr", 0), done.stderr
    return row


def test_a_family_that_moves_by_itself_or_is_settled_is_not_listed(client, campaign):
    approved(client, rereco(Campaign=campaign))
    running = waiting(client, campaign)
    client.report_attempts(running, [failed(1, 50660)], claimed(client, running, 4))
    client.set_status(complete(client, campaign), "closed-out")
    client.cancel(incomplete(client, campaign))
    client.claim(campaign, "a1")
    waiting(client, campaign, Team=campaign)
    assert client.attention(campaign=campaign) == []


def test_missing_work_is_recovered_and_then_closed_out(server, client, campaign):
    name = incomplete(client, campaign)
    assert "lacks 1 of its lumis" in mend(server, name, "missing-work")["message"]
    (again,) = resubmissions(client, name)
    assert codes(client, name) == []
    run(client, again, merged(4))
    assert mend(server, again, "not-closed")["request"] == name
    assert (status(client, name), status(client, again), codes(client, name)) == ("closed-out", "closed-out", [])


def test_a_decline_is_explained_and_can_be_overruled(server, client, campaign):
    name = incomplete(client, campaign, 8001)
    assert "failed in the payload" in mend(server, name, "declined")["message"]
    assert len(resubmissions(client, name)) == 1
    assert codes(client, name) == []


def test_a_decline_at_the_memory_cap_is_mended_with_more_memory(server, client, campaign):
    name = incomplete(client, campaign, memory_limit_mb=100_000)
    mend(server, name, "declined")
    assert tasks(client, resubmissions(client, name)[0])["DataProcessing"]["memory_mb"] == 130_000


def test_work_that_nobody_can_name_is_accepted_as_missing(server, client, campaign):
    name = run(client, waiting(client, campaign), merged(1), lumis=2)
    mend(server, name, "declined")
    assert status(client, name) == "closed-out"


def test_a_declined_family_that_its_campaign_accepts_is_closed_out(server, client):
    name = incomplete(client, new_campaign(client, fractionpass=0.7), 8001)
    assert "accept" not in mend(server, name, "declined")["command"]
    assert status(client, name) == "closed-out"


@pytest.mark.parametrize("kind", ["request", "campaign", "team", "site", "go"])
def test_a_hold_is_named_and_released(server, client, campaign, kind):
    site = f"T2_XX_{campaign}"
    team = f"-{campaign}"
    client.claim(team, "a1")
    name = waiting(client, campaign, Team=team, SiteWhitelist=[site])
    if kind == "go":
        client.save_campaign(campaign, {"go": False})
    else:
        client.hold(kind, {"request": name, "campaign": campaign, "team": team, "site": site}[kind], "wrong conditions")
    assert client.claim(team, "a1") is None
    assert ("go" if kind == "go" else "wrong conditions") in mend(server, name, "held")["message"]
    assert codes(client, name) == []
    assert client.claim(team, "a1")["request"] == name


def test_the_pasted_reason_of_a_hold_is_shown_as_it_is(client, campaign):
    name = waiting(client, campaign)
    reason = "wrong\u00a0conditions, says \U0001f468\u200d\U0001f52c"
    client.hold("request", name, reason)
    assert client.attention(name=name)[0]["message"].endswith(reason)
    client.release("request", name)


@pytest.mark.parametrize("code", ["no-agent", "no-agent-at-its-sites", "lease-expired", "unrunnable"])
def test_an_agent_is_started_for_a_request_that_has_none(server, client, tmp_path, code):
    site = Site(server, tmp_path, command=["true"])
    site.run()  # This leaves the agent's settings, which the command does not give.
    team = f"{site.team}b"
    name = assigned(client, lone_task(), Team=team, SiteWhitelist=[ALPHA])
    if code == "no-agent-at-its-sites":
        client.claim(team, "elsewhere", sites=[BETA])
    elif code == "lease-expired":
        client.renew(name, client.claim(team, "gone")["lease"], release=True)
    elif code == "unrunnable":
        client.renew(name, client.claim(team, "one")["lease"], unrunnable="it has no such release")
    row = mend(server, name, code.removesuffix("-at-its-sites"), "--config", tmp_path / "one.toml", "--until-idle")
    assert ("no such release" in row["message"]) == (code == "unrunnable")
    assert (ALPHA in row["command"]) == (code == "no-agent-at-its-sites")
    assert (status(client, name), codes(client, name)) == ("completed", ["not-closed"])


def test_a_lease_that_runs_out_is_noticed_even_after_an_abort(tmp_path):
    with Server(tmp_path, "--dev-user", "ops", env={"REQMGR_LEASE_S": "0.5"}) as server:
        name = waiting(server.client, "Lapsing")
        claimed(server.client, name)
        eventually(lambda: codes(server.client, name) == ["lease-expired"], 30)
        server.client.set_status(name, "aborted")
        assert "it is aborted" in mend(server, name, "lease-expired")["message"]
        assert (status(server.client, name), codes(server.client, name)) == ("aborted-completed", [])


def test_a_request_that_failed_is_assigned_again(server, client, campaign):
    name = waiting(client, campaign)
    advance(client, name, "staged")
    client.set_status(name, "failed")
    mend(server, name, "not-assigned")
    assert status(client, name) == "assigned"


def test_a_request_without_progress_is_moved_on(impatient):
    client = impatient.client
    name = client.create(rereco(Campaign=new_campaign(client))).name
    mend(impatient, name, "stalled")
    mend(impatient, name, "stalled")
    client.report_attempts(name, merged(1), claimed(client, name, 2))
    mend(impatient, name, "stalled")
    assert status(client, name) == "force-complete"
    mend(impatient, name, "stalled")
    assert status(client, name) == "completed"


def test_a_report_of_a_job_is_progress(impatient):
    client = impatient.client
    name = waiting(client, "Slow")
    lease = claimed(client, name, 2)
    (before,) = eventually(lambda: client.attention(name=name))
    client.report_attempts(name, merged(1), lease)
    (after,) = eventually(lambda: client.attention(name=name))
    assert after["since"] > before["since"] + 1


def test_the_counts_are_metrics_and_the_command_line_shows_the_rows(impatient):
    client = impatient.client
    name = incomplete(client, "Counted", 8001)
    complete(client, "Counted")
    metrics = requests.get(f"{impatient.url}/metrics", timeout=60).text
    declined = [row["request"] for row in client.attention() if row["code"] == "declined"]
    assert name in declined
    assert f'reqmgr_attention_families{{code="declined"}} {len(declined)}.0' in metrics
    assert 'reqmgr_attention_families{code="held"} 0.0' in metrics
    assert impatient.cli("attention", "--code", "declined", "--names").stdout.split() == declined
    printed = impatient.cli("attention", "--campaign", "Counted").stdout
    assert f"{name}: declined since 20" in printed
    assert f"$ reqmgr recover {name}" in printed
