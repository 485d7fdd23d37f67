"""Large calls are carried out piece by piece, or refused quickly. What they cost is in benchmarks/."""

import base64
import random
from dataclasses import replace

import orjson
import pytest
import requests

from reqmgr.formats.record_json import dump_record, load_record
from reqmgr.model.problems import Invalid, TooLarge
from reqmgr.schemas.json_input import check_value_count
from reqmgr.service.core.writes import Outcome, transact
from support import examples
from support.attempts import acdc_document, failed, succeeded, upload_acdc
from support.families import TOP
from support.in_process import WRITE, advanced, created, resubmitted
from support.server import Server
from support.steps import advance, assigned, refusal, with_attempts

CONFIGS = "/couchdb/reqmgr_config_cache"
ACDC_VIEW = "/couchdb/acdcserver/_design/ACDC/_view/byCollectionName"


def acdc_view(server, name):
    return requests.get(server.url + ACDC_VIEW, {"key": f'"{name}"', "include_docs": "true"})


def lost_with(client, lumis):
    work = {"files": [f"/store/data/{number}.root" for number in range(10)], "lumis": {"1": [[1, lumis]]}}
    name = with_attempts(client, [failed(1, 8001, work=work), failed(2, 8001, work=work | {"lumis": {"2": [[1, 5]]}})])
    advance(client, name, "completed")
    return name


def test_a_large_reply_arrives_whole(server):
    rows = acdc_view(server, lost_with(server.client, 100_000)).json()["rows"]
    runs = [file["runs"] for row in rows for file in row["doc"]["files"].values()]
    assert runs.count([{"run_number": 1, "lumis": list(range(1, 100_001))}]) == 10
    assert runs.count([{"run_number": 2, "lumis": [1, 2, 3, 4, 5]}]) == 10


def test_an_acdc_document_past_the_limit_is_refused_before_any_is_sent(server):
    reply = acdc_view(server, lost_with(server.client, 1_000_000))
    assert (reply.status_code, "32 MB" in reply.text) == (413, True)


@pytest.mark.parametrize("path", [f"{CONFIGS}/_bulk_docs", "/couchdb/acdcserver/_bulk_docs", "/reqmgr2/data/import"])
def test_a_body_of_too_many_values_is_refused(server, path):
    reply = requests.post(server.url + path, b'{"docs":[' + b"{}," * 2_000_000 + b"{}]}")
    assert (reply.status_code, "2,100,000 values" in reply.text) == (413, True)


def test_a_batch_of_attempts_with_too_many_values_is_refused(server):
    name = assigned(server.client, examples.rereco())
    records = [succeeded(job, outputs=[{}] * 400_000) for job in range(4)]
    reply = requests.post(f"{server.data}/attempts/{name}", orjson.dumps(records))
    assert (reply.status_code, list(server.client.jobs(name))) == (413, [])


@pytest.mark.parametrize(
    ("count", "members", "limit"),
    [
        (20_001, lambda number: {"job": "1", "attempt": number}, "20,000 attempts"),
        (200_001, lambda _: {}, "200,000 attempts"),
        (5001, lambda number: {"site": f"T2_XX_{number}"}, "5,000 sites"),
        (6, lambda _: {"work": {"files": ["a"] * 100_000}}, "500,000 input files"),
        (5, lambda _: {"work": {"lumis": {"1": [[2 * n, 2 * n] for n in range(60_001)]}}}, "300,000 lumi ranges"),
    ],
)
def test_a_batch_of_attempts_past_a_limit_is_refused_whole(server, count, members, limit):
    name = assigned(server.client, examples.rereco())
    key = {"agent": "a1", "task": TOP, "attempt": 1, "end": "lost"}
    records = [key | {"job": str(number)} | members(number) for number in range(count)]
    reply = requests.post(f"{server.data}/attempts/{name}", orjson.dumps(records))
    assert (reply.status_code, limit in reply.text, list(server.client.jobs(name))) == (413, True, [])


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        (lambda: {"/a": {"runs": [{"run_number": 1, "lumis": list(range(0, 150_002, 2))}]}}, "150,000 lumi ranges"),
        (lambda: {f"/{number}": {} for number in range(75_001)}, "150,000 files"),
    ],
)
def test_an_upload_of_acdc_documents_past_a_limit_is_refused_whole(server, files, limit):
    name = assigned(server.client, examples.rereco())
    documents = [acdc_document(name, []) | {"files": files(), "timestamp": timestamp} for timestamp in (1, 2)]
    reply = requests.post(f"{server.url}/couchdb/acdcserver/_bulk_docs", orjson.dumps({"docs": documents}))
    assert (reply.status_code, limit in reply.text, acdc_view(server, name).json()["rows"]) == (413, True, [])


def test_a_history_of_too_many_values_is_refused(client):
    assert refusal(client.create, examples.rereco(Comments=[[]] * 800_000)) == (400, {"": "too-large"})


def test_a_large_value_is_refused_only_if_many_tasks_would_repeat_it(client):
    override = {"Override": {"note": "x" * 4_100_000}}
    assigned(client, examples.rereco(), **override)
    assert refusal(assigned, client, examples.task_chain(), **override) == (400, {"Override": "too-large"})


