"""Changes to a request that WMCore's work queue has cut, on a server with the default settings."""

import uuid

import pytest

from reqmgr.client import Refused
from support.examples import rereco, task_chain
from support.steps import advance, refusal, standing, tasks, warned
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
    priority = client.document(name)["RequestPriority"]
    assert warned(client.update(name, edit)) == standing(client, name) == dict.fromkeys(edit, "not-pushed")
    client.update(name, {"RequestPriority": priority})
    assert standing(client, name) == {"SiteWhitelist": "not-pushed"}
    assert warned(client.set_status(name, "aborted")) == standing(client, name) == {"RequestStatus": "not-pushed"}
    client.set_status(name, "aborted-completed")
    assert standing(client, name) == {}


@pytest.mark.parametrize(
    ("task", "fields", "code"),
    [
        ("DataProcessingMergeAODout", {"Memory": 5000}, "watchdog-only"),
        ("DataProcessing", {"RetryMemory": [4000]}, "no-effect"),
    ],
)
def test_a_resubmission_is_told_what_the_agents_of_its_parent_ignore(client, task, fields, code):
    assert warned(client.resubmit(staged(client, rereco()), task, fields)) == {}
    written = client.resubmit(cut(client, rereco()), task, fields)
    assert warned(written) == standing(client, written.name) == dict.fromkeys(fields, code)
    assert warned(client.resubmit(written.name, task)) == dict.fromkeys(fields, code)


def test_an_edit_while_the_queue_may_be_cutting_the_work_is_in_doubt_from_then_on(client):
    name = staged(client, rereco(), Memory=9000)
    assert warned(client.update(name, {"Comments": "no job reads this"})) == {}
    assert warned(client.update(name, {"Memory": 12000})) == standing(client, name) == {"Memory": "perhaps-too-late"}
    client.update(name, STATISTICS)
    advance(client, name, "completed")
    assert standing(client, name) == {"Memory": "perhaps-too-late"}


def test_that_doubt_ends_when_an_agent_claims_the_request(client):
    name = staged(client, rereco(), Team=f"team-{uuid.uuid4().hex}")
    client.update(name, {"Memory": 12000})
    client.claim(client.document(name)["Team"], "agent")
    assert standing(client, name) == {}


def test_a_generators_recovery_is_told_of_both_sizes_that_its_parent_may_have_run_with(client):
    name = staged(client, task_chain(Task1={"EventsPerJob": 400}))
    client.update(name, {"Task1": {"EventsPerJob": 800}})
    client.update(name, STATISTICS)
    written = client.resubmit(name, "Gen")
    assert warned(written) == standing(client, written.name) == {"EventsPerJob": "perhaps-too-late"}
    client.update(written.name, {"Task1": {"EventsPerJob": 400}})
    assert standing(client, written.name) == {}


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
