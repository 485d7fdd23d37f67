"""The server's HTTP, byte by byte."""

import http.client
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import orjson
import psutil
import pytest
import requests
from cheroot.makefile import StreamWriter

from reqmgr.web.core.routes import BODY_LIMIT
from reqmgr.web.server.pool import connection_limit
from reqmgr.web.server.request import Request
from support.couch import eventually
from support.examples import rereco
from support.server import Server

POST = b"POST /reqmgr2/data/request/bynames HTTP/1.1\r\nHost: localhost\r\n"
NOWHERE = b"POST /nowhere HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def answer(connection, method="GET"):
    reply = http.client.HTTPResponse(connection, method=method)
    reply.begin()
    reply.body = reply.read()
    return reply


@pytest.fixture
def connection(server):
    with connect(server) as opened:
        yield opened


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x00\xff\x16garbage\r\n\r\n", 400),
        (b"GET /healthz\r\n\r\n", 400),
        (b"GET /healthz HTTP/2.0\r\n\r\n", 400),
        (b"GET //[ HTTP/1.1\r\n\r\n", 400),
        (b"GET /\xff\xfe HTTP/1.1\r\n\r\n", 400),
        (b"GET /%ff%00%zz HTTP/1.1\r\n\r\n", 404),
        (b"GET /healthz?1,2x HTTP/1.1\r\n\r\n", 400),
        (b"GET /healthz?%ff=%ff HTTP/1.1\r\n\r\n", 400),
        (b"OPTIONS * HTTP/1.1\r\n\r\n", 404),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 405),
        (b"BR\xc9W /healthz HTTP/1.1\r\n\r\n", 405),
        (b"GET /healthz HTTP/1.1\r\n folded: first\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nno colon\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nHost: \xff\r\n\r\n", 403),
        pytest.param(b"GET /" + b"a" * 600_000 + b" HTTP/1.1\r\n\r\n", 414, id="long address"),
        pytest.param(b"GET / HTTP/1.1\r\nA: " + b"a" * 600_000 + b"\r\n\r\n", 431, id="long header"),
        (POST + b"Content-Length: -1\r\n\r\n", 400),
        (POST + b"Content-Length: 1_0\r\n\r\n", 400),
        (POST + b"Content-Length: 99999999999999999999999\r\n\r\n", 413),
        (POST + b"Content-Length: 9\r\n\r\n[]", 400),
        (POST + b"Transfer-Encoding: gzip\r\n\r\n", 400),
        (POST + CHUNKED + b"zz\r\n[]\r\n0\r\n\r\n", 400),
        (POST + CHUNKED + b"2\r\n[]\r\n", 400),
        (POST + CHUNKED + b"ffffffffff\r\n[]", 413),
    ],
)
def test_odd_input_gets_a_problem_and_never_a_500(connection, sent, status):
    connection.sendall(sent)
    connection.shutdown(socket.SHUT_WR)
    reply = answer(connection)
    assert (reply.status, reply.getheader("Content-Type")) == (status, "application/problem+json")
    assert orjson.loads(reply.body)["errors"][0]["message"]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (POST + CHUNKED + b"1;note=x\r\n[\r\n1\r\n]\r\n0\r\nTrailer: x\r\n\r\n", 200),
        (NOWHERE + b"Content-Length: %d\r\n\r\n%s" % (len(NOWHERE), NOWHERE), 404),
        (b"HEAD /reqmgr2/data/status HTTP/1.1\r\nHost: localhost\r\n\r\n", 200),
        (b"HEAD /nowhere HTTP/1.1\r\nHost: localhost\r\n\r\n", 404),
    ],
)
def test_the_next_call_on_the_connection_is_understood(connection, sent, status):
    connection.sendall(sent + HEALTH)
    connection.shutdown(socket.SHUT_WR)
    _, first, second = connection.makefile("rb").read().split(b"HTTP/1.1 ")
    assert (int(first[:3]), first.endswith(b"\r\n\r\n")) == (status, sent.startswith(b"HEAD"))
    assert second.endswith(b'{"status":"ok"}')


@pytest.mark.parametrize(("head", "status"), [(NOWHERE, 404), (POST + b"Content-Length: 0\r\n", 200)])
def test_chunks_that_are_unread_or_come_with_a_length_end_the_connection(connection, head, status):
    connection.sendall(head + CHUNKED + b"2\r\n[]\r\n0\r\n\r\n")
    reply = answer(connection)
    assert (reply.status, reply.getheader("Connection"), connection.recv(1)) == (status, "close", b"")


