"""Where a value does not reach the jobs as it was meant, the caller is told."""

import pytest

from support.examples import HARVESTED, rereco, step_chain, task_chain, with_skim
from support.steps import advance, approved, assigned, refusal, tasks, warned


def message_about(written, field):
    (message,) = (warning.message for warning in written.warnings if warning.field == field)
    return message


def splitting(client, name, task):
    return tasks(client, name)[task]["splitting"]


@pytest.mark.parametrize("field", ["RequestPriority", "TimePerEvent", "Multicore", "HarvestingMemory", "SplitFactor"])
def test_only_memory_takes_an_increase(client, field):
    assert refusal(client.update, assigned(client, rereco()), {field: "+2"}) == (400, {field: "invalid"})


@pytest.mark.parametrize(
    ("make", "first", "named"), [(with_skim, "DataProcessing", "Pick"), (step_chain, "Gen", "RecoMergeAODout")]
)
def test_a_map_that_leaves_out_the_first_task_does_not_hide_its_value(client, make, first, named):
    document = client.document(assigned(client, make(Memory=9000), Memory={named: 3000}))
    assert document["Memory"] == {first: 9000, named: 3000}
    again = tasks(client, client.create(document).name)
    assert (again[first]["memory_mb"], again[named]["memory_mb"]) == (9000, 3000)


def test_any_copied_value_that_a_task_does_not_have_is_pointed_out(client):
    parent = assigned(client, task_chain(**HARVESTED, Task2={"GlobalTag": "other"}))
    written = client.resubmit(
        parent, "Digi", {"GlobalTag": "tag_v1", "Memory": 12000, "HarvestingMemory": 3072}, exact=False
    )
    assert warned(written) == {"GlobalTag": "inherited", "HarvestingMemory": "inherited"}
    assert "Task2.GlobalTag" in message_about(written, "GlobalTag")
    with_its_link = client.resubmit(
        parent, "Digi", {"GlobalTag": "tag_v1", "Task2": client.document(parent)["Task2"]}, exact=False
    )
    assert warned(with_its_link) == {}


def test_a_copied_memory_that_is_then_scaled_says_how_to_force_it(client):
    parent = assigned(client, rereco(Memory=9000, Multicore=4))
    written = client.resubmit(
        parent, "DataProcessing", {"Memory": 9000, "Multicore": 8, "ScaleWithCores": True}, exact=False
    )
    assert message_about(written, "Memory").endswith('{"Memory": {"DataProcessing": 9000}}')


@pytest.mark.parametrize(("make", "task"), [(rereco, "DataProcessing"), (task_chain, "Gen")])
def test_a_job_size_is_chosen_by_sending_it_but_not_by_sending_the_document_back(client, make, task):
    name = assigned(client, make())
    document = client.document(name) | {"RequestStatus": None}
    client.update(name, document | {"TimePerEvent": 24})
    assert splitting(client, name, task)["events_per_job"] == 1800
    size = {"EventsPerJob": 1800}
    client.update(name, {"TimePerEvent": 48} | ({"Task1": size} if "Task1" in document else size))
    assert splitting(client, name, task)["events_per_job"] == 1800


def test_a_lumi_that_is_cut_to_fit_is_pointed_out_and_a_clone_keeps_it(client):
    name = approved(client, task_chain())
    assert warned(client.update(name, {"SplitFactor": {"Gen": 60}})) == {"Task1.EventsPerLumi": "adjusted"}
    client.update(name, {"Task1": {"EventsPerJob": 3600}})
    assert splitting(client, client.clone(name).name, "Gen") == splitting(client, name, "Gen")


def test_a_clone_says_when_it_fits_an_edited_size_to_whole_lumis(client):
    name = approved(client, task_chain())
    client.update(name, {"Task1": {"EventsPerJob": 250}})
    assert warned(client.clone(name)) == {"Gen.EventsPerJob": "adjusted"}


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"Task2": {"MCPileup": "/Minbias/EraA-v1/PREMIX"}}, "Task2.MCPileup"),
        ({"IgnoredOutputModules": ["SIMout"]}, "IgnoredOutputModules"),
        ({"Memory": {"Reco": 12000}, "Task3": {"Memory": 5000}}, "Memory.Reco"),
    ],
)
def test_what_a_resubmission_cannot_use_is_named(client, fields, path):
    assert warned(client.resubmit(assigned(client, task_chain()), "Reco", fields))[path] == "no-effect"


def test_a_map_entry_that_a_link_beats_is_named_once(client):
    written = client.create(task_chain(Memory={"Digi": 12000}, Task2={"Memory": 6000}))
    assert warned(written) == {"Memory.Digi": "no-effect"}


def test_a_map_for_a_task_that_a_new_request_leaves_out_is_named(client):
    assert warned(client.create(task_chain(IgnoredOutputModules=["RAWout"], Memory={"Reco": 5000}))) == {
        "Memory": "no-effect"
    }


def test_a_skim_says_that_it_cannot_shrink_and_which_field_sizes_it(client):
    name = assigned(client, with_skim())
    assert warned(client.update(name, {"SplitFactor": {"Pick": 4}})) == {"SplitFactor": "adjusted"}
    assert "SkimFilesPerJob1" in message_about(client.resubmit(name, "Pick", {"FilesPerJob": 2}), "FilesPerJob")


def test_the_spec_and_the_splitting_list_number_a_recoverys_files_alike(client):
    name = client.resubmit(assigned(client, rereco()), "DataProcessingMergeAODout", {}).name
    listed = client.splitting(name)[0]["splitParams"]["initial_lfn_counter"]
    assert splitting(client, name, "DataProcessingMergeAODout")["initial_lfn_counter"] == listed == 10_000_000
    assert client.clone(name, {"InitialTaskPath": "DataProcessingMergeAODout"}).name != name


@pytest.mark.parametrize(
    ("before", "after", "while_it_runs", "in_a_resubmission"),
    [
        ("EventAwareLumiBased", "LumiBased", True, True),
        ("LumiBased", "FileBased", False, False),
        ("FileBased", "LumiBased", False, True),
        ("EventBased", "LumiBased", False, False),
        ("LumiBased", "EventBased", False, False),
    ],
)
def test_work_that_has_been_cut_keeps_the_unit_that_it_is_counted_in(
    client, before, after, while_it_runs, in_a_resubmission
):
    name, change = assigned(client, rereco(SplittingAlgo=before)), {"SplittingAlgo": after}
    assert client.update(name, change, dry_run=True).changes
    advance(client, name, "acquired")
    calls = ((client.update, (name,), while_it_runs), (client.resubmit, (name, "DataProcessing"), in_a_resubmission))
    for call, arguments, is_allowed in calls:
        if is_allowed:
            assert after in [each["after"] for each in call(*arguments, change, dry_run=True).changes]
        else:
            assert refusal(call, *arguments, change) == (400, {"SplittingAlgo": "immutable"})


def test_a_copied_job_size_that_follows_a_new_time_is_pointed_out(client):
    written = client.resubmit(
        assigned(client, rereco()), "DataProcessing", {"EventsPerJob": 3600, "TimePerEvent": 24}, exact=False
    )
    assert warned(written) == {"EventsPerJob": "inherited"}


@pytest.mark.parametrize("size", [4, 16])
def test_a_job_size_that_the_same_call_splits_draws_no_warning(client, size):
    parent = assigned(client, rereco(SplittingAlgo="LumiBased"))
    written = client.resubmit(parent, "DataProcessing", {"LumisPerJob": size, "SplitFactor": 2})
    assert (splitting(client, written.name, "DataProcessing")["lumis_per_job"], warned(written)) == (size // 2, {})
