"""Request documents, views, changes and configurations, as CouchDB would serve them."""

import base64
import hashlib
import json
import uuid
from itertools import pairwise

import pytest
import requests

from reqmgr.formats.couch_rows import collation
from support.examples import config, rereco, task_chain
from support.steps import advance, assigned

VIEWS = "_design/ReqMgr/_view"
UPDATES = "_design/ReqMgr/_update"


def database(server, name):
    def call(method, path, body=None, **options):
        return requests.request(method, f"{server.url}/couchdb/{name}/{path}", json=body, timeout=120, **options)

    return call


@pytest.fixture
def workloads(either_server):
    return database(either_server, "reqmgr_workload_cache")


@pytest.fixture
def configs(either_server):
    return database(either_server, "reqmgr_config_cache")


def ids(reply):
    return [row.get("id") for row in reply.json()["rows"]]


def test_keys_are_in_couchdbs_order():
    keys = [None, False, True, 1, 2.5, 10, "a", "A", "aa", "b", "B", ["a"], ["a", 1], ["a", {}], ["b"], {}, {"a": 1}]
    assert all(collation(lower) < collation(higher) for lower, higher in pairwise(keys))


def test_a_document_is_the_apis_with_a_revision_that_moves(either_server, workloads):
    client = either_server.client
    name = client.create(rereco()).name
    before = workloads("GET", name).json()
    client.approve(name)
    after = workloads("GET", name).json()
    assert after.pop("_rev") != before["_rev"]
    assert list(after.pop("_attachments")) == ["spec"]
    assert after == client.document(name)
    assert [workloads(method, "nobody").status_code for method in ("GET", "HEAD")] == [404, 404]


def test_views_find_requests_by_key_and_by_range(either_server, workloads):
    client, team, prep_id = either_server.client, uuid.uuid4().hex, uuid.uuid4().hex
    first = assigned(client, task_chain(Task2={"PrepID": prep_id}), Team=team)
    second = assigned(client, rereco(), Team=team)
    advance(client, second, "aborted")

    found = workloads("GET", f'{VIEWS}/byprepid?key="{prep_id}"&include_docs=true&stale=update_after').json()["rows"]
    assert [(row["id"], row["key"], row["doc"]["TaskChain"]) for row in found] == [(first, prep_id, 3)]
    of_team = f'{VIEWS}/byteamandstatus?startkey=["{team}"]&endkey=["{team}",{{}}]'
    assert ids(workloads("GET", of_team)) == [second, first]
    assert ids(workloads("GET", f"{of_team}&skip=1&limit=5")) == [first]
    downwards = f'{VIEWS}/byteamandstatus?descending=true&startkey=["{team}",{{}}]&endkey=["{team}","aborted"]'
    assert ids(workloads("GET", downwards)) == [first, second]
    assert ids(workloads("GET", f"{downwards}&inclusive_end=false")) == [first]
    rows = workloads("POST", f"{VIEWS}/byrequest", {"keys": [second, "nobody", 7, first]}).json()["rows"]
    assert [row["value"][1] for row in rows] == ["ReReco", "TaskChain"]
    assert ids(workloads("POST", f"{VIEWS}/bystatus", {"keys": []})) == []

    ended = client.document(second)["RequestTransition"][-1]["UpdateTime"]
    for last, expected in ((ended, True), (ended - 1, False)):
        until = f'{VIEWS}/bystatusandtime?startkey=["aborted",0]&endkey=["aborted",{last}]'
        assert (second in ids(workloads("GET", until))) is expected


def test_all_documents_says_which_names_it_does_not_know(either_server, workloads):
    name = either_server.client.create(rereco()).name
    rows = workloads("POST", "_all_docs?include_docs=true", {"keys": ["nobody", name]}).json()["rows"]
    assert rows[0] == {"key": "nobody", "error": "not_found"}
    assert rows[1]["doc"]["_rev"] == rows[1]["value"]["rev"]
    assert name in ids(workloads("GET", "_all_docs"))


def test_a_long_list_of_rows_is_still_one_json_document(server):
    call, keys = database(server, "reqmgr_workload_cache"), [f"nobody{number}" for number in range(250)]
    assert [row["key"] for row in call("POST", "_all_docs?include_docs=true", {"keys": keys}).json()["rows"]] == keys


@pytest.mark.parametrize(
    "path, status, field",
    [
        (f"{VIEWS}/bystatus?key=new", 400, "key"),
        (f"{VIEWS}/bystatus?keys=3", 400, "keys"),
        (f"{VIEWS}/bystatus?limit=-1", 400, "limit"),
        (f"{VIEWS}/bystatus?includedocs=true", 400, "includedocs"),
        (f"{VIEWS}/bycolour", 404, ""),
        ("_changes?feed=continuous", 400, "feed"),
        ("_changes?since=yesterday", 400, "since"),
    ],
)
def test_a_bad_query_is_refused_by_name(workloads, path, status, field):
    reply = workloads("GET", path)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (status, field)


