"""Plays a conformance script, which takes a server's address, against each store."""

import subprocess
import sys
import tempfile
from pathlib import Path

from support.couch import CouchNode
from support.server import Server

with tempfile.TemporaryDirectory() as scratch, CouchNode(Path(scratch, "couch")) as couch:
    with (
        Server(Path(scratch, "sqlite"), "--dev-user", "ops") as on_sqlite,
        Server(Path(scratch, "couchdb"), "--dev-user", "ops", "--couch-url", couch.new_url()) as on_couchdb,
    ):
        runs = [subprocess.Popen([sys.executable, "-B", sys.argv[1], each.url]) for each in (on_sqlite, on_couchdb)]
        codes = [run.wait() for run in runs]
    sys.exit(any(codes))
