"""Callers who write to one request at the same moment, on both stores."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reqmgr.client import Client, Refused
from support.examples import PLACEMENT, rereco
from support.server import Server
from support.steps import advance, approved, assigned, refusal, tasks

RACES = 200
ASSIGN = {"RequestStatus": "assigned", **PLACEMENT}


@pytest.fixture
def client(either_server):
    return either_server.client


@pytest.fixture
def race(either_server):
    """Sends the updates at once, and gives the HTTP status of each."""
    clients, start = [Client(either_server.url) for _ in range(2)], threading.Barrier(2)

    def send(client, update):
        start.wait()
        try:
            client.update(*update[:2], if_match=update[2] if update[2:] else None)
        except Refused as refused:
            return refused.status
        return 200

    with ThreadPoolExecutor(2) as threads:
        yield lambda *updates: list(threads.map(send, clients, updates))


def many_approved(client):
    names = [client.create(rereco()).name for _ in range(RACES)]
    client.bulk({"RequestStatus": "assignment-approved"}, names=names)
    return names


def statuses(document):
    return [entry["Status"] for entry in document["RequestTransition"]]


def test_assign_against_reject(client, race):
    for name in many_approved(client):
        answers = race((name, ASSIGN), (name, {"RequestStatus": "rejected"}))
        assert sorted(answers) == [200, 400]
        winner = "assigned" if answers[0] == 200 else "rejected"
        assert statuses(client.document(name)) == ["new", "assignment-approved", winner]


def test_assign_against_assign(client, race):
    for name in many_approved(client):
        answers = race((name, ASSIGN | {"Memory": 3000}), (name, ASSIGN | {"Memory": 4000}))
        assert sorted(answers) == [200, 400]
        document, memory = client.document(name), 3000 if answers[0] == 200 else 4000
        assert statuses(document) == ["new", "assignment-approved", "assigned"]
        assert document["Memory"] == tasks(client, name)["DataProcessing"]["memory_mb"] == memory


def test_edit_against_edit(client, race):
    for name in [assigned(client, rereco()) for _ in range(RACES // 10)]:
        for step in range(1, 11):
            assert race((name, {"RequestPriority": step}), (name, {"Memory": 3000 + step})) == [200, 200]
            document = client.document(name)
            assert (document["RequestPriority"], document["Memory"]) == (step, 3000 + step)


def test_of_two_edits_of_one_revision_the_second_is_stale(client, race):
    name = client.create(rereco()).name
    first = len(client.history(name))
    for revision in range(first, first + 20):
        edits = [(name, {"RequestPriority": 2 * revision + side}, revision) for side in (0, 1)]
        assert sorted(race(*edits)) == [200, 412]


def test_two_requests_cannot_both_take_one_dataset(client, race):
    for _ in range(10):
        body = rereco()
        assert sorted(race(*((approved(client, body), ASSIGN) for _ in range(2)))) == [200, 409]


def test_two_cascades_move_each_request_once_and_skip_the_archived_one(client, race):
    parent = assigned(client, rereco())
    advance(client, parent, "completed")
    archived, done = (client.resubmit(parent, "DataProcessing").name for _ in range(2))
    advance(client, archived, "aborted-archived")
    advance(client, done, "completed")
    before = {name: statuses(client.document(name)) for name in (parent, done, archived)}
    assert sorted(race(*[(parent, {"RequestStatus": "closed-out", "cascade": True})] * 2)) == [200, 400]
    gained = [statuses(client.document(name))[len(before[name]) :] for name in before]
    assert gained == [["closed-out"], ["closed-out"], []]


def test_a_query_straight_after_a_write_sees_it(client):
    for number in range(20):
        query = {"inputdataset": f"/Only/Here{number}-v1/RAW", "requestor": "ops"}
        name = client.create(rereco(InputDataset=query["inputdataset"])).name
        assert client.names(status="new", **query) == [name]
        client.approve(name)
        assert list(client.documents(status="assignment-approved", **query)) == [name]
        assert client.names(status="new", **query) == []


def test_an_idempotency_key_outlives_a_crash(both_stores, tmp_path):
    with Server(tmp_path, "--dev-user", "ops", *both_stores()) as server:
        first = server.client.create(body := rereco(), idempotency_key="once")
        server.kill()
        server.start()
        assert server.client.create(body, idempotency_key="once") == first
        assert refusal(server.client.create, rereco(), idempotency_key="once") == (409, {"Idempotency-Key": "reused"})
        assert server.client.names(status="new") == [first.name]
