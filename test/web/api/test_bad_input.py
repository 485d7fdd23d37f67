"""Bad input gets a 4xx that names the cause, and stores nothing."""

import json
import shutil
import subprocess

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Refusal
from reqmgr.service.core.writes import row_of
from support.examples import BY_TYPE, PLACEMENT, merged, rereco, task_chain
from support.in_process import advanced, created, resubmitted, updated
from support.server import missing
from support.steps import approved, assigned, refusal


def with_member(text):
    return json.dumps(rereco(RequestString="never-stored"))[:-1].encode() + b", " + text + b"}"


def long_chain(links):
    body = task_chain(TaskChain=links, RequestString="never-stored" if links > 50 else "long")
    for number in range(4, links + 1):
        body[f"Task{number}"] = body["Task2"] | {"TaskName": f"T{number}"}
    return json.dumps(body).encode()


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"RequestType": ', 400, "line 1, column 17"),
        (b"", 400, "RequestType"),
        (b"[]", 400, "a JSON object"),
        (with_member(b'"Comments": "\xe9"'), 400, "UTF-8"),
        (with_member(b'"Comments": "\\ud800"'), 400, "Unicode"),
        (with_member(b'"Memory": NaN'), 400, "NaN"),
        (with_member(b'"Memory": 1e999'), 400, "finite"),
        (with_member(b'"Memory": 1e30'), 400, "Memory"),
        (with_member(b'"Memory": true'), 400, "Memory"),
        (with_member(b'"Memory": 1, "Memory": 2'), 400, "twice"),
        (with_member(b'"Comments": ' + b"[" * 32 + b"]" * 32), 400, "32 levels"),
        (with_member(b'"Comments": ' + b"[" * 10**5 + b"]" * 10**5), 400, "32 levels"),
        (with_member(b'"Comments": "' + b"x" * 4 * 2**20 + b'"'), 413, "4 MB"),
        (json.dumps(rereco(RequestString="never-stored here")).encode(), 400, "no spaces"),
        (json.dumps(rereco(RequestString="never-stored" * 8)).encode(), 400, "name of 100"),
        (long_chain(51), 400, "50 links"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(server, body, status, cause):
    reply = requests.post(f"{server.data}/request", data=body)
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
    assert cause in reply.json()["detail"] and cause in reply.headers["X-Error-Detail"]
    assert server.client.names(text="never-stored") == []


@pytest.mark.parametrize(
    "body", [long_chain(50), with_member(b'"Comments": ' + b"[" * 31 + b"]" * 31)], ids=["links", "depth"]
)
def test_a_body_at_a_limit_is_taken(server, body):
    assert requests.post(f"{server.data}/request?dry_run=true", data=body).status_code == 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_curl_posts_a_file_as_it_was_saved(server, tmp_path, encoding):
    shutil.which("curl") or missing("curl")
    file = tmp_path / "request.json"
    file.write_bytes(
        json.dumps(rereco(Comments="Zürich"), indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    )
    option = "--data-binary" if encoding == "utf-16" else "-d"
    reply = subprocess.run(
        ["curl", "-sf", option, f"@{file}", f"{server.data}/request"], capture_output=True, check=True
    )
    assert server.client.document(json.loads(reply.stdout)["result"][0]["request"])["Comments"] == "Zürich"


def test_one_reply_lists_every_problem(client):
    body = task_chain(Memroy=4000, Task2={"Multicore": "many"}, Task3={"ConfigCacheID": "nowhere"}, GlobalTag=None)
    expected = {
        "Memroy": "unknown",
        "Task2.Multicore": "invalid",
        "Task3.ConfigCacheID": "not-found",
        "GlobalTag": "required",
    }
    assert refusal(client.create, body) == (400, expected)
    with pytest.raises(Exception, match=r"Memroy: unknown field; did you mean Memory\?"):
        client.create(body)


@pytest.mark.parametrize("priority", ["high", True, -1])
def test_a_value_is_refused_alike_on_every_way_in(client, priority):
    ready, running, bad = approved(client, rereco()), assigned(client, rereco()), {"RequestPriority": priority}
    before = client.page()["total"], client.spec(ready), client.spec(running)
    for call in (
        lambda: client.create(rereco(**bad)),
        lambda: client.clone(running, bad),
        lambda: client.resubmit(running, "DataProcessing", bad),
        lambda: client.assign(ready, PLACEMENT | bad),
        lambda: client.update(running, bad),
        lambda: client.bulk(bad, names=[running]),
    ):
        assert refusal(call) == (400, {"RequestPriority": "invalid"})
    assert (client.page()["total"], client.spec(ready), client.spec(running)) == before


def test_a_misspelt_dry_run_writes_nothing(server):
    for query in ("dryrun=true", "dry_run=maybe"):
        assert (
            requests.post(f"{server.data}/request?{query}", json=rereco(RequestString="never-stored")).status_code
            == 400
        )
    assert server.client.names(text="never-stored") == []


SCALARS = st.sampled_from(
    [
        None,
        True,
        False,
        0,
        1,
        2,
        -1,
        2.5,
        10**15,
        "",
        " ",
        "+5",
        "Gen",
        "Digi",
        "Pick",
        "SIMout",
        "gen",
        "harvest",
        "/A/B-v1/RAW",
        "LumiBased",
        "EventBased",
    ]
)
ANYTHING = (
    SCALARS
    | st.lists(SCALARS, max_size=2)
    | st.dictionaries(st.sampled_from(["Gen", "Reco", "DataProcessing", "x"]), SCALARS, max_size=2)
)
FIELDS = st.dictionaries(st.sampled_from(sorted(PARAMETERS)), ANYTHING, max_size=2)
SKIMS = st.dictionaries(
    st.sampled_from(["SkimName1", "SkimName2", "SkimInput1", "SkimMemory1", "SkimEventsPerJob1"]), ANYTHING, max_size=1
)
LINKS = st.dictionaries(st.sampled_from(["Task1", "Task2", "Task4", "Step1", "Step3"]), FIELDS, max_size=1)


@settings(max_examples=600)
@given(st.sampled_from(sorted(BY_TYPE)), FIELDS | LINKS | SKIMS, st.sampled_from(["create", "assign", "resubmit"]))
def test_any_value_in_any_field_is_taken_or_refused(service, request_type, fields, stage):
    body = BY_TYPE[request_type]()
    try:
        if stage == "create":
            plan = created(service, merged(body, fields))
        elif stage == "assign":
            ready = advanced(service, created(service, body), "assignment-approved")
            plan = updated(service, ready, {"RequestStatus": "assigned", **PLACEMENT, **fields})
        else:
            parent = created(service, body)
            plan = resubmitted(service, parent, parent.after.spec.top.name, fields)
    except Refusal as refused:
        assert all(problem.field and problem.message for problem in refused.problems)
    else:
        assert row_of(plan.after, None).summary.name == plan.name


def test_an_empty_idempotency_key_is_no_key(server):
    replies = [
        requests.post(f"{server.data}/request", json=rereco(), headers={"Idempotency-Key": ""}) for _ in range(2)
    ]
    assert len({reply.json()["result"][0]["request"] for reply in replies}) == 2


def test_a_dry_run_asked_for_in_the_wrong_way_cancels_nothing(server):
    name = server.client.create(rereco()).name
    assert requests.post(f"{server.data}/cancel/{name}", json={"dry_run": True}).status_code == 400
    assert requests.post(f"{server.data}/cancel/{name}?dry_run=true&dry_run=false").status_code == 400
    assert server.client.document(name)["RequestStatus"] == "new"
