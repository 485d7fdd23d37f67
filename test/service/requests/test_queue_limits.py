"""Changes to a request that WMCore's work queue has cut, on a server with the default settings."""

import pytest

from reqmgr.client import Refused
from support.examples import rereco, task_chain
from support.steps import advance, refusal, tasks, warned
from support.work_queue import STATISTICS, staged


def cut(client, body):
    name = staged(client, body)
    client.update(name, STATISTICS)
    return name


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        ({"Memory": 12000}, "Memory"),
        ({"Memory": "+1000", "RequestPriority": 9}, "Memory"),
        ({"Memory": {"DigiMergeRAWout": 4000}}, "Memory"),
        ({"Task2": {"Multicore": 4}}, "Task2.Multicore"),
        ({"TimePerEvent": 6, "Memory": 2300}, "TimePerEvent"),
        ({"SplitFactor": {"Digi": 2}}, "SplitFactor"),
        ({"RetryMemory": [4000, 8000]}, "RetryMemory"),
        ({"Team": "red"}, "Team"),
    ],
)
@pytest.mark.parametrize("status", ["staged", "running-open"])
def test_a_change_that_would_reach_no_job_is_refused(client, edit, field, status):
    name = cut(client, task_chain())
    advance(client, name, status)
    before = client.spec(name)
    assert refusal(client.update, name, edit) == (400, {field: "immutable"})
    assert client.spec(name) == before


def test_the_refusal_names_the_ways_that_work(client):
    with pytest.raises(Refused, match=r"reqmgr recover.*clone"):
        client.update(cut(client, rereco()), {"Memory": 12000})


def test_a_splitting_change_is_refused(client):
    row = {"taskName": "DataProcessing", "splitParams": {"events_per_job": 7}}
    assert refusal(client.change_splitting, cut(client, rereco()), [row]) == (
        400,
        {"DataProcessing.events_per_job": "immutable"},
    )


def test_what_changes_no_job_is_accepted(client):
    name = cut(client, rereco(Memory=9000))
    assert warned(client.update(name, {"Memory": 9000, "Comments": "as it was"})) == {}


def test_what_only_a_push_could_bring_to_all_the_work_draws_a_warning(client):
    name = cut(client, rereco())
    edit = {"RequestPriority": 9, "SiteWhitelist": ["T2_XX_Gamma"]}
    assert warned(client.update(name, edit)) == dict.fromkeys(edit, "not-pushed")
    assert warned(client.set_status(name, "aborted")) == {"RequestStatus": "not-pushed"}


def test_sites_stay_once_agents_have_made_jobs_of_all_the_work(client):
    name = cut(client, rereco())
    advance(client, name, "running-closed")
    assert refusal(client.update, name, {"SiteWhitelist": ["T2_XX_Gamma"]}) == (400, {"SiteWhitelist": "immutable"})


def test_a_request_that_was_only_moved_by_hand_takes_live_overrides(client):
    name = staged(client, rereco())
    advance(client, name, "acquired")
    client.update(name, {"Memory": 12000})
    assert tasks(client, name)["DataProcessing"]["memory_mb"] == 12000


def test_a_request_that_failed_in_the_queue_can_be_assigned_with_new_values(client):
    name = cut(client, rereco())
    client.set_status(name, "failed")
    client.assign(name, {"Memory": 12000})
    client.update(name, {"Memory": 13000})
    assert tasks(client, name)["DataProcessing"]["memory_mb"] == 13000
