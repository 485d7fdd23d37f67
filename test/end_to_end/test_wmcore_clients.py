"""WMCore's own clients, unmodified, at their normal work. The functions with imports inside run where WMCore is."""

import uuid

from support.examples import BY_TYPE, GPU, HARVESTED, PLACEMENT, config, rereco, task_chain
from support.peer import in_wmcore
from support.steps import advance, assigned, tasks


def use_reqmgr(url, body, placement):
    from WMCore.Services.ReqMgr.ReqMgr import ReqMgr

    client = ReqMgr(f"{url}/reqmgr2")
    name = client.insertRequests(body)[0]["request"]
    client.updateRequestStatus(name, "assignment-approved")
    replies = [client.updateRequestProperty(name, {"RequestStatus": "assigned", "Memory": 6000, **placement})]
    replies.append(client.updateRequestProperty(name, {"RequestPriority": 900000.0}))
    for _ in range(2):
        client.updateRequestStats(name, {"total_jobs": 5, "input_events": 70, "input_lumis": 3, "input_num_files": 1})
    clone = client.cloneRequest(name)[0]["request"]
    client.updateRequestStatus(name, "aborted")
    try:
        client.updateRequestStatus(name, "completed")
    except Exception as error:
        refused = error.status
    return {
        "names": [name, clone],
        "replies": replies,
        "refused": refused,
        "documents": client.getRequestByNames([name, clone])[0],
        "ended": client.getAbortedAndForceCompleteRequestsFromMemoryCache().getData(),
        "by_status": list(client.getRequestByStatus(["new"])[0]),
        "masked": client.getGenericRequestInfo({"name": name, "mask": ["Team"]}),
        "tasks": client.getRequestTasks(name),
        "text": client.getConfig(name)[0],
    }


def test_reqmgr(either_server):
    seen = in_wmcore(use_reqmgr, either_server.url, rereco(), PLACEMENT)
    name, clone = seen["names"]
    document = seen["documents"][name]
    assert (seen["replies"], seen["refused"]) == ([[{name: "OK"}]] * 2, 400)
    assert [document[field] for field in ("RequestPriority", "TotalEstimatedJobs", "Memory")] == [900000, 10, 6000]
    assert seen["documents"][clone]["ProcessingVersion"] == 2
    assert name in seen["ended"] and clone in seen["by_status"]
    assert seen["masked"] == [{name: {"Team": "blue"}}]
    assert seen["tasks"][0]["taskName"] == f"/{name}/DataProcessing"
    assert "performance.memoryRequirement = 6000\n" in seen["text"]


def use_reqmgr_aux(url, name):
    from pathlib import Path

    from WMCore.Services.ReqMgr.ReqMgr import ReqMgr
    from WMCore.Services.ReqMgrAux.ReqMgrAux import ReqMgrAux

    client = ReqMgrAux(f"{url}/reqmgr2")
    lists = ("tiers_to_DDM", "tiers_no_DDM", "tiers_with_no_custodial")
    done = [
        client.postWMAgentConfig(name, {"UserDrainMode": False, "MaxRetries": 3})[0]["ok"],
        client.updateWMAgentConfig(name, {"UserDrainMode": True}, inPlace=True),
        client.postCampaignConfig(name, {"CampaignName": name, "MaxCopies": 1})[0]["ok"],
        client.updateCampaignConfig(name, {"MaxCopies": 2}, inPlace=True),
        client.postTransferInfo(name, {"workflowName": name, "transfers": []})[0]["ok"],
        client.updateTransferInfo(name, {"workflowName": name, "transfers": [1]}),
        client.updateUnifiedConfig({each: {"value": ["AOD"], "description": ""} for each in lists}, "config"),
        client.updateParentLocks({"parentlocks": ["/A/B-v1/RAW"]}),
    ]
    # With a cache of its own, since WMCore takes any reply from this very second for fresh.
    client = ReqMgrAux(f"{url}/reqmgr2", {"cachepath": str(Path("other").resolve())})
    return {
        "done": done,
        "agent": client.getWMAgentConfig(name),
        "campaign": client.getCampaignConfig(name),
        "transfers": {
            each["workflowName"]: each["transfers"]
            for each in client.getTransferInfo("ALL_DOCS")
            if "transfers" in each
        },
        "unified": client.getUnifiedConfig("config")[0]["tiers_to_DDM"]["value"],
        "locks": ReqMgr(f"{url}/reqmgr2").getParentLocks(),
        "deleted": client.deleteConfigDoc("transferinfo", name)[0]["ok"],
    }


