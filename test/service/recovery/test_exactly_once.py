"""Recoveries in which work could be dropped, or done twice."""

import pytest

from support import examples
from support.attempts import acdc_document, failed, succeeded, upload_acdc
from support.steps import advance, declines, refusal, tasks, with_attempts

TASK, AOD, DQM = "DataProcessing", "DataProcessingMergeAODout", "DataProcessingMergeDQMout"
VIEW = "/couchdb/acdcserver/_design/ACDC/_view/byCollectionName?include_docs=true"


def lumis_to_run(client, name):
    return [piece["lumis"] for piece in client.missing_work(name)]


def work(lumis, files=("/store/data/a.root",), **more):
    return {"files": list(files), "lumis": lumis, **more}


def test_each_run_of_a_harvest_is_recovered_though_they_share_a_file(client):
    runs = [{str(run): [[1, 4]]} for run in (1, 2, 3)]
    records = [failed(job, 50660, task="EndOfRunDQMHarvest", work=work(run)) for job, run in enumerate(runs)]
    name = with_attempts(client, records, examples.dqm_harvest())
    assert lumis_to_run(client, client.recover(name).name) == runs


def test_acdc_documents_count_the_events_to_skip_and_records_count_from_one(client):
    name = with_attempts(
        client,
        [failed(1, 8020, work=work({"1": [[1, 1]]}, ["/store/data/b.root"], first_event=101, events=100))],
        examples.rereco(SplittingAlgo="EventBased"),
    )
    (row,) = client.send("POST", VIEW, {"keys": [name]}).json()["rows"]
    assert row["doc"]["files"]["/store/data/b.root"]["first_event"] == 100
    upload_acdc(client, *(acdc_document(name, [1], first_event=skip, events=100) for skip in (0, 200)))
    assert [piece["first_event"] for piece in client.missing_work(client.recover(name).name)] == [1, 201, 101]


def test_a_job_of_very_many_lumis_is_recovered_though_no_acdc_document_can_list_it(client):
    name = with_attempts(client, [failed(1, 8020, work=work({"1": [[1, 10**9]]}))])
    assert refusal(client.send, "POST", VIEW, {"keys": [name]}) == (413, {TASK: "too-large"})
    assert lumis_to_run(client, client.recover(name).name) == [{"1": [[1, 10**9]]}]


@pytest.mark.parametrize(("last_lumi", "size", "doubts"), [(8, 4, set()), (4, 2, set()), (1, 4, {"one-piece"})])
def test_a_time_out_halves_the_lumis_that_the_job_really_held(client, last_lumi, size, doubts):
    body = examples.rereco(SplittingAlgo="LumiBased", LumisPerJob=8)
    written = client.recover(with_attempts(client, [failed(1, 50664, work=work({"1": [[1, last_lumi]]}))], body))
    assert tasks(client, written.name)[TASK]["splitting"]["lumis_per_job"] == size
    assert {warning.code for warning in written.warnings} - {"still-running"} == doubts


def recovered(client, name, **options):
    """The lumis that each new resubmission is given, by its first task."""
    rows = [row for row in client.recover(name, status="assigned", **options).result if row["created"]]
    return {row["task"]: lumis_to_run(client, row["request"]) for row in rows}


def lumi(number):
    return {"1": [[number, number]]}


def abort(client, name):
    client.update(name, {"RequestStatus": "aborted"})
    client.update(name, {"RequestStatus": "aborted-completed"})


def test_what_the_resubmission_of_an_aborted_one_holds_is_not_recovered_again(client):
    name = with_attempts(client, [failed(job, 8020) for job in (1, 2)])
    first = client.recover(name, status="assigned").name
    client.report_attempts(first, [failed(1, 8020)])
    client.recover(first, status="assigned")
    abort(client, first)
    assert recovered(client, first) == {TASK: [lumi(2)]}
    assert recovered(client, name) == {}


def test_work_that_reached_only_one_dataset_before_an_abort_goes_on_from_the_other_merge(client):
    name = with_attempts(client, [failed(job, 8020) for job in (1, 2, 3)])
    first = client.recover(name, status="assigned").name
    merges = [succeeded(1, task=AOD), succeeded(2, task=AOD), succeeded(1, task=DQM)]
    client.report_attempts(first, [succeeded(1), succeeded(2), *merges])
    abort(client, first)
    assert recovered(client, name) == {TASK: [lumi(3)], DQM: [lumi(2)]}


def test_a_silent_task_of_an_aborted_resubmission_is_run_again_only_by_force(client):
    name = with_attempts(client, [failed(1, 8020)])
    first = client.recover(name, status="assigned").name
    client.report_attempts(first, [succeeded(1), succeeded(1, task=AOD)])
    abort(client, first)
    assert declines(client.recover(name)) == ["unknown"]
    forced = client.recover(name, force=True).name
    advance(client, forced, "assigned")
    assert (client.spec(forced)["tasks"][0]["name"], lumis_to_run(client, forced)) == (DQM, [lumi(1)])
    assert declines(client.recover(name)) == []


def test_an_aborted_resubmission_of_a_merge_is_not_merged_again(client):
    name = with_attempts(client, [failed(1, 8020, task=AOD)], examples.with_skim())
    first = client.recover(name, status="assigned").name
    client.report_attempts(first, [succeeded(1, task=AOD)])
    abort(client, first)
    assert recovered(client, name, force=True) == {"Pick": [lumi(1)]}


def test_the_failed_merge_of_a_rejected_resubmission_goes_on_from_there(client):
    name = with_attempts(client, [failed(1, 8020)])
    first = client.recover(name, status="assigned").name
    client.report_attempts(first, [succeeded(1), failed(1, 8020, task=AOD)])
    second = client.recover(first, status="assigned").name
    client.report_attempts(second, [failed(1, 8020, task=AOD)])
    for each in (first, second):
        advance(client, each, "completed")
    client.update(first, {"RequestStatus": "rejected"})
    assert (recovered(client, name), recovered(client, second)) == ({AOD: [lumi(1)]}, {})