def test_a_body_is_invited_only_if_it_will_be_read(connection):
    connection.sendall(POST + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"[]")
    assert answer(connection).status == 200
    connection.sendall(POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % (BODY_LIMIT + 1))
    assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("framed", [b"".join, iter])
def test_the_refusal_reaches_a_client_that_sends_all_of_an_oversized_body(server, framed):
    url = f"{server.data}/request/bynames"
    reply = requests.post(url, data=framed([b" " * 2**20] * 40), timeout=60)
    assert (reply.status_code, "limit of 4 MB" in reply.text) == (413, True)
    assert requests.post(url, data=framed([b"[", b" " * (BODY_LIMIT - 2), b"]"]), timeout=60).status_code == 200


def test_a_refused_body_is_waited_for(connection):
    """Unlike requests, the standard library's client reads no reply once sending has failed."""
    connection.sendall(POST + b"Content-Length: %d\r\n\r\n" % (40 * 2**20))
    connection.sendall(b" " * 40 * 2**20)
    assert answer(connection).status == 413


def test_a_large_reply_is_not_copied_whole_for_each_send():
    offered = []

    class SlowSocket(socket.socket):
        def send(self, data):
            offered.append(len(data))
            return min(len(data), 2**18)

    reply = bytes(2**23)
    with SlowSocket() as slow:
        Request(SimpleNamespace(ssl_adapter=None), SimpleNamespace(wfile=StreamWriter(slow))).write(reply)
    assert len(reply) <= sum(offered) <= 2 * len(reply)


def test_500_long_waits_beside_busy_clients(server, client):
    _, cursor = client.changes("now")
    with ExitStack() as stack, ThreadPoolExecutor(8) as threads:
        waiting = [stack.enter_context(connect(server)) for _ in range(500)]
        for each in waiting:
            each.sendall(b"GET /reqmgr2/data/changes?wait=60&since=%s HTTP/1.1\r\n\r\n" % cursor.encode())
        eventually(lambda: psutil.Process(server.process.pid).num_threads() > 500)
        assert all(threads.map(lambda _: requests.get(f"{server.data}/list", timeout=30).ok, range(80)))
        name = client.create(rereco()).name
        assert all(name.encode() in answer(each).body for each in waiting)


def test_1000_quiet_connections_neither_spin_the_server_nor_lock_out_a_client(tmp_path):
    connection_limit()  # This process needs room for them too.
    with Server(tmp_path, "--dev-user", "ops", prefix=("prlimit", "--nofile=1024")) as server:
        process = psutil.Process(server.process.pid)
        for opening in (b"", b"GET /healthz HTT", POST + b"Content-Length: 9\r\n\r\n[", HEALTH):
            with ExitStack() as stack:
                for _ in range(1100):
                    stack.enter_context(connect(server)).sendall(opening)
                assert requests.post(f"{server.data}/request", json=rereco(), timeout=20).ok
                eventually(lambda: is_at_rest(process), seconds=20)
                assert process.num_fds() < 1000
                assert opening or process.num_threads() < 100  # One that has sent nothing holds no thread.


def test_a_server_that_is_out_of_files_does_not_spin(tmp_path):
    with Server(tmp_path, configs=None) as server:
        process = psutil.Process(server.process.pid)
        limits = process.rlimit(resource.RLIMIT_NOFILE)
        process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        with connect(server) as connection:
            connection.sendall(HEALTH)
            eventually(lambda: is_at_rest(process), seconds=10)
            process.rlimit(resource.RLIMIT_NOFILE, limits)
            assert answer(connection).status == 200


def test_a_restart_gets_the_port_that_was_picked(tmp_path):
    with Server(tmp_path, configs=None) as server:
        with connect(server) as connection:
            # The side that closes first is the one whose port lingers.
            connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            connection.makefile("rb").read()
        server.stop()
        server.start()
        assert requests.get(f"{server.url}/healthz").ok


@pytest.mark.parametrize(
    "head",
    [
        b"GET /healthz HTTP/1.1\r\nA: =?nothing?q?x?=",
        b"GET /healthz HTTP/1.1\r\nCookie: a,b=1; $x=y; [=2",
        b"GET /healthz HTTP/1.1\r\nContent-Disposition: a; filename*=x",
        b'GET /healthz HTTP/1.1\r\nContent-Type: ;;=\xff"; q=x, multipart/',
        b"GET /healthz HTTP/1.1\r\nContent_Length: x",
    ],
)
def test_headers_that_we_have_no_use_for_do_no_harm(connection, head):
    connection.sendall(head + b"\r\n\r\n")
    assert answer(connection).status == 200


def is_at_rest(process):
    before = sum(process.cpu_times()[:2])
    time.sleep(0.3)
    return sum(process.cpu_times()[:2]) - before < 0.03
