"""The WMWorkload export, read back without WMCore."""

import pickletools
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reqmgr.formats.workload.physics import physics_type
from reqmgr.formats.workload.pickling import pickled
from reqmgr.formats.workload.root import workload_tree
from reqmgr.formats.workload.section import Section, dotted_lines, share
from reqmgr.service.documents.config_cache import save_configs
from support.examples import GPU, HARVESTED, config, dqm_harvest, rereco, step_chain, store_results, task_chain
from support.in_process import WRITE, advanced, created, resubmitted, updated
from support.server import missing
from support.workload import flattened, loaded

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
RECO = "tasks.Gen/GenMergeSIMout/Digi/DigiMergeRAWout/Reco"


def export(plan):
    return pickled(plan.name, workload_tree(plan.after.record, plan.after.spec, "http://here:1"))


def values(plan, prefix=""):
    return {path.removeprefix(prefix): value for path, value in flattened(loaded(export(plan))).items()}


@given(JSON)
def test_any_value_is_read_back_as_it_was(value):
    read = loaded(pickled("root", Section(inner=Section(value=value), again=value)))
    assert repr(read.inner.value) == repr(read.again) == repr(value)


def test_it_is_protocol_0_with_wmcores_classes_and_bookkeeping(service):
    data = export(created(service, task_chain()))
    opcodes = list(pickletools.genops(data))
    assert {opcode.proto for opcode, _, _ in opcodes} == {0}
    assert {name for opcode, name, _ in opcodes if opcode.name == "GLOBAL" and "WMCore" in name} == {
        "WMCore.Configuration ConfigSection",
        *(f"WMCore.WMSpec.{name} {name}" for name in ("WMWorkload", "WMTask", "WMStep")),
    }
    root = loaded(data)
    top, merge = root.tasks.Gen, root.tasks.Gen.tree.children.GenMergeSIMout
    assert (root._internal_parent_ref, top._internal_parent_ref) == (None, root.tasks)
    assert (top._internal_treetop, merge._internal_treetop, merge.steps.cmsRun1._internal_treetop) == (
        True,
        False,
        True,
    )
    assert (root.tasks._internal_settings, root.tasks._internal_children) == ({"tasklist", "Gen"}, {"Gen"})


PYTHON_2_READER = """
import cPickle, sys
reader = cPickle.Unpickler(sys.stdin)
Node = type("Node", (object,), {})
reader.find_global = lambda module, name: Node if "WMCore" in module else getattr(__import__(module), name)
root = reader.load()
step = root.tasks.DataProcessing.steps.cmsRun1
print cPickle.loads(step.application.configuration.pickledarguments)["globalTag"], root.owner.group.encode("utf8")
"""


def test_python_2_reads_it(service):
    python = shutil.which("python2.7", path=Path(__file__).parents[2] / ".tools/python2/bin") or shutil.which(
        "python2.7"
    )
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        missing("python2.7 on PATH")
    data = export(created(service, rereco(Group="Zürich\\u0041😀")))
    read = subprocess.run([python, "-c", PYTHON_2_READER], input=data, capture_output=True, check=True)
    assert read.stdout.decode() == "tag_v1 Zürich\\u0041😀\n"


def test_values_for_single_tasks_show_in_those_tasks(service):
    plan = advanced(service, created(service, task_chain(**HARVESTED)), "assigned")
    harvest = "RecoMergeDQMoutEndOfRunDQMHarvestMerged"
    overrides = {"Memory": {"RecoMergeDQMout": 6000}, "Multicore": {harvest: 3}}
    found = values(updated(service, plan, overrides | {"RequiresGPU": {"Reco": "required"}, "GPUParams": GPU}), RECO)
    assert found["/RecoMergeDQMout.input.splitting.performance.memoryRequirement"] == 6000
    assert found["/RecoMergeDQMout.watchdog.PerformanceMonitor.maxPSS"] == 6000
    assert "/RecoMergeAODout.input.splitting.performance.memoryRequirement" not in found
    assert found[f"/RecoMergeDQMout/{harvest}.steps.cmsRun1.application.multicore.numberOfCores"] == 3
    assert found[".steps.cmsRun1.application.gpu.gpuRequired"] == "required"
    assert found[".steps.cmsRun1.application.gpu.gpuRequirements"] == GPU


