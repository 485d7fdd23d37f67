"""The work ledger: one very large family, a list of many families, and how its cost grows with each dimension."""

import json
import random
import statistics
import time
import tracemalloc
from functools import partial
from itertools import count, islice

import orjson

from benchmarks import at_size, workload
from benchmarks.timing import DATA, Caller, peak_mb, print_table
from reqmgr.model.status import route
from reqmgr.recovery.ledger.progress import progress_of
from reqmgr.service.agents.attempts import report as report_attempts
from reqmgr.service.documents.config_cache import save_configs
from reqmgr.service.ledger.loading import read_family
from reqmgr.service.recovery.recovering import recover
from reqmgr.service.requests import use_cases
from support import examples, families
from support.attempts import entry, failed, succeeded
from support.in_process import EXACT, WRITE, running_service
from support.server import Server

ATTEMPTS = 1_000_000
ACTIVE_REQUESTS = 10_000
_BATCH = 2000
_FILES_IN_A_MERGE = 20
_ASSIGN = {"RequestStatus": "assigned"}


def _job_with_outputs(job, task, lumis, files, modules):
    work = {"files": files, "lumis": lumis, "events": 2000}
    outputs = [{"lfn": _lfn(module, job), "step": "cmsRun1", "module": module, "lumis": lumis} for module in modules]
    return succeeded(job, task=task, work=work, outputs=outputs)


def _lfn(module, job):
    return f"/store/unmerged/Run2030A/Muons/{module}/v1/{job:08}.root"


