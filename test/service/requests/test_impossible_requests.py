"""A request that cannot do what it says is refused, or warned of where its author could mean it."""

import uuid

import pytest

from support.examples import (
    GPU,
    PLACEMENT,
    config,
    dqm_harvest,
    rereco,
    step_chain,
    store_results,
    task_chain,
)
from support.steps import advance, approved, assigned, imported, refusal, standing, warned

BLOCK = "/Muons/Run2030A-v1/RAW#1"
FOREIGN_BLOCK = "/Jets/Run2030A-v1/RAW#1"
MASK = {"7": [[1, 9]]}


def needing(**values):
    return {"RequiresGPU": "required", "GPUParams": GPU | values}


@pytest.mark.parametrize(
    ("body", "field", "code"),
    [
        (rereco(RunWhitelist=[5], LumiList=MASK), "RunWhitelist", "selects-nothing"),
        (rereco(RunWhitelist=[5], RunBlacklist=[5, 6]), "RunBlacklist", "selects-nothing"),
        (rereco(RunWhitelist=[5, 7], LumiList=MASK, RunBlacklist=[7]), "RunBlacklist", "selects-nothing"),
        (dqm_harvest(LumiList=MASK, RunBlacklist=[7]), "RunBlacklist", "selects-nothing"),
        (rereco(BlockWhitelist=[FOREIGN_BLOCK]), "BlockWhitelist", "selects-nothing"),
        (rereco(BlockWhitelist=[BLOCK], BlockBlacklist=[BLOCK]), "BlockBlacklist", "selects-nothing"),
        (
            task_chain(Task1={"InputDataset": "/Muons/Run2030A-v1/RAW", "BlockWhitelist": [FOREIGN_BLOCK]}),
            "Task1.BlockWhitelist",
            "selects-nothing",
        ),
        (step_chain(Step2={"ScramArch": "el9_aarch64_gcc12"}), "ScramArch", "no-such-node"),
        (rereco(MergedLFNBase="/store/backfill/my_test"), "MergedLFNBase", "refused-later"),
        (rereco(UnmergedLFNBase="/store/unmerged/a-b"), "UnmergedLFNBase", "refused-later"),
        (rereco(GlobalTag="a/b;c=d"), "GlobalTag", "refused-later"),
        (task_chain(Task2={"GlobalTag": "x" * 101}), "Task2.GlobalTag", "refused-later"),
    ],
)
def test_what_is_certain_to_fail_is_refused(client, body, field, code):
    assert refusal(client.create, body) == (400, {field: code})


def test_only_a_module_that_goes_into_dbs_needs_a_short_name(client):
    long_name = "M" * 46
    client.upload_configs([config("long", **{long_name: "GEN-SIM"})])
    links = {"Task1": {"ConfigCacheID": "long"}, "Task2": {"InputFromOutputModule": long_name}}
    assert refusal(client.create, task_chain(**links)) == (400, {"Task1.ConfigCacheID": "refused-later"})
    links["Task1"]["KeepOutput"] = False
    assert warned(client.create(task_chain(**links))) == {}


@pytest.mark.parametrize(
    ("body", "field", "code"),
    [
        (task_chain(Task1={"EventsPerLumi": 3600}, Task3={"TimePerEvent": 60}), "EventsPerLumi", "long-job"),
        (task_chain(Task2={"SplittingAlgo": "LumiBased", "LumisPerJob": 200}), "EventsPerLumi", "long-job"),
        (rereco(LumiList=MASK, SplittingAlgo="EventBased"), "LumiList", "mask-ignored"),
        (task_chain(Task2={"LumiList": MASK, "SplittingAlgo": "EventBased"}), "LumiList", "mask-ignored"),
        (store_results(LumiList=MASK), "LumiList", "mask-ignored"),
        (step_chain(Step1=needing(), Step3=needing(GPUMemoryMB=16000)), "GPUParams", "first-gpu-only"),
        (step_chain(Step1=needing(), Step2=needing(CUDARuntime="12.10")), "GPUParams", "first-gpu-only"),
        (step_chain(Step1=needing(), Step2=needing(CUDACapabilities=["9.0"])), "GPUParams", "no-such-node"),
        (rereco(**needing(GPUMemoryMB=8_000_000)), "GPUParams", "no-such-node"),
        (step_chain(Step2={"Multicore": 2300}), "Multicore", "no-such-node"),
        (rereco(Memory=230_000), "Memory", "no-such-node"),
        (rereco(Memory=4), "Memory", "small-memory"),
        (dqm_harvest(InputDataset="/Muons/Run2030A-v1/RAW"), "InputDataset", "not-dqm"),
        (rereco(BlockWhitelist=[BLOCK, FOREIGN_BLOCK]), "BlockWhitelist", "inconsistent"),
        (rereco(InputDataset="/Muons/EraA-x-v1/AOD", ProcessingString="x"), "ProcessingVersion", "inconsistent"),
        (rereco(MergedLFNBase="/store/unmerged/data"), "MergedLFNBase", "inconsistent"),
        (rereco(ConfigCacheID="harvest"), "ConfigCacheID", "no-output"),
        (rereco(CMSSWVersion="CMSSW_14_0_1_a-b"), "CMSSWVersion", "refused-later"),
    ],
)
def test_what_is_likely_to_fail_is_warned_of_and_the_warning_stays(client, body, field, code):
    written = client.create(body)
    assert warned(written) == standing(client, written.name) == {field: code}


