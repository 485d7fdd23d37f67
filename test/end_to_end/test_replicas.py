"""Several reqmgr processes on one CouchDB, and on a cluster of three nodes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import requests
import trustme

from reqmgr.client import Refused
from support.couch import cluster, free_port
from support.examples import CONFIGS, PLACEMENT, rereco
from support.load import Writes
from support.server import Server
from support.steps import approved, refusal


def start(folder, couch_url, writer=None, **options):
    role = ("--writer-url", writer.url) if writer else ()
    return Server(folder, "--dev-user", "ops", "--couch-url", couch_url, *role, **options)


def make_writer(replica):
    """The documented step: start it again without writer_url."""
    replica.stop()
    replica.arguments = replica.arguments[:-2]
    replica.start()


def test_a_replica_reads_alone_passes_writes_on_and_follows_a_new_writer(couch, tmp_path):
    url = couch.new_url()
    with start(tmp_path / "a", url) as a, start(tmp_path / "b", url, a) as b, start(tmp_path / "c", url, a) as c:
        name = c.client.create(rereco(), idempotency_key="once").name
        assert refusal(c.client.update, name, {"RequestPriority": 1}, if_match=99) == (412, {"If-Match": "stale"})
        requests.put(f"{c.data}/request/{name}", json={}, headers={"X-Request-Id": "traced"}, timeout=60)
        a.stop()
        assert '"request_id":"traced"' in a.log.read_text()
        assert c.client.names(status="new") == [name]
        assert refusal(c.client.approve, name) == (503, {"": "no-writer"})
        make_writer(b)
        c.client.approve(name)
        assert b.client.document(name)["RequestStatus"] == "assignment-approved"


def test_a_displaced_writer_passes_writes_to_its_successor_and_every_rule_holds(couch, tmp_path):
    def assign(server, name):
        with suppress(Refused):
            return server.client.assign(name, PLACEMENT)

    def claim_all(server):
        return [grant["request"] for grant in iter(lambda: server.client.claim(PLACEMENT["Team"], server.url), None)]

    url = couch.new_url()
    with start(tmp_path / "a", url) as a, start(tmp_path / "b", url, configs=()) as b, ThreadPoolExecutor(2) as threads:
        for _ in range(6):
            rivals = [approved(a.client, body) for body in [rereco()] * 2]
            assert len([*filter(None, threads.map(assign, (a, b), rivals))]) == 1
            for server in (a, b):
                assert len(server.client.names(name=rivals, status="assigned")) == 1
        ready = a.client.names(status="assigned")
        by_a, by_b = threads.map(claim_all, (a, b))
        assert sorted(by_a + by_b) == sorted(ready)
        assert [requests.get(f"{each.url}/readyz", timeout=60).json()["writer"] for each in (a, b)] == [False, True]
        b.stop()
        assert refusal(a.client.create, rereco()) == (503, {"": "no-writer"})
    assert "so this one is a replica" in a.log.read_text()


def test_a_cluster_under_load_loses_a_node_and_then_its_writer(tmp_path):
    with cluster(tmp_path) as nodes:
        everywhere = [node.url for node in nodes]
        with (
            start(tmp_path / "a", ",".join(everywhere)) as a,
            start(tmp_path / "b", ",".join(reversed(everywhere)), a, configs=()) as b,
        ):
            with Writes(a.url, b.url, b.url) as writes:
                for number in range(20):
                    name = a.client.create(rereco(PrepID=f"seen-{number}")).name
                    assert b.client.names(prep_id=f"seen-{number}") == [name]
                nodes[0].kill()  # The one that the writer talks to.
                writes.wait_for(30)
                a.kill()
                make_writer(b)
                writes.wait_for(30)
            writes.check(b.client)
            nodes[0].start()
            with start(tmp_path / "c", nodes[0].url, b, configs=()) as with_no_copy:
                writes.check(with_no_copy.client)


def test_a_replica_whose_database_was_restored_under_it_serves_nothing_until_it_restarts(couch, tmp_path):
    url, backup = couch.new_url(), tmp_path / "backup.gz"
    with start(tmp_path / "a", url) as a, start(tmp_path / "b", url, a) as b:
        name, store = b.client.create(rereco()).name, ("--couch-url", url)
        assert a.cli("backup", backup, *store).returncode == 0
        b.client.update(name, {"Memory": 11111})
        assert b.client.spec(name)["tasks"][0]["memory_mb"] == 11111
        a.stop()
        requests.delete(url, timeout=60).raise_for_status()
        (tmp_path / "replica.toml").write_text(f'writer_url = "{a.url}"')
        assert a.cli("restore", backup, *store, "--config", tmp_path / "replica.toml").returncode == 0
        a.start()
        a.client.update(name, {"Memory": 2222})
        assert refusal(b.client.spec, name) == (503, {"": "store-replaced"})
        b.stop()
        b.start()
        assert b.client.spec(name)["tasks"][0]["memory_mb"] == 2222


def test_under_tls_the_writer_is_found_by_the_name_in_its_certificate(couch, tmp_path, monkeypatch):
    authority, url, port = trustme.CA(), couch.new_url(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "host.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "trusted.pem"))
    tls = {"REQMGR_TLS_CERTIFICATE": str(tmp_path / "host.pem")}
    writer = (tmp_path / "writer", "--dev-user", "ops", "--couch-url", url, "--port", str(port))
    replica = (
        tmp_path / "replica",
        "--dev-user",
        "ops",
        "--couch-url",
        url,
        "--writer-url",
        f"https://127.0.0.1:{port}",
    )
    with Server(*writer, env=tls, configs=None) as first, Server(*replica, configs=None) as other:
        assert refusal(other.client.upload_configs, CONFIGS) == (503, {"": "no-writer"})
        assert "certificate" in other.log.read_text()
        first.stop()
        with Server(*writer, env=tls | {"REQMGR_DIRECT_URL": f"https://localhost:{port}"}):
            assert other.client.create(rereco()).name
