"""Importing dumps of documents. The documents are invented, in the shape that ReqMgr2 leaves them."""

import json
import uuid

import pytest

from reqmgr.model.status import route
from support.examples import PLACEMENT, config, rereco, step_chain, task_chain
from support.steps import refusal, standing, tasks, warned

START = 1_700_000_000
DN = "/DC=org/DC=example/CN=maker"
TO_ASSIGNED = ("new", "assignment-approved", "assigned")


def document(body, statuses=TO_ASSIGNED, **changes):
    name = f"maker_{body['RequestString']}_{uuid.uuid4().hex[:8]}"
    moves = [{"Status": status, "UpdateTime": START + 10 * step, "DN": DN} for step, status in enumerate(statuses)]
    return {
        **body,
        **(PLACEMENT if "assigned" in statuses else {}),
        "_id": name,
        "RequestName": name,
        "RequestStatus": statuses[-1],
        "RequestTransition": moves,
        "Requestor": "maker",
        "RequestorDN": DN,
        "RequestDate": [2023, 11, 14, 22, 13, 20],
        "RequestPriority": 10,
        "PriorityTransition": [{"Priority": 10, "UpdateTime": START, "DN": DN}],
        **changes,
    }


def resubmission(parent, task, **changes):
    name = parent["RequestName"]
    named = {"RequestType": "Resubmission", "OriginalRequestName": name, "InitialTaskPath": f"/{name}/{task}"}
    return document(parent | named, **changes)


