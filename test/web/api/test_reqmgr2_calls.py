"""ReqMgr2's calls as its clients really make them, with all their habits."""

import json
import socket
import uuid

import pytest
import requests

from reqmgr.model.request_types import ORIGINAL_TYPES
from support.examples import BY_TYPE, PLACEMENT, rereco, task_chain
from support.steps import advance, approved, assigned, refusal, tasks

TIERS = {
    name: {"value": ["AOD"], "description": ""} for name in ("tiers_to_DDM", "tiers_no_DDM", "tiers_with_no_custodial")
}


def send(server, method, path, body=None, **options):
    """With neither a Content-Type nor an Accept, unless they are given."""
    options = {"data": None if body is None else json.dumps(body), "headers": {"Accept": None}, **options}
    return requests.request(method, f"{server.data}/{path}", timeout=120, **options)


def several(client, names, **fields):
    return client.write("POST", "request/multi_update", {"ids": [f"request-{name}" for name in names], **fields})


def statuses(client, names):
    return [client.document(name)["RequestStatus"] for name in names]


def test_a_form_assigns_several_requests(either_server):
    client = either_server.client
    names = [approved(client, body) for body in (rereco(), task_chain())]
    form = {
        "Team": "blue",
        "SiteWhitelist": "T2_XX_Alpha",
        "Memory": "4000",
        "TrustSitelists": "False",
        "Multicore": "",
    }
    assert several(client, [*names, "all"], new_status="assigned", **form).result == [{name: "OK"} for name in names]
    assert [client.spec(name)["tasks"][0]["memory_mb"] for name in names] == [4000, 4000]


def test_several_requests_change_together_or_not_at_all(either_server):
    client, body = either_server.client, rereco()
    ready, twin, new = approved(client, body), approved(client, body), client.create(rereco()).name
    assert refusal(several, client, [ready, new, "nobody"], new_status="assigned", **PLACEMENT) == (
        400,
        {"RequestStatus": "transition", "RequestName": "not-found"},
    )
    assert refusal(several, client, [ready, twin], new_status="assigned", **PLACEMENT)[0] == 409
    assert statuses(client, [ready, twin, new]) == ["assignment-approved", "assignment-approved", "new"]


def test_a_cascade_may_reach_a_request_that_is_listed_too(client):
    parent = client.create(rereco()).name
    listed, other = (client.resubmit(parent, "DataProcessing").name for _ in range(2))
    several(client, [parent, listed], new_status="rejected", cascade="true")
    assert statuses(client, [parent, listed, other]) == ["rejected"] * 3


def test_only_a_request_that_nothing_came_of_is_deleted(either_server):
    client = either_server.client
    used, parent = assigned(client, rereco()), client.create(rereco()).name
    advance(client, used, "aborted")
    child = client.resubmit(parent, "DataProcessing").name
    assert refusal(client.write, "DELETE", f"request/{used}", None) == (409, {"RequestName": "was-assigned"})
    assert refusal(client.write, "DELETE", f"request/{parent}", None) == (409, {"RequestName": "has-resubmission"})
    client.write("DELETE", f"request/{child}", None, dry_run=True)
    assert refusal(client.write, "DELETE", "request", {"request_name": child, "dry_run": True})[0] == 400
    assert send(either_server, "DELETE", "request", data={"request_name": [parent, child]}).status_code == 400
    assert client.spec(child)["name"] == child
    assert send(either_server, "DELETE", "request", data={"request_name": child}).status_code == 200
    assert send(either_server, "DELETE", f"request?request_name={parent}").status_code == 200
    assert client.names(name=[parent, child, used]) == [used]
    assert refusal(client.spec, child)[0] == send(either_server, "DELETE", f"request/{child}").status_code == 404


@pytest.mark.parametrize("request_type", ORIGINAL_TYPES)
def test_a_template_with_its_blanks_filled_makes_a_request(client, request_type):
    template, example = client.read("spec_template", name=request_type)[0], BY_TYPE[request_type]()
    blanks = [name for name, value in template.items() if value == f"REPLACE-{name}"]
    filled = template | {name: example[name] for name in blanks}
    for link in {"Task1", "Step1"} & template.keys():
        filled[link] |= example[link]
    document = client.document(client.create(filled).name)
    defaults = {name: value for name, value in template.items() if name in document and value is not None}
    assert {name for name, value in defaults.items() if document[name] != value} <= {
        *blanks,
        "Task1",
        "Step1",
        "MergedLFNBase",
    }
    assert {"RequestString", "GlobalTag"} <= set(blanks)


def test_a_resubmission_template_changes_nothing_by_itself(client):
    parent = assigned(client, task_chain(Task2={"Memory": 5000}))
    named = {"OriginalRequestName": parent, "InitialTaskPath": "Digi", "RequestString": "again"}
    child = client.create(client.read("spec_template", name="Resubmission")[0] | named).name
    assert tasks(client, child)["Digi"]["memory_mb"] == 5000


def test_the_dotted_text_shows_an_override(client):
    name = assigned(client, rereco(), Memory=9000)
    lines = client.read(f"workload_config/{name}")[0].splitlines()
    assert f"{name}.tasks.DataProcessing.input.splitting.performance.memoryRequirement = 9000" in lines


