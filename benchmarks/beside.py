"""What a read costs beside a bulk write, and what a command costs beside the libraries that it cannot do without."""

import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import workload
from benchmarks.timing import DATA, Caller, print_stores
from support.server import Server

BULK = 1000
SAMPLES = 20
_PAUSE_S = 0.005


def _reads_beside_a_bulk(server):
    caller = Caller(server.url)
    names = [caller.create(workload.chain()) for _ in range(BULK + 1)]
    path = f"{DATA}/request/{names.pop()}"
    for _ in range(10 * SAMPLES):
        caller.call("GET", path, label="idle")
        time.sleep(_PAUSE_S)
    with ThreadPoolExecutor(1) as thread:
        body = {"names": names, "set": {"RequestPriority": 5}}
        bulk = thread.submit(Caller(server.url).call, "POST", f"{DATA}/bulk", body)
        while not bulk.done():
            caller.call("GET", path, label="beside")
            time.sleep(_PAUSE_S)
        bulk.result()
    medians = caller.medians_ms()
    return {
        "a read, ms": medians["idle"],
        f"a read beside a bulk of {BULK:,}, ms": medians["beside"],
        "that over the idle read": medians["beside"] / medians["idle"],
    }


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


def measure(folder, couch):
    """Return the figures by store."""
    figures = {}
    for store, arguments in {"SQLite": (), "CouchDB": ("--couch-url", couch.new_url())}.items():
        with Server(folder / f"beside-{store}", "--dev-user", "ops", *arguments, configs=workload.CONFIGS) as server:
            figures[store] = _reads_beside_a_bulk(server) | _list_beside_imports(server)
    return figures


def report(figures):
    """Print what `measure` returned."""
    print_stores("Beside other work", figures)
