"""Statuses, clones, splitting edits and live changes, over HTTP."""

import sqlite3
from contextlib import closing

import pytest
import requests

from reqmgr.model.problems import Invalid
from reqmgr.model.status import STATUSES, TRANSITIONS, route
from reqmgr.service.startup import SQLITE_FILE
from support.examples import PLACEMENT, rereco, store_results, task_chain
from support.in_process import created, updated
from support.server import Server
from support.steps import advance, approved, assigned, refusal, tasks


def test_exactly_the_moves_in_the_table_are_allowed(service):
    reached, waiting = {}, [created(service, rereco())]
    while waiting:
        plan = waiting.pop()
        status = plan.after.spec.status
        if status not in reached:
            reached[status] = []
            for target in STATUSES:
                try:
                    waiting.append(
                        updated(service, plan, {"RequestStatus": target, **(PLACEMENT if target == "assigned" else {})})
                    )
                    reached[status].append(target)
                except Invalid as refused:
                    assert refused.problems[0].code == "transition"
    assert {status: set(moves) for status, moves in reached.items()} == {
        s: set(moves) for s, moves in TRANSITIONS.items()
    }
    assert route("assigned", "completed") == (
        "staging",
        "staged",
        "acquired",
        "running-open",
        "running-closed",
        "completed",
    )


def test_the_document_keeps_the_history_of_statuses_and_priorities(client):
    name = client.create(rereco(RequestPriority=100)).name
    client.update(name, {"RequestStatus": "assignment-approved", "RequestPriority": 200})
    assert refusal(client.update, name, {"RequestStatus": "completed", "RequestPriority": 300})[0] == 400
    client.assign(name, PLACEMENT)
    revision = client.spec(name)["revision"]
    client.update(name, {"RequestPriority": 200})
    document = client.document(name)
    assert [each["Status"] for each in document["RequestTransition"]] == ["new", "assignment-approved", "assigned"]
    assert [(each["Priority"], each["DN"]) for each in document["PriorityTransition"]] == [
        (100, "/CN=ops"),
        (200, "/CN=ops"),
    ]
    assert (document["InitialPriority"], client.spec(name)["revision"]) == (100, revision)


def test_a_clone_takes_the_values_in_force_and_leaves_the_assignment_behind(client):
    source = assigned(client, rereco(Memory=3000, ProcessingVersion=1), Memory=5000)
    clone = client.clone(source).name
    document = client.document(clone)
    assert (document["Memory"], document["ProcessingVersion"], len(document["RequestTransition"])) == (5000, 2, 1)
    assert document.keys().isdisjoint({"Team", "SiteWhitelist", "Dashboard"})
    assert client.family(source)[1]["cloned_from"] == source
    assert client.history(source)[1]["sent"]["Memory"] == 3000


def test_a_clone_can_change_the_tree(client):
    source = client.create(task_chain(Task2={"Memory": 7000})).name
    shorter = client.clone(source, {"TaskChain": 2, "Task2": {"TaskName": "Mix"}}).name
    assert {name: task["memory_mb"] for name, task in tasks(client, shorter).items() if task["memory_mb"]} == {
        "Gen": 2300,
        "Mix": 7000,
    }


def test_a_clone_of_a_recovery_keeps_its_overrides_and_its_datasets(client):
    recovery = client.resubmit(assigned(client, rereco()), "DataProcessing", {"Memory": "+700"}).name
    clone = client.clone(recovery, {"Multicore": 2}).name
    assert client.spec(clone)["output_datasets"] == client.spec(recovery)["output_datasets"]
    assert client.spec(clone)["recovery"] == client.spec(recovery)["recovery"]
    assert (client.document(clone)["Memory"], client.document(clone)["Multicore"]) == (3000, 2)


def test_a_cloned_store_results_names_its_group_once(client):
    source = client.create(store_results()).name
    assert client.document(client.clone(source).name)["MergedLFNBase"] == "/store/results/top"
    assert (
        client.document(client.clone(source, {"PhysicsGroup": "Higgs"}).name)["MergedLFNBase"] == "/store/results/higgs"
    )


def test_every_rendering_shows_a_splitting_edit_and_an_override_at_one_revision(client):
    name = approved(client, task_chain())
    client.change_splitting(
        name, [{"taskName": "Digi", "splitAlgo": "LumiBased", "splitParams": {"lumis_per_job": "3"}}]
    )
    client.assign(name, PLACEMENT | {"Memory": {"Digi": 7000}})
    for request in (name, client.clone(name).name):
        link, task = client.document(request)["Task2"], tasks(client, request)["Digi"]
        (listed,) = (row["splitParams"] for row in client.splitting(request) if row["taskName"].endswith("/Digi"))
        assert (link["LumisPerJob"], listed["lumis_per_job"], task["splitting"]["lumis_per_job"]) == (3, 3, 3)
        assert (link["Memory"], task["memory_mb"]) == (7000, 7000)
        assert "events_per_job" not in listed


