"""The calls that are measured. Both ReqMgr2 and reqmgr take these bodies, with these configurations."""

import itertools

STAGES = [
    ("GEN", "cfg-gen", "RAWSIMoutput", "GEN"),
    ("SIM", "cfg-sim", "RAWSIMoutput", "GEN-SIM"),
    ("DIGI", "cfg-digi", "PREMIXRAWoutput", "GEN-SIM-DIGI"),
    ("HLT", "cfg-hlt", "RAWSIMoutput", "GEN-SIM-RAW"),
    ("RECO", "cfg-reco", "AODSIMoutput", "AODSIM"),
    ("MINI", "cfg-mini", "MINIAODSIMoutput", "MINIAODSIM"),
]
CONFIGS = [
    {
        "_id": config_id,
        "type": "config",
        "pset_tweak_details": {
            "process": {"outputModules_": [module], module: {"dataset": {"dataTier": tier, "filterName": ""}}}
        },
    }
    for _, config_id, module, tier in STAGES
]
APPROVAL = {"RequestStatus": "assignment-approved"}
_serial = itertools.count()


def chain(links=6, **fields):
    """A TaskChain with datasets of its own. Past six links the stages repeat."""
    serial = next(_serial)
    body = {
        "RequestType": "TaskChain",
        "RequestString": f"chain{serial}",
        "RequestPriority": 100000,
        "Campaign": "Bench",
        "PrepID": f"BENCH-{serial}",
        "CMSSWVersion": "CMSSW_14_0_0",
        "ScramArch": ["el8_amd64_gcc12"],
        "GlobalTag": "140X_v1",
        "AcquisitionEra": "Run2030A",
        "ProcessingString": f"Pass{serial}",
        "Memory": 2000,
        "TimePerEvent": 8,
        "SizePerEvent": 100,
        "TaskChain": links,
        **fields,
    }
    source = {"PrimaryDataset": "TTbar", "RequestNumEvents": 20000, "EventsPerLumi": 500, "SplittingAlgo": "EventBased"}
    for number in range(links):
        stage, config_id, module, _ = STAGES[number % len(STAGES)]
        name = stage if number < len(STAGES) else f"{stage}{number}"
        body[f"Task{number + 1}"] = {
            "TaskName": name,
            "ConfigCacheID": config_id,
            "Memory": 2100 + 100 * number,
            **source,
        }
        source = {"InputTask": name, "InputFromOutputModule": module, "SplittingAlgo": "EventAwareLumiBased"}
    return body


def assignment():
    return {
        "RequestStatus": "assigned",
        "Team": "production",
        "SiteWhitelist": ["T1_US_FNAL", "T2_CH_CERN"],
        "MergedLFNBase": "/store/mc",
        "UnmergedLFNBase": "/store/unmerged",
        "AcquisitionEra": "Run2030A",
        "ProcessingString": f"Assigned{next(_serial)}",
        "ProcessingVersion": 2,
        "Memory": {stage: 4000 + 100 * number for number, (stage, *_) in enumerate(STAGES)},
    }


def resubmission(parent):
    return {
        "RequestType": "Resubmission",
        "RequestString": f"acdc{next(_serial)}",
        "RequestPriority": 200000,
        "OriginalRequestName": parent,
        "InitialTaskPath": f"/{parent}/GEN/GENMergeRAWSIMoutput/SIM",
        "Memory": 12000,
    }
