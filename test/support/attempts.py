"""Invented attempt records. Unless told otherwise, job N of DataProcessing holds lumi N and runs for ten minutes."""

from reqmgr.model.attempt import Attempt, Entry
from reqmgr.schemas.structs import read_as

ALPHA, BETA = "T2_XX_Alpha", "T2_XX_Beta"


def succeeded(job, seconds=600, **changes):
    work = {"files": [f"/store/data/{job // 10}.root"], "lumis": {"1": [[job, job]]}, "events": 100}
    key = {"agent": "a1", "task": "DataProcessing", "job": str(job), "attempt": 1}
    run = {"site": ALPHA, "node": "wn1", "started": 1000, "ended": 1000 + seconds, "end": "exited", "exit_code": 0}
    sizes = {"memory_limit_mb": 2000, "peak_rss_mb": 1500}
    return key | run | sizes | {"staged_out": True, "final": True, "work": work} | changes


def failed(job, exit_code, **changes):
    return succeeded(job, **{"exit_code": exit_code, "staged_out": False} | changes)


def entry(record, has_output=True, received=0):
    return Entry(read_as(record, Attempt), received, has_output, 2000)


def acdc_document(request, lumis, task="DataProcessing", lfn="/store/data/a.root", **file_changes):
    file = {"lfn": lfn, "events": 5000, "size": 10, "first_event": 0, "last_event": 0, "merged": True, "id": None}
    file |= {"checksums": {}, "parents": [], "locations": [f"{ALPHA}_Disk"]}
    return {
        "collection_name": request,
        "collection_type": "ACDC.CollectionTypes.DataCollection",
        "fileset_name": f"/{request}/{task}",
        "acdc_version": 2,
        "timestamp": 1000.5,
        "files": {lfn: file | {"runs": [{"run_number": 1, "lumis": lumis}]} | file_changes},
    }


def upload_acdc(client, *documents):
    return client.send("POST", "/couchdb/acdcserver/_bulk_docs/", {"docs": documents}).json()


def summary_of(client, name, task="DataProcessing"):
    return next(summary for summary in client.failures(name) if summary["task"] == task)
