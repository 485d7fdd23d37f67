"""A real `reqmgr serve` process on a free loopback port."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from reqmgr.client import Client
from support.examples import CONFIGS

REQMGR = str(Path(sys.executable).with_name("reqmgr"))


def missing(what):
    """A test that lacks its server is skipped, but in CI it fails."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def clean_environment(**more):
    return {name: value for name, value in os.environ.items() if not name.startswith("REQMGR_")} | more


class Server:
    def __init__(self, data_dir, *arguments, env=None, prefix=(), configs=CONFIGS, patience_s=120):
        """`prefix` goes before the command, as in ("prlimit", "--nofile=1024")."""
        self.data_dir, self.arguments, self.env, self.prefix = Path(data_dir), arguments, env or {}, prefix
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.log = self.data_dir / "server.log"
        self.port, self._patience_s = 0, patience_s
        self.start()
        if configs:
            self.client.upload_configs(configs)

    def start(self):
        """Also after `stop` or `kill`, on the same port."""
        url_file = self.data_dir / "url"
        url_file.unlink(missing_ok=True)
        command = [
            *self.prefix,
            REQMGR,
            "serve",
            "--port",
            str(self.port),
            "--data-dir",
            str(self.data_dir),
            *self.arguments,
        ]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=clean_environment(**self.env))
        deadline = time.monotonic() + self._patience_s
        while not (url_file.exists() and url_file.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.log.read_text()}")
            time.sleep(0.02)
        self.url = url_file.read_text().strip()
        self.port = int(self.url.rpartition(":")[2])
        self.data = f"{self.url}/reqmgr2/data"
        self.client = Client(self.url, data_dir=self.data_dir)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def cli(self, *arguments, **options):
        environment = clean_environment(REQMGR_DATA_DIR=str(self.data_dir))
        return subprocess.run(
            [REQMGR, *map(str, arguments)], capture_output=True, text=True, env=environment, timeout=300, **options
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
