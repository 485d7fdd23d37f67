"""What a campaign's policy does by itself, and what bounds it."""

import pytest

from support.attempts import failed, succeeded
from support.campaigns import (
    ALL_ACTS,
    acts_of,
    complete,
    incomplete,
    new_campaign,
    reaches,
    resubmissions,
    status,
    waiting,
)
from support.couch import eventually
from support.examples import rereco
from support.families import TOP, claimed, merged, run
from support.server import Server
from support.steps import advance, approved, refusal, tasks

AT_THE_END = {"recover": True, "close_out": True}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--dev-user", "ops", env={"REQMGR_CONTROLLER_S": "0.1"}) as running:
        yield running


def let_the_controller_catch_up(client):
    """Wait until it has assigned and tuned a new request, which gives it time for all that came before."""
    campaign = new_campaign(client, policy=ALL_ACTS)
    name = approved(client, rereco(Campaign=campaign, Memory=4000))
    reaches(client, name, "assigned")
    client.report_attempts(name, [succeeded(job) for job in range(1, 4)], claimed(client, name))
    eventually(lambda: ("tune", name) in acts_of(client, campaign), 60)


def with_evidence(client, campaign):
    """Start a request whose jobs need less than its Memory, but for one that needs far more."""
    name = waiting(client, campaign)
    lease = claimed(client, name, 1000)
    light = [succeeded(job, peak_rss_mb=900) for job in range(1, 200)]
    client.report_attempts(name, [*light, succeeded(200, peak_rss_mb=1900)], lease)
    return name


def due(client, campaign):
    return {(act["act"], act["request"]): act["obstacle"] for act in client.policy(campaign)["acts"]}


def test_nothing_happens_until_an_act_is_switched_on_and_a_dry_run_shows_what_would(server, client):
    campaign = new_campaign(client)
    expected = {
        "assign": approved(client, rereco(Campaign=campaign)),
        "tune": with_evidence(client, campaign),
        "recover": incomplete(client, campaign),
        "close_out": complete(client, campaign),
    }
    (preview,) = client.change_policy(campaign, ALL_ACTS, dry_run=True).result
    assert {act["act"]: act["request"] for act in preview["acts"] if not act["obstacle"]} == expected
    printed = server.cli("policy", campaign, "--recover", "--dry-run").stdout
    assert f"{expected['recover']}: would recover" in printed
    assert "would assign" not in printed
    let_the_controller_catch_up(client)
    assert (acts_of(client, campaign), due(client, campaign)) == ([], {})

    for count, act in enumerate(expected, start=1):
        assert server.cli("policy", campaign, f"--{act.replace('_', '-')}").returncode == 0
        eventually(lambda count=count: len(acts_of(client, campaign)) >= count, 60)
        assert [done for done, _ in acts_of(client, campaign)] == list(expected)[:count]
    assert [act["reason"] for act in reversed(client.acts(campaign=campaign))] == [
        next(each["reason"] for each in preview["acts"] if each["act"] == act) for act in expected
    ]
    assert client.campaign(campaign)["parameters"]["Team"] == campaign
    assert [act["act"] for act in client.acts(campaign=campaign, limit=1)] == ["close_out"]
    assert "close_out" in server.cli("acts", "--campaign", campaign).stdout


def test_each_act_is_explained_in_the_history(server, client):
    campaign = new_campaign(client, policy=ALL_ACTS)
    name = approved(client, rereco(Campaign=campaign, Memory=2000))
    reaches(client, name, "assigned")
    run(client, name, [*merged(1), failed(2, 50660)], 2)
    (again,) = eventually(lambda: resubmissions(client, name), 60)
    run(client, again, merged(2))
    reaches(client, name, "closed-out")
    assert acts_of(client, campaign) == [("assign", name), ("recover", again), ("close_out", name)]
    layers = [layer for each in (name, again) for layer in client.history(each) if layer["who"] == "controller"]
    assert all(f"the policy of {campaign}" in layer["reason"] for layer in layers)
    assert "Memory 2000 -> 2600" in client.acts(name=again)[0]["reason"]
    assert f"the policy of {campaign} closes out" in server.cli("history", name).stdout


@pytest.mark.parametrize(
    ("policy", "problem"),
    [({"closeout": True}, "policy.closeout"), ({"tune": "often"}, "policy.tune"), ("all", "policy")],
)
def test_a_bad_policy_is_refused(client, policy, problem):
    code, problems = refusal(client.save_campaign, "Bad", {"policy": policy})
    assert (code, list(problems)) == (400, [problem])


def test_a_policy_needs_a_campaign_and_takes_flags_as_text(client):
    assert refusal(client.change_policy, "NoSuchCampaign", {"tune": True})[0] == 404
    campaign = new_campaign(client, policy={"tune": "True", "assign": "false"})
    assert client.policy(campaign)["policy"] == {"assign": False, "tune": True, "recover": False, "close_out": False}


def test_no_act_overrules_a_hold_and_all_follow_its_release(client):
    campaign = new_campaign(client)
    approved(client, rereco(Campaign=campaign))
    with_evidence(client, campaign)
    incomplete(client, campaign)
    complete(client, campaign)
    client.hold("campaign", campaign, "wrong conditions")
    client.change_policy(campaign, ALL_ACTS)
    let_the_controller_catch_up(client)
    assert acts_of(client, campaign) == []
    assert list(due(client, campaign).values()) == [f"the campaign {campaign} is held"] * 4
    assert [row["code"] for row in client.attention(campaign=campaign)] == ["held"] * 4
    client.release("campaign", campaign)
    eventually(lambda: {act for act, _ in acts_of(client, campaign)} == ALL_ACTS.keys(), 60)


