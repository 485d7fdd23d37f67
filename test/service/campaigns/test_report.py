"""The report on many families, and what their jobs have done."""

import json
import time

import pytest

from reqmgr.recovery.ledger.progress import DatasetProgress, Progress, State
from reqmgr.service.campaigns.report import estimate_finish
from support.attempts import ALPHA, BETA, failed
from support.campaigns import complete, incomplete, new_campaign, waiting
from support.families import claimed, merged, run
from support.steps import refusal

JOB_HOURS = 600 / 3600


def test_a_report_sums_up_the_families_that_match(server, client):
    campaign = new_campaign(client)
    complete(client, campaign)
    lacking = incomplete(client, campaign)
    waiting(client, campaign)
    client.cancel(client.clone(lacking).name)
    complete(client, new_campaign(client))

    report = client.report(campaign=campaign)
    assert (report["families"], report["cancelled"], report["eta"]) == (4, 1, None)
    assert report["by_state"] == {"waiting": 1, "running": 0, "complete": 1, "incomplete": 1, "unknown": 0}
    assert report["fraction"] == pytest.approx((1 + 0.75 + 0) / 3)
    assert report["core_hours"] == pytest.approx(16 * JOB_HOURS, abs=0.01)
    assert report["wasted_core_hours"] == pytest.approx(JOB_HOURS, abs=0.01)
    assert client.report_by_campaign(campaign=campaign) == [{"campaign": campaign, "policy": [], **report}]

    assert "58.3%" in server.cli("report", "--campaign", campaign).stdout
    assert json.loads(server.cli("report", "--campaign", campaign, "--json").stdout) == report
    assert campaign in server.cli("report", "--by-campaign").stdout


def test_a_family_counts_once_and_whole_whichever_member_matches(client):
    campaign = new_campaign(client)
    original = incomplete(client, campaign)
    again = run(client, client.recover(original, status="assigned").name, merged(4))
    for filters in ({"campaign": campaign}, {"name": again}, {"name": original}):
        report = client.report(**filters)
        assert (report["families"], report["requests"], report["fraction"]) == (1, 2, 1)
        assert report["core_hours"] == pytest.approx(13 * JOB_HOURS, abs=0.01)


def test_a_report_on_nothing_is_empty_and_a_bad_filter_is_refused(client):
    report = client.report(campaign="NoSuchCampaign")
    assert (report["families"], report["fraction"], report["eta"], report["core_hours"]) == (0, None, None, 0)
    assert refusal(client.report, campain="x") == (400, {"campain": "unknown"})


def test_a_running_campaign_has_an_estimated_finish(client):
    campaign = new_campaign(client)
    name = waiting(client, campaign)
    lease = claimed(client, name, lumis=1_000_000)
    client.report_attempts(name, merged(1), lease)
    alone = client.report(campaign=campaign)["eta"]
    waiting(client, campaign)
    assert time.time() < alone < client.report(campaign=campaign)["eta"]


def progress(state, done=0, eta=None):
    dataset = DatasetProgress("/A/B/C", "lumis", 100, done, 100 - done, 0, 0, True)
    return Progress("name", state, True, 0, 0, eta, (dataset,))


@pytest.mark.parametrize(
    ("families", "finish"),
    [
        ([progress(State.COMPLETE)], None),
        ([progress(State.WAITING)], None),
        ([progress(State.RUNNING, 50, eta=1100), progress(State.RUNNING, 10, eta=1900)], 1900),
        ([progress(State.RUNNING, 50, eta=1100), progress(State.WAITING)], 1300),
        ([progress(State.RUNNING, 50, eta=900)], 1000),
        ([progress(State.RUNNING, 50, eta=900), progress(State.WAITING)], None),
    ],
)
def test_waiting_families_are_expected_to_go_at_the_pace_of_the_running_ones(families, finish):
    assert estimate_finish(families, now=1000) == pytest.approx(finish)


def test_activity_is_by_hour_by_cause_and_by_site(server, client):
    campaign = new_campaign(client)
    incomplete(client, campaign)
    run(client, waiting(client, campaign), [*merged(1), failed(2, 8020, site=BETA, seconds=7200)], 2)
    activity = client.activity(campaign=campaign)
    assert [sum(hour[key] for hour in activity["hours"]) for key in ("jobs", "events", "lumis")] == [12, 400, 4]
    assert activity["causes"] == [
        {"cause": "input", "failed_attempts": 1, "wasted_core_hours": 2},
        {"cause": "memory", "failed_attempts": 1, "wasted_core_hours": 0.167},
    ]
    sites = [(row["site"], row["attempts"], row["failed_attempts"]) for row in activity["sites"]]
    assert sites == [(BETA, 1, {"input": 1}), (ALPHA, 13, {"memory": 1})]
    assert "1 input" in server.cli("report", "--campaign", campaign, "--failures").stdout