def test_a_store_that_fails_in_the_middle_of_a_write_changes_no_rendering_and_no_feed(tmp_path):
    with Server(tmp_path, "--dev-user", "ops") as server, closing(sqlite3.connect(tmp_path / SQLITE_FILE)) as store:
        client = server.client
        name, cursor = approved(client, task_chain()), client.changes("now")[1]
        before = client.document(name), client.splitting(name), client.spec(name)
        # The last statement of a write now overflows, when the request and its index rows are already written.
        store.executescript("CREATE TRIGGER fail BEFORE INSERT ON notes BEGIN SELECT abs(-9223372036854775808); END")
        assert refusal(client.assign, name, PLACEMENT | {"Memory": {"Digi": 7000}}) == (503, {"": "store-failed"})
        assert (client.document(name), client.splitting(name), client.spec(name)) == before
        assert (client.changes(cursor)[0], client.names(status="assigned")) == ([], [])


def test_posting_the_listing_back_chooses_only_the_size_that_was_edited(client):
    name = assigned(client, task_chain(), SiteBlacklist=["T3_XX_Bad"])
    rows = client.splitting(name)
    next(row for row in rows if row["taskName"].endswith("/Digi"))["splitParams"]["avg_events_per_job"] = 1234
    client.change_splitting(name, rows)
    client.update(name, {"TimePerEvent": 24})
    assert [tasks(client, name)[task]["job"]["events"] for task in ("Gen", "Digi", "Reco")] == [1800, 1234, 1800]


def test_splitting_by_events_changes_how_the_output_is_merged(client):
    name = client.create(rereco()).name
    client.change_splitting(
        name, [{"taskName": f"/{name}/DataProcessing", "splitAlgo": "EventBased", "splitParams": {}}]
    )
    assert tasks(client, name)["DataProcessingMergeAODout"]["splitting"]["algorithm"] == "WMBSMergeBySize"


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"taskName": "Dgi", "splitParams": {}}, "taskName"),
        ({"taskName": "Gen", "splitAlgo": "LumiBased"}, "Gen.splitAlgo"),
        ({"taskName": "Digi", "splitParams": {"bogus": 1}}, "Digi.bogus"),
        ({"taskName": "Digi", "splitParams": {"events_per_job": 0}}, "Digi.events_per_job"),
        ({"taskName": "Digi", "splitParams": {"include_parents": True}}, "Digi.include_parents"),
    ],
)
def test_a_bad_splitting_edit_is_refused_in_plain_text_unless_problems_are_accepted(server, row, field):
    name = server.client.create(task_chain()).name
    assert list(refusal(server.client.change_splitting, name, [row])[1]) == [field]
    reply = requests.post(f"{server.data}/splitting/{name}", json=[row], headers={"Accept": "application/json"})
    assert reply.status_code == 400 and reply.text.startswith(f"Refused: {field}")


def test_each_live_change_raises_the_generation_and_is_in_the_change_feed(client):
    name = assigned(client, rereco())
    advance(client, name, "running-open")
    live = {
        "Memory": 4000,
        "TimePerEvent": 3,
        "SizePerEvent": 9,
        "Multicore": 2,
        "RequestPriority": 5,
        "SplitFactor": 2,
    }
    for field, value in (live | {"SiteWhitelist": ["T2_XX_Beta"], "SiteBlacklist": ["T2_XX_Alpha"]}).items():
        generation, (_, cursor) = client.spec(name)["generation"], client.changes("now")
        assert client.update(name, {field: value}).changes
        assert [(row["request"], row["generation"]) for row in client.changes(cursor)[0]] == [(name, generation + 1)]
    assert refusal(client.update, name, {"Team": "red"}) == (400, {"Team": "immutable"})
    advance(client, name, "completed")
    assert refusal(client.update, name, {"Memory": 5000}) == (400, {"Memory": "immutable"})


def test_the_spec_is_not_sent_again_until_it_changes(server):
    name = server.client.create(rereco()).name
    first = requests.get(f"{server.data}/spec/{name}")
    again = {"If-None-Match": first.headers["ETag"]}
    assert first.headers["Content-Encoding"] == "gzip"
    assert requests.get(f"{server.data}/spec/{name}", headers=again).status_code == 304
    server.client.update(name, {"Memory": 4000})
    assert (
        requests.get(f"{server.data}/spec/{name}", headers=again).json()["result"][0]["tasks"][0]["memory_mb"] == 4000
    )


def test_the_configuration_cache_keeps_an_id_and_reports_a_repeat_in_its_row(server):
    address = f"{server.url}/couchdb/reqmgr_config_cache"
    assert "error" not in requests.post(f"{address}/_bulk_docs", json={"docs": [{"_id": "kept", "n": 1}]}).json()[0]
    reply = requests.post(f"{address}/_bulk_docs", json={"docs": [{"_id": "kept", "n": 2}, {"n": 3}]})
    assert (reply.status_code, [row.get("error") for row in reply.json()]) == (201, ["conflict", None])
    assert [requests.get(f"{address}/{key}").json()["n"] for key in ("kept", reply.json()[1]["id"])] == [1, 3]


def test_a_recovery_of_a_merge_still_shows_the_job_size_of_the_task_above(client):
    parent = assigned(client, rereco(TimePerEvent=20))
    assert client.document(client.resubmit(parent, "DataProcessingMergeAODout").name)["EventsPerJob"] == 2160