def test_a_refused_assignment_shows_and_is_tried_again_when_the_campaign_is_mended(client):
    campaign = new_campaign(client, parameters={}, policy=ALL_ACTS)
    name = approved(client, rereco(Campaign=campaign))
    (row,) = client.attention(campaign=campaign)
    assert (row["code"], "Team" in row["message"]) == ("not-assigned", True)
    client.save_campaign(campaign, {"parameters": {"Team": "blue", "SiteWhitelist": ["T2_XX_A"]}, "policy": ALL_ACTS})
    reaches(client, name, "assigned")


def test_recovery_stops_at_a_decline_and_after_three_generations(client):
    campaign = new_campaign(client, policy=AT_THE_END)
    broken = incomplete(client, campaign, 8001)
    at_the_cap = incomplete(client, campaign, memory_limit_mb=100_000)
    unlucky = incomplete(client, campaign, 10034)
    for generation in (1, 2, 3):
        eventually(lambda generation=generation: len(resubmissions(client, unlucky)) == generation, 60)
        run(client, resubmissions(client, unlucky)[-1], [failed(4, 10034)])
    let_the_controller_catch_up(client)
    assert [len(resubmissions(client, name)) for name in (broken, at_the_cap, unlucky)] == [0, 0, 3]
    assert [row["code"] for row in client.attention(campaign=campaign)] == ["declined"] * 3
    assert {status(client, name) for name in (broken, at_the_cap, unlucky)} == {"completed"}


def test_work_that_a_person_has_stopped_or_taken_in_hand_is_not_recovered(client):
    campaign = new_campaign(client)
    cancelled = incomplete(client, campaign)
    client.cancel(client.recover(cancelled).name)
    in_hand = incomplete(client, campaign)
    draft = client.recover(in_hand).name
    forced = waiting(client, campaign)
    lease = claimed(client, forced, 2)
    client.report_attempts(forced, [*merged(1), failed(2, 50660)], lease)
    client.set_status(forced, "force-complete")
    client.renew(forced, lease, status="completed")

    client.change_policy(campaign, ALL_ACTS | {"tune": False})
    let_the_controller_catch_up(client)
    assert acts_of(client, campaign) == []
    rows = client.attention(campaign=campaign)
    assert [(row["code"], "does not recover" in row["message"]) for row in rows] == [("missing-work", True)] * 3
    client.approve(draft)
    reaches(client, draft, "assigned")


def test_close_out_accepts_the_campaigns_fraction_but_no_doubt(client):
    campaign = new_campaign(client, fractionpass=0.7, policy=AT_THE_END)
    accepted = incomplete(client, campaign, 8001)
    worth_recovering = incomplete(client, campaign)
    unknown = waiting(client, campaign)
    advance(client, unknown, "running-open")
    client.set_status(unknown, "force-complete")
    client.set_status(unknown, "completed")
    reaches(client, accepted, "closed-out")
    let_the_controller_catch_up(client)
    assert [status(client, name) for name in (worth_recovering, unknown)] == ["completed"] * 2
    assert len(resubmissions(client, worth_recovering)) == 1
    assert [row["request"] for row in client.attention(campaign=campaign)] == [unknown]


def test_a_report_that_comes_after_the_end_is_acted_on(client):
    campaign = new_campaign(client, policy={"close_out": True})
    name = run(client, waiting(client, campaign), merged(1), lumis=2)
    let_the_controller_catch_up(client)
    assert status(client, name) == "completed"
    client.report_attempts(name, merged(2))
    reaches(client, name, "closed-out")


def test_tuning_sets_memory_with_its_retries_once_and_leaves_what_a_person_has_set(client):
    campaign = new_campaign(client)
    tuned = with_evidence(client, campaign)
    by_hand = with_evidence(client, campaign)
    client.update(by_hand, {"Memory": 3000})
    suggested = {each["field"]: each["after"] for each in client.failures(tuned)[0]["suggestions"]}
    client.change_policy(campaign, {"tune": True})
    eventually(lambda: ("tune", tuned) in acts_of(client, campaign), 60)
    let_the_controller_catch_up(client)
    task = tasks(client, tuned)[TOP]
    assert (task["memory_mb"], task["retry_memory_mb"]) == (suggested["Memory"], suggested["RetryMemory"])
    assert task["memory_mb"] < 1900 < task["retry_memory_mb"][-1]
    assert acts_of(client, campaign).count(("tune", tuned)) == 1
    assert tasks(client, by_hand)[TOP]["memory_mb"] == 3000


def test_tuning_follows_new_evidence_until_a_person_undoes_it(client):
    campaign = new_campaign(client, policy={"tune": True})
    name = waiting(client, campaign)
    lease = claimed(client, name, 1000)

    def report_peaks(jobs, peak_mb):
        client.report_attempts(name, [succeeded(job, peak_rss_mb=peak_mb) for job in jobs], lease)

    report_peaks(range(1, 4), 500)
    eventually(lambda: tasks(client, name)[TOP]["memory_mb"] == 600, 60)
    report_peaks(range(4, 7), 1000)
    eventually(lambda: tasks(client, name)[TOP]["memory_mb"] == 1200, 60)
    client.undo(client.history(name)[-1]["write_id"])
    report_peaks(range(7, 10), 1000)
    assert (tasks(client, name)[TOP]["memory_mb"], due(client, campaign)) == (600, {})
