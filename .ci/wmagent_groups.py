"""Our own groups of checks for the rig that wmagent_checks.py runs."""

import json
import runpy
import subprocess
from pathlib import Path

from grid import NOWHERE, component
from scenarios import group, holding
from services import LOGIN, call
from WMCore.ACDC.CouchService import CouchService

PROJECT = Path(__file__).parents[1]
REQMGR = PROJECT / ".venv/bin/reqmgr"


def server_of(bench):
    """Return the address of the server under test."""
    return bench.grid.reqmgr.removesuffix("/reqmgr2")


def feed_wmstats(grid):
    """Do what an agent's AnalyticsDataCollector and its replication of job summaries do."""
    couch = grid.couch.replace("//", f"//{LOGIN}@")
    ends = {"source": f"{couch}/wmagent_summary", "target": f"{couch}/wmstats"}
    call("POST", f"{grid.couch}/_replicate", {**ends, "selector": {"_id": {"$regex": "^(?!_design/)"}}}, LOGIN)
    # The collector reads this view as it stands, and asks the central database for its own earlier documents.
    call("GET", f"{grid.couch}/wmagent_jobdump%2Fjobs/_design/JobDump/_view/jobStatusByWorkflowAndSite", login=LOGIN)
    grid.config.AnalyticsDataCollector.RequestCouchApp = "ReqMgr"
    collector = component("AnalyticsDataCollector.AnalyticsPoller", grid.config)
    collector.setup(None)
    collector.centralWMStatsCouchDB.getAllAgentRequestRevByID = lambda _: {}
    collector.algorithm(None)


@group
def causes(bench):
    """Jobs are killed for memory, and one command recovers them with more. The server needs wmstats_url."""
    parent = bench.stage(bench.rereco(), holding("DataProcessing", 3, 9, 24))
    bench.run(parent)
    feed_wmstats(bench.grid)
    command = [REQMGR, "recover", parent, "--assign", "--json", "--url", server_of(bench)]
    (row,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["result"]
    child = bench.release(row["request"])
    bench.run(child)
    bench.same("request_memory of the killed jobs", bench.ads(parent, "DataProcessing", "RequestMemory"), ["9000"])
    bench.same("request_memory of their recovery", bench.ads(child, "DataProcessing", "RequestMemory"), ["11700"])
    bench.whole("the family", [parent, child], 1)
    (dataset,) = bench.api("GET", f"progress/{parent}")["result"][0]["datasets"]
    bench.same("progress", (dataset["expected"], dataset["done"]), (24, 24))


@group
def periodic(bench):
    """The script in etc/deploy runs each of ReqMgr2's periodic tasks. The stand-ins answer for the outside services."""
    script = runpy.run_path(str(PROJECT / "etc/deploy/reqmgr2_task.py"))

    def run(task, *options):
        script["main"]([task, server_of(bench), "--log-file", str(bench.grid.work / f"{task}.log"), *options])

    def auxiliary(kind):
        return bench.api("GET", kind)["result"][0]

    run("AuxCacheUpdateTasks", "--tagcollect-url", NOWHERE)
    bench.same("AuxCacheUpdateTasks", auxiliary("cmsswversions").get("el8_amd64_gcc11"), ["CMSSW_13_2_6"])

    reader = bench.api("POST", "request", bench.rereco(IncludeParents=True))["result"][0]["request"]
    bench.put(reader, RequestStatus="assignment-approved")
    run("BuildParentLock", "--dbs-url", NOWHERE)
    bench.same("BuildParentLock", auxiliary("parentlocks")["parentlocks"], ["/Parent/Era-v1/RAW"])
    bench.put(reader, RequestStatus="rejected")

    name = bench.stage(bench.chain("Step"), holding("Gen", 5))
    bench.grid.central(statuses=False)
    bench.settle()
    run("StatusChangeTasks", "--workqueue-url", f"{bench.grid.couch}/workqueue")
    bench.same("StatusChangeTasks finds nothing left to do", bench.status(name), "acquired")
    bench.run(name)
    bench.put(name, RequestStatus="closed-out")
    run("StepChainParentageFixTask", "--dbs-url", NOWHERE)
    bench.same("StepChainParentageFixTask", bench.get(name)["ParentageResolved"], True)

    def has_failed_work():
        return name in CouchService(url=bench.grid.api_couch, database="acdcserver").listCollectionNames()

    bench.put(name, RequestStatus="announced")
    had_failed_work = has_failed_work()
    run("CouchDBCleanup")
    bench.same("CouchDBCleanup", (had_failed_work, has_failed_work()), (True, False))
