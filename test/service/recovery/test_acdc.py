import orjson
import pytest

from support import examples
from support.attempts import ALPHA, acdc_document, failed, succeeded, summary_of, upload_acdc
from support.peer import in_wmcore
from support.steps import advance, assigned, refusal


def view(client, name, **options):
    query = {key: orjson.dumps(value) for key, value in options.items()}
    return client.send("GET", f"/couchdb/acdcserver/_design/ACDC/_view/{name}", query=query).json()["rows"]


def counts(client, name):
    (family,) = client.send("GET", f"/reqmgr2/data/progress/{name}").json()["result"]
    return [family["datasets"][0][key] for key in ("done", "running", "missing")]


def test_repeated_documents_count_once_and_are_cleaned_up(either_server):
    client = either_server.client
    name = assigned(client, examples.rereco())
    first, as_text = acdc_document(name, [2, 3]), acdc_document(name, ["2", 3.0], events="5000")
    rows = upload_acdc(client, first, as_text, first | {"timestamp": 7}, acdc_document(name, [5]))
    assert rows[0] == rows[1] != rows[2]

    summary = summary_of(client, name)
    assert (summary["jobs"]["failed"], summary["causes"], summary["acdc_documents"]) == (2, {"unknown": 2}, 3)
    # Each document gives the whole file's events, which would overstate the loss.
    assert [summary["missing"][key] for key in ("lumis", "events", "events_exact")] == [
        {"1": [[2, 3], [5, 5]]},
        0,
        False,
    ]
    assert view(client, "byCollectionName", key=name, group=True) == [{"key": name, "value": 3}]

    listed = view(client, "byCollectionName", key=name, reduce=False)
    assert upload_acdc(client, listed[0]["value"] | {"_rev": "1-x", "_deleted": True})[0]["error"] == "conflict"
    upload_acdc(client, *(row["value"] | {"_deleted": True} for row in listed))
    left = view(client, "byCollectionName", key=name, reduce=False)
    assert {row["id"] for row in left}.isdisjoint(row["id"] for row in listed)
    # The jobs have failed all the same, although the request has not ended.
    assert summary_of(client, name)["missing"] == summary["missing"]
    upload_acdc(client, first)
    assert summary_of(client, name)["acdc_documents"] == 3


def test_a_failure_reported_both_ways_is_one_failure(client):
    name = assigned(client, examples.rereco())
    client.report_attempts(name, [failed(2, 50660)])
    upload_acdc(client, acdc_document(name, [2], lfn="/store/data/0.root"))
    summary = summary_of(client, name)
    assert (summary["causes"], summary["missing"]["events"]) == ({"memory": 1}, 100)
    assert len(view(client, "byCollectionName", key=name, reduce=False)) == 1


def test_a_version_1_generator_document_lists_one_lumi_too_many(client):
    name = assigned(client, examples.task_chain())
    document = acdc_document(name, [3, 4, 5], "Gen", "MCFakeFile-1", first_event=201, events=200)
    upload_acdc(client, document | {"acdc_version": 1})
    missing = summary_of(client, name, "Gen")["missing"]
    assert (missing["lumis"], missing["event_ranges"]) == ({"1": [[3, 4]]}, [[201, 400]])


def test_what_wmcore_completes_without_a_failure_counts_as_done(client):
    name = assigned(client, examples.rereco())
    client.report_attempts(name, [failed(job, 60307) for job in (1, 2, 3)])
    advance(client, name, "completed")
    recovery = client.recover(name, status="assigned").name
    upload_acdc(client, acdc_document(recovery, [2], lfn="/store/data/0.root"))
    assert counts(client, name) == [0, 2, 1]
    advance(client, recovery, "completed")
    assert counts(client, name) == [2, 0, 1]
    assert summary_of(client, name)["missing"]["lumis"] == {"1": [[2, 2]]}


@pytest.mark.parametrize(
    "changes, field",
    [
        ({"collection_name": "a:b"}, "collection_name"),
        ({"files": []}, "files"),
        ({"files": {"f": {"runs": 1}}}, "files.runs"),
    ],
)
def test_one_bad_document_refuses_the_upload(client, changes, field):
    name = assigned(client, examples.rereco())
    status, problems = refusal(upload_acdc, client, acdc_document(name, [1]), acdc_document(name, [2]) | changes)
    assert (status, list(problems), client.failures(name)) == (400, [f"docs[1].{field}"], [])


def read_and_write(couch_url, reported, generated, uploaded):
    from WMCore.ACDC.DataCollectionService import DataCollectionService
    from WMCore.DataStructs.File import File
    from WMCore.DataStructs.Mask import Mask
    from WMCore.DataStructs.Run import Run

    service, path = DataCollectionService(couch_url, "acdcserver"), f"/{reported}/DataProcessing"
    file, mask = File(lfn="/store/data/a.root", size=10, events=100, locations={"T1_XX_A_Disk"}, merged=True), Mask()
    file.addRun(Run(7, 1, 2, 3, 4))
    mask.addRunAndLumis(7, [2, 3])
    for workflow in uploaded:
        job = {"workflow": workflow, "task": f"/{workflow}/DataProcessing", "input_files": [file], "mask": mask}
        service.failedJobs([job])
    filesets = service.getDataCollection(reported)["filesets"]
    seen = {
        "lumis": service.getLumiWhitelist(reported, path),
        "chunks": service.chunkFileset(reported, path),
        "files": sorted(each["lfn"] for each in service.getChunkFiles(reported, path, 0)),
        "filesets": [[each["name"], each.fileCount(), len(list(each.listFiles()))] for each in filesets],
        "generated": service.getProductionACDCInfo(generated, f"/{generated}/Gen"),
        "listed": [name in service.listCollectionNames() for name in uploaded],
    }
    service.removeFilesetsByCollectionName(uploaded[1])
    service.getDataCollection(uploaded[2]).drop()
    return seen | {"expired": service.removeOldFilesets(1), "left": service.listCollectionNames()}


def test_wmcores_client_reads_attempts_and_its_own_failures_count(either_server):
    client = either_server.client
    reported, *uploaded = (assigned(client, examples.rereco()) for _ in range(4))
    generated = assigned(client, examples.task_chain())
    client.report_attempts(
        reported, [failed(8, 1), failed(9, 1), succeeded(10), failed(11, 1), failed(12, 1, final=False)]
    )
    work = {"lumis": {"1": [[3, 4]]}, "first_event": 201, "events": 200}
    client.report_attempts(generated, [failed(2, 1, task="Gen", work=work)])
    upload_acdc(client, acdc_document("long-ago", [1]))

    seen = in_wmcore(read_and_write, f"{either_server.url}/couchdb", reported, generated, uploaded)

    assert seen["lumis"] == {"1": [[8, 9], [11, 11]]}
    assert seen["chunks"] == [{"offset": 0, "files": 3, "events": 300, "lumis": 3, "locations": [ALPHA]}]
    assert seen["files"] == ["/store/data/0.root", "/store/data/1.root"]
    assert seen["filesets"] == [[f"/{reported}/DataProcessing", 3, 3]]
    assert [[each[key] for key in ("first_event", "events", "lumis")] for each in seen["generated"]] == [
        [201, 200, [3, 4]]
    ]
    assert seen["listed"] == [True] * 3
    assert seen["expired"] >= 1 and {"long-ago", *uploaded} & set(seen["left"]) == {uploaded[0]}
    assert summary_of(client, uploaded[0])["missing"]["lumis"] == {"7": [[2, 3]]}
