"""The real ReqMgr2 and WMCore's clients, which live in a virtual environment of their own.

TEST_REQMGR2_VENV names that environment; otherwise it is made under .tools/ on first use. Serving ReqMgr2 on loopback
also takes a launcher that stands in for CMS's other services. It is no part of this project: TEST_REQMGR2_LAUNCHER
names it, and the tests that need it are skipped without it.
"""

import fcntl
import inspect
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
import requests

from support.couch import eventually, free_port
from support.examples import CONFIGS
from support.server import missing

PACKAGE = "reqmgr2==2.4.5.9"
_CHECKOUT = Path(__file__).parents[2]


@cache
def python():
    """The interpreter that has WMCore."""
    if given := os.environ.get("TEST_REQMGR2_VENV"):
        return Path(given, "bin/python")
    folder = _CHECKOUT / ".tools" / PACKAGE.replace("==", "-")
    folder.parent.mkdir(exist_ok=True)
    log, done = folder.parent / "reqmgr2.log", folder / "installed"
    with log.open("a") as output:
        fcntl.flock(output, fcntl.LOCK_EX)  # Test workers come here at the same time.
        if not done.exists():
            steps = ([sys.executable, "-m", "venv", "--clear", folder], [folder / "bin/pip", "install", PACKAGE])
            if any(subprocess.run(step, stdout=output, stderr=output).returncode for step in steps):
                missing(f"{PACKAGE}, which could not be installed (see {log}); or set TEST_REQMGR2_VENV")
            done.touch()
    return folder / "bin/python"


def in_wmcore(function, *arguments):
    """Run a self-contained function where WMCore can be imported. Its arguments and its result travel as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        call = f"{function.__name__}(*json.load(sys.stdin))"
        program = f"import json, sys\n{inspect.getsource(function)}\nopen('result', 'w').write(json.dumps({call}))"
        # WMCore insists on a certificate even for plain HTTP. An empty one does, and keeps it from a real one.
        Path(folder, "certificate").touch()
        environment = {"X509_USER_PROXY": f"{folder}/certificate", "WMCORE_CACHE_DIR": folder, "HOME": folder}
        ran = subprocess.run(
            [python(), "-c", program],
            input=json.dumps(arguments),
            capture_output=True,
            text=True,
            cwd=folder,
            env=environment,
            timeout=600,
        )
        assert ran.returncode == 0, ran.stderr[-4000:]
        return json.loads(Path(folder, "result").read_text())


def launcher():
    path = Path(os.environ.get("TEST_REQMGR2_LAUNCHER") or _CHECKOUT.parent / "shared/peer/run_peer.py")
    if not path.exists():
        pytest.skip("needs a launcher for the real ReqMgr2, which is no part of this project: TEST_REQMGR2_LAUNCHER")
    return path


class Peer:
    """The real ReqMgr2 on loopback. Its databases have fixed names, so `couch_url` must be a CouchDB of its own."""

    def __init__(self, couch_url, folder, configs=CONFIGS):
        port, self.couch_url, self.log = free_port(), couch_url, Path(folder, "peer.log")
        self.url = f"http://127.0.0.1:{port}"
        self.data = f"{self.url}/reqmgr2/data"
        command = [python(), "-B", launcher(), "--port", str(port), "--couch-url", couch_url]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        try:
            eventually(self._is_up)
            cache_url = f"{couch_url}/reqmgr_config_cache/_bulk_docs"
            requests.post(cache_url, json={"docs": configs}, timeout=60).raise_for_status()
        except BaseException:
            self.stop()
            raise

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(requests.RequestException):
            return requests.get(f"{self.data}/type", headers={"Accept": "application/json"}, timeout=5).ok

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
