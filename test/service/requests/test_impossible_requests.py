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
SIMULATED = "/Tops/Summer30-v1/GEN-SIM"
READER = {"InputDataset": "/Muons/Run2030A-v1/RAW", "RequestNumEvents": None, "EventsPerLumi": None}
EL8, EL9, ARM = "el8_amd64_gcc12", "el9_amd64_gcc12", "el9_aarch64_gcc12"


def needing(**values):
    return {"RequiresGPU": "required", "GPUParams": GPU | values}


def long_chain(tasks):
    """Each task has a name of the greatest length, and reads the one before."""
    body = task_chain(TaskChain=tasks, Task1={"TaskName": "T1".ljust(50, "x")})
    for number in range(2, tasks + 1):
        source = {"InputTask": body[f"Task{number - 1}"]["TaskName"], "InputFromOutputModule": "SIMout"}
        own = {"TaskName": f"T{number}".ljust(50, "x"), "ConfigCacheID": "gen", "ProcessingVersion": number}
        body[f"Task{number}"] = source | own
    return body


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
        (
            task_chain(Task1=READER | {"LumiList": MASK}, Task2={"LumiList": {"7": [[10, 12]]}}),
            "Task2.LumiList",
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
        (task_chain(Task1=READER, Task2={"LumiList": MASK, "SplittingAlgo": "EventBased"}), "LumiList", "mask-ignored"),
        (store_results(LumiList=MASK), "LumiList", "mask-ignored"),
        (step_chain(Step1=needing(), Step3=needing(GPUMemoryMB=16000)), "GPUParams", "first-step-only"),
        (step_chain(Step1=needing(), Step2=needing(CUDARuntime="12.10")), "GPUParams", "first-step-only"),
        (step_chain(Step1=needing(), Step2=needing(CUDACapabilities=["9.0"])), "GPUParams", "no-such-node"),
        (rereco(**needing(GPUMemoryMB=8_000_000)), "GPUParams", "no-such-node"),
        (step_chain(Step2={"Multicore": 2300}), "Multicore", "no-such-node"),
        (rereco(Memory=230_000), "Memory", "no-such-node"),
        (rereco(Memory=4), "Memory", "wrong-unit"),
        (dqm_harvest(InputDataset="/Muons/Run2030A-v1/RAW"), "InputDataset", "not-dqm"),
        (rereco(BlockWhitelist=[BLOCK, FOREIGN_BLOCK]), "BlockWhitelist", "inconsistent"),
        (rereco(InputDataset="/Muons/EraA-x-v1/AOD", ProcessingString="x"), "ProcessingVersion", "inconsistent"),
        (rereco(MergedLFNBase="/store/unmerged/data"), "MergedLFNBase", "inconsistent"),
        (rereco(ConfigCacheID="harvest"), "ConfigCacheID", "no-output"),
        (rereco(CMSSWVersion="CMSSW_14_0_1_a-b"), "CMSSWVersion", "refused-later"),
        (rereco(SplittingAlgo="FileBased", TimePerEvent=200_000), "TimePerEvent", "long-job"),
        (rereco(SplittingAlgo="LumiBased", SizePerEvent=3_000_000), "SizePerEvent", "large-job"),
        (rereco(JobTimeLimit=10), "JobTimeLimit", "long-job"),
        (task_chain(JobTimeLimit=1000), "EventsPerLumi", "long-job"),
        (task_chain(Task2={"SplittingAlgo": "FileBased", "TimePerEvent": 60}), "EventsPerLumi", "long-job"),
        (task_chain(Task3={"SizePerEvent": 300_000, "EventsPerJob": 10}), "EventsPerLumi", "large-job"),
        (task_chain(FirstEvent=2**32), "FirstEvent", "refused-later"),
        (task_chain(FirstLumi=2**32 - 5), "FirstLumi", "refused-later"),
        (task_chain(Task2={"LumiList": MASK}), "Task2.LumiList", "selects-nothing"),
        (rereco(InputDataset=SIMULATED, RunWhitelist=[5]), "RunWhitelist", "selects-nothing"),
        (rereco(InputDataset=SIMULATED, RunBlacklist=[1]), "RunBlacklist", "selects-nothing"),
        (rereco(InputDataset=SIMULATED, LumiList=MASK), "LumiList", "selects-nothing"),
        (rereco(IncludeParents=True), "IncludeParents", "inconsistent"),
        (step_chain(Step2={"ScramArch": EL8}), "ScramArch", "no-such-node"),
        (step_chain(Step1={"ScramArch": [EL8, EL9]}), "ScramArch", "first-step-only"),
        (step_chain(Step1={"ScramArch": [ARM, EL9]}), "ScramArch", "first-step-only"),
        (rereco(ScramArch="el9_amd46_gcc12"), "ScramArch", "no-such-node"),
        (task_chain(Task2={"ScramArch": "sl7_amd64_gcc12"}), "Task2.ScramArch", "no-such-node"),
        (step_chain(Step1=needing(GPUName="A100"), Step2=needing(GPUName="T4")), "GPUParams", "no-such-node"),
        (rereco(**needing(CUDACapabilities=["75.0"])), "GPUParams", "no-such-node"),
        (rereco(**needing(CUDACapabilities=["7.5.1"])), "GPUParams", "refused-later"),
        (rereco(**needing(GPUMemoryMB=8)), "GPUParams", "wrong-unit"),
        (rereco(GPUParams=GPU), "GPUParams", "inconsistent"),
        (rereco(RetryMemory=[3000, 3_000_000]), "RetryMemory", "no-such-node"),
        (rereco(Multicore=2, EventStreams=8), "EventStreams", "inconsistent"),
        (rereco(MinMergeSize=2, MaxMergeSize=4), "MaxMergeSize", "wrong-unit"),
        (rereco(MergedLFNBase="/data/mine"), "MergedLFNBase", "refused-later"),
        (rereco(InputDataset="/2Muons/Run2030A-v1/RAW"), "InputDataset", "refused-later"),
        (dqm_harvest(DQMUploadUrl="https://dqm.example.org/a;dqm.example.org/b"), "DQMUploadUrl", "refused-later"),
        (long_chain(12), "TaskName", "refused-later"),
        (
            task_chain(Task2={"KeepOutput": False}, Task3={"InputTask": "Gen", "InputFromOutputModule": "SIMout"}),
            "Task2.KeepOutput",
            "no-output",
        ),
        (
            task_chain(Task2={"ConfigCacheID": "gen"}, Task3={"InputFromOutputModule": "SIMout"}),
            "ProcessingString",
            "duplicate",
        ),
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
        rereco(InputDataset=SIMULATED, LumiList={"1": [[1, 9]]}, IncludeParents=True, Multicore=4, EventStreams=4),
        rereco(GPUParams=GPU, RequiresGPU="optional"),
        step_chain(Step2={"ScramArch": [EL8, "cs9_amd64_gcc11", ARM]}),
        task_chain(Task1=READER | {"LumiList": MASK}, Task2={"LumiList": {"7": [[9, 12]]}}),
        long_chain(6),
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


def test_a_filter_in_a_later_task_shortens_the_lumis_below_it(client):
    body = task_chain(Task1={"EventsPerLumi": 3600}, Task2={"FilterEfficiency": 0.1}, Task3={"TimePerEvent": 60})
    assert "EventsPerLumi" not in warned(client.create(body))


@pytest.mark.parametrize("fields", [{"SoftTimeout": 36}, {"BlockCloseMaxSize": 5000}])
def test_a_limit_that_was_meant_in_another_unit_is_pointed_out(client, fields):
    name = approved(client, rereco(SplittingAlgo="FileBased"))
    assert warned(client.assign(name, PLACEMENT | fields)) == dict.fromkeys(fields, "wrong-unit")


def test_the_sizes_of_one_merge_have_to_fit_together(client):
    row = {"taskName": "DataProcessingMergeAODout", "splitParams": {"min_merge_size": 10**11}}
    written = client.change_splitting(assigned(client, rereco()), [row])
    assert warned(written) == {"DataProcessingMergeAODout.MinMergeSize": "inconsistent"}


@pytest.mark.parametrize("fields", [{"LumiList": {"7": [[1, 2]]}}, {"RunBlacklist": [8]}, {"BlockWhitelist": [BLOCK]}])
def test_a_resubmission_is_told_that_its_lists_do_not_narrow_the_failed_work(client, fields):
    parent = assigned(client, rereco(LumiList=MASK))
    assert warned(client.resubmit(parent, "DataProcessing", {"LumiList": MASK})) == {}
    written = client.resubmit(parent, "DataProcessing", fields)
    assert warned(written) == standing(client, written.name) == dict.fromkeys(fields, "mask-ignored")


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
    assert warned(client.create(extension | {"FirstLumi": 1001})) == {"FirstEvent": "repeats-work"}
    assert warned(client.create(extension | {"FirstLumi": 1001, "FirstEvent": 100_001})) == {}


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
