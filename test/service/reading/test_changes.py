import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from reqmgr.client import Client
from reqmgr.service.core import change_feed
from reqmgr.service.requests import use_cases
from support.examples import rereco
from support.in_process import WRITE, running_service
from support.server import Server
from support.steps import refusal


def waiting(stack, server, cursor):
    """A call that has been sent, and whose reply can be read later."""
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=100))
    target = f"/reqmgr2/data/changes?since={quote(cursor)}&wait=200"
    connection.sendall(f"GET {target} HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nConnection: close\r\n\r\n".encode())
    return stack.enter_context(connection.makefile("rb"))


def test_each_changed_request_is_listed_once_as_it_is_now(either_server):
    client = either_server.client
    _, cursor = client.changes("now")
    name = client.create(rereco()).name
    client.update(name, {"Memory": 3000})
    rows, cursor = client.changes(cursor, wait=100)
    spec = client.spec(name)
    assert rows == [{"request": name, "revision": spec["revision"], "generation": 2, "status": "new", "deleted": False}]
    assert client.changes(cursor, wait=0.05)[0] == []


def test_a_crowd_of_waiters_starves_nobody_and_all_of_them_hear(either_server):
    client = either_server.client
    _, cursor = client.changes("now")
    with ExitStack() as stack:
        replies = [waiting(stack, either_server, cursor) for _ in range(150)]
        name = client.create(rereco()).name
        assert all(name.encode() in reply.read() for reply in replies)


def test_waiters_on_a_replica_hear_of_writes_and_do_not_hold_up_its_stop(couch, tmp_path):
    store = ("--dev-user", "ops", "--couch-url", couch.new_url())
    with Server(tmp_path / "writer", *store) as writer, ExitStack() as stack:
        replica = Server(tmp_path / "replica", *store, env={"REQMGR_WRITER_URL": writer.url}, configs=())
        stack.enter_context(replica)
        reply = waiting(stack, replica, replica.client.changes("now")[1])
        replica.client.changes("now", wait=0.3)
        name = writer.client.create(rereco()).name
        assert name.encode() in reply.read()
        reply = waiting(stack, replica, replica.client.changes("now")[1])
        replica.client.changes("now", wait=0.3)
        assert replica.stop() == 0
        assert b'"result":[]' in reply.read()


def test_followers_miss_nothing_beside_a_busy_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(change_feed, "PAGE_SIZE", 4)

    def follow(service):
        seen, cursor = set(), "0"
        while len(seen) < 30:
            rows, cursor = service.change_feed.read(cursor, 100)
            assert rows
            seen |= {row["request"] for row in rows}
        return seen

    with running_service(tmp_path) as service, ThreadPoolExecutor(8) as followers:
        heard = followers.map(follow, [service] * 8)
        names = {use_cases.create(service, WRITE, rereco())["result"][0]["request"] for _ in range(30)}
        assert list(heard) == [names] * 8


@pytest.mark.parametrize("query", [{"since": "soon"}, {"since": "soon", "wait": 5}, {"wait": "-1"}, {"wait": "nan"}])
def test_a_bad_cursor_or_wait_is_refused(either_server, query):
    assert refusal(Client(either_server.url).read, "changes", **query) == (400, {next(iter(query)): "invalid"})
