"""The tasks and outputs of each request type."""

import pytest

from reqmgr.model.problems import Invalid
from support.examples import HARVESTED, dqm_harvest, rereco, step_chain, store_results, task_chain, with_skim
from support.in_process import advanced, created, resubmitted


def outline(plan):
    return ["  " * (task.path.count("/") - 2) + task.name for task in plan.after.spec.tasks.values()]


def test_a_rereco_hangs_its_skim_below_the_merge_of_its_input(service):
    assert outline(created(service, with_skim(**HARVESTED))) == [
        "DataProcessing",
        "  LogCollect",
        "  DataProcessingMergeAODout",
        "    DataProcessingAODoutMergeLogCollect",
        "    Pick",
        "      PickLogCollect",
        "      PickMergeSKIMout",
        "        PickSKIMoutMergeLogCollect",
        "      PickCleanupUnmergedSKIMout",
        "  DataProcessingCleanupUnmergedAODout",
        "  DataProcessingMergeDQMout",
        "    DataProcessingDQMoutMergeLogCollect",
        "    DataProcessingMergeDQMoutEndOfRunDQMHarvestMerged",
        "      DataProcessingMergeDQMoutMergedEndOfRunDQMHarvestLogCollect",
        "  DataProcessingCleanupUnmergedDQMout",
    ]


def test_a_task_reads_an_unkept_output_directly(service):
    spec = created(service, task_chain(ProcessingString="S", Task2={"KeepOutput": False})).after.spec
    assert (spec.tasks["Digi"].parent, spec.tasks["Digi"].input_module) == ("GenMergeSIMout", "Merged")
    assert (spec.tasks["Reco"].parent, spec.tasks["Reco"].input_module) == ("Digi", "RAWout")
    assert sorted(spec.output_datasets) == [f"/Tops/EraA-S-v1/{tier}" for tier in ("AODSIM", "DQMIO", "GEN-SIM")]


def test_a_step_chain_is_one_task_with_a_merge_for_each_kept_output(service):
    spec = created(service, step_chain(Step2={"KeepOutput": False})).after.spec
    assert [(step.name, step.input_step) for step in spec.top.steps] == [
        ("cmsRun1", None),
        ("cmsRun2", "cmsRun1"),
        ("cmsRun3", "cmsRun2"),
    ]
    merges = {task.name: task.input_step for task in spec.tasks.values() if task.type == "Merge"}
    assert merges == {"GenMergeSIMout": "cmsRun1", "RecoMergeAODout": "cmsRun3", "RecoMergeDQMout": "cmsRun3"}


def test_the_types_with_one_task(service):
    assert outline(created(service, dqm_harvest())) == ["EndOfRunDQMHarvest", "  EndOfRunDQMHarvestLogCollect"]
    (output,) = created(service, store_results(ProcessingString="S")).after.spec.top.outputs
    assert (output.dataset, output.lfn_base) == ("/Muons/EraA-S-v1/USER", "/store/results/top/EraA/Muons/USER/S-v1")


def test_a_run_number_goes_into_file_paths(service):
    plan = advanced(service, created(service, rereco(ProcessingString="S", RunNumber=356164)), "assigned")
    output = plan.after.spec.top.outputs[0]
    assert output.lfn_base == "/store/unmerged/EraA/Muons/AOD/S-v1/000/356/164"
    assert output.merged_lfn_base == "/store/data/EraA/Muons/AOD/S-v1/000/356/164"


def test_a_generator_makes_enough_events_for_its_filter(service):
    top = created(service, task_chain(SizePerEvent=100, Task1={"FilterEfficiency": 0.25})).after.spec.top
    assert (top.generation.total_events, top.size_per_event_kb) == (400_000, 25)


def test_a_resubmission_leaves_out_ignored_modules_for_good(service):
    first = resubmitted(service, created(service, rereco()), "DataProcessing", {"IgnoredOutputModules": ["DQMout"]})
    second = resubmitted(service, first, "DataProcessing", {"IgnoredOutputModules": []})
    assert outline(first) == outline(second)
    assert [dataset.rpartition("/")[2] for dataset in second.after.spec.output_datasets] == ["AOD"]


@pytest.mark.parametrize(
    "task", ["LogCollect", "DataProcessingCleanupUnmergedAODout", "Nowhere", "/other/DataProcessing"]
)
def test_only_a_real_working_task_can_be_resubmitted(service, task):
    with pytest.raises(Invalid, match="InitialTaskPath"):
        resubmitted(service, created(service, rereco()), task, {})


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (task_chain(TaskChain=2), "Task3"),
        (task_chain(TaskChain=4), "TaskChain"),
        (task_chain(Task2={"InputTask": "Reco"}), "Task2.InputTask"),
        (task_chain(Task2={"InputFromOutputModule": "AODout"}), "Task2.InputFromOutputModule"),
        (task_chain(Task3={"TaskName": "GenMergeSIMout"}), "Task3.TaskName"),
        (task_chain(Task3={"KeepOutput": False}), "Task3.KeepOutput"),
        (task_chain(Task3={"RequiresGPU": "required"}), "Task3.GPUParams"),
        (task_chain(AcquisitionEra="E" * 150, ProcessingString="S" * 60), "ProcessingString"),
        (rereco(TransientOutputModules=["AODout"]), "TransientOutputModules"),
        (rereco(EnableHarvesting=True), "DQMConfigCacheID"),
        (with_skim(SkimName1="DataProcessing"), "SkimName1"),
    ],
)
def test_a_request_that_makes_no_sound_tree_is_refused(service, body, field):
    with pytest.raises(Invalid) as caught:
        created(service, body)
    assert {problem.field for problem in caught.value.problems} == {field}