def test_reqmgr_aux(either_server):
    name = uuid.uuid4().hex
    assert in_wmcore(use_reqmgr_aux, either_server.url, name) == {
        "done": [True] * 8,
        "agent": {"UserDrainMode": True, "MaxRetries": 3, "ConfigType": "WMAGENT_CONFIG"},
        "campaign": [{"CampaignName": name, "MaxCopies": 2, "ConfigType": "CAMPAIGN_CONFIG"}],
        "transfers": {name: [1]},
        "unified": ["AOD"],
        "locks": ["/A/B-v1/RAW"],
        "deleted": True,
    }


def use_request_db(url, name, other, team):
    import time

    from WMCore.Services.RequestDB.RequestDBWriter import RequestDBWriter

    client = RequestDBWriter(f"{url}/couchdb/reqmgr_workload_cache")
    totals = {"total_jobs": 2, "input_events": 9, "input_lumis": 1, "input_num_files": 1}
    return {
        "by_team": client.getRequestByTeamAndStatus(team, "announced"),
        "unresolved": list(client.getStepChainDatasetParentageByStatus("announced")[name]),
        "totals": [client.updateRequestStats(name, totals) for _ in range(2)],
        "resolved": client.updateRequestProperty(name, {"ParentageResolved": True}),
        "archived": client.updateRequestStatus(name, "normal-archived"),
        "one": client.getRequestByNames(name)[name],
        "several": sorted(client.getRequestByNames([name, other, "nobody"])),
        "nobody": client.getRequestByNames("nobody"),
        "by_status": name in client.getRequestByStatus(["normal-archived"], detail=True),
        "by_time": name in client.getRequestByStatusAndEndTime("normal-archived", False, int(time.time()) + 1),
        "types": client.getStatusAndTypeByRequest([name, other]),
    }


def test_request_db_writer(either_server):
    client, team = either_server.client, uuid.uuid4().hex
    name, other = assigned(client, BY_TYPE["StepChain"](), Team=team), client.create(rereco()).name
    advance(client, name, "announced")
    seen = in_wmcore(use_request_db, either_server.url, name, other, team)
    assert seen == {
        "by_team": [name],
        "unresolved": ["Step1", "Step2", "Step3"],
        "totals": ["INSERTED", "UPDATED"],
        "resolved": "OK",
        "archived": "OK",
        "one": client.document(name),
        "several": sorted([name, other]),
        "nobody": {},
        "by_status": True,
        "by_time": True,
        "types": {name: ["normal-archived", "StepChain"], other: ["new", "ReReco"]},
    }
    assert (seen["one"]["ParentageResolved"], seen["one"]["TotalInputEvents"]) == (True, 18)


def use_config_cache(url, label, text, tweaks):
    from pathlib import Path

    from WMCore.Cache.WMConfigCache import ConfigCache

    def cache():
        return ConfigCache(f"{url}/couchdb", "reqmgr_config_cache")

    Path("pset.py").write_text(text, encoding="utf-8")
    uploaded = cache()
    uploaded.createUserGroup("ppd", "someone")
    uploaded.addConfig(Path("pset.py").resolve().as_uri())
    uploaded.setPSetTweaks(tweaks)
    uploaded.setLabel(label)
    uploaded.save()
    by_id, by_hash = cache(), cache()
    modules = by_id.validate(uploaded.getCouchID())
    by_hash.document["md5_hash"] = uploaded.document["md5_hash"]
    by_hash.load()
    ids = [uploaded.getCouchID(), by_hash.getCouchID(), cache().getIDFromLabel(label)]
    return {"ids": ids, "text": by_id.getConfig(), "modules": modules}


def test_config_cache(either_server):
    label = uuid.uuid4().hex
    text, tweaks = f"# {label}\nprocess = 'x'\n", config("", Out="AOD")["pset_tweak_details"]
    seen = in_wmcore(use_config_cache, either_server.url, label, text, tweaks)
    assert (seen["text"], seen["modules"]) == (text, {"Out": {"dataTier": "AOD", "filterName": ""}})
    assert len(set(seen["ids"])) == 1
    name = either_server.client.create(rereco(ConfigCacheID=seen["ids"][0])).name
    assert "DataProcessingMergeOut" in tasks(either_server.client, name)


def record_failures(url, name):
    from WMCore.ACDC.DataCollectionService import DataCollectionService
    from WMCore.DataStructs.File import File
    from WMCore.DataStructs.Job import Job
    from WMCore.DataStructs.Run import Run

    jobs = []
    for lumis in ([2, 3], [7, 7]):
        read = File(lfn="/store/data/a.root", size=10, events=100, locations={"T1_XX_Alpha_Disk"}, merged=True)
        read.addRun(Run(1, *range(1, 10)))
        job = Job(files=[read])
        job.update(workflow=name, task=f"/{name}/DataProcessing")
        job["mask"].addRunAndLumis(run=1, lumis=lumis)
        jobs.append(job)
    DataCollectionService(url=f"{url}/couchdb", database="acdcserver").failedJobs(jobs)


