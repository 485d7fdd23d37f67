"""A resubmission runs the work that it was given and no other, under either kind of agent."""

from concurrent.futures import ThreadPoolExecutor

from reqmgr.client import Client
from support import examples
from support.attempts import acdc_document, failed, succeeded, summary_of, upload_acdc
from support.families import TOP, call, claimed, merged, progress, ran_in_part, run, with_own_team
from support.steps import advance, approved, assigned, declines, refusal, tasks, with_attempts

VIEW = "/couchdb/acdcserver/_design/ACDC/_view/coll_fileset_docs?include_docs=true&reduce=false"


def files_for_the_queue(client, name):
    recovery = client.spec(name)["recovery"]
    rows = client.send("POST", VIEW, {"keys": [[recovery["collection"], recovery["task_path"]]]}).json()["rows"]
    return [file for row in rows for file in row["doc"]["files"].values()]


def lumis_for_the_queue(client, name):
    return sorted(lumi for file in files_for_the_queue(client, name) for lumi in file["runs"][0]["lumis"])


def test_the_queue_never_reads_what_the_parent_lost_after_the_assignment(either_server):
    client = either_server.client
    name = assigned(client, examples.rereco())
    upload_acdc(client, acdc_document(name, [1, 2], parents=["/store/parent.root"]))
    by_hand = client.resubmit(name, TOP).name
    advance(client, by_hand, "assigned")
    upload_acdc(client, acdc_document(name, [2, 3], parents=["/store/parent.root"]))
    second = client.recover(name, status="assigned").name

    assert [lumis_for_the_queue(client, each) for each in (by_hand, second)] == [[1, 2], [3]]
    assert [client.spec(each)["recovery"]["collection"] for each in (by_hand, second)] == [name, f"{name}-acdc1"]
    (file,) = files_for_the_queue(client, second)
    assert (file["parents"], file["size"], file["events"]) == (["/store/parent.root"], 10, 5000)


def test_the_parents_collection_serves_where_it_lists_just_the_work(client):
    name = ran_in_part(client)
    first = client.recover(name, status="assigned").name
    assert (client.spec(first)["recovery"]["collection"], lumis_for_the_queue(client, first)) == (name, [5, 6])
    run(client, first, [*merged(5), failed(6, 8020)])
    client.update(first, {"RequestStatus": "rejected"})
    second = client.recover(first, status="assigned").name
    assert (client.document(second)["OriginalRequestName"], lumis_for_the_queue(client, second)) == (name, [6])
    by_hand = client.resubmit(name, TOP).name
    client.approve(by_hand)
    assert refusal(client.assign, by_hand) == (409, {"InitialTaskPath": "already-recovered"})


def test_a_first_event_that_has_drifted_reaches_neither_kind_of_agent(client):
    name = assigned(client, examples.task_chain(Task1={"EventsPerJob": 200}))
    upload_acdc(client, acdc_document(name, [3, 4], "Gen", "MCFakeFile-1", first_event=5001, events=200))
    advance(client, name, "completed")
    child = client.recover(name, status="assigned").name
    assert [work["first_event"] for work in client.missing_work(child)] == [201]
    assert [(file["first_event"], file["locations"]) for file in files_for_the_queue(client, child)] == [
        (201, ["T2_XX_Alpha_Disk"])
    ]


def test_one_that_is_assigned_before_anything_has_failed_gets_its_work_when_it_is_staged(client):
    name = assigned(client, examples.rereco())
    child = client.resubmit(name, TOP).name
    advance(client, child, "assigned")
    client.report_attempts(name, [failed(1, 8020)])
    advance(client, child, "staged")
    client.report_attempts(name, [failed(2, 8020)])
    assert (lumis_for_the_queue(client, child), summary_of(client, name)["missing"]["lumis"]) == ([1], {"1": [[2, 2]]})


def test_the_command_does_not_offer_force_for_work_that_an_agent_still_holds(server, client):
    name = ran_in_part(client)
    first = client.recover(name, status="assigned").name
    claimed(client, first)
    client.cancel(first)
    ran = server.cli("recover", name)
    assert (ran.returncode, "aborted-completed" in ran.stderr, "--force" in ran.stderr) == (1, True, False)