def test_changes_list_each_write_and_deletion_once(either_server, workloads):
    client, start = either_server.client, workloads("GET", "").json()["update_seq"]
    kept, deleted = (client.create(rereco()).name for _ in range(2))
    client.approve(kept)
    client.write("DELETE", f"request/{deleted}", None)
    feed = workloads("GET", "_changes", params={"since": start, "include_docs": "true"}).json()
    rows = {row["id"]: row for row in feed["results"]}
    assert (len(feed["results"]), rows[deleted]["deleted"], "deleted" in rows[kept]) == (2, True, False)
    assert rows[kept]["doc"]["RequestStatus"] == "assignment-approved"
    assert len(workloads("GET", "_changes", params={"since": start, "limit": 1}).json()["results"]) == 1
    waited = workloads("GET", "_changes", params={"since": feed["last_seq"], "feed": "longpoll", "timeout": 50})
    assert waited.json()["results"] == []


def test_the_update_handler_keeps_to_the_state_machine_and_names_the_real_caller(either_server, workloads):
    client = either_server.client
    name = client.create(rereco()).name
    assert workloads("PUT", f"{UPDATES}/updaterequest/{name}?RequestStatus=normal-archived").status_code == 400
    assert workloads("PUT", f"{UPDATES}/updaterequest/{name}?RequestStatus=rejected&dry_run=true").text == "OK"
    assert workloads("PUT", f"{UPDATES}/updaterequest/{name}", {"Colour": "red"}).status_code == 400
    assert client.document(name)["RequestStatus"] == "new"
    assert workloads("PUT", f"{UPDATES}/updaterequest/{name}?RequestStatus=rejected&DN=/CN=other").text == "OK"
    last = client.document(name)["RequestTransition"][-1]
    assert (last["Status"], last["DN"]) == ("rejected", "/CN=ops")


def test_requests_cannot_be_written_as_plain_documents(either_server, workloads):
    name = either_server.client.create(rereco()).name
    writes = (("PUT", name), ("DELETE", name), ("PUT", f"{name}/spec"), ("POST", "_bulk_docs"))
    assert {workloads(method, path, {"docs": []}).status_code for method, path in writes} == {405}


def test_an_attachment_is_checked_kept_and_served_as_text(configs):
    text = "<script>process = 'é'</script>\r\n".encode()
    saved = configs("POST", "_bulk_docs/", {"docs": [{"type": "config"}]}).json()[0]
    address = f"{saved['id']}/configFile"
    md5 = {"Content-MD5": base64.b64encode(hashlib.md5(text).digest()).decode(), "Content-Type": "text/html"}
    assert configs("PUT", f"{address}?rev={saved['rev']}", data=text[1:], headers=md5).status_code == 400
    assert configs("PUT", f"{address}?rev={saved['rev']}&dry_run=true", data=text).status_code == 201
    assert configs("GET", address).status_code == 404
    assert configs("PUT", f"{address}?rev={saved['rev']}", data=text, headers=md5).json()["ok"]
    assert configs("PUT", f"{address}?rev={saved['rev']}", data=b"other").status_code == 409

    document = configs("GET", saved["id"]).json()
    assert document["_attachments"]["configFile"]["length"] == len(text)
    assert configs("PUT", saved["id"], document | {"info": "edited"}).status_code == 201
    served = configs("GET", address)
    assert (served.content, served.headers["Content-Type"].partition(";")[0]) == (text, "text/plain")


def test_a_configuration_changes_only_at_its_present_revision(configs):
    document = config(uuid.uuid4().hex, Out="AOD") | {"_attachments": {"configFile": {"data": "eD0x"}}}
    first, again = configs("POST", "_bulk_docs", {"docs": [document, document]}).json()
    assert (first["ok"], again["error"]) == (True, "conflict")
    assert configs("GET", f"{first['id']}/configFile").text == "x=1"
    removal = {"_id": first["id"], "_deleted": True}
    rows = configs("POST", "_bulk_docs", {"docs": [removal, removal | {"_rev": first["rev"]}]}).json()
    assert [row.get("error") for row in rows] == ["conflict", None]
    assert [configs("GET", path).status_code for path in (first["id"], f"{first['id']}/configFile")] == [404, 404]


@pytest.mark.parametrize("bad", [{"_id": "_design/x"}, {"_attachments": {"a": {"data": "?"}}}, {"_attachments": 1}, 1])
def test_one_malformed_configuration_stops_the_whole_upload(server, bad):
    call, good = database(server, "reqmgr_config_cache"), config(uuid.uuid4().hex)
    assert call("POST", "_bulk_docs", data=json.dumps({"docs": [good, bad]})).status_code == 400
    assert call("GET", good["_id"]).status_code == 404
