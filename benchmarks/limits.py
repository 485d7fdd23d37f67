"""The largest calls that the limits allow: the server's peak memory, and how long a lease renewal waits beside each."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import large_families, workload
from benchmarks.everything.routes import ACDC, CONFIGS, REQUESTS
from benchmarks.everything.scene import TOP, Scene, Size
from benchmarks.timing import DATA, Caller, cpu_s, peak_mb, print_table, reset_peak
from support.attempts import acdc_document, failed, succeeded
from support.server import Server

_BODY_BYTES = 31 * 2**20
_SMALL = Size(requests=0, links=1, generations=0, jobs=10, comment_bytes=0)
_READS = ("request", "spec", "explain", "history", "splitting", "workload_config", "failures", "progress")

# Each group is a generator of calls. A call is a label, a method, a path and a body, and the reply is sent back.


def _filled(make):
    """Return as many items as a body has room for."""
    count = _BODY_BYTES // (len(json.dumps(make(100_000))) + 2)
    return [make(number) for number in range(1, count + 1)]


def _configurations(scene):
    text = "".join(f"process.module{number}.cut = cms.double({number % 977})\n" for number in range(700_000))
    revision = scene.call("PUT", f"{CONFIGS}/large", {})["rev"]
    yield "attach 31 MB", "PUT", f"{CONFIGS}/large/file?rev={revision}", random.Random(1).randbytes(_BODY_BYTES)
    yield "read that file", "GET", f"{CONFIGS}/large/file", None
    yield "save a configuration of 31 MB", "POST", CONFIGS, {"text": text[: _BODY_BYTES - 2**20]}
    yield "save 10,000 configurations", "POST", f"{CONFIGS}/_bulk_docs", {"docs": [{"text": text[:3000]}] * 10_000}
    yield "list them with documents", "GET", f"{CONFIGS}/_all_docs?include_docs=true", None
    yield "31 MB of empty documents", "POST", f"{CONFIGS}/_bulk_docs", b'{"docs":[' + b"{}," * 10_000_000 + b"{}]}"


def _acdc(scene):
    name = scene.assigned()
    documents = _filled(lambda job: acdc_document(name, [job], task=TOP, lfn=f"/store/data/{job}.root"))
    yield "upload 31 MB of ACDC documents", "POST", f"{ACDC}/_bulk_docs", {"docs": documents}
    view = f"{ACDC}/_design/ACDC/_view"
    yield "list them with documents", "GET", f"{view}/byCollectionName?key=%22{name}%22&include_docs=true", None
    yield "list them with no key", "GET", f"{view}/byTimestamp", None
    yield "sum them up", "GET", f"{DATA}/failures/{name}", None
    contents = {
        "a job of 2,000,000 lumis": {"runs": [{"run_number": 1, "lumis": list(range(1, 2_000_000))}]},
        "a job of 150,000 scattered lumis": {"runs": [{"run_number": 1, "lumis": list(range(1, 300_000, 2))}]},
        "a job of 1,000,000 scattered lumis": {"runs": [{"run_number": 1, "lumis": list(range(1, 2_000_000, 2))}]},
        "a job of 150,000 runs": {"runs": [{"run_number": run, "lumis": [1]} for run in range(150_000)]},
    }
    for label, content in contents.items():
        name = scene.assigned()
        lease = scene.claim(name)
        one_job = acdc_document(name, [], task=TOP, **content)
        yield f"upload {label}", "POST", f"{ACDC}/_bulk_docs", {"docs": [one_job]}
        yield from _recovery_of(name, lease)


def _recovery_of(name, lease):
    yield "complete that request", "PUT", f"{DATA}/lease/{name}", {"lease": lease, "status": "completed"}
    yield "sum up its failures", "GET", f"{DATA}/failures/{name}", None
    yield "recover them", "POST", f"{DATA}/recover/{name}", {"force": True, "RequestStatus": "assigned"}


def _shortest(job, **members):
    return {"agent": "a1", "task": TOP, "job": str(job), "attempt": 1, "end": "lost", "final": True} | members


def _small_attempts(scene):
    lumis = ({"lumis": {"1": [[number, number]]}} for number in range(20_000))
    batches = {
        "20,000 attempts of one job": [_shortest(1, attempt=number) for number in range(20_000)],
        "20,000 jobs of one name": [_shortest(1, agent=f"a{number}", work=work) for number, work in enumerate(lumis)],
        "200,000 attempts of one job": [_shortest(1, attempt=number) for number in range(200_000)],
        "200,000 of the shortest attempts": [_shortest(job) for job in range(200_000)],
        "31 MB of them": _filled(_shortest),
    }
    yield from _reports(scene, batches)


def _attempts(scene):
    def many_ranges(job):
        return failed(job, 8001, task=TOP, work={"lumis": {str(job): [[2 * n, 2 * n] for n in range(1, 9000)]}})

    batches = {
        "31 MB of attempts": _filled(lambda job: failed(job, 50660, task=TOP)),
        "31 MB of long attempts": _filled(lambda job: succeeded(job, task=TOP, outputs=[{"note": "x" * 10**6}])),
        "300,000 lumi ranges": [many_ranges(job) for job in range(1, 34)],
        "a million lumi ranges": [many_ranges(job) for job in range(1, 111)],
        "500,000 files": [_shortest(job, work={"files": [f"/{job}/{n}" for n in range(100_000)]}) for job in range(5)],
    }
    yield from _reports(scene, batches)


def _reports(scene, batches):
    for label, records in batches.items():
        name = scene.assigned()
        lease = scene.claim(name)
        yield f"report {label}", "POST", f"{DATA}/attempts/{name}", records
        yield "list its jobs", "GET", f"{DATA}/jobs/{name}", None
        yield from _recovery_of(name, lease)


def _reads_of(name):
    for read in _READS:
        yield f"its {read}", "GET", f"{DATA}/{read}/{name}", None
    yield "its pickle", "GET", f"{REQUESTS}/{name}/spec", None
    yield "its page", "GET", f"/reqmgr2/requests/{name}", None
    yield "its form", "GET", f"/reqmgr2/requests/{name}/clone", None


def _large_mask():
    return {str(380_000 + run): [[3 * n + 1, 3 * n + 2] for n in range(250)] for run in range(1000)}


def _lumi_mask(scene):
    body = Scene(scene.caller, Size(requests=0, links=50, generations=0, jobs=10), scene.folder).body()
    body["Task1"]["LumiList"] = _large_mask()
    reply = yield "create 50 links with 250,000 lumi ranges", "POST", f"{DATA}/request", body
    yield from _reads_of(json.loads(reply)["result"][0]["request"])


def _generations(scene):
    body = scene.body()
    body["Task1"]["LumiList"] = _large_mask()
    original = scene.submit(body)
    name = original
    for _ in range(10):
        scene.run(name, [10])
        name = scene.submit(scene.resubmission(name))
    yield "sum up 10 generations with 250,000 lumi ranges", "GET", f"{DATA}/failures/{name}", None
    yield "the last one's page", "GET", f"/reqmgr2/requests/{name}", None
    yield "its work", "GET", f"{DATA}/work/{name}", None
    yield "cancel them all", "POST", f"{DATA}/cancel/{original}", None


def _many_resubmissions(scene):
    wide = Scene(scene.caller, Size(requests=0, links=50, generations=0, jobs=10), scene.folder)
    for label, mask in (("a small lumi mask", {"380000": [[1, 1000]]}), ("250,000 lumi ranges", _large_mask())):
        body = wide.body()
        body["Task1"]["LumiList"] = mask
        name = wide.submit(body)
        lease = wide.claim(name)
        tasks = wide.call("GET", f"spec/{name}")["result"][0]["tasks"]
        failing = [task["name"] for task in tasks if task["type"] in ("Processing", "Merge")]
        works = ({"lumis": {"380000": [[3 * number + 1] * 2]}} for number in range(len(failing)))
        records = [failed(1, 8001, task=task, work=work) for task, work in zip(failing, works, strict=True)]
        yield f"report failures of 100 tasks with {label}", "POST", f"{DATA}/attempts/{name}", records
        yield from _recovery_of(name, lease)
        yield "its page", "GET", f"/reqmgr2/requests/{name}", None
        yield "cancel the family", "POST", f"{DATA}/cancel/{name}", None


def _comments(scene):
    name = scene.caller.create(workload.chain())
    for edit in range(30):
        scene.caller.call("PUT", f"{DATA}/request/{name}", {"Comments": f"{edit:04}" * 10**6}, statuses=None)
    yield "approve after 30 Comments of 4 MB", "PUT", f"{DATA}/request/{name}", workload.APPROVAL
    yield from _reads_of(name)
    names = [scene.caller.create(workload.chain(1, Comments="x" * 3 * 10**6, Campaign="Long")) for _ in range(60)]
    yield "list 60 requests of 3 MB", "GET", f"{DATA}/request?campaign=Long", None
    yield "list them in a view", "GET", f"{REQUESTS}/_all_docs?include_docs=true", None
    yield "change them in bulk", "POST", f"{DATA}/bulk", {"names": names, "set": {"RequestPriority": 5}}
    yield "change them in one transaction", "POST", f"{DATA}/request/multi_update", {"ids": names, "RequestPriority": 6}


def _many_values(scene):
    name = scene.caller.create(workload.chain())
    for edit in range(3):
        yield "Comments of 600,000 lists", "PUT", f"{DATA}/request/{name}", {"Comments": [edit, *[[]] * 600_000]}
    yield from _reads_of(name)
    for number in range(8):
        scene.call("PUT", f"transferinfo/large{number}", {"rows": [{}] * 1_000_000})
    yield "list 8 documents of a million objects", "GET", f"{DATA}/transferinfo/ALL_DOCS", None
    history = {"RequestStatus": "new", "RequestTransition": [{"Status": "new", "UpdateTime": 1_900_000_000}]}
    document = workload.chain(RequestName="imported", Comments="x" * _BODY_BYTES, **history)
    yield "import a request of 31 MB", "POST", f"{DATA}/import", {"requests": [{"document": document}]}


def _repeated_values(scene):
    wide = Scene(scene.caller, Size(requests=0, links=50, generations=0, jobs=10), scene.folder)
    assignments = {
        "an Override of 4 MB": {"Override": {"note": "x" * 4 * 10**6}},
        "18,000 sites": {"NonCustodialSites": [f"T2_XX_{number}" for number in range(18_000)]},
    }
    for label, values in assignments.items():
        submission = {"createRequest": wide.body(), "assignRequest": wide.assignment() | values}
        reply = yield f"submit 250 tasks with {label}", "POST", f"{DATA}/submit", submission
    yield from _reads_of(json.loads(reply)["result"][0]["request"])


def _many_requests(scene):
    names = [scene.caller.create(workload.chain()) for _ in range(1000)]
    yield "change 1,000 in one transaction", "POST", f"{DATA}/request/multi_update", {"ids": names, "Memory": 3000}
    history = {"RequestStatus": "new", "RequestTransition": [{"Status": "new", "UpdateTime": 1_900_000_000}]}
    entries = [{"document": workload.chain(RequestName=f"imported{number}", **history)} for number in range(1000)]
    yield "rehearse an import of 1,000", "POST", f"{DATA}/import?dry_run=true", {"requests": entries}


def _many_tasks(scene):
    modules = {f"out{number}": {"dataset": {"dataTier": "AOD", "filterName": f"F{number}"}} for number in range(32)}
    process = {"outputModules_": list(modules), **modules}
    scene.call("PUT", f"{CONFIGS}/wide", {"pset_tweak_details": {"process": process}})
    body = workload.chain(50)
    for number in range(1, 51):
        body[f"Task{number}"] |= {"ConfigCacheID": "wide", "ProcessingString": f"Wide{number}"}
        if number > 1:
            body[f"Task{number}"]["InputFromOutputModule"] = "out0"
    submission = {"createRequest": body, "assignRequest": scene.assignment()}
    reply = yield "submit 4,900 tasks", "POST", f"{DATA}/submit", submission
    yield from _reads_of(json.loads(reply)["result"][0]["request"])
    names = [scene.caller.create(body) for _ in range(40)]
    yield "change 40 such requests in bulk", "POST", f"{DATA}/bulk", {"names": names, "set": {"Memory": 5000}}
    for count in (10, 40):
        change = {"ids": names[:count], "Memory": 6000}
        yield f"change {count} in one transaction", "POST", f"{DATA}/request/multi_update", change
    history = {"RequestStatus": "new", "RequestTransition": [{"Status": "new", "UpdateTime": 1_900_000_000}]}
    entries = [{"document": body | history | {"RequestName": f"imported{number}"}} for number in range(60)]
    yield "rehearse an import of 60", "POST", f"{DATA}/import?dry_run=true", {"requests": entries}


GROUPS = {
    "configurations": _configurations,
    "acdc": _acdc,
    "attempts": _attempts,
    "small_attempts": _small_attempts,
    "lumi_mask": _lumi_mask,
    "generations": _generations,
    "many_resubmissions": _many_resubmissions,
    "comments": _comments,
    "many_values": _many_values,
    "repeated_values": _repeated_values,
    "many_requests": _many_requests,
    "many_tasks": _many_tasks,
    **large_families.GROUPS,
}


def _measure_call(server, scene, method, path, body):
    """Return the reply, and the cells of the call's row."""
    caller = Caller(server.url)
    sent = body if body is None or isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()
    reset_peak(server)
    before = cpu_s(server.process)
    waits = []
    busy = []  # The server's processor time during each wait. Unlike the wait, it is the same on a busy machine.
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(caller.call, method, path, sent, statuses=None)
        is_over = False
        while not is_over:
            is_over = reply.done()  # One more renewal follows, since a write may leave work behind.
            start = time.perf_counter()
            cpu_at_start = cpu_s(server.process)
            scene.call("PUT", f"lease/{scene.running}", {"lease": scene.lease})
            waits.append(time.perf_counter() - start)
            busy.append(cpu_s(server.process) - cpu_at_start)
            time.sleep(0.05)
    megabytes = len(reply.result()) / 2**20
    used_s = cpu_s(server.process) - before
    return reply.result(), [caller.status, round(megabytes), used_s, peak_mb(server), max(waits), max(busy)]


def _measure_group(folder, arguments, group):
    with Server(folder, "--dev-user", "ops", *arguments, configs=workload.CONFIGS) as server:
        scene = Scene(Caller(server.url), _SMALL, server.data_dir)
        calls = group(scene)
        reply = None
        while True:
            try:
                label, method, path, body = calls.send(reply)
            except StopIteration:
                return
            reply, cells = _measure_call(server, scene, method, path, body)
            yield [label, *cells]


def measure(folder, couch, groups=()):
    """Yield a row for each call, as it is measured. Without `couch` the store is SQLite."""
    for name in groups or GROUPS:
        arguments = ("--couch-url", couch.new_url()) if couch else ()
        yield from _measure_group(folder / f"limits-{name}-{bool(couch)}", arguments, GROUPS[name])


def report(rows, store):
    """Print what `measure` yields."""
    headings = ("Call", "Status", "Reply, MB", "CPU s", "Peak MB", "Longest renewal, s", "CPU s during it")
    print_table(f"At the limits, on {store}", headings, rows)