def test_an_aborted_resubmission_holds_its_work_until_it_ends_and_its_lease_is_stale_once_that_is_handed_on(client):
    name = ran_in_part(client)
    first = client.recover(name, status="assigned").name
    lease = claimed(client, first)
    client.cancel(first)
    assert declines(client.recover(name, force=True)) == ["still-held"]
    client.update(first, {"RequestStatus": "aborted-completed"})
    call(client, "POST", f"attempts/{first}?lease={lease}", merged(5))
    second = client.recover(name, status="assigned").name
    assert lumis_for_the_queue(client, second) == [6]
    late = (client, "POST", f"attempts/{first}?lease={lease}", merged(6))
    assert refusal(call, *late) == (409, {"lease": "stale-lease"})


def test_a_force_completed_resubmission_that_ran_nothing_is_not_whole(client):
    name = ran_in_part(client)
    child = client.recover(name, status="assigned").name
    advance(client, child, "running-open")
    for status in ("force-complete", "completed"):
        client.update(child, {"RequestStatus": status})
    assert (progress(client, name), declines(client.recover(name))) == (("unknown", [6, 4, 0, 2, 0]), ["unknown"])
    assert summary_of(client, name)["missing"]["lumis"] == {"1": [[5, 6]]}


def test_recovering_beside_cancelling_leaves_no_live_resubmission(client):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            name = with_attempts(client, [failed(job, 8020) for job in range(100)])
            calls = [
                pool.submit(Client(client.url).recover, name, status="assigned"),
                pool.submit(Client(client.url).cancel, name),
            ]
            for each in calls:
                each.result()
            assert client.names(family=name, status="assigned") == []


def test_a_size_that_was_learnt_for_a_task_applies_wherever_it_runs(client):
    body = examples.task_chain(Memory=2000, Task3={"SplittingAlgo": "LumiBased", "LumisPerJob": 8})
    timed_out = failed(8, 50664, task="Reco", work={"files": ["/store/a.root"], "lumis": {"1": [[11, 18]]}})
    name = with_attempts(client, [failed(1, 8020, task="Digi"), failed(2, 50660, task="Reco"), timed_out], body)

    def size_of_reco(request):
        reco = tasks(client, request)["Reco"]
        return reco["memory_mb"], reco["splitting"]["lumis_per_job"]

    together = [row["request"] for row in client.recover(name, status="assigned").result]
    client.report_attempts(name, [failed(3, 8020, task="Gen")])
    later = client.recover(name, tasks=["Gen"]).name
    assert [size_of_reco(each) for each in (*together, later)] == [(2600, 4)] * 3
    assert (tasks(client, later)["Digi"]["memory_mb"], size_of_reco(name)) == (2000, (2000, 8))


def test_a_lumi_that_failed_in_one_task_is_not_recovered_from_a_later_one_as_well(client):
    name = with_attempts(client, [failed(1, 8020, task=task) for task in ("Gen", "Digi")], examples.task_chain())
    assert [row["task"] for row in client.recover(name).result] == ["Gen"]


def test_a_collection_from_outside_the_family_gives_its_own_documents(client):
    name = with_attempts(client, [succeeded(1)])
    collection = f"listed-{approved(client, examples.rereco())[-20:]}"
    upload_acdc(client, acdc_document(name, [7]) | {"collection_name": collection})
    child = client.resubmit(name, TOP, {"CollectionName": collection}).name
    advance(client, child, "assigned")
    assert [work["lumis"] for work in client.missing_work(child)] == [{"1": [[7, 7]]}]


def test_recover_passes_over_a_waiting_resubmission_that_could_not_be_assigned(client):
    name = with_own_team(client)
    lease = claimed(client, name, lumis=2)
    client.report_attempts(name, [failed(1, 50660)], lease)
    client.recover(name, status="assigned")
    by_hand = client.resubmit(name, "DataProcessing").name
    client.report_attempts(name, [failed(2, 50660)], lease)
    second = client.recover(name, status="assigned").name
    assert second != by_hand
    assert [work["lumis"] for work in client.missing_work(second)] == [{"1": [[2, 2]]}]
