"""Invented configurations and requests. Each call gives a request with output datasets of its own."""

import uuid


def config(config_id, **modules):
    process = {name: {"dataset": {"dataTier": tier, "filterName": ""}} for name, tier in modules.items()}
    return {
        "_id": config_id,
        "type": "config",
        "pset_tweak_details": {"process": {"outputModules_": list(modules), **process}},
    }


CONFIGS = [
    config("gen", SIMout="GEN-SIM"),
    config("digi", RAWout="GEN-SIM-RAW"),
    config("reco", AODout="AODSIM", DQMout="DQMIO"),
    config("rereco", AODout="AOD", DQMout="DQMIO"),
    config("skim", SKIMout="RAW-RECO"),
    config("harvest"),
]
PLACEMENT = {"Team": "blue", "SiteWhitelist": ["T2_XX_Alpha", "T2_XX_Beta"]}
GPU = {"GPUMemoryMB": 8000, "CUDARuntime": "12.0", "CUDACapabilities": ["7.5"]}


def _common(request_type):
    return {
        "RequestType": request_type,
        "RequestString": request_type.lower(),
        "CMSSWVersion": "CMSSW_14_0_1",
        "ScramArch": ["el9_amd64_gcc12"],
        "GlobalTag": "tag_v1",
        "AcquisitionEra": "EraA",
        "ProcessingString": f"p{uuid.uuid4().hex[:12]}",
    }


def merged(body, changes):
    """`changes` laid over `body`. A link's dict is patched, not replaced."""
    links = {
        key: body[key] | value
        for key, value in changes.items()
        if key[:4] in ("Task", "Step") and isinstance(body.get(key), dict)
    }
    return body | changes | links


def rereco(**changes):
    """DataProcessing, with merges DataProcessingMergeAODout and DataProcessingMergeDQMout."""
    return _common("ReReco") | {"InputDataset": "/Muons/Run2030A-v1/RAW", "ConfigCacheID": "rereco"} | changes


def with_skim(**changes):
    return rereco(SkimName1="Pick", SkimInput1="AODout", Skim1ConfigCacheID="skim") | changes


def _chain(prefix):
    first = {"PrimaryDataset": "Tops", "RequestNumEvents": 100_000, "EventsPerLumi": 100}
    links = [
        {"Name": "Gen", "ConfigCacheID": "gen", **first},
        {"Name": "Digi", "ConfigCacheID": "digi", f"Input{prefix}": "Gen", "InputFromOutputModule": "SIMout"},
        {"Name": "Reco", "ConfigCacheID": "reco", f"Input{prefix}": "Digi", "InputFromOutputModule": "RAWout"},
    ]
    body = _common(f"{prefix}Chain") | {f"{prefix}Chain": len(links)}
    for number, link in enumerate(links, start=1):
        link[f"{prefix}Name"] = link.pop("Name")
        body[f"{prefix}{number}"] = link | ({"GlobalTag": "tag_v1"} if prefix == "Step" else {})
    return body


def task_chain(**changes):
    """Gen, Digi and Reco, each below the merge of the one before."""
    return merged(_chain("Task"), changes)


def step_chain(**changes):
    """One task, Gen, with the steps Gen, Digi and Reco."""
    return merged(_chain("Step"), changes)


def dqm_harvest(**changes):
    upload = {"DQMConfigCacheID": "harvest", "DQMUploadUrl": "https://dqm.example.org/upload"}
    return _common("DQMHarvest") | {"InputDataset": "/Muons/Run2030A-v1/DQMIO", **upload} | changes


def store_results(**changes):
    own = {"InputDataset": "/Muons/someone-pick-v1/USER", "PhysicsGroup": "Top", "SiteWhitelist": ["T2_XX_Alpha"]}
    return _common("StoreResults") | own | changes


HARVESTED = {"EnableHarvesting": True, "DQMConfigCacheID": "harvest"}
BY_TYPE = {
    "ReReco": with_skim,
    "TaskChain": task_chain,
    "StepChain": step_chain,
    "DQMHarvest": dqm_harvest,
    "StoreResults": store_results,
}
