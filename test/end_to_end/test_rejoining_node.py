"""A node of a real cluster of three is down during many writes, and then answers before it has caught up."""

import gzip
from contextlib import closing, suppress

import requests

from reqmgr.client import Refused
from reqmgr.model.problems import Unavailable
from reqmgr.service.core.conflicts import render_stored
from reqmgr.store.attempts.couch import CouchAttempts
from reqmgr.store.couch.store import CouchStore
from reqmgr.store.interface import Query
from support.attempts import failed, summary_of
from support.couch import cluster, eventually
from support.examples import rereco
from support.server import Server
from support.steps import assigned

FAILURES = 2000
REQUESTS = 100
NEW_PROCESSES = 6


def restart(nodes, jobs_that_catch_up):
    """Restart the nodes with a limit on the jobs that bring a node up to date. With none, it stays behind."""
    for node in nodes:
        node.kill()
        settings = node.folder / "local.ini"
        settings.write_text(f"{settings.read_text()}\n[mem3]\nsync_concurrency={jobs_that_catch_up}\n")
    for node in nodes:
        node.start(wait=False)
    for node in nodes:
        eventually(node.is_up)
    for node in nodes:
        eventually(lambda url=node.url: len(requests.get(f"{url}/_membership", timeout=60).json()["all_nodes"]) == 3)


def lists_too_little(node, database, stored):
    return len(requests.get(f"{node.url}/{database}/_all_docs", timeout=60).json()["rows"]) < stored


def failures_seen(server, name):
    """Return how many failed jobs the summary has, or None if the service says that CouchDB is behind."""
    try:
        return summary_of(server.client, name)["jobs"]["failed"]
    except Refused as refusal:
        assert [problem.code for problem in refusal.problems] == ["store-behind"]
        return None


def backed_up(server, node, folder):
    """Return the numbers of requests and attempts in a backup from a new copy, or None if it says that it is behind."""
    folder.mkdir()
    file = folder / "backup.gz"
    done = server.cli("backup", file, "--data-dir", folder, "--couch-url", node.url)
    if done.returncode:
        assert ("catches up" in " ".join(done.stderr.split()), file.exists()) == (True, False)
        return None
    lines = gzip.decompress(file.read_bytes()).splitlines()
    return [sum(line.startswith(kind) for line in lines) for kind in (b'{"request"', b'{"attempt"')]


def test_no_summary_or_backup_rests_on_what_a_rejoined_node_lists(tmp_path):
    with cluster(tmp_path) as nodes:
        rejoined = nodes[2]
        with Server(tmp_path / "server", "--dev-user", "ops", "--couch-url", nodes[0].url) as server:
            name = assigned(server.client, rereco(Memory=2000))
            server.client.report_attempts(name, [failed(1, 8001)])
            rejoined.kill()
            server.client.report_attempts(name, [failed(job, 8001) for job in range(2, FAILURES + 1)])
            for _ in range(REQUESTS - 1):
                server.client.create(rereco())
        restart(nodes, jobs_that_catch_up=0)
        eventually(lambda: lists_too_little(rejoined, "reqmgr", REQUESTS))
        eventually(lambda: lists_too_little(rejoined, "reqmgr_attempts", FAILURES))

        # Whichever node is quickest answers a listing, so many new processes are needed to meet a short one.
        for number in range(NEW_PROCESSES):
            with closing(CouchAttempts(rejoined.url)) as attempts, suppress(Unavailable):
                assert attempts.count(name) == FAILURES
            folder = tmp_path / f"copy{number}"
            folder.mkdir()
            with suppress(Unavailable), closing(CouchStore(rejoined.url, folder, render_stored)) as store:
                assert len(store.find(Query())) == REQUESTS

        with Server(tmp_path / "server", "--dev-user", "ops", "--couch-url", rejoined.url, configs=None) as server:
            assert failures_seen(server, name) in (None, FAILURES)
            assert backed_up(server, rejoined, tmp_path / "during") in (None, [REQUESTS, FAILURES])

            restart(nodes, jobs_that_catch_up=10)
            assert eventually(lambda: failures_seen(server, name)) == FAILURES
            folders = (tmp_path / f"after{number}" for number in range(100))
            assert eventually(lambda: backed_up(server, rejoined, next(folders))) == [REQUESTS, FAILURES]
