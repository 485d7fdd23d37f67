"""How long the server takes to make each page, with many active requests."""

import statistics
import time

from benchmarks import at_size, overview, workload
from benchmarks.timing import Caller, print_table
from support.pages import pages_missing_from
from support.server import Server

ACTIVE = 10_000
LIMIT_MS = 200
_ROUNDS = 15
_STILL_COUNTING = b"still being counted"
_LONGEST_COUNT_S = 600


def _fill_one_campaign(folder, count):
    at_size.fill(folder, None, count, one_active_in=1)


def _addresses(server, caller):
    """Return an address for each page, under /reqmgr2/. The request is a declined one, if the store has any."""
    client = server.client
    name = (client.names(status="completed") or client.names(status="running-open"))[0]
    campaign = client.document(name)["Campaign"]
    approved = caller.create(workload.chain(Campaign="Unassigned"))
    caller.update(approved, workload.APPROVAL)
    addresses = {
        "Overview": "",
        "All that need attention for one reason": "attention?code=declined&page=2",
        "Campaign": f"campaigns/{campaign}",
        "List": "requests",
        "List, searched and sorted": "requests?text=run2030a&sort=-priority&page=3",
        "Request": f"requests/{name}",
        "Request, at ReqMgr2's address": f"fetch?rid={name}",
        "Task": f"requests/{name}/tasks/GEN",
        "Failures": f"requests/{name}/failures",
        "Edit": f"requests/{name}/edit",
        "Clone": f"requests/{name}/clone",
        "Resubmit": f"requests/{name}/tasks/GEN/resubmit",
        "Assign": f"requests/{approved}/assign",
        "Create": "create",
    }
    if client.failures(name):
        addresses["Job"] = f"requests/{name}/tasks/GEN/job?id=1"
        assert pages_missing_from(addresses.values()) == []
    return addresses


def _wait_until_counted(caller, path):
    deadline = time.monotonic() + _LONGEST_COUNT_S
    while _STILL_COUNTING in caller.call("GET", path):
        if time.monotonic() > deadline:
            raise SystemExit(f"{path} is still being counted")
        time.sleep(1)


def measure_folder(folder):
    """Return the milliseconds of each page on a filled store: its first load, and the median and most after."""
    environment = {"REQMGR_LEASE_S": str(overview.LEASE_S)}
    with Server(folder, "--dev-user", "ops", env=environment, configs=None) as server:
        overview.wait_until_idle(server)
        caller = Caller(server.url)
        paths = {page: f"/reqmgr2/{address}" for page, address in _addresses(server, caller).items()}
        for page, path in paths.items():
            caller.call("GET", path, label=page)
            _wait_until_counted(caller, path)
        # The rounds take turns over the pages, and last long enough for surveys to be made again meanwhile.
        for _ in range(_ROUNDS):
            for page, path in paths.items():
                caller.call("GET", path, label=page)
            time.sleep(1)
    figures = {}
    for page in paths:
        first_ms, *later_ms = (1000 * seconds for seconds in caller.seconds[page])
        figures[page] = {"first": first_ms, "median": statistics.median(later_ms), "most": max(later_ms)}
    return figures


def measure(folder, count=ACTIVE):
    """Return the figures of each page, for two ways in which the active requests can be spread."""
    stores = {"in campaigns of 100": overview.fill, "in one campaign": _fill_one_campaign}
    figures = {}
    for number, (store, fill) in enumerate(stores.items()):
        fill(folder / f"pages-{number}", count)
        figures[f"{count:,} active requests {store}"] = measure_folder(folder / f"pages-{number}")
    return figures


def report(figures):
    """Print what `measure` returned, and exit with an error if the median of any page is over the limit."""
    too_slow = []
    for store, pages in figures.items():
        rows = [[page, *each.values()] for page, each in pages.items()]
        print_table(f"Pages with {store}, ms", ("", "First load", "Median after", "Most after"), rows)
        too_slow += [page for page, each in pages.items() if each["median"] > LIMIT_MS]
    if too_slow:
        raise SystemExit(f"these pages take over {LIMIT_MS} ms: {', '.join(too_slow)}")
