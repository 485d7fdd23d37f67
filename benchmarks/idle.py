"""The processor time that a server uses while nothing changes, with many requests in a work queue."""

import time

import psutil
import requests

from benchmarks import workload
from benchmarks.timing import print_table
from reqmgr.service.core.writes import Outcome, Plan, transact
from reqmgr.service.documents.config_cache import save_configs
from support.couch import eventually
from support.in_process import WRITE, advanced, created, running_service
from support.server import Server
from support.work_queue import ELEMENT, GlobalQueue

REQUESTS = 10_000
_BATCH = 500
_IDLE_S = 30


def _fill(folder, queue, count):
    with running_service(folder) as service:
        save_configs(service, WRITE, workload.CONFIGS)
        for _ in range(count // _BATCH):
            plans = [
                Plan(advanced(service, created(service, workload.chain(1)), "acquired").after) for _ in range(_BATCH)
            ]
            transact(service, WRITE, lambda plans=plans: Outcome([], plans))
            elements = [{ELEMENT: {"RequestName": plan.name, "Status": "Available", "Jobs": 1}} for plan in plans]
            requests.post(f"{queue.url}/_bulk_docs", json={"docs": elements}, timeout=60).raise_for_status()


def _has_caught_up(server):
    time.sleep(1)
    metrics = requests.get(f"{server.url}/metrics", timeout=60).text
    waiting = [line for line in metrics.splitlines() if line.startswith("reqmgr_controller_waiting_requests")]
    return 'reqmgr_controller_up{duty="workqueue"} 1' in metrics and all(line.endswith(" 0.0") for line in waiting)


def measure(folder, couch, count=REQUESTS):
    """Return the processor seconds of the start, and then the share of a core that the idle server takes."""
    queue = GlobalQueue(couch.new_url())
    _fill(folder / "idle", queue, count)
    settings = {"REQMGR_WORKQUEUE_URL": queue.url}
    with Server(folder / "idle", "--dev-user", "ops", env=settings, configs=None) as server:
        process = psutil.Process(server.process.pid)
        eventually(lambda: _has_caught_up(server), 600)
        start_s = sum(process.cpu_times()[:2])
        time.sleep(_IDLE_S)
        return start_s, (sum(process.cpu_times()[:2]) - start_s) / _IDLE_S


def report(figures):
    """Print what `measure` returned."""
    start_s, share = figures
    header = ("Requests in the queue", "CPU to start and compare them all", "CPU while idle")
    print_table("The controller", header, [(f"{REQUESTS:,}", f"{start_s:.0f} s", f"{share:.2%} of a core")])
