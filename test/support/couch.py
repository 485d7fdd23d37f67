"""Real CouchDB nodes on free loopback ports, and fixtures that run a test on both stores.

TEST_COUCH_URL names a running CouchDB to share, as http://USER:PASSWORD@HOST:PORT. TEST_COUCHDB names the program,
which is otherwise looked for in .tools/ and on PATH. Tests that stop or cluster CouchDB need the program.
"""

import os
import shutil
import signal
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import requests

from support.server import Server, missing

STORES = ("sqlite", "couchdb")
PASSWORD = "s3cret-of-couch"
_INSTALLED = Path(__file__).parents[2] / ".tools/couchdb/bin"
_NO_BUSY_WAITING = "+Bd -noinput +sbwt none +sbwtdcpu none +sbwtdio none"


def program():
    found = os.environ.get("TEST_COUCHDB") or shutil.which("couchdb", path=_INSTALLED) or shutil.which("couchdb")
    if not found:
        missing("CouchDB: run bin/test with micromamba on PATH, or set TEST_COUCHDB to the couchdb program")
    return Path(found).resolve()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Couch:
    """A running CouchDB. `url` holds the credentials."""

    def __init__(self, url):
        self.url, self._names = url.rstrip("/"), []

    def new_url(self):
        """For --couch-url: a database name that nobody has used."""
        self._names.append(f"test{uuid.uuid4().hex[:12]}")
        return f"{self.url}/{self._names[-1]}"

    def drop_databases(self):
        for name in requests.get(f"{self.url}/_all_dbs", timeout=60).json():
            if name.startswith(tuple(self._names)):
                requests.delete(f"{self.url}/{name}", timeout=60)


class CouchNode(Couch):
    """A CouchDB process of the test's own, to stop, kill or freeze. It comes back on the same port."""

    def __init__(self, folder, cluster_arguments="", env=None, wait=True, compression="deflate_1"):
        """CouchDB's own default compression is snappy, which in conda-forge's build garbles some texts."""
        self.folder, self._env = Path(folder), env or {}
        self.folder.mkdir(parents=True, exist_ok=True)
        port = free_port()
        super().__init__(f"http://admin:{PASSWORD}@127.0.0.1:{port}")
        (self.folder / "vm.args").write_text(f"{_NO_BUSY_WAITING} {cluster_arguments}")
        (self.folder / "local.ini").write_text(
            f"[couchdb]\nsingle_node={'false' if cluster_arguments else 'true'}\n"
            f"file_compression={compression}\n"
            f"database_dir={self.folder}/data\nview_index_dir={self.folder}/data\n"
            f"[smoosh]\nstate_dir={self.folder}/data\n[log]\nlevel=warning\n"
            f"[chttpd]\nbind_address=127.0.0.1\nport={port}\n[admins]\nadmin={PASSWORD}\n"
        )
        self.start(wait)

    def start(self, wait=True):
        launcher = program()
        own = {
            "COUCHDB_ARGS_FILE": f"{self.folder}/vm.args",
            "COUCHDB_INI_FILES": f"{launcher.parents[1]}/etc/default.ini {self.folder}/local.ini",
            "ERL_CRASH_DUMP": f"{self.folder}/crash.dump",
        }
        with (self.folder / "log").open("ab") as log:
            # With SIGXFSZ left ignored, a limit on file size looks to it like a full disk.
            self.process = subprocess.Popen(
                [launcher], stdout=log, stderr=log, env=os.environ | own | self._env, restore_signals=False
            )
        if wait:
            eventually(self.is_up)

    def is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(requests.RequestException):
            return requests.get(f"{self.url}/_up", timeout=5).ok

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def cluster(folder, size=3):
    """Nodes that each keep a copy of every document, with a name service of their own."""
    env = {"ERL_EPMD_PORT": str(free_port()), "ERL_EPMD_ADDRESS": "127.0.0.1"}
    names = [f"n{number}@127.0.0.1" for number in range(size)]
    shared = (
        f"-setcookie {uuid.uuid4().hex} -start_epmd false "
        "-kernel inet_dist_use_interface {127,0,0,1} -kernel prevent_overlapping_partitions false"
    )
    with ExitStack() as stack:
        epmd = stack.enter_context(
            subprocess.Popen([next(program().parents[1].glob("erts-*/bin/epmd"))], env=os.environ | env)
        )
        stack.callback(epmd.kill)
        nodes = [stack.enter_context(CouchNode(folder / name, f"-name {name} {shared}", env, False)) for name in names]
        eventually(lambda: all(node.is_up() for node in nodes))
        for name in names[1:]:
            requests.put(f"{nodes[0].url}/_node/_local/_nodes/{name}", json={}, timeout=60).raise_for_status()
        joined = {"all_nodes": names, "cluster_nodes": names}
        eventually(lambda: all(requests.get(f"{node.url}/_membership", timeout=60).json() == joined for node in nodes))
        requests.put(f"{nodes[0].url}/_users", timeout=60).raise_for_status()
        yield nodes


@pytest.fixture(scope="session")
def couch(tmp_path_factory):
    """Shared by all tests: each takes a database with `couch.new_url()`."""
    if url := os.environ.get("TEST_COUCH_URL"):
        given = Couch(url)
        yield given
        given.drop_databases()
    else:
        with CouchNode(tmp_path_factory.mktemp("couch")) as node:
            yield node


@pytest.fixture(scope="session", params=STORES)
def both_stores(request):
    """Runs a test once for each store. Call it for the arguments that give a `Server` an empty store."""
    if request.param == "sqlite":
        return tuple
    couch = request.getfixturevalue("couch")
    return lambda: ("--couch-url", couch.new_url())


@pytest.fixture(scope="session")
def either_server(both_stores, tmp_path_factory):
    """As `server`, once on each store."""
    with Server(tmp_path_factory.mktemp("server"), "--dev-user", "ops", *both_stores()) as running:
        yield running
