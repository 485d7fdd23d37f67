"""A clone may have other tasks than its source."""

import pytest

from support.examples import HARVESTED, step_chain, task_chain, with_skim
from support.steps import advance, assigned, refusal, tasks, warned


def memories(client, name):
    return {task["name"]: task["memory_mb"] for task in client.spec(name)["tasks"] if task["memory_mb"]}


def test_renamed_tasks_and_their_merges_keep_their_values(client):
    source = assigned(client, task_chain(**HARVESTED), Memory={"DigiMergeRAWout": 7000})
    client.update(source, {"Memory": {"Digi": 5000, "RecoMergeDQMoutEndOfRunDQMHarvestMerged": 6000}})
    written = client.clone(source, {"Task1": {"TaskName": "A"}, "Task2": {"TaskName": "B"}, "Task3": {"TaskName": "C"}})
    assert memories(client, written.name) == {
        "A": 2300,
        "B": 5000,
        "BMergeRAWout": 7000,
        "C": 2300,
        "CMergeDQMoutEndOfRunDQMHarvestMerged": 6000,
    }
    assert tasks(client, written.name)["C"]["parent"] == "BMergeRAWout"
    assert warned(written) == {}


def test_values_stay_with_their_tasks_when_names_are_swapped(client):
    source = assigned(client, task_chain(), Memory={"Gen": 3000, "Digi": 4000, "GenMergeSIMout": 5000})
    name = client.clone(source, {"Task1": {"TaskName": "Digi"}, "Task2": {"TaskName": "Gen"}}).name
    assert memories(client, name) == {"Digi": 3000, "DigiMergeSIMout": 5000, "Gen": 4000, "Reco": 2300}


@pytest.mark.parametrize(
    ("make", "merge", "fields", "renamed"),
    [
        (step_chain, "GenMergeSIMout", {"Step1": {"StepName": "New"}}, "NewMergeSIMout"),
        (with_skim, "PickMergeSKIMout", {"SkimName1": "New"}, "NewMergeSKIMout"),
    ],
)
def test_steps_and_skims_can_be_renamed_too(client, make, merge, fields, renamed):
    source = assigned(client, make(), Memory={merge: 7000})
    assert memories(client, client.clone(source, fields).name)[renamed] == 7000


def test_a_map_of_names_follows_a_renamed_task(client):
    source = assigned(client, task_chain(AcquisitionEra={"Gen": "EraG", "Digi": "EraD", "Reco": "EraR"}))
    name = client.clone(source, {"Task2": {"TaskName": "New"}}).name
    assert "/EraD-" in tasks(client, name)["New"]["steps"][0]["outputs"][0]["dataset"]


def test_a_name_that_is_taken_is_refused(client):
    source = assigned(client, task_chain())
    assert refusal(client.clone, source, {"Task2": {"TaskName": "Gen"}})[1]["Task2.TaskName"] == "duplicate"
    assert "duplicate" in refusal(client.clone, source, {"Task3": {"TaskName": "GenMergeSIMout"}})[1].values()


def test_a_value_for_a_task_that_is_gone_is_named(client):
    source = assigned(client, task_chain(), Memory={"DigiMergeRAWout": 7000})
    assert warned(client.clone(source, {"Task2": {"KeepOutput": False}})) == {"Memory.DigiMergeRAWout": "no-effect"}


def test_a_top_level_configuration_does_not_replace_a_chains_first(client):
    written = client.clone(assigned(client, task_chain()), {"ConfigCacheID": "skim"})
    assert tasks(client, written.name)["Gen"]["steps"][0]["config_id"] == "gen"
    assert warned(written) == {"ConfigCacheID": "no-effect"}


def test_a_lumi_size_in_a_step_that_has_no_job_size_is_copied(client):
    source = client.create(step_chain(Step2={"EventsPerLumi": 50})).name
    assert client.document(client.clone(source).name)["Step2"]["EventsPerLumi"] == 50


def test_a_clone_warns_at_once_if_its_version_is_taken(client):
    source = assigned(client, task_chain())
    first = client.clone(source)
    assert "ProcessingVersion" not in warned(first)
    advance(client, first.name, "assigned")
    (warning,) = client.clone(source, dry_run=True).warnings
    assert warning.code == "dataset-taken"
    assert "the next free ProcessingVersion is 3" in warning.message


def test_a_file_is_told_the_mistakes_of_later_sections_with_those_of_its_first(client):
    sections = {
        "cloneRequest": {"RequestName": assigned(client, task_chain()), "Memroy": 1},
        "assignRequest": {"Taem": "a"},
    }
    assert refusal(client.submit, sections) == (400, {"Memroy": "unknown", "assignRequest.Taem": "unknown"})
