"""CouchDB stopped or frozen, and disks that are full."""

import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
import requests

from reqmgr.client import Refused
from support.attempts import succeeded
from support.couch import PASSWORD, CouchNode, eventually
from support.examples import rereco
from support.faulty_link import GO_DOWN, LOSE_ANSWER, PASS, FaultyLink
from support.server import Server
from support.steps import refusal

SECONDS_TO_REFUSE = 20  # It takes 4, or 8 for a write that was under way. The rest is for a busy machine.


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with CouchNode(tmp_path_factory.mktemp("couch")) as running:
        yield running


@pytest.fixture
def server(node, tmp_path):
    with Server(tmp_path, "--dev-user", "ops", "--couch-url", node.new_url()) as running:
        yield running
    assert PASSWORD not in running.log.read_text()


@contextmanager
def stopped(node):
    node.kill()
    yield
    node.start()


@contextmanager
def disk_full(process, at_bytes):
    """No file of the process can grow past this size."""
    limited = psutil.Process(process.pid)
    limited.rlimit(resource.RLIMIT_FSIZE, (at_bytes, resource.RLIM_INFINITY))
    yield
    limited.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def status_of(server, path):
    return requests.get(server.url + path, timeout=SECONDS_TO_REFUSE).status_code


def create_until_refused(client):
    names = []
    with pytest.raises(Refused) as caught:
        for _ in range(1000):
            names.append(client.create(rereco()).name)
    assert (caught.value.status, bool(names)) == (503, True)
    return names


@pytest.mark.parametrize("outage", [stopped, CouchNode.frozen])
def test_calls_get_503_and_the_service_resumes_by_itself(server, node, outage):
    name = server.client.create(rereco()).name
    edit = ("PUT", f"request/{name}", {"RequestPriority": 7})
    calls = [edit, ("GET", f"request/{name}", None), ("GET", "request?status=new", None), ("GET", f"spec/{name}", None)]

    def send(method, path, body):
        return requests.request(method, f"{server.data}/{path}", json=body, timeout=SECONDS_TO_REFUSE)

    with outage(node), ThreadPoolExecutor(24) as threads:
        assert send(*edit).status_code == 503
        for answer in threads.map(lambda call: send(*call), calls * 6):
            assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
            assert PASSWORD not in answer.text
        assert (status_of(server, "/healthz"), status_of(server, "/readyz")) == (200, 503)
        assert "reqmgr_store_up 0.0" in requests.get(f"{server.url}/metrics", timeout=SECONDS_TO_REFUSE).text
    eventually(lambda: send("PUT", f"request/{name}", {"RequestPriority": 8}).ok)
    assert (server.client.document(name)["RequestPriority"], status_of(server, "/readyz")) == (8, 200)


def test_a_full_disk_under_couchdb_loses_nothing_acknowledged(server, node, tmp_path):
    with disk_full(node.process, 400_000):
        names = create_until_refused(server.client)
    after = eventually(lambda: requests.post(f"{server.data}/request", json=rereco(), timeout=60))
    names.append(after.json()["result"][0]["request"])
    server.kill()
    node.kill()
    node.start()
    with Server(tmp_path / "elsewhere", *server.arguments, configs=()) as elsewhere:
        assert set(names) <= elsewhere.client.documents(status="new").keys()


def test_a_full_disk_under_the_server_loses_nothing_acknowledged(both_stores, tmp_path):
    with Server(tmp_path, "--dev-user", "ops", *both_stores()) as server:
        with disk_full(server.process, 2_000_000):
            names = create_until_refused(server.client)
        names.append(server.client.create(rereco()).name)
        assert list(server.client.documents(status="new")) == names
        server.kill()
        server.start()
        assert list(server.client.documents(status="new")) == names


def test_a_call_that_was_stored_in_part_does_not_claim_that_nothing_changed(node, tmp_path):
    url = node.new_url()
    with FaultyLink(url) as link, Server(tmp_path, "--dev-user", "ops", "--couch-url", link.url) as server:
        client, approval = server.client, {"RequestStatus": "assignment-approved"}
        names = [client.create(rereco()).name for _ in range(52)]
        client.report_attempts(names[0], [succeeded(1)])
        # Until the last commit is under its own id, the write that puts it there could take the fate.
        eventually(lambda: requests.get(f"{url}/request:{names[-1]}", timeout=60).ok)
        link.fates = [LOSE_ANSWER]
        assert refusal(client.report_attempts, names[0], [succeeded(2)]) == (503, {"": "outcome-unknown"})
        link.fates = [PASS, PASS, GO_DOWN]  # The receipt for the names, then the first batch's commit.
        assert refusal(client.bulk, approval, names=names, idempotency_key="k") == (503, {"": "outcome-unknown"})
        link.is_down = False
        rows = client.bulk(approval, names=names, idempotency_key="k").result
        assert [row["ok"] for row in rows] == [True] * 52
