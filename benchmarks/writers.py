"""Writes a second, from one client and from many at once."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import workload
from benchmarks.timing import Caller, print_stores
from support.server import Server

CLIENTS = 16
SECONDS = 5


def _creations_per_second(url, clients):
    deadline = time.monotonic() + SECONDS

    def create_until_the_deadline(_):
        caller = Caller(url)
        while time.monotonic() < deadline:
            caller.create(workload.chain(), "create")
        caller.connection.close()
        return len(caller.seconds["create"])

    started = time.monotonic()
    with ThreadPoolExecutor(clients) as threads:
        created = sum(threads.map(create_until_the_deadline, range(clients)))
    return created / (time.monotonic() - started)


def measure(folder, couch):
    """Return the figures by store."""
    figures = {}
    for store, arguments in {"SQLite": (), "CouchDB": ("--couch-url", couch.new_url())}.items():
        with Server(folder / f"writers-{store}", "--dev-user", "ops", *arguments, configs=workload.CONFIGS) as server:
            alone = _creations_per_second(server.url, 1)
            together = _creations_per_second(server.url, CLIENTS)
        figures[store] = {"one client": alone, f"{CLIENTS} clients": together, "ratio": together / alone}
    return figures


def report(figures):
    print_stores("Requests created a second", figures)