@pytest.mark.parametrize(
    "body",
    [
        rereco(RunWhitelist=[5, 7], RunBlacklist=[5], LumiList=MASK, BlockWhitelist=[BLOCK], SplittingAlgo="FileBased"),
        rereco(Memory=128_000, Multicore=64, GlobalTag="auto:run3_data", MergedLFNBase="/store/group/phys_top"),
        step_chain(Step1=needing(GPUMemoryMB=16000), Step2=needing(CUDACapabilities=["7.0", "9.0"])),
        task_chain(Task1={"EventsPerLumi": 3600, "FilterEfficiency": 0.1}, Task3={"TimePerEvent": 60}),
    ],
)
def test_requests_that_are_near_those_but_sound_draw_no_warning(client, body):
    assert warned(client.create(body)) == {}


def test_a_job_has_to_fit_the_timeout_in_force(client):
    name = approved(client, rereco(TimePerEvent=10, EventsPerJob=14400))
    assert warned(client.assign(name, PLACEMENT)) == {"TimePerEvent": "long-job"}
    client.update(name, {"SoftTimeout": 150_000})
    assert standing(client, name) == {}
    assert warned(client.update(name, {"SoftTimeout": 3600})) == {"SoftTimeout": "long-job"}


def test_storage_in_a_site_list_is_pointed_out(client):
    written = client.assign(approved(client, rereco()), PLACEMENT | {"SiteBlacklist": ["T1_XX_Big_Disk"]})
    assert warned(written) == {"SiteBlacklist": "inconsistent"}


def test_a_request_that_is_already_stored_with_such_a_fault_goes_on_working(client):
    faults = {"GlobalTag": "a/b", "MergedLFNBase": "/store/backfill/my_test", "RunWhitelist": [5], "RunBlacklist": [5]}
    name = imported(client, client.document(client.create(rereco()).name) | faults)["request"]
    assert standing(client, name).keys() == faults.keys() - {"RunWhitelist"}
    advance(client, name, "running-open")
    client.update(name, {"Memory": 5000})
    advance(client, client.resubmit(name, "DataProcessing", faults, exact=False).name, "assigned")
    assert refusal(client.clone, name)[1].keys() == faults.keys() - {"RunWhitelist"}


def test_an_extension_is_told_which_lumis_are_free(client):
    body = task_chain()
    assigned(client, body)
    extension = body | {"SubRequestType": "Extension"}
    name = approved(client, extension | {"FirstLumi": 1000})
    (warning,) = client.assign(name, PLACEMENT).warnings
    assert (warning.field, standing(client, name)) == ("FirstLumi", {"FirstLumi": "repeats-work"})
    assert "lumis 1000 to 1000" in warning.message
    assert "FirstLumi 1001" in warning.message
    client.cancel(name)
    assert warned(client.create(extension | {"FirstLumi": 1001})) == {}


@pytest.mark.parametrize(
    ("selection", "repeats"),
    [
        ({}, True),
        ({"LumiList": {"7": [[9, 12]]}}, True),
        ({"LumiList": {"7": [[10, 12]]}}, False),
        ({"RunWhitelist": [8]}, False),
        ({"RunBlacklist": [7]}, False),
    ],
)
def test_an_extension_is_told_if_it_reads_what_its_owner_reads(client, selection, repeats):
    body = rereco()
    assigned(client, body | {"LumiList": MASK})
    written = client.create(body | {"SubRequestType": "Extension"} | selection)
    assert warned(written) == ({"InputDataset": "repeats-work"} if repeats else {})


def test_a_team_that_no_agent_has_claimed_for_is_pointed_out_until_one_does(client):
    team = f"team-{uuid.uuid4().hex}"
    client.claim(team, "agent")
    name = approved(client, rereco())
    (warning,) = client.assign(name, PLACEMENT | {"Team": f"{team}x"}).warnings
    assert (warning.code, standing(client, name)) == ("unknown-team", {"Team": "unknown-team"})
    assert warning.message.endswith(f"did you mean {team}?")
    assert warned(client.update(name, {"Team": team})) == standing(client, name) == {}
