"""The largest families that many calls can build, and every call that reads them. `limits` measures these groups."""

import json
import uuid
from functools import partial
from itertools import islice

from benchmarks import workload
from benchmarks.everything.routes import ACDC
from benchmarks.everything.scene import MERGE, TOP, Scene, Size
from benchmarks.timing import DATA
from support import examples
from support.attempts import acdc_document, failed, succeeded

_VIEW = f"{ACDC}/_design/ACDC/_view"


def _lfn(number):
    """Return a name as long as real ones, and as hard to compress."""
    name = uuid.uuid5(uuid.NAMESPACE_OID, str(number))
    return f"/store/data/Run2030A/Muons/RAW/v1/000/380/{number // 1000:03}/00000/{name}.root"


def _place(number, width=4):
    """Return the run and the first lumi of a job. There are 1,000 jobs in a run."""
    return 380_000 + number // 1000, number % 1000 * width + 1


def _work(number, lumis=4):
    run, first = _place(number)
    return {"files": [_lfn(number)], "lumis": {str(run): [[first, first + lumis - 1]]}, "events": 100}


def _scattered(job, ranges=1000, offset=0):
    return {"lumis": {str(380_000 + job): [[4 * number + offset + 1] * 2 for number in range(ranges)]}}


def _in_batches(items, size):
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


def _report(scene, name, records, at_once=10_000):
    for batch in _in_batches(records, at_once):
        scene.call("POST", f"attempts/{name}", batch)


def _upload(scene, documents, at_once=10_000):
    for batch in _in_batches(documents, at_once):
        scene.call("POST", f"{ACDC}/_bulk_docs", {"docs": batch})


def _running(scene, links=1, **first_link):
    """Return the name and the lease of a running request that reads a whole dataset."""
    body = Scene(scene.caller, Size(requests=0, links=links, generations=0, jobs=10), scene.folder).body()
    del body["Task1"]["LumiList"]
    body["Task1"] |= first_link
    name = scene.submit(body)
    return name, scene.claim(name)


def _life(scene, label, name, lease):
    """Yield every call that reads a family, from its end to its close-out. The controller reads it meanwhile."""
    yield f"complete {label}", "PUT", f"{DATA}/lease/{name}", {"lease": lease, "status": "completed"}
    for read in ("progress", "failures"):
        yield f"its {read}", "GET", f"{DATA}/{read}/{name}", None
    for read in ("list", "report", "attention"):
        yield f"{read} with it", "GET", f"{DATA}/{read}", None
    yield "its page of failures", "GET", f"/reqmgr2/requests/{name}/failures", None
    yield "its ACDC collection", "GET", f"{_VIEW}/byCollectionName?key=%22{name}%22&include_docs=true", None
    recovery = {"force": True, "RequestStatus": "assigned", "Team": scene.assignment()["Team"]}
    yield "rehearse its recovery", "POST", f"{DATA}/recover/{name}?dry_run=true", recovery
    reply = yield "recover it", "POST", f"{DATA}/recover/{name}", recovery
    if json.loads(reply).get("result"):
        reply = yield "claim the recovery", "POST", f"{DATA}/claim", {"team": recovery["Team"], "agent": "a1"}
        resubmission = json.loads(reply)["result"][0]["request"]
        yield "its work", "GET", f"{DATA}/work/{resubmission}", None
        document = scene.call("GET", f"request/{resubmission}")["result"][0][resubmission]
        keys = {"keys": [[document.get("CollectionName", name), document["InitialTaskPath"]]]}
        yield "its work, for a work queue", "POST", f"{_VIEW}/coll_fileset_docs?include_docs=true", keys
        yield "the progress with it", "GET", f"{DATA}/progress/{name}", None
    close_out = {"RequestStatus": "closed-out", "AcceptIncomplete": "it is a benchmark"}
    yield "close it out", "PUT", f"{DATA}/request/{name}", close_out


def _failed_jobs(scene, jobs):
    name, lease = _running(scene)
    _report(scene, name, (failed(job, 8001, task=TOP, work=_work(job)) for job in range(jobs)))
    yield from _life(scene, f"{jobs:,} failed jobs", name, lease)