def test_a_write_of_too_many_large_requests_is_refused_in_a_dry_run_too(service):
    plan = created(service, examples.rereco(Comments="x" * 4_000_000))
    plans = [plan, *(created(service, examples.rereco(Comments="x" * 4_000_000)) for _ in range(8))]
    for write in (replace(WRITE, dry_run=True), WRITE):
        with pytest.raises(Invalid, match="limit of 64 MB"):
            transact(service, write, lambda: Outcome([], plans))
    assert service.find(plan.name) is None


def test_marks_inside_of_texts_are_not_values():
    values = ['a,[{\\",' * 200_000, "\\", ",,,", '"']
    check_value_count(orjson.dumps(values), 4)
    with pytest.raises(TooLarge):
        check_value_count(orjson.dumps(values), 3)


def test_too_many_configurations_are_refused(server):
    assert requests.post(f"{server.url}{CONFIGS}/_bulk_docs", json={"docs": [{}] * 10_001}).status_code == 413


def test_an_upload_of_several_transactions_is_whole_and_can_be_repeated(server):
    name = assigned(server.client, examples.rereco())
    documents = [acdc_document(name, [lumi]) for lumi in range(1, 601)]
    url = f"{server.url}/couchdb/acdcserver/_bulk_docs"
    replies = [requests.post(url, json={"docs": documents}, headers={"Idempotency-Key": name}).json() for _ in "12"]
    assert replies[0] == replies[1] == upload_acdc(server.client, *documents)
    assert sorted(row["id"] for row in replies[0]) == [row["id"] for row in acdc_view(server, name).json()["rows"]]
    assert len(replies[0]) == 600


def test_large_jobs_are_all_listed(client):
    name = with_attempts(client, [succeeded(job, outputs=[{"note": "x" * 900_000}]) for job in range(1, 8)])
    assert [job["job"] for job in client.jobs(name)] == list("1234567")


def test_large_requests_are_all_listed(server):
    comments = {"note": "x" * 400_000}
    names = [server.client.create(examples.rereco(Comments=comments, Campaign="large")).name for _ in range(7)]
    assert list(server.client.documents(campaign="large")) == names
    keys = [names[3], "gone", *names[:3]]
    url = f"{server.url}/couchdb/reqmgr_workload_cache/_all_docs?include_docs=true"
    rows = requests.post(url, json={"keys": keys}).json()["rows"]
    assert [row.get("doc", {}).get("RequestName", "gone") for row in rows] == keys


def test_a_history_stops_growing_at_its_limit_and_the_request_can_still_end(server):
    client = server.client
    name = client.create(examples.rereco()).name
    for letter in "abc":
        client.update(name, {"Comments": letter * 3_000_000})
    assert refusal(client.update, name, {"Comments": "d" * 3_000_000}) == (400, {"": "too-large"})
    both = {"ids": [client.create(examples.rereco()).name, name], "new_status": "rejected"}
    assert requests.post(f"{server.data}/request/multi_update", json=both).status_code == 413
    assert "too long to show here" in requests.get(f"{server.url}/reqmgr2/requests/{name}").text
    client.update(name, {"RequestStatus": "rejected"})
    assert client.document(name)["Comments"] == "c" * 3_000_000


def test_a_family_holds_one_copy_of_a_large_inherited_value(service):
    mask = {"1": [[2 * lumi, 2 * lumi] for lumi in range(1, 20_000)]}
    child = resubmitted(
        service, advanced(service, created(service, examples.rereco(LumiList=mask)), "completed"), TOP, {}
    )
    stored = dump_record(child.after.record)
    first, second = (load_record(stored) for _ in "12")
    assert first == child.after.record
    layers = [(*record.inherited, *record.layers) for record in (first, second)]
    assert all(one is other for one, other in zip(*layers, strict=True))


def check_large_configurations(server):
    content = random.Random(1).randbytes(1_700_000)
    url = f"{server.url}{CONFIGS}/large"
    inline = {"first": {"data": base64.b64encode(content[::-1]).decode()}}
    revision = requests.put(url, json={"text": content.hex(), "_attachments": inline}).json()["rev"]
    assert requests.put(f"{url}/second?rev=1-stale", content).status_code == 409
    assert requests.put(f"{url}/second?rev={revision}", content).status_code == 201
    assert requests.get(f"{url}/first").content == content[::-1]
    assert requests.get(f"{url}/second").content == content
    assert requests.get(url).json()["text"] == content.hex()
    return content


def test_large_configurations_and_their_files_come_back_whole(server):
    check_large_configurations(server)


def test_large_configurations_come_back_whole_from_couch(tmp_path, couch):
    arguments = ("--dev-user", "ops", "--couch-url", couch.new_url())
    with Server(tmp_path / "first", *arguments) as first:
        content = check_large_configurations(first)
    with Server(tmp_path / "second", *arguments, configs=None) as second:
        assert requests.get(f"{second.url}{CONFIGS}/large/second").content == content
        assert requests.get(f"{second.url}{CONFIGS}/large").json()["text"] == content.hex()
