"""What the caller of a recovery gives is taken as typed, and stands beside the proposal where both can count."""

import pytest

from support.attempts import ALPHA, BETA, failed, succeeded
from support.examples import task_chain
from support.steps import declines, tasks, with_attempts

GAMMA = "T2_XX_Gamma"
CRASHES_AT_BETA = [succeeded(9), *(failed(job, 127, seconds=1, site=BETA) for job in range(3))]


@pytest.mark.parametrize(
    ("fields", "whitelist", "banned"),
    [
        ({"SiteBlacklist": {"add": [GAMMA]}}, [ALPHA], [BETA, GAMMA]),
        ({"SiteWhitelist": {"remove": [GAMMA]}}, [ALPHA], [BETA]),
        ({"SiteWhitelist": {"add": [BETA]}}, [ALPHA, BETA, GAMMA], []),
        ({"SiteWhitelist": [BETA]}, [BETA], []),
    ],
)
def test_an_edit_of_the_sites_adds_to_the_proposals_ban(client, fields, whitelist, banned):
    name = with_attempts(client, CRASHES_AT_BETA, SiteWhitelist=[ALPHA, BETA, GAMMA], SiteBlacklist=["T2_XX_Old"])
    sites = client.spec(client.recover(name, fields, status="assigned").name)["sites"]
    assert (sites["whitelist"], sites["blacklist"]) == (whitelist, ["T2_XX_Old", *banned])
    assert client.recover(name, fields, status="assigned").warnings == []


def test_a_value_that_equals_the_parents_is_not_taken_for_a_copy(client):
    body = task_chain(Memory=3000, Task3={"Memory": 8000})
    name = with_attempts(client, [failed(1, 8020, task="Reco")], body)
    recovery = client.recover(name, {"Memory": 3000}, exact=False).name
    assert tasks(client, recovery)["Reco"]["memory_mb"] == 3000


def test_a_higher_time_limit_recovers_a_lumi_that_was_too_long(client):
    name = with_attempts(client, [failed(1, 99305)])
    assert declines(client.recover(name)) == ["lumi-too-long"]
    written = client.recover(name, {"JobTimeLimit": 300_000})
    assert tasks(client, written.name)["DataProcessing"]["splitting"]["job_time_limit"] == 300_000


def test_a_dry_run_says_what_would_happen(client):
    name = with_attempts(client, [failed(1, 99305)])
    messages = {each.code: each.message for each in client.recover(name, force=True, dry_run=True).warnings}
    assert messages["lumi-too-long"].startswith("it would be resubmitted, although")