@pytest.mark.parametrize(
    "body, expected",
    [
        (rereco(TimePerEvent=10), ("Block", "NumberOfEvents", 4320, None)),
        (rereco(SplittingAlgo="LumiBased", LumisPerJob=3), ("Block", "NumberOfLumis", 3, None)),
        (rereco(SplittingAlgo="EventBased", EventsPerJob=70), ("Block", "NumberOfEvents", 70, 70)),
        (task_chain(TimePerEvent=100), ("MonteCarlo", "NumberOfEvents", 400, 100)),
        (step_chain(Step1={"InputDataset": "/A/B-v1/MINIAODSIM"}), ("Dataset", "NumberOfEvents", 3600, None)),
        (dqm_harvest(DQMHarvestUnit="multiRun"), ("Dataset", "NumberOfRuns", 999999, None)),
        (store_results(), ("DatasetBlock", "NumberOfFiles", 1, None)),
    ],
)
def test_the_start_policy_follows_the_top_task(service, body, expected):
    policy = values(created(service, body), "policies.start.")
    assert tuple(map(policy.get, ("policyName", "SliceType", "SliceSize", "SubSliceSize"))) == expected


def test_a_resubmission_of_a_harvest_knows_its_dataset_and_its_failed_work(service):
    body, harvest = task_chain(**HARVESTED), "RecoMergeDQMoutEndOfRunDQMHarvestMerged"
    parent = advanced(service, created(service, body), "assigned")
    child = resubmitted(service, parent, harvest, {})
    found = values(child, f"tasks.{harvest}")
    dataset = f"/Tops/EraA-{body['ProcessingString']}-v1/DQMIO"
    assert found[".steps.cmsRun1.application.configuration.arguments.datasetName"] == dataset
    assert (found[".input.acdc.collection"], found[".input.inputStep"]) == (parent.name, None)
    assert (found["policies.start.policyName"], found["initialJobCount"]) == ("ResubmitBlock", 10_000_000)
    log_collection = "/RecoMergeDQMoutMergedEndOfRunDQMHarvestLogCollect"
    assert found[f"{log_collection}.input.inputStep"] == f"/{child.name}/{harvest}/logArch1"


def test_files_that_only_feed_a_later_task_never_skip_to_the_merged_area(service):
    found = values(created(service, task_chain(MinMergeSize=77, Task2={"KeepOutput": False})), "tasks.Gen")
    assert found[".steps.cmsRun1/stageOut1.output.minMergeSize"] == 77
    assert "/GenMergeSIMout/Digi.steps.cmsRun1/stageOut1.output.minMergeSize" not in found


def test_steps_stand_under_the_step_that_they_read_and_before_staging_out(service):
    found = values(created(service, step_chain()), "tasks.Gen.steps.")
    assert found["cmsRun1.tree.childNames"] == ["cmsRun2", "stageOut1", "logArch1"]
    assert found["cmsRun1/cmsRun2/cmsRun3.input.inputOutputModule"] == "RAWout"


def test_the_longest_chain_is_exported(service):
    save_configs(service, WRITE, [config("link", Out="AOD")])
    body = task_chain(TaskChain=50, Task1={"TaskName": "T1", "ConfigCacheID": "link"})
    for number in range(2, 51):
        reads = {"InputTask": f"T{number - 1}", "InputFromOutputModule": "Out"}
        body[f"Task{number}"] = {"TaskName": f"T{number}", "ConfigCacheID": "link", **reads}
    assert len([path for path in values(created(service, body)) if path.endswith(".pathName")]) == 250


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--step LHE,GEN,SIM --mc", "GEN,SIM"),
        ("-s DIGI,DATAMIX,L1 --pileup_input 'dbs:/A/B/PREMIX' --datamix PreMix", "DIGI_premix"),
        ("--step=PAT,RECO:special\r", "RECO,MINIAOD"),
        ("--data -s RECO", "DataProcessing"),
        ("--step", "UNKNOWN"),
    ],
)
def test_the_physics_type_is_read_from_the_configurations_header(options, expected):
    assert physics_type(f"# Generated\n# with command line options: {options}\nstep = '--data'\n") == expected


def test_the_dotted_text_has_a_line_for_each_value():
    tree = Section(a=Section(text="it's\nhere", plain={"b": 1}), number=2.5)
    assert list(dotted_lines("r", tree)) == [
        "r.section_('a')",
        'r.a.text = "it\'s\\nhere"',
        "r.a.plain = {'b': 1}",
        "r.number = 2.5",
    ]


def test_a_shared_section_loads_as_separate_objects_each_under_its_own_parent():
    shared = share(Section(inner=Section(items=[])))
    for _ in range(2):
        root = loaded(pickled("root", Section(one=shared, deeper=Section(one=shared, other=shared))))
        copies = [root.one, root.deeper.one, root.deeper.other]
        assert [copy._internal_parent_ref for copy in copies] == [root, root.deeper, root.deeper]
        assert [copy._internal_name for copy in copies] == ["one", "one", "other"]
        assert [copy.inner._internal_parent_ref for copy in copies] == copies
        assert len({id(copy.inner.items) for copy in copies}) == 3
