"""What `reqmgr list` costs beside importing the libraries that it cannot do without."""

import statistics
import subprocess
import sys
import time

from benchmarks import workload
from benchmarks.timing import Caller, print_table
from support.server import Server

LISTED = 50
SAMPLES = 20


def _seconds_of(run):
    start = time.perf_counter()
    run().check_returncode()
    return time.perf_counter() - start


def _list_beside_imports(server):
    listing = []
    importing = []
    for _ in range(SAMPLES):
        listing.append(_seconds_of(lambda: server.cli("list")))
        importing.append(_seconds_of(lambda: subprocess.run([sys.executable, "-c", "import click, requests"])))
    return {
        "`reqmgr list`, ms": 1000 * statistics.median(listing),
        "that over importing click and requests": statistics.median(listing) / statistics.median(importing),
    }


def measure(folder):
    """Return the figures by name."""
    with Server(folder / "start", "--dev-user", "ops", configs=workload.CONFIGS) as server:
        caller = Caller(server.url)
        for _ in range(LISTED):
            caller.create(workload.chain())
        return _list_beside_imports(server)


def report(figures):
    """Print what `measure` returned."""
    print_table("Starting a command", ("", "Median"), figures.items())
