"""A copy is never taken for a choice, nor a choice for a copy."""

import json

import pytest

from support.examples import HARVESTED, PLACEMENT, rereco, task_chain
from support.steps import advance, approved, assigned, refusal, tasks, warned

WORKERS = ("Gen", "Digi", "Reco")
LINKS = ("Task1", "Task2", "Task3")


def of_workers(client, name, key):
    return [tasks(client, name)[worker][key] for worker in WORKERS]


def as_a_script_resubmits(client, parent, fields):
    name = client.resubmit(parent, "Gen", fields, exact=False).name
    client.approve(name)
    return name


@pytest.fixture
def parent(client):
    own = {"Task2": {"Multicore": 4, "Memory": 4000}, "Task3": {"Multicore": 8, "Memory": 8000}}
    return assigned(client, task_chain(Multicore=2, Memory=3000, **own))


def test_links_that_are_copied_beside_the_top_level_cores_keep_their_own(client, parent):
    document = client.document(parent)
    name = as_a_script_resubmits(client, parent, {key: document[key] for key in ("Multicore", *LINKS)})
    assert of_workers(client, name, "cores") == [2, 4, 8]
    client.assign(name, {"Multicore": 2}, exact=False)
    assert of_workers(client, name, "cores") == [2, 4, 8]


def test_new_cores_beat_the_links_that_are_copied_beside_them(client, parent):
    document = client.document(parent)
    name = as_a_script_resubmits(client, parent, {"Multicore": 16} | {key: document[key] for key in LINKS})
    assert of_workers(client, name, "cores") == [16, 16, 16]


def test_an_assignment_that_restates_inherited_values_flattens_nothing_and_says_so(client, parent):
    name = as_a_script_resubmits(client, parent, {})
    written = client.assign(name, {"Multicore": 2, "Memory": 3000, "TimePerEvent": 12}, exact=False)
    assert of_workers(client, name, "cores") == [2, 4, 8]
    assert of_workers(client, name, "memory_mb") == [3000, 4000, 8000]
    assert warned(written) == {"Multicore": "inherited", "Memory": "inherited"}


def test_an_assignment_with_new_values_applies_them(client, parent):
    name = as_a_script_resubmits(client, parent, {})
    client.assign(name, {"Multicore": 3, "Task2": client.document(name)["Task2"]}, exact=False)
    assert of_workers(client, name, "cores") == [3, 3, 3]


def test_the_client_counts_overrides_as_typed(client, parent):
    assert of_workers(client, client.resubmit(parent, "Gen", {"Memory": 3000}).name, "memory_mb") == [3000] * 3
    name = as_a_script_resubmits(client, parent, {})
    client.assign(name, {"Multicore": 2})
    assert of_workers(client, name, "cores") == [2, 2, 2]


def test_the_command_line_counts_options_as_typed_but_not_a_file(server, client, parent, tmp_path):
    typed = server.cli("resubmit", parent, "Gen", "--memory", "3000").stdout.strip()
    assert of_workers(client, typed, "memory_mb") == [3000] * 3
    fields = {"RequestType": "Resubmission", "RequestString": "file", "OriginalRequestName": parent}
    (tmp_path / "acdc.json").write_text(json.dumps(fields | {"InitialTaskPath": "Gen", "Memory": 3000}))
    copied = server.cli("submit", tmp_path / "acdc.json").stdout.strip()
    assert of_workers(client, copied, "memory_mb") == [3000, 4000, 8000]


def test_a_typed_value_that_cannot_change_is_refused_unless_every_task_has_it(client):
    name = assigned(client, task_chain(Task2={"GlobalTag": "other"}))
    assert client.update(name, {"GlobalTag": "tag_v1"}, exact=False).changes == []
    assert refusal(client.update, name, {"GlobalTag": "tag_v1"}) == (400, {"GlobalTag": "immutable"})
    assert client.update(name, {"CMSSWVersion": "CMSSW_14_0_1"}).changes == []


def test_a_typed_value_that_cannot_change_and_reaches_no_task_is_named(client):
    name = assigned(client, rereco())
    advance(client, name, "completed")
    assert warned(client.update(name, {"HarvestingMemory": 3072, "Memory": 2300})) == {"HarvestingMemory": "no-effect"}


def test_a_typed_name_that_a_task_of_a_resubmission_does_not_have_is_refused(client):
    parent = assigned(client, task_chain(Task3={"AcquisitionEra": "EraB"}))
    assert refusal(client.resubmit, parent, "Reco", {"AcquisitionEra": "EraA"}) == (
        400,
        {"AcquisitionEra": "immutable"},
    )


def test_a_typed_entry_for_a_task_that_is_not_resubmitted_is_named(client, parent):
    memory = {"Memory": {"Gen": 9000, "Reco": 9000}}
    assert warned(client.resubmit(parent, "Reco", memory)) == {"Memory.Gen": "no-effect"}
    assert warned(client.resubmit(parent, "Reco", memory, exact=False)) == {}


def test_only_the_edited_fields_of_a_document_count(client):
    name = assigned(client, task_chain(Memory=3000, Task2={"Memory": 4000}, **HARVESTED))
    written = client.update(name, client.document(name) | {"RequestStatus": None, "Memory": 5000})
    changed = {(change["task"], change["after"]) for change in written.changes if change["field"] == "Memory"}
    assert changed - {(None, 5000)} == {("Gen", 5000), ("Reco", 5000)}


def test_a_default_that_comes_back_in_a_document_does_not_beat_the_campaign(client):
    client.save_campaign("Roomy", {"parameters": {"Memory": 7000}})
    name = approved(client, rereco(Campaign="Roomy"))
    client.assign(name, client.document(name) | PLACEMENT)
    assert tasks(client, name)["DataProcessing"]["memory_mb"] == 7000
