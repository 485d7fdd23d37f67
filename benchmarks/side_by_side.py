"""The same calls to reqmgr on each store and to ReqMgr2, taking turns, with one client."""

import json
from contextlib import ExitStack
from urllib.parse import urlsplit

from benchmarks import workload
from benchmarks.timing import DATA, Caller, print_table
from support.server import Server

LISTED = 1000
SAMPLES = 100
# Each call's least speed-up over ReqMgr2: on SQLite, and on CouchDB.
TARGETS = {
    "create a six-task chain": (20, 8),
    "assign it": (30, 12),
    "resubmit": (18, 8),
    "get by name": (3, 3),
    "list 1,000 with detail": (20, 20),
    "pull an unchanged spec, JSON": (3, 2),
    "pull an unchanged spec, pickle": (3, 2),
    "first pull after a change, JSON": (1, 1),
    "first pull after a change, pickle": (1, 1),
}
CREATE, ASSIGN, RESUBMIT, GET, LIST, JSON_SPEC, PICKLE, FIRST_JSON, FIRST_PICKLE = TARGETS


def measure(folder, couch, peer_url, peer_couch_url):
    """Median milliseconds, by server and call."""
    with ExitStack() as stack:
        stores = {"SQLite": (), "CouchDB": ("--couch-url", couch.new_url())}
        ours = {
            store: stack.enter_context(
                Server(folder / store, "--dev-user", "ops", *arguments, configs=workload.CONFIGS)
            )
            for store, arguments in stores.items()
        }
        callers = {label: Caller(server.url) for label, server in ours.items()}
        if peer_url:
            callers["ReqMgr2"] = Caller(peer_url)
        names = _write(callers, ours.values())
        _read(callers, names, peer_couch_url)
        return {label: caller.medians_ms() for label, caller in callers.items()}


def _write(callers, ours):
    names = {label: [] for label in callers}
    for _ in range(LISTED):
        body = workload.chain()
        for label, caller in callers.items():
            names[label].append(caller.create(body, CREATE))

    def each(write):
        for index in range(SAMPLES):
            for label, caller in callers.items():
                write(caller, names[label][index])

    def restart():
        """In real life a request is assigned or resubmitted long after its last write, and is in no cache."""
        for server in ours:
            server.stop()
            server.start()
        for caller in callers.values():
            caller.connection.close()

    each(lambda caller, name: caller.update(name, workload.APPROVAL))
    restart()
    each(lambda caller, name: caller.update(name, workload.assignment(), ASSIGN))
    restart()
    each(lambda caller, name: caller.create(workload.resubmission(name), RESUBMIT))
    return names


def _read(callers, names, peer_couch_url):
    # ReqMgr2 leaves specs to its CouchDB, and has only the pickle.
    peer_specs = peer_couch_url and Caller(peer_couch_url)
    for repeat in range(6):
        pickle_label = PICKLE if repeat else FIRST_PICKLE
        for index in range(SAMPLES):
            for label, caller in callers.items():
                name = names[label][index]
                caller.call("GET", f"{DATA}/request/{name}", label=repeat and GET)
                if label != "ReqMgr2":
                    caller.call("GET", f"{DATA}/spec/{name}", label=JSON_SPEC if repeat else FIRST_JSON)
                    caller.call("GET", f"/couchdb/reqmgr_workload_cache/{name}/spec", label=pickle_label)
                elif peer_specs:
                    path = f"{urlsplit(peer_couch_url).path.rstrip('/')}/reqmgr_workload_cache/{name}/spec"
                    peer_specs.call("GET", path, label=pickle_label)
    if peer_specs:
        for json_label, pickle_label in ((JSON_SPEC, PICKLE), (FIRST_JSON, FIRST_PICKLE)):
            seconds = peer_specs.seconds[pickle_label]
            callers["ReqMgr2"].seconds.update({json_label: seconds, pickle_label: seconds})
    for repeat in range(16):
        for label, caller in callers.items():
            # The 900 chains that were never approved, and the 100 resubmissions. ReqMgr2's views lag at first.
            listed = json.loads(caller.call("GET", f"{DATA}/request?status=new", label=repeat > 2 and LIST))
            if repeat > 2 and len(listed["result"][0]) != LISTED:
                raise RuntimeError(f"{label} listed {len(listed['result'][0])} requests; start it empty")


def report(medians):
    """Print the medians and the speed-ups, and then name each speed-up that is under its floor."""
    peer = medians.get("ReqMgr2", {})
    rows = []
    missed = []
    for call, floors in TARGETS.items():
        row = [call, peer.get(call, "-")]
        for store, floor in zip(("SQLite", "CouchDB"), floors, strict=True):
            speed_up = peer.get(call, 0) / medians[store][call]
            row += [medians[store][call], f"{speed_up:.1f}x" if speed_up else "-"]
            if 0 < speed_up < floor:
                missed.append(f"Under its floor of {floor}x on {store}: {call}.")
        rows.append(row)
    print_table("One client", ("Median ms", "ReqMgr2", "SQLite", "Speed-up", "CouchDB", "Speed-up"), rows)
    print("", *missed, sep="\n")