def read_failures(spec_url):
    """As the work queue does, from where the resubmission's spec says that they are."""
    from WMCore.ACDC.DataCollectionService import DataCollectionService
    from WMCore.WMSpec.WMWorkload import WMWorkloadHelper

    workload = WMWorkloadHelper()
    workload.load(spec_url)
    acdc = workload.getTopLevelTask()[0].getInputACDC()
    assert acdc["server"].startswith("http://127.0.0.1:")
    service, where = DataCollectionService(acdc["server"], acdc["database"]), (acdc["collection"], acdc["fileset"])
    seen = {
        "lumis": service.getLumiWhitelist(*where),
        "sites": [chunk["locations"] for chunk in service.chunkFileset(*where)],
        "files": [each["lfn"] for each in service.getChunkFiles(*where, 0)],
        "listed": acdc["collection"] in service.listCollectionNames(),
    }
    service.removeFilesetsByCollectionName(acdc["collection"])
    return {**seen, "after_cleanup": service.getLumiWhitelist(*where)}


def test_data_collection_service(either_server):
    client = either_server.client
    name = assigned(client, rereco())
    in_wmcore(record_failures, either_server.url, name)
    child = client.document(client.resubmit(name, "DataProcessing").name)
    assert in_wmcore(read_failures, child["RequestWorkflow"]) == {
        "lumis": {"1": [[2, 3], [7, 7]]},
        "sites": [["T1_XX_Alpha_Disk"]],
        "files": ["/store/data/a.root"],
        "listed": True,
        "after_cleanup": {},
    }


def read_specs(spec_urls):
    import pickle

    from WMCore.WMSpec.WMWorkload import WMWorkloadHelper

    def of_task(task):
        steps = [task.getStepHelper(name) for name in task.listAllStepNames(cmsRunOnly=True)]
        return {
            "performance": task.jobSplittingParameters()["performance"],
            "cores": [step.getNumberOfCores() for step in steps],
            "gpu": task.getRequiresGPU() if steps else None,
            "release": task.getSwVersion(),
        }

    seen = []
    for url in spec_urls:
        workload = WMWorkloadHelper()
        workload.load(url)
        seen.append(
            {
                "request": [workload.name(), workload.getRequestType(), workload.priority()],
                "sites": sorted(workload.getSiteWhitelist()),
                "outputs": sorted(workload.listOutputDatasets()),
                "copies": sorted(workload.getSubscriptionInformation()),
                "tasks": {task.name(): of_task(task) for task in workload.getAllTasks()},
            }
        )
        # The work queue edits its copy and saves it again.
        workload.setPriority(5)
        workload.setSiteWhitelist(["T2_XX_Other"])
        assert pickle.loads(pickle.dumps(workload.data, protocol=0)).request.priority == 5
    return seen


def test_the_workload_helper_returns_our_overrides_for_every_type(either_server):
    client = either_server.client
    overrides = {"Memory": 7000, "Multicore": 4, "RequestPriority": 77, "CustodialSites": ["T1_XX_Tape"]}
    names = [assigned(client, body(), **overrides) for body in BY_TYPE.values()]
    again = {"Memory": "+1000", "TimePerEvent": 30, "RequiresGPU": "required", "GPUParams": GPU}
    names.append(client.resubmit(assigned(client, task_chain(**HARVESTED), **overrides), "Reco", again).name)
    documents = [client.document(name) for name in names]
    seen = in_wmcore(read_specs, [document["RequestWorkflow"] for document in documents])

    for name, document, workload in zip(names, documents, seen, strict=True):
        request_type = document.get("OriginalRequestType", document["RequestType"])
        assert workload["request"] == [name, request_type, 77]
        assert workload["sites"] == PLACEMENT["SiteWhitelist"]
        assert workload["outputs"] == workload["copies"] == sorted(document["OutputDatasets"])
        memory = {task: each["performance"].get("memoryRequirement") for task, each in workload["tasks"].items()}
        assert memory == {task: each["memory_mb"] for task, each in tasks(client, name).items()}
    with_skim, chain, steps, harvest, _, recovery = (workload["tasks"] for workload in seen)
    assert [with_skim["Pick"]["cores"], chain["Digi"]["cores"], steps["Gen"]["cores"]] == [[4], [4], [4, 4, 4]]
    assert harvest["EndOfRunDQMHarvest"]["performance"] == {"memoryRequirement": 7000}
    assert recovery["Reco"] == {
        "performance": {"memoryRequirement": 8000, "timePerEvent": 30, "sizePerEvent": 512},
        "cores": [4],
        "gpu": "required",
        "release": "CMSSW_14_0_1",
    }