def _failed_files(scene, files):
    name, lease = _running(scene)
    works = (_work(job) | {"files": [_lfn(100 * job + each) for each in range(100)]} for job in range(files // 100))
    _report(scene, name, (failed(job, 8001, task=MERGE, work=work) for job, work in enumerate(works)), at_once=1000)
    yield from _life(scene, f"failed merges of {files:,} files", name, lease)


def _failed_ranges(scene, ranges):
    name, lease = _running(scene)
    _report(scene, name, (failed(job, 8001, task=TOP, work=_scattered(job)) for job in range(ranges // 1000)), 250)
    yield from _life(scene, f"failures with {ranges:,} lumi ranges", name, lease)


def _scattered_successes(scene, ranges, links):
    """Each task has the gaps of the one above it, and one more."""
    name, lease = _running(scene, links)
    tasks = scene.call("GET", f"spec/{name}")["result"][0]["tasks"]
    for position, task in enumerate(task for task in tasks if task["type"] in ("Processing", "Merge")):
        jobs = range(ranges // 1000)
        works = (_scattered(job, 1000 if job else 1000 - position) for job in jobs)
        _report(scene, name, (succeeded(job, task=task["name"], work=work) for job, work in enumerate(works)), 250)
    yield from _life(scene, f"{links} links that succeeded in {ranges:,} lumi ranges", name, lease)


def _shared_lumis(scene, files):
    """Each file ends inside a lumi, and one job in twenty fails."""
    name, lease = _running(scene, SplittingAlgo="FileBased")
    ends = (succeeded if job % 20 else partial(failed, exit_code=8001) for job in range(files))
    _report(scene, name, (end(job, task=TOP, work=_work(job, lumis=5)) for job, end in enumerate(ends)))
    yield from _life(scene, f"{files:,} files that share lumis", name, lease)


def _documents(scene, files, in_each):
    name, lease = _running(scene)

    def document(job):
        entries = {}
        for number in range(job * in_each, (job + 1) * in_each):
            run, first = _place(number, width=12)
            runs = [{"run_number": run, "lumis": list(range(first, first + 12))}]
            entries |= acdc_document(name, [], lfn=_lfn(number), runs=runs)["files"]
        return acdc_document(name, [], task=TOP) | {"files": entries}

    _upload(scene, map(document, range(files // in_each)), at_once=20_000 // in_each)
    yield "all ACDC documents", "GET", f"{_VIEW}/byTimestamp", None
    yield from _life(scene, f"{files // in_each:,} ACDC documents of {files:,} files", name, lease)


def _nodes(scene, nodes):
    name, lease = _running(scene)
    _report(scene, name, (succeeded(job, task=TOP, node=f"glidein-{job}.example.org") for job in range(nodes)))
    yield "one job of them", "GET", f"{DATA}/job/{name}/{TOP}/1", None
    campaign = scene.call("GET", f"request/{name}")["result"][0][name]["Campaign"]
    yield "their campaign's page", "GET", f"/reqmgr2/campaigns/{campaign}", None
    yield from _life(scene, f"jobs on {nodes:,} nodes", name, lease)


def _resubmissions(scene, links):
    """Each link has ten outputs, and every task loses a lumi."""
    modules = {f"out{number}": f"TIER{chr(ord('A') + number)}" for number in range(10)}
    scene.call("POST", "/couchdb/reqmgr_config_cache/_bulk_docs", {"docs": [examples.config("wide", **modules)]})
    body = workload.chain(links)
    for number in range(1, links + 1):
        body[f"Task{number}"] |= {"ConfigCacheID": "wide", "ProcessingString": f"Wide{number}"}
        if number > 1:
            body[f"Task{number}"]["InputFromOutputModule"] = "out0"
    name = scene.submit(body)
    lease = scene.claim(name)
    tasks = scene.call("GET", f"spec/{name}")["result"][0]["tasks"]
    failing = [task["name"] for task in tasks if task["type"] in ("Production", "Processing", "Merge")]
    works = ({"lumis": {"1": [[number + 1] * 2]}} for number in range(len(failing)))
    _report(scene, name, [failed(1, 8001, task=task, work=work) for task, work in zip(failing, works, strict=True)])
    yield from _life(scene, f"{links} links that failed in all {len(failing)} tasks", name, lease)


# The first of each kind is just inside the limit on a family, and the second is past it.
GROUPS = {
    "failed_jobs": partial(_failed_jobs, jobs=300_000),
    "too_many_failed_jobs": partial(_failed_jobs, jobs=800_000),
    "failed_files": partial(_failed_files, files=600_000),
    "too_many_failed_files": partial(_failed_files, files=2_000_000),
    "failed_ranges": partial(_failed_ranges, ranges=500_000),
    "too_many_failed_ranges": partial(_failed_ranges, ranges=2_000_000),
    "scattered_successes": partial(_scattered_successes, ranges=800_000, links=1),
    "too_scattered_successes": partial(_scattered_successes, ranges=2_000_000, links=1),
    "scattered_chain": partial(_scattered_successes, ranges=30_000, links=50),
    "shared_lumis": partial(_shared_lumis, files=300_000),
    "too_many_shared_lumis": partial(_shared_lumis, files=700_000),
    "documents": partial(_documents, files=250_000, in_each=1),
    "too_many_documented_files": partial(_documents, files=1_000_000, in_each=100),
    "nodes": partial(_nodes, nodes=450_000),
    "too_many_nodes": partial(_nodes, nodes=700_000),
    "resubmissions": partial(_resubmissions, links=30),
    "too_many_resubmissions": partial(_resubmissions, links=50),
}