def _attempts_of_a_rereco():
    """Yield a ReReco's attempts, with 1,000 jobs in a run. One job in twenty fails, and one merge in a hundred."""
    chance = random.Random(1)
    unmerged = {}
    for job in count():
        run = str(380_000 + job // 1000)
        lumis = [job % 1000 * 4 + 1, job % 1000 * 4 + 4]
        files = [f"/store/data/Run2030A/Muons/RAW/v1/{job // 10:08}.root"]
        record = _job_with_outputs(job, families.TOP, {run: [lumis]}, files, ("AODout", "DQMout"))
        if chance.random() < 0.05:
            yield failed(job, 50660, work=record["work"])
        else:
            unmerged[job] = lumis
            yield record
        if (job + 1) % _FILES_IN_A_MERGE == 0:
            for task, module in ((families.AOD, "AODout"), (families.DQM, "DQMout")):
                files = [_lfn(module, each) for each in unmerged]
                merge = _job_with_outputs(job, task, {run: list(unmerged.values())}, files, ["Merged"])
                yield failed(job, 60307, task=task, work=merge["work"]) if chance.random() < 0.01 else merge
            unmerged = {}


def _seconds(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def _measure_large_family(folder):
    attempts = _attempts_of_a_rereco()
    with Server(folder, "--dev-user", "ops") as server:
        name = families.with_own_team(server.client)
        lease = families.claimed(server.client, name, lumis=4 * ATTEMPTS)
        for _ in range(ATTEMPTS // _BATCH):
            server.client.report_attempts(name, list(islice(attempts, _BATCH)), lease)
        server.stop()
        server.start()
        client = server.client
        figures = {"first after a restart": _seconds(client.progress, name)}
        figures["again"] = _seconds(client.progress, name)

        def after_one_more_attempt():
            client.report_attempts(name, [next(attempts)], lease)
            return _seconds(client.progress, name)

        figures["after one more attempt"] = statistics.median(after_one_more_attempt() for _ in range(5))
        missing = client.progress(name)["datasets"][0]["missing"]
        client.recover(name, status="assigned", force=True)
        if not missing or client.progress(name)["datasets"][0]["missing"]:
            raise RuntimeError("the resubmissions do not cover what was missing")
        figures["the same, with all failures resubmitted"] = after_one_more_attempt()
        client.set_status(name, "force-complete")
        client.renew(name, lease, status="completed")
        figures["after a force-complete that leaves files unmerged"] = _seconds(client.progress, name)
        return [[f"`progress` {case}, s", value] for case, value in figures.items()] + [["Peak MB", peak_mb(server)]]


def time_lists(url, *queries):
    """Return the median ms of the first page, of all pages, and of each further query."""
    caller = Caller(url)
    for _ in range(7):
        caller.call("GET", f"{DATA}/list?status=ACTIVE&limit=50", label="first 50")
        start = time.perf_counter()
        for offset in range(0, ACTIVE_REQUESTS, 1000):
            page = caller.call("GET", f"{DATA}/list?status=ACTIVE&limit=1000&offset={offset}")
        caller.seconds["all, in pages of 1,000"].append(time.perf_counter() - start)
        for query in queries:
            caller.call("GET", f"{DATA}/list?{query}", label=query)
    if json.loads(page)["total"] != ACTIVE_REQUESTS:
        raise RuntimeError("the list is not whole")
    return caller.medians_ms()


def _measure_list(folder):
    names = at_size.fill(folder, None, ACTIVE_REQUESTS, one_active_in=1)
    with running_service(folder) as service:
        for name in names:
            service.attempts.add(name, [entry(succeeded(1, task="GEN"))])
    with Server(folder, "--dev-user", "ops", configs=None) as server:
        first_s = _seconds(server.client.all_pages, status="ACTIVE")
        rows = [[f"`list`: {label}, ms", ms] for label, ms in time_lists(server.url, "state=running").items()]
    return [["`list` of all before any ledger has been read, s", first_s], *rows]


class _TimedLock:
    """Stands in for the write lock, and adds up how long it is held."""

    def __init__(self, lock):
        self._lock = lock
        self.held_s = 0

    def acquire(self, blocking=True):
        self.held_s -= time.thread_time()
        return self._lock.acquire(blocking)

    def release(self):
        self.held_s += time.thread_time()
        self._lock.release()

    __enter__ = acquire

    def __exit__(self, *_):
        self.release()


def _run(service, name, records):
    """Take an assigned or new request through its life, with these attempts."""
    for status in route(service.load(name).spec.status, "completed"):
        placement = examples.PLACEMENT if status == "assigned" else {}
        use_cases.update(service, WRITE, name, {"RequestStatus": status, **placement})
    report_attempts(service, name, orjson.dumps(records))
    return name


def _create(service, body):
    return use_cases.create(service, WRITE, body)["result"][0]["request"]


def _many_tasks(service, links, fails_everywhere=False):
    """Each link has ten outputs, and so 32 tasks. One lumi fails in the first, or another one in every task."""
    modules = {f"out{number}": f"TIER{chr(ord('A') + number)}" for number in range(10)}
    save_configs(service, WRITE, [examples.config(f"wide{links}{fails_everywhere}", **modules)])
    body = workload.chain(links)
    for number in range(1, links + 1):
        link = body[f"Task{number}"]
        link |= {
            "ConfigCacheID": f"wide{links}{fails_everywhere}",
            "ProcessingString": f"{body['ProcessingString']}_{number}",
        }
        if number > 1:
            link["InputFromOutputModule"] = "out0"
    body["Task1"] |= {"RequestNumEvents": 10_000_000, "EventsPerJob": 500}
    name = _create(service, body)
    tasks = service.load(name).spec.tasks.values()
    records = []
    lumis_after = {None: (1, 20_000)}
    for task in tasks:
        if task.type not in ("Cleanup", "LogCollect"):
            first, last = lumis_after[task.parent]
            if fails_everywhere or task.parent is None:
                records.append(failed(1, 60307, task=task.name, work={"lumis": {"1": [[first, first]]}}))
                first += 1
            lumis_after[task.name] = (first, last)
            records.append(succeeded(2, task=task.name, work={"lumis": {"1": [[first, last]]}}))
    return _run(service, name, records)


def _many_generations(service, generations):
    """Each generation merges ten more lumis, and fails on the rest in one job."""
    name = original = _create(service, examples.rereco())
    for generation in range(generations):
        first = 10 * generation + 1
        rest = failed(0, 60307, work={"files": ["/store/data/rest.root"], "lumis": {"1": [[first + 10, 10_000]]}})
        if generation:
            name = recover(service, EXACT, original, _ASSIGN | {"force": True})["result"][0]["request"]
        _run(service, name, [*families.merged(*range(first, first + 10)), rest])
    return original


def _many_files(service, files):
    """Every file has a lumi of its own, and all are in failed merges of 100 files."""
    records = [succeeded(0, work={"lumis": {"1": [[1, files]]}})]
    for first in range(1, files, 100):
        work = {"files": [_lfn("AOD", first + each) for each in range(100)], "lumis": {"1": [[first, first + 99]]}}
        records.append(failed(first, 60307, task=families.AOD, work=work))
    return _run(service, _create(service, examples.rereco()), records)


def _many_shared_lumis(service, files):
    """The input is split by files, and each file ends inside a lumi. One job in twenty fails."""
    records = []
    for job in range(files):
        work = {"files": [f"/store/data/{job}.root"], "lumis": {"1": [[4 * job + 1, 4 * job + 5]]}}
        records.append(succeeded(job, work=work) if job % 20 else failed(job, 50660, work=work))
    return _run(service, _create(service, examples.rereco(SplittingAlgo="FileBased")), records)


def _many_runs(service, runs):
    """In every run one job fails and one is merged."""
    records = []
    for run in range(1, runs + 1):
        files = [f"/store/data/{run}.root"]
        records.append(failed(2 * run, 60307, work={"files": files, "lumis": {str(run): [[1, 5]]}}))
        for task in (families.TOP, families.AOD, families.DQM):
            records.append(succeeded(2 * run + 1, task=task, work={"files": files, "lumis": {str(run): [[6, 9]]}}))
    return _run(service, _create(service, examples.rereco()), records)


SERIES = {
    "links of 32 tasks": (_many_tasks, 5, 50),
    "generations": (_many_generations, 3, 30),
    "files": (_many_files, 10_000, 100_000),
    "files that share lumis": (_many_shared_lumis, 2000, 20_000),
    "runs": (_many_runs, 500, 5000),
    # Two of each link's resubmissions run all the later links, so ten times the links give 90 times the tasks to write.
    "links, with 11 resubmissions each": (partial(_many_tasks, fails_everywhere=True), 3, 30),
}


def _cost(service, lock, name):
    """Return the ms and MB of reading a family's ledger, and the ms of recovering it, in all and under the lock."""

    def read_ledger():
        start = time.thread_time()
        with read_family(service, name) as family:
            progress_of(family.ledger)
        return 1000 * (time.thread_time() - start)

    lock.held_s = 0
    read_ms = min(read_ledger() for _ in range(3))
    tracemalloc.start()
    read_ledger()
    read_mb = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    if lock.held_s:
        raise RuntimeError("a read has taken the write lock")
    start = time.thread_time()
    if not recover(service, EXACT, name, _ASSIGN | {"force": True})["result"]:
        raise RuntimeError("nothing was recovered")
    return read_ms, read_mb, 1000 * (time.thread_time() - start), 1000 * lock.held_s


def measure_growth(folder):
    rows = []
    with running_service(folder) as service:
        lock = _TimedLock(service.write_lock)
        service.write_lock = lock
        service.committer = type(service.committer)(service.store, lock)
        for label, (make, few, many) in SERIES.items():
            costs = zip(*(_cost(service, lock, make(service, size)) for size in (few, many)), strict=True)
            cells = [f"{small:,.1f} to {large:,.1f} ({large / small:.1f}x)" for small, large in costs]
            rows.append([f"{few:,} to {many:,} {label}", *cells])
    return rows


def measure(folder):
    """Return the rows of the table of sizes, and those of the table of growth."""
    sizes = [*_measure_large_family(folder / "ledger-family"), *_measure_list(folder / "ledger-list")]
    return sizes, measure_growth(folder / "ledger-growth")


def report(figures):
    sizes, growth = figures
    print_table(
        f"One family with {ATTEMPTS:,} attempts, and {ACTIVE_REQUESTS:,} active requests", ("", "SQLite"), sizes
    )
    headings = ("Family", "Ledger, ms", "Ledger, MB", "Recover, ms", "Under the write lock, ms")
    print_table("Ten times the family", headings, growth)
