"""Starting, watching and stopping a server."""

import signal
import socket
import stat
from pathlib import Path

import orjson
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from support.couch import PASSWORD, eventually, free_port
from support.examples import rereco
from support.server import Server


def refused(server, *arguments):
    done = server.cli("serve", *arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    return done.stderr


def log_lines(server):
    """All but the greeting, which goes to standard output."""
    return [
        orjson.loads(line) for line in server.log.read_text().splitlines() if not line.startswith("reqmgr is serving")
    ]


def test_a_port_or_a_data_folder_in_use_is_named(server, tmp_path):
    assert f"port {server.port}: it is in use" in refused(server, "--port", server.port, "--data-dir", tmp_path)
    assert f"another reqmgr is using {server.data_dir}" in refused(server, "--port", 0)


def test_a_couchdb_that_cannot_be_used_is_named_without_its_password(server, couch, tmp_path):
    address = couch.url.rpartition("@")[2]
    for at, why in ((address, "does not let this user"), (f"127.0.0.1:{free_port()}", "cannot be reached")):
        message = refused(server, "--port", 0, "--data-dir", tmp_path, "--couch-url", f"http://nobody:hunter2@{at}")
        assert f"CouchDB at {at} {why}" in message
        assert "hunter2" not in message


def test_from_a_settings_file_with_private_files_and_a_link_that_is_not_logged(both_stores, tmp_path):
    store = both_stores()
    (tmp_path / "settings.toml").write_text(f"couch_url = '{store[1] if store else ''}'\nsites = ['T2_XX_Alpha']")
    with Server(tmp_path / "data", "--config", str(tmp_path / "settings.toml")) as server:
        assert ("from CouchDB" in server.log.read_text()) == bool(store)
        link = next(word for word in server.log.read_text().split() if "/signin?" in word)
        assert "HttpOnly" in requests.get(link, allow_redirects=False, timeout=60).headers["Set-Cookie"]
        server.client.create(rereco())
        files = [path for path in server.data_dir.iterdir() if path != server.log]
        assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
        assert not any(PASSWORD.encode() in Path(path).read_bytes() for path in (*files, server.log))
        statuses = {path: requests.get(server.url + path, timeout=60).status_code for path in ("/readyz", "/metrics")}
        assert statuses == {"/readyz": 200, "/metrics": 401}
    assert server.log.read_text().count(link.partition("=")[2]) == 1


def test_no_secret_reaches_the_log_of_a_server_that_others_can_reach_or_that_of_a_script(tmp_path):
    with Server(tmp_path, env={"REQMGR_ALLOWED_HOSTS": "reqmgr.example.org"}) as server:
        created = server.cli("token", "create", "alice", "--role", "ops")
        assert created.stdout.startswith("reqmgr_alice_")
        assert "reqmgr_alice_" not in created.stderr
    assert "with the token in" in server.log.read_text()
    assert "reqmgr_admin_" not in server.log.read_text()


def test_each_call_is_logged_under_its_id(server):
    given = requests.get(f"{server.data}/explain/none?task=x", headers={"X-Request-Id": "mine-1"}, timeout=60)
    made = requests.get(f"{server.url}/healthz", headers={"X-Request-Id": 'not "fit" to log'}, timeout=60)
    ids = [answer.headers["X-Request-Id"] for answer in (given, made)]
    assert ids[0] == "mine-1"
    assert ids[1].isalnum()
    eventually(lambda: set(ids) <= {line.get("request_id") for line in log_lines(server)})
    line = next(line for line in log_lines(server) if line.get("request_id") == "mine-1")
    expected = {"method": "GET", "path": "/reqmgr2/data/explain/none", "status": 404, "caller": "ops"}
    assert line.items() >= expected.items()


def test_metrics_count_calls_by_route_and_requests_by_status(server, client):
    def value(name, **labels):
        families = text_string_to_metric_families(requests.get(f"{server.url}/metrics", timeout=60).text)
        return sum(s.value for family in families for s in family.samples if (s.name, s.labels) == (name, labels))

    calls = {"method": "GET", "route": "/reqmgr2/data/history/{name}", "status": "200"}
    before = value("reqmgr_http_requests_total", **calls)
    client.history(client.create(rereco()).name)
    eventually(lambda: value("reqmgr_http_requests_total", **calls) == before + 1)
    assert (value("reqmgr_requests", status="new"), value("reqmgr_store_up")) == (len(client.names(status="new")), 1)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_answers_those_who_wait_and_frees_the_port(tmp_path, stop):
    with Server(tmp_path, "--dev-user", "ops") as server:
        silent, waiting = (socket.create_connection(("127.0.0.1", server.port), timeout=15) for _ in range(2))
        with silent, waiting:
            # The first is answered only once the second is in the server's hands.
            waiting.sendall(b"GET /healthz HTTP/1.1\r\n\r\nGET /reqmgr2/data/changes?wait=60 HTTP/1.1\r\n\r\n")
            assert waiting.recv(12) == b"HTTP/1.1 200"
            server.process.send_signal(stop)
            assert b'"cursor"' in waiting.makefile("rb").read()
            assert server.process.wait(15) == 0
        server.start()
        assert server.client.names(status="new") == []
    assert {line["level"] for line in log_lines(server)} == {"info"}


def test_commands_find_the_token_of_a_server_on_localhost(tmp_path):
    with Server(tmp_path, "--host", "localhost") as server:
        assert "admin" in server.cli("whoami").stdout