@pytest.fixture
def run(server, tmp_path):
    def import_(content, *options, name="dump.json"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return server.cli("import", tmp_path / name, *options)

    return import_


def rows(client, *documents):
    return client.write("POST", "import", {"requests": [{"document": each} for each in documents]}).result


def codes(problems):
    return {problem["field"]: problem["code"] for problem in problems}


def test_names_history_totals_and_links_come_over(either_server):
    client = either_server.client
    priorities = [
        {"Priority": 10, "UpdateTime": START, "DN": DN},
        {"Priority": 30, "UpdateTime": START + 25, "DN": "/CN=b"},
    ]
    running = (*TO_ASSIGNED, "staging", "staged", "acquired", "running-open", "running-closed", "completed")
    parent = document(rereco(), running, RequestPriority=30, PriorityTransition=priorities, TotalInputEvents=77)
    child = resubmission(parent, "DataProcessing", Memory=9000, TotalInputEvents=5)
    assert [(row["outcome"], row["warnings"]) for row in rows(client, parent, child)] == [("imported", [])] * 2
    for sent in (parent, child):
        kept = client.document(sent["RequestName"])
        assert {field: kept[field] for field in sent} == sent
    assert client.names(parent=parent["RequestName"]) == [child["RequestName"]]
    grandchild = client.resubmit(child["RequestName"], "DataProcessing", {"Memory": "+1"}).name
    assert tasks(client, grandchild)["DataProcessing"]["memory_mb"] == 9001
    assert client.history(parent["RequestName"])[-1]["who"] == "ops"


def test_a_job_size_that_reqmgr2_derived_still_follows_the_time_for_an_event(client):
    derived, chosen = (document(rereco(TimePerEvent=10.0, EventsPerJob=size)) for size in (4320, 500))
    rows(client, derived, chosen)
    again = [client.resubmit(each["RequestName"], "DataProcessing", {"TimePerEvent": 20}) for each in (derived, chosen)]
    assert [tasks(client, each.name)["DataProcessing"]["job"]["events"] for each in again] == [2160, 500]


def test_the_datasets_say_what_an_assignment_named_them(client):
    body = task_chain(TaskChain=1, Task1={"ProcessingString": "stale"})
    dataset = f"/Tops/EraB-{body['ProcessingString']}-v7/GEN-SIM"
    del body["Task2"], body["Task3"]
    told = document(body, OutputDatasets=[dataset], ChainParentageMap={"Task1": {"ChildDsets": [dataset]}})
    untold = document(body, OutputDatasets=[dataset])
    assert [codes(row["errors"]) for row in rows(client, told, untold)] == [{}, {"OutputDatasets": "mismatch"}]
    assert client.document(told["RequestName"])["OutputDatasets"] == [dataset]


def test_what_a_document_cannot_tell_or_no_longer_counts_is_pointed_out(client):
    overridden = document(task_chain(Memory=8000, Task2={"Memory": 3000}), Teams=["old"])
    partly = document(task_chain(Multicore={"Gen": 2, "Digi": 2}))
    by_step = document(step_chain(Memory={"Digi": 5000}))
    assert [codes(row["warnings"]) for row in rows(client, overridden, partly, by_step)] == [
        {"Teams": "left-out", "Task2.Memory": "uncertain"},
        {"Task3.Multicore": "uncertain"},
        {"Memory.Digi": "left-out"},
    ]


def test_a_note_stays_with_its_request_until_that_task_is_given_the_value(client):
    sent = document(task_chain(Memory=8000, Task2={"Memory": 3000}), Teams=["old"])
    name = rows(client, sent)[0]["request"]
    notes = {"Teams": "left-out", "Task2.Memory": "uncertain"}
    assert standing(client, name) == notes
    client.update(name, {"Memory": {"Gen": 8100}, "Task3": {"Memory": 8100}, "Task2": {"SizePerEvent": 7}})
    assert standing(client, name) == notes
    written = client.update(name, {"Memory": {"Digi": 8000}})
    assert standing(client, name) == {"Teams": "left-out"}
    client.undo(written.reply["write_id"])
    assert standing(client, name) == notes


def test_a_generator_that_ran_with_an_unread_job_size_warns_its_resubmissions(client):
    body = task_chain(Task1={"EventsPerJob": 400, "EventsPerLumi": 100})
    (row,) = rows(client, document(body, ("new", *route("new", "completed"))))
    assert codes(row["warnings"]) == {"EventsPerJob": "uncertain"}
    written = client.resubmit(row["request"], "Gen")
    assert warned(written) == standing(client, written.name) == {"EventsPerJob": "uncertain"}
    client.update(written.name, {"Task1": {"EventsPerJob": 100}})
    assert standing(client, written.name) == {}


def test_a_history_that_starts_late_loses_no_assignment(client):
    sent = document(rereco(), ("assigned",))
    rows(client, sent)
    kept = client.document(sent["RequestName"])
    assert ([move["Status"] for move in kept["RequestTransition"]], kept["Team"]) == (["new", "assigned"], "blue")


def test_an_option_in_the_body_is_refused_and_a_blank_job_size_says_nothing(client):
    sent = document(task_chain())
    blank = {
        "taskName": "Gen",
        "splitAlgo": "EventBased",
        "splitParams": {"events_per_job": 500, "events_per_lumi": ""},
    }
    body = {"requests": [{"document": sent, "splitting": [blank]}]}
    assert refusal(client.write, "POST", "import", body | {"dry_run": True}) == (400, {"dry_run": "unknown"})
    assert codes(client.write("POST", "import", body).result[0]["warnings"]) == {"Gen.EventsPerJob": "from-spec"}


def test_a_clash_that_reqmgr2_allowed_is_kept_with_a_warning(client):
    body = rereco()
    first, second = rows(client, document(body), document(body))
    assert (first["warnings"], second["outcome"]) == ([], "imported")
    assert codes(second["warnings"]) == standing(client, second["request"]) == {"ProcessingVersion": "dataset-taken"}
    client.cancel(first["request"])
    assert standing(client, second["request"]) == {}


@pytest.mark.parametrize(
    "changes, field",
    [
        ({"RequestType": "MonteCarlo"}, "RequestType"),
        ({"RequestName": "../x"}, "RequestName"),
        ({"RequestStatus": "lost"}, "RequestStatus"),
        ({"RequestDate": "today"}, "RequestDate"),
        ({"RequestTransition": [{"Status": "new"}]}, "RequestTransition.0.UpdateTime"),
        ({"Memory": -5}, "Memory"),
        ({"ConfigCacheID": "absent"}, "ConfigCacheID"),
        ({"AcquisitionEra": {"Other": "EraB"}}, "AcquisitionEra"),
        ({"RequestType": "Resubmission", "OriginalRequestName": "nobody"}, "OriginalRequestName"),
    ],
)
def test_a_request_that_cannot_be_taken_is_reported_and_stops_no_other(client, changes, field):
    bad, good = rows(client, document(rereco(), **changes), document(rereco()))
    assert (bad["outcome"], list(codes(bad["errors"])), good["outcome"]) == ("refused", [field], "imported")


def test_a_second_import_changes_nothing_and_a_deleted_name_stays_deleted(client):
    sent = document(rereco(), ("new",))
    rows(client, sent)
    client.approve(sent["RequestName"])
    assert [(row["outcome"], codes(row["warnings"])) for row in rows(client, sent)] == [
        ("present", {"RequestStatus": "kept"})
    ]
    client.write("DELETE", f"request/{sent['RequestName']}", None)
    assert codes(rows(client, sent)[0]["errors"]) == {"RequestName": "deleted"}


def test_the_command_orders_a_dump_and_a_dry_run_stores_none_of_it(run, client):
    own = config(uuid.uuid4().hex, Out="AOD")
    parent = document(rereco(ConfigCacheID=own["_id"]))
    child, lost = resubmission(parent, "DataProcessing"), document(rereco(ConfigCacheID="absent"))
    dump = {"rows": [{"id": each["_id"], "doc": each | {"_rev": "3-a"}} for each in (child, lost, own, parent)]}
    dry = run(dump, "--dry-run")
    assert client.names(name=[parent["_id"], child["_id"]]) == []
    assert refusal(client.send, "GET", f"/couchdb/reqmgr_config_cache/{own['_id']}")[0] == 404
    real = run(dump)
    assert (real.returncode, dry.returncode) == (1, 1)
    assert dry.stdout.startswith("Dry run: nothing will change.\n")
    assert f"would import  {child['_id']}" in dry.stdout and f"would refuse  {lost['_id']}" in dry.stdout
    assert "This would import 2, refuse 1 and skip 0." in dry.stdout
    assert "2 imported, 0 already here, 1 refused.\nDocuments cannot tell of edits made only to a spec" in real.stdout
    assert f"error: {lost['_id']}: ConfigCacheID" in real.stderr
    assert "DataProcessingMergeOut" in tasks(client, child["_id"])


def test_the_command_takes_json_lines_and_only_the_statuses_asked_for(run, client):
    kept, left = document(rereco()), document(rereco(), ("new", "rejected", "rejected-archived"))
    lines = "\ufeff" + "\r\n\r\n".join(json.dumps({"result": [{each["_id"]: each}]}) for each in (kept, left))
    assert run(lines, "--status", "active", name="dump.jsonl").returncode == 0
    assert client.names(name=[kept["_id"], left["_id"]]) == [kept["_id"]]


def test_the_command_reads_nothing_but_json(run):
    ran = run("ccopy_reg\n_reconstructor\n")
    assert (ran.returncode, "dump.json: not valid JSON at line 1" in ran.stderr) == (1, True)


def test_a_request_that_was_ready_to_run_is_claimed_only_after_its_release(run, server, client):
    first, second = (document(rereco(), Team="swapped") for _ in range(2))
    assert "reqmgr release request --imported" in run([first, second]).stdout
    assert client.claim("swapped", "a1") is None
    client.release("request", second["_id"])
    assert client.claim("swapped", "a1")["request"] == second["_id"]
    run([first, second])
    assert [hold["name"] for hold in client.holds() if hold["name"] in (first["_id"], second["_id"])] == [first["_id"]]
    assert client.claim("swapped", "a1") is None
    assert f"{first['_id']} is released" in server.cli("release", "request", "--imported").stdout
    assert client.claim("swapped", "a1")["request"] == first["_id"]


def failed_job(name, lumi):
    lfn = f"/store/data/Run2030A/Muons/RAW/v1/{lumi}.root"
    file = {"lfn": lfn, "events": 100, "locations": ["T2_XX_Alpha"], "runs": [{"run_number": 1, "lumis": [lumi]}]}
    named = {"collection_name": name, "fileset_name": f"/{name}/DataProcessing"}
    return {"_id": uuid.uuid4().hex, "_rev": "1-a", **named, "files": {lfn: file}, "acdc_version": 2}


@pytest.mark.parametrize(
    "later_statuses, lost_lumis, state",
    [
        ((), (), "complete"),
        (("closed-out", "announced"), (), "unknown"),
        (("rejected", "rejected-archived"), (), "unknown"),
        (("closed-out", "announced"), (3,), "incomplete"),
    ],
)
def test_a_request_whose_acdc_documents_reqmgr2_may_have_deleted_is_not_taken_for_complete(
    run, client, later_statuses, lost_lumis, state
):
    statuses = (*TO_ASSIGNED, *route("assigned", "completed"), *later_statuses)
    sent = document(rereco(), statuses, TotalInputLumis=6)
    name = sent["RequestName"]
    assert run([sent, failed_job("another_request", 1), *(failed_job(name, n) for n in lost_lumis)]).returncode == 0
    assert client.progress(name)["state"] == state


def test_a_request_that_came_without_its_failed_work_is_unknown_until_it_is_imported_with_it(run, client):
    whole, lossy = (document(rereco(), ("new", *route("new", "completed")), TotalInputLumis=6) for _ in range(2))
    names = [whole["RequestName"], lossy["RequestName"]]
    run([whole, lossy])
    assert [client.progress(name)["state"] for name in names] == ["unknown", "unknown"]

    dump = [whole, lossy, failed_job(names[1], 3)]
    run(dump, "--dry-run")
    assert [client.progress(name)["state"] for name in names] == ["unknown", "unknown"]
    run(dump)
    assert [client.progress(name)["state"] for name in names] == ["complete", "incomplete"]

    history = client.history(names[0])
    run(dump)
    assert client.history(names[0]) == history


@pytest.mark.parametrize(
    "status, lost_lumis, warnings",
    [("completed", (), ["not-read"]), ("completed", (3,), []), ("assigned", (), [])],
)
def test_a_dump_of_requests_that_ran_without_their_failed_work_draws_a_warning(run, status, lost_lumis, warnings):
    sent = document(rereco(), ("new", *route("new", status)))
    ran = run([sent, *(failed_job(sent["RequestName"], lumi) for lumi in lost_lumis)], "--json")
    assert [warning["code"] for warning in json.loads(ran.stdout)["acdc"]["warnings"]] == warnings


def test_failed_work_and_auxiliary_documents_come_over_and_a_bad_one_stops_no_other(run, client):
    request = document(rereco(), (*TO_ASSIGNED, "staging", "staged", "acquired", "running-open", "running-closed"))
    name, agent = request["_id"], f"agent{uuid.uuid4().hex[:8]}"
    jobs = [failed_job(name, lumi) for lumi in (3, 4, 5)]
    jobs[1]["files"] = "lost"
    settings = {"_id": f"WMAGENT_CONFIG_{agent}", "_rev": "2-b", "ConfigType": "WMAGENT_CONFIG", "MaxRetries": 3}
    dump = [request, {"rows": [{"doc": each} for each in (*jobs, settings)]}]
    run(dump, "--dry-run")
    assert refusal(client.read, f"wmagentconfig/{agent}")[0] == 404
    ran = run(dump)
    assert (ran.returncode, jobs[1]["_id"] in ran.stderr) == (1, True)
    assert "ACDC documents: 2 imported, 0 already here, 1 refused." in ran.stdout
    assert client.read(f"wmagentconfig/{agent}")[0]["MaxRetries"] == 3

    again = json.loads(run(dump, "--json").stdout)
    assert (again["auxiliary"]["present"], again["auxiliary"]["imported"]) == (1, 0)
    assert [row["missing"]["lumi_count"] for row in client.read(f"failures/{name}")] == [2]
