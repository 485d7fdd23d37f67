"""A store of 100,000 requests, a tenth of them active, against one of 1,000."""

import json
import time
from contextlib import ExitStack
from dataclasses import replace

from rich.progress import track

from benchmarks import crowd, workload
from benchmarks.timing import DATA, Caller, peak_mb, print_stores, stored_bytes
from reqmgr.service.core.writes import row_of
from reqmgr.service.documents.config_cache import save_configs
from support.in_process import WRITE, advanced, created, running_service
from support.server import Server

SMALL, SAMPLES, BATCH = 1000, 200, 250
_MARK = "Serial000000"


def _templates(service):
    """One real request of each kind. The rest are copies with another serial number, since compiling all is slow."""
    body = workload.chain(RequestString=_MARK, ProcessingString=_MARK, PrepID=_MARK)
    return [
        row_of(advanced(service, created(service, body), status).after, None)
        for status in ("running-open", "normal-archived")
    ]


def _copy(row, number):
    serial = f"Serial{number:06d}"
    summary = row.summary
    return replace(
        row,
        summary=replace(
            summary,
            name=summary.name.replace(_MARK, serial),
            root=summary.root.replace(_MARK, serial),
            text=summary.text.replace(_MARK.lower(), serial.lower()),
            created=summary.created - number,
        ),
        record=row.record.replace(_MARK.encode(), serial.encode()),
        document=row.document.replace(_MARK.encode(), serial.encode()),
        keys={key: [value.replace(_MARK, serial) for value in values] for key, values in row.keys.items()},
    )


def fill(folder, couch_url, count, one_active_in=10):
    """The active requests' names, and an output dataset of each."""
    active = {}
    with running_service(folder, couch_url=couch_url) as service:
        save_configs(service, WRITE, workload.CONFIGS)
        running, archived = _templates(service)
        for start in track(range(0, count, BATCH), f"Storing {count:,} requests", transient=True):
            rows = [
                _copy(archived if number % one_active_in else running, number) for number in range(start, start + BATCH)
            ]
            service.store.commit(rows)
            active |= {
                row.summary.name: row.keys["outputdataset"][0] for row in rows if row.summary.status == "running-open"
            }
    return active


def _one_of_each(caller, name, dataset):
    made = caller.create(workload.chain(), "create")
    caller.update(made, workload.APPROVAL)
    caller.update(made, workload.assignment(), "assign")
    caller.create(workload.resubmission(made), "resubmit")
    caller.call("GET", f"{DATA}/request/{name}", label="get by name")
    found = caller.call(
        "GET", f"{DATA}/request?status=running-open&requestor=ops&outputdataset={dataset}", label="selective query"
    )
    if list(json.loads(found)["result"][0]) != [name]:
        raise RuntimeError(f"the query for {dataset} did not find {name} alone")


def _measure_store(folder, new_couch_url, size, crowd_seconds):
    with ExitStack() as stack:
        servers, active = {}, {}
        for count in (SMALL, size):
            couch_url = new_couch_url()
            active[count] = list(fill(folder / str(count), couch_url, count).items())
            stored_kb = stored_bytes(folder / str(count), couch_url) / count / 1000
            arguments = ("--dev-user", "ops", *(("--couch-url", couch_url) if couch_url else ()))
            start = time.perf_counter()
            servers[count] = stack.enter_context(Server(folder / str(count), *arguments, configs=None))
            servers[count].client.document(active[count][0][0])
            start_up_s = time.perf_counter() - start
        large, listing = servers[size], Caller(servers[size].url)
        if (
            len(json.loads(listing.call("GET", f"{DATA}/request?status=ACTIVE", label="all"))["result"][0])
            != size // 10
        ):
            raise RuntimeError("the list of active requests is not whole")
        callers = {count: Caller(server.url) for count, server in servers.items()}
        for sample in range(SAMPLES):
            for count, caller in callers.items():
                _one_of_each(caller, *active[count][sample * 37 % len(active[count])])
        small_ms, large_ms = (caller.medians_ms() for caller in callers.values())
        figures = {
            f"{call}, ms": f"{small_ms[call]:.2f} to {ms:.2f} ({ms / small_ms[call]:.2f}x)"
            for call, ms in large_ms.items()
        }
        figures |= {
            "stored, kB each": stored_kb,
            "start-up to first answer, s": start_up_s,
            "list all active with detail, s": listing.medians_ms()["all"] / 1000,
        }
        figures["peak memory so far, MB"] = peak_mb(large)
        figures |= crowd.measure(large.url, [name for name, _ in active[size]], crowd_seconds)
        figures["peak memory with the crowd, MB"] = peak_mb(large)
        if couch_url:
            start = time.perf_counter()
            with Server(folder / "replica", *arguments, "--writer-url", large.url, configs=None, patience_s=1800):
                figures["start-up with an empty data folder, s"] = time.perf_counter() - start
        return figures


def measure(folder, couch, size, crowd_seconds):
    """Return the figures by store. Without `couch`, only SQLite is measured."""
    stores = {"SQLite": lambda: None}
    if couch:
        stores["CouchDB"] = couch.new_url
    return {store: _measure_store(folder / f"large-{store}", url, size, crowd_seconds) for store, url in stores.items()}


def report(figures, size):
    print_stores(f"From {SMALL:,} to {size:,} requests", figures)
