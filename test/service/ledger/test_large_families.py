"""A family can gather more than one call may hold in memory. Here the limit is 1 MB; benchmarks/ has the real one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests

from reqmgr.client import Refused
from reqmgr.recovery import allowance
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.writes import Outcome, transact
from reqmgr.store.interface import Conflict
from support import examples
from support.attempts import acdc_document, failed, succeeded, summary_of, upload_acdc
from support.couch import eventually
from support.families import TOP, call, claimed, merged, progress, ran_in_part, run, with_own_team
from support.in_process import WRITE
from support.server import Server
from support.steps import advance, refusal, standing

VIEW = "/couchdb/acdcserver/_design/ACDC/_view"
SCATTERED = {"lumis": {"1": [[2 * number + 101] * 2 for number in range(6000)]}}


def limited_server(folder, limit_mb=1):
    (folder / "settings.toml").write_text(f"family_memory_mb = {limit_mb}\n")
    return Server(folder / "data", "--dev-user", "ops", "--config", str(folder / "settings.toml"))


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    with limited_server(tmp_path_factory.mktemp("limited")) as running:
        yield running


@pytest.fixture
def small(small_server):
    return small_server.client


def too_large(action, *arguments, **options):
    with pytest.raises(Refused, match="family_memory_mb") as caught:
        action(*arguments, **options)
    return caught.value.status, caught.value.problems[-1].code


def with_scattered_lumis(client):
    """Everything is merged, so only its size keeps this family from being complete."""
    records = [each | {"work": SCATTERED} for each in merged(1)]
    return run(client, with_own_team(client), records, lumis=6000)


def test_nothing_is_lost_and_a_higher_limit_gives_every_answer(tmp_path):
    with limited_server(tmp_path) as server:
        whole = with_scattered_lumis(server.client)
        lacking = run(server.client, with_own_team(server.client), [failed(job, 50660) for job in range(1, 3001)], 3000)
        assert too_large(server.client.progress, whole) == (400, "too-large")
        assert too_large(server.client.recover, lacking) == (400, "too-large")
        assert len(server.client.jobs(lacking, verdict="failed")) == 3000
        server.stop()
        (tmp_path / "settings.toml").write_text("")
        server.start()

        assert progress(server.client, whole) == ("complete", [6000, 6000, 0, 0, 0])
        resubmission = server.client.recover(lacking, status="assigned").name
        works = server.client.missing_work(resubmission)
        assert sorted(work["lumis"]["1"][0][0] for work in works) == list(range(1, 3001))
        assert progress(server.client, lacking) == ("running", [3000, 0, 3000, 0, 0])


def test_a_family_past_the_limit_never_looks_complete_and_spoils_no_list(small_server, small):
    name = with_scattered_lumis(small)
    other = ran_in_part(small)

    rows = {row["name"]: (row["state"], row["fraction"]) for row in small.all_pages(name=[name, other])["result"]}
    assert rows == {name: ("unknown", None), other: ("incomplete", 4 / 6)}
    report = small.report(name=name)
    assert (report["by_state"]["unknown"], report["core_hours"]) == (1, 0.5)
    (row,) = small.attention(name=name)
    assert (row["code"], "family_memory_mb" in row["message"]) == ("declined", True)
    page = requests.get(f"{small_server.url}/reqmgr2/requests/{name}")
    assert (page.status_code, "family_memory_mb" in page.text) == (200, True)
    for read in (small.failures, small.progress, small.recover):
        assert too_large(read, name) == (400, "too-large")
    listed = small_server.cli("outputs", name)
    assert (listed.returncode, "2 merged files" in listed.stderr, "Look in DBS" in listed.stderr) == (0, True, True)

    assert too_large(small.set_status, name, "closed-out") == (409, "unknown")
    written = small.update(name, {"RequestStatus": "closed-out", "AcceptIncomplete": "checked in DBS"})
    assert [warning.code for warning in written.warnings] == ["unknown"]


def test_a_running_family_past_the_limit_takes_reports_and_renewals(small):
    name = with_own_team(small)
    lease = claimed(small, name)
    for job in (1, 2):
        assert small.report_attempts(name, [succeeded(job, work=SCATTERED)], lease) == 1
        assert [row["state"] for row in small.all_pages(name=name)["result"]] == ["running"]
    small.renew(name, lease, status="completed")


def test_progress_is_still_counted_where_only_the_list_of_missing_work_is_too_long(small):
    name = run(small, with_own_team(small), [failed(job, 50660) for job in range(1, 3001)], 3000)
    assert progress(small, name) == ("incomplete", [3000, 0, 0, 3000, 0])
    assert too_large(small.failures, name) == (400, "too-large")
    assert too_large(small.send, "GET", f'{VIEW}/byCollectionName?key="{name}"') == (400, "too-large")
    assert [row["code"] for row in small.attention(name=name)] == ["missing-work"]


def test_a_work_queue_can_read_the_largest_recovery_of_single_files_that_is_handed_out(tmp_path):
    with limited_server(tmp_path, limit_mb=5) as server:
        client = server.client
        for jobs in range(8000, 0, -500):
            name = run(client, with_own_team(client), [failed(job, 50660) for job in range(1, jobs + 1)], jobs)
            with suppress(Refused):
                client.recover(name, status="assigned")
                break
        assert 4000 < jobs < 8000
        keys = {"keys": [[name, f"/{name}/{TOP}"]]}
        assert len(client.send("POST", f"{VIEW}/coll_fileset_docs?reduce=false", keys).json()["rows"]) == jobs


@pytest.mark.parametrize(
    "records",
    [
        [succeeded(job, node=f"node{job}") for job in range(1, 2001)],
        [succeeded(job, work={"files": [f"/{job}"], "lumis": {"1": [[job, job + 1]]}}) for job in range(1, 3001)],
        [failed(1, 8001, work={"files": [f"/store/data/{number}" for number in range(20_000)]})],
    ],
    ids=["nodes", "shared lumis", "files"],
)
def test_whatever_a_family_gathers_counts(small, records):
    name = run(small, with_own_team(small), records)
    assert too_large(small.failures, name) == (400, "too-large")


def test_activity_names_the_requests_that_it_leaves_out(small_server, small):
    body = examples.rereco(Campaign="ManyNodes")
    name = run(small, with_own_team(small, body), [succeeded(job, node=f"node{job}") for job in range(1, 2001)])
    other = ran_in_part(small)
    assert small.activity(name=other)["left_out"] == []
    activity = small.activity(name=[name, other])
    assert (activity["left_out"], sum(site["attempts"] for site in activity["sites"])) == ([name], 14)
    assert name in small_server.cli("report", "--failures", "--family", name).stderr
    page = f"{small_server.url}/reqmgr2/campaigns/ManyNodes"
    eventually(lambda: "leave out 1 request" in requests.get(page).text, 60)


def test_recorded_work_is_run_however_large_the_family_grows(small):
    name = ran_in_part(small)
    resubmission = small.recover(name, status="assigned").name
    lease = claimed(small, resubmission)
    small.report_attempts(resubmission, [succeeded(1, work=SCATTERED)], lease)
    assert too_large(small.progress, name) == (400, "too-large")
    assert [work["lumis"] for work in small.missing_work(resubmission)] == [{"1": [[5, 5]]}, {"1": [[6, 6]]}]


def test_a_resubmission_that_cannot_get_its_work_holds_up_no_other_claim(small):
    name = with_own_team(small)
    team = small.document(name)["Team"]
    lease = claimed(small, name)
    waiting = small.resubmit(name, TOP).name
    advance(small, waiting, "assigned")
    small.update(waiting, {"Team": team, "RequestPriority": 900_000})
    small.report_attempts(name, [failed(1, 8001, work=SCATTERED)], lease)
    other = with_own_team(small)
    small.update(other, {"Team": team})
    assert [grant["request"] for grant in call(small, "POST", "claim", {"team": team, "agent": "a2"})] == [other]
    assert standing(small, waiting)[""] == "too-large"
    small.set_status(waiting, "aborted")
    assert "too-large" not in standing(small, waiting).values()


def test_a_cancelled_family_past_the_limit_keeps_its_datasets_until_they_are_removed(small):
    body = examples.rereco()
    name = run(small, with_own_team(small, body), [succeeded(1, work=SCATTERED)])
    small.set_status(name, "rejected")
    assert refusal(with_own_team, small, body) == (409, {"ProcessingVersion": "dataset-taken"})
    small.mark_outputs_removed(name)
    with_own_team(small, body)


def test_a_view_of_too_many_documents_is_read_in_pages(small):
    upload_acdc(small, *(acdc_document("Elsewhere", [lumi]) for lumi in range(1, 3001)))
    with pytest.raises(Refused, match="startkey and limit"):
        small.send("GET", f"{VIEW}/byTimestamp")
    page = small.send("GET", f"{VIEW}/byTimestamp?limit=100").json()
    assert (page["total_rows"], len(page["rows"])) == (3000, 100)


def test_many_documents_are_recovered_and_passed_on_whole(client):
    name = with_own_team(client)
    uploaded = upload_acdc(client, *(acdc_document(name, [lumi], lfn=f"/store/{lumi}") for lumi in range(1, 1501)))
    advance(client, name, "completed")
    summary = summary_of(client, name)
    assert (summary["acdc_documents"], summary["jobs"]["failed"], summary["missing"]["lumi_count"]) == (1500,) * 3
    client.recover(name, status="assigned", force=True)
    rows = client.send("POST", f"{VIEW}/coll_fileset_docs?reduce=false", {"keys": [[name, f"/{name}/{TOP}"]]}).json()
    assert {(row["id"], row["value"]["_rev"]) for row in rows["rows"]} == {(row["id"], row["rev"]) for row in uploaded}


def test_a_summary_that_is_kept_follows_every_change(client):
    name = with_own_team(client)
    lease = claimed(client, name)
    for job in (1, 2):
        client.report_attempts(name, [failed(job, 50660)], lease)
        assert [summary_of(client, name)["jobs"]["failed"] for _ in range(2)] == [job, job]
    upload_acdc(client, acdc_document(name, [3]))
    assert summary_of(client, name)["missing"]["lumi_count"] == 3
    resubmission = client.recover(name).name
    assert summary_of(client, name)["recoveries"] == [{"request": resubmission, "status": "new"}]


def test_a_long_list_of_work_is_handed_out_whole_and_again_after_an_abort(either_server):
    client = either_server.client
    files = [f"/store/data/{number:0200}.root" for number in range(3000)]
    records = [failed(job, 50660, work={"files": files[job::30], "lumis": {"1": [[job + 1] * 2]}}) for job in range(30)]
    name = run(client, with_own_team(client), records, lumis=30)
    for _ in range(2):
        resubmission = client.recover(name, status="assigned").name
        assert sorted(file for work in client.missing_work(resubmission) for file in work["files"]) == files
        client.set_status(resubmission, "aborted")


def test_large_calls_take_turns_and_small_ones_do_not_wait(service):
    def call_that_takes(size_bytes):
        with limited_memory(service, "other"):
            allowance.spend(size_bytes)

    small_call, large_call = (threading.Thread(target=call_that_takes, args=(size,)) for size in (1000, 2**26))
    with limited_memory(service, "one"):
        allowance.spend(2**26)
        small_call.start()
        large_call.start()
        small_call.join(30)
        large_call.join(0.1)
        assert (small_call.is_alive(), large_call.is_alive()) == (False, True)
    large_call.join(30)
    assert not large_call.is_alive()


def test_a_write_that_is_decided_again_waits_for_a_large_call_without_the_write_lock(service):
    has_lost_a_race = threading.Event()
    is_deciding_again = threading.Event()

    def decide():
        if not has_lost_a_race.is_set():
            has_lost_a_race.set()
            raise Conflict
        is_deciding_again.set()
        with limited_memory(service, "other"):
            allowance.spend(2**26)
        return Outcome(["decided"])

    with ThreadPoolExecutor(1) as thread:
        with service.large_call_lock:
            write = thread.submit(transact, service, WRITE, decide)
            assert is_deciding_again.wait(30)
            assert service.write_lock.acquire(timeout=10)
            service.write_lock.release()
            assert not write.done()
        assert write.result(30)["result"] == ["decided"]


def test_an_output_file_whose_run_is_no_number_spoils_no_ledger(client):
    name = with_own_team(client)
    lease = claimed(client, name)
    output = {"lfn": "/store/a.root", "step": "cmsRun1", "module": "AODout", "lumis": {"one": [[1, 1]]}}
    client.report_attempts(name, [*merged(2), succeeded(1, outputs=[output])], lease)
    client.renew(name, lease, status="completed")
    assert summary_of(client, name, "DataProcessingMergeAODout")["missing"]["lumis"] == {"1": [[1, 1]]}
