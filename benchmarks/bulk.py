"""What a bulk change of 1,000 requests costs, and how much it slows the calls that come beside it."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import workload
from benchmarks.timing import DATA, Caller, peak_mb, print_stores
from support.server import Server

REQUESTS = 1000
IDLE_READS = 200
PAUSE_S = 0.005
LARGE_VALUE_REQUESTS = 60


def _claim_a_request(caller):
    """Return the name and the lease of a request that runs beside the bulk change."""
    name = caller.create(workload.chain())
    caller.update(name, workload.APPROVAL)
    caller.update(name, workload.assignment())
    (grant,) = json.loads(caller.call("POST", f"{DATA}/claim", {"team": "production", "agent": "a1"}))["result"]
    return name, grant["lease"]


def _beside(url, running, label, path, body):
    """Make one long call, and meanwhile read a request and renew its lease. Return the reply and the figures."""
    name, lease = running
    long_caller = Caller(url)
    other = Caller(url)
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(long_caller.call, "POST", f"{DATA}/{path}", body, "long")
        while not reply.done():
            for _ in range(5):
                other.call("GET", f"{DATA}/request?name={name}", label="read")
                time.sleep(PAUSE_S)
            other.call("PUT", f"{DATA}/lease/{name}", {"lease": lease}, "renew")
    figures = {
        f"{label}, s": long_caller.seconds["long"][0],
        f"{label}: reply, kB": len(reply.result()) / 1000,
        f"{label}: a read beside it, ms": 1000 * statistics.median(other.seconds["read"]),
        f"{label}: longest lease renewal, ms": 1000 * max(other.seconds["renew"]),
    }
    return json.loads(reply.result()), figures


def measure_server(server):
    """Return the figures of one server, by name."""
    caller = Caller(server.url)
    names = [caller.create(workload.chain()) for _ in range(REQUESTS)]
    running = _claim_a_request(caller)
    for _ in range(IDLE_READS):
        caller.call("GET", f"{DATA}/request?name={running[0]}", label="read")
        time.sleep(PAUSE_S)
    idle_ms = caller.medians_ms()["read"]

    body = {"names": names, "set": {"Memory": 9000}}
    preview, of_preview = _beside(server.url, running, "Dry run", "bulk?dry_run=true", body)
    written, of_write = _beside(server.url, running, "Bulk change", f"bulk?plan={preview['plan']}", body)
    _, of_undo = _beside(server.url, running, "Undo", f"undo/{written['write_id']}", {})
    large = {"names": names[:LARGE_VALUE_REQUESTS], "set": {"Comments": "x" * 3_900_000}}
    _, of_large = _beside(server.url, running, f"3.9 MB to {LARGE_VALUE_REQUESTS} requests", "bulk", large)
    return {
        "An idle read, ms": idle_ms,
        "A read beside the bulk change, over an idle one": of_write["Bulk change: a read beside it, ms"] / idle_ms,
        **of_preview,
        **of_write,
        **of_undo,
        **of_large,
        "Peak memory, MB": peak_mb(server),
    }


def measure(folder, couch):
    """Return the figures by store."""
    figures = {}
    for store, arguments in {"SQLite": (), "CouchDB": ("--couch-url", couch.new_url())}.items():
        with Server(folder / f"bulk-{store}", "--dev-user", "ops", *arguments, configs=workload.CONFIGS) as server:
            figures[store] = measure_server(server)
    return figures


def report(figures):
    print_stores(f"A bulk change of {REQUESTS:,} requests", figures)