def test_info_names_the_newest_request(either_server):
    name = either_server.client.create(rereco()).name
    info = either_server.client.read("info")[0]
    assert info["reqmgr_last_injected_request"]["rows"][0]["id"] == name
    assert info["reqmgr_db_info"]["doc_count"] == either_server.client.page()["total"]


@pytest.mark.parametrize("kind", ["campaignconfig", "wmagentconfig", "transferinfo"])
def test_the_life_of_an_auxiliary_document(either_server, kind):
    client, path = either_server.client, f"{kind}/{uuid.uuid4().hex}.example"
    client.write("POST", path, {"Copies": 0}, dry_run=True)
    assert refusal(client.read, path)[0] == 404
    first = client.write("POST", path, {"Copies": 1}, idempotency_key=path)
    assert client.write("POST", path, {"Copies": 1}, idempotency_key=path) == first
    assert refusal(client.write, "POST", path, {"Copies": 2})[0] == 409
    client.write("PUT", path, client.read(path)[0] | {"Copies": 3}, if_match=1)
    assert refusal(client.write, "PUT", path, {"Copies": 4}, if_match=1)[0] == 412
    listed = {each["_id"]: each.get("Copies") for each in client.read(f"{kind}/ALL_DOCS")}
    assert listed[first.result[0]["id"]] == 3
    client.write("DELETE", path, None)
    assert refusal(client.read, path)[0] == refusal(client.write, "DELETE", path, None)[0] == 404


@pytest.mark.parametrize(
    "path, body, field",
    [
        ("campaignconfig/c", {"parameters": {"Memory": "lots"}}, "parameters.Memory"),
        ("unifiedconfig/config", TIERS | {"tiers_to_DDM": {"value": "AOD", "description": ""}}, "tiers_to_DDM.value"),
        ("wmagentconfig/ALL_DOCS", {"a": 1}, "name"),
        ("wmagentconfig/a b", {"a": 1}, "name"),
        ("wmagentconfig/a", {}, ""),
        ("wmagentconfig/a", [1], ""),
    ],
)
def test_a_bad_auxiliary_document_is_refused(client, path, body, field):
    status, problems = refusal(client.write, "PUT", path, body)
    assert (status, list(problems)) == (400, [field])


def test_bodies_are_json_whatever_the_headers_say_and_success_is_200(server):
    as_form = {"Content-Type": "application/x-www-form-urlencoded", "Accept": None}
    made = send(server, "POST", "request", rereco(), headers=as_form)
    name = made.json()["result"][0]["request"]
    changed = send(server, "PUT", f"request/{name}", {"RequestPriority": 102001.2, "Multicore": None})
    read = send(server, "GET", f"request?&name={name}&_nostale=true", headers=as_form)
    assert [reply.status_code for reply in (made, changed, read)] == [200] * 3
    assert (changed.json()["result"], read.json()["result"][0][name]["RequestPriority"]) == ([{name: "OK"}], 102001)


def test_a_clone_with_an_empty_chunked_body_that_waits_for_100_continue(server):
    """WMCore adds a Content-Length to the chunked body that libcurl sends."""
    name = server.client.create(rereco()).name
    head = f"POST /reqmgr2/data/request/clone/{name} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection:
        connection.sendall(
            f"{head}Content-Length: 0\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        replies = connection.makefile("rb")
        assert [replies.readline()[:12], replies.readline()] == [b"HTTP/1.1 100", b"\r\n"]
        connection.sendall(b"0\r\n\r\n")
        assert replies.readline().startswith(b"HTTP/1.1 200")
    assert len(server.client.family(name)) == 2


def test_a_splitting_list_goes_back_as_it_came_and_a_refusal_is_not_json(server):
    name = server.client.create(rereco()).name
    rows = server.client.splitting(name)
    rows[0]["splitParams"] |= {"avg_events_per_job": 50, "max_events_per_lumi": 20000}
    assert send(server, "POST", f"splitting/{name}", rows).json()["result"]
    assert tasks(server.client, name)["DataProcessing"]["job"]["events"] == 50
    rows[0]["splitParams"]["events_per_job"] = -1
    refused = send(server, "POST", f"splitting/{name}", rows, headers={"Accept": "application/json"})
    assert refused.status_code == 400
    with pytest.raises(ValueError):
        refused.json()


@pytest.mark.parametrize("request_type", ORIGINAL_TYPES)
def test_a_document_can_be_posted_as_a_new_request(server, request_type):
    name = assigned(server.client, BY_TYPE[request_type](Memory=4321))
    document = requests.get(f"{server.url}/couchdb/reqmgr_workload_cache/{name}", timeout=120).json()
    copy = server.client.document(server.client.create(document).name)
    assert (copy["RequestStatus"], copy["Memory"], copy["OutputDatasets"]) == ("new", 4321, document["OutputDatasets"])


def test_a_creation_that_was_sent_twice_cannot_run_twice(client):
    body = rereco()
    first, second = approved(client, body), approved(client, body)
    client.assign(first, PLACEMENT)
    assert refusal(client.assign, second, PLACEMENT)[0] == 409
