"""The override rules, over HTTP."""

import pytest

from support.examples import GPU, HARVESTED, PLACEMENT, dqm_harvest, rereco, step_chain, task_chain, with_skim
from support.steps import advance, approved, assigned, refusal, tasks, warned

HARVEST = "RecoMergeDQMoutEndOfRunDQMHarvestMerged"
WORKERS = ("Gen", "Digi", "Reco")


def values(client, name, key="memory_mb"):
    return {task["name"]: task[key] for task in client.spec(name)["tasks"] if task[key] is not None}


def size(client, name, task):
    splitting = tasks(client, name)[task]["splitting"]
    return splitting["events_per_job"], splitting.get("events_per_lumi")


def test_inside_a_layer_a_link_beats_a_map_and_a_later_layer_beats_both(client):
    name = approved(client, task_chain(Memory={"Gen": 3000, "Digi": 4000}, Task2={"Memory": 5000}))
    assert values(client, name) == {"Gen": 3000, "Digi": 5000, "Reco": 2300}
    client.assign(name, PLACEMENT | {"Memory": 7000})
    assert values(client, name) == dict.fromkeys(WORKERS, 7000)
    assert client.document(name)["Task2"]["Memory"] == 7000


def test_what_is_absent_or_null_stays(client):
    name = approved(client, rereco(Multicore=16, EventStreams=4))
    client.assign(name, PLACEMENT | {"Multicore": 16, "EventStreams": None, "AcquisitionEra": None})
    written = client.update(name, {"RequestPriority": 120000})
    assert written.changes == [{"task": None, "field": "RequestPriority", "before": 8000, "after": 120000}]
    assert tasks(client, name)["DataProcessing"]["steps"][0]["event_streams"] == 4
    assert client.spec(name)["sites"]["whitelist"] == PLACEMENT["SiteWhitelist"]


def test_a_single_value_reaches_harvests_only_after_creation(client):
    name = approved(client, task_chain(Memory=5000, **HARVESTED))
    assert values(client, name)[HARVEST] == 3072
    client.assign(name, PLACEMENT | {"Memory": 6000, "TimePerEvent": 3, "SizePerEvent": 9})
    harvest = tasks(client, name)[HARVEST]
    assert (harvest["memory_mb"], harvest["time_per_event_s"], harvest["size_per_event_kb"]) == (6000, 3, None)
    assert values(client, client.clone(name).name) == dict.fromkeys(WORKERS, 6000) | {HARVEST: 3072}
    assert values(client, client.create(dqm_harvest(Memory=4100)).name) == {"EndOfRunDQMHarvest": 4100}


def test_an_assignment_changes_only_the_worker(client):
    written = client.assign(approved(client, rereco()), PLACEMENT | {"Memory": 8000, "Multicore": 4})
    assert {change["task"] for change in written.changes} == {None, "DataProcessing"}


def test_a_map_reaches_exactly_the_tasks_it_names(client):
    name = assigned(client, with_skim(), Memory={"Pick": 3100, "DataProcessingMergeAODout": 4100})
    assert values(client, name) == {"DataProcessing": 2300, "Pick": 3100, "DataProcessingMergeAODout": 4100}
    assert client.document(name)["SkimMemory1"] == 3100
    assert values(client, client.clone(name).name) == values(client, name)


def test_a_step_chain_takes_cores_by_step_and_memory_as_a_whole(client):
    name = approved(client, step_chain())
    assert refusal(client.assign, name, PLACEMENT | {"Memory": {"Digi": 9000}}) == (
        400,
        {"Memory.Digi": "unknown-task"},
    )
    client.assign(name, PLACEMENT | {"Multicore": {"Digi": 6}, "RequiresGPU": {"Reco": "required"}, "GPUParams": GPU})
    task = tasks(client, name)["Gen"]
    assert [(step["cores"], step["gpu"]) for step in task["steps"]] == [
        (1, "forbidden"),
        (6, "forbidden"),
        (1, "required"),
    ]
    assert (task["job"]["cores"], task["job"]["gpus"]) == (6, 1)


def test_a_misspelt_task_is_refused_with_the_nearest_name(client):
    with pytest.raises(Exception, match="did you mean Digi"):
        client.create(task_chain(Memory={"Dgi": 4000}))


def test_a_recovery_of_a_merge_gives_it_memory_but_no_cores(client):
    written = client.resubmit(assigned(client, rereco()), "DataProcessingMergeAODout", {"Memory": 4000, "Multicore": 4})
    merge, log_collection = client.spec(written.name)["tasks"]
    assert (merge["memory_mb"], merge["memory_limit_mb"], merge["cores"]) == (4000, 4000, 1)
    assert (log_collection["memory_mb"], log_collection["memory_limit_mb"]) == (None, 2355.2)
    assert warned(written) == {"Multicore": "no-effect"}


def test_what_depends_on_a_value_follows_it(client):
    name = approved(client, rereco(TimePerEvent=10, Memory=2000, SizePerEvent=2000))
    assert size(client, name, "DataProcessing")[0] == 4320
    client.assign(name, PLACEMENT | {"TimePerEvent": 40, "Memory": 6000})
    task = tasks(client, name)["DataProcessing"]
    assert task["memory_limit_mb"] == 6000
    expected = {"memory_mb": 6000, "events": 1080, "wall_time_minutes": 720, "disk_kb": 3_000_000}
    assert task["job"].items() >= expected.items()


def test_a_chosen_job_size_stays(client):
    name = assigned(client, rereco(EventsPerJob=1000), TimePerEvent=6, SizePerEvent=300)
    job = tasks(client, name)["DataProcessing"]["job"]
    assert (job["events"], job["wall_time_minutes"], job["disk_kb"]) == (1000, 120, 1_000_000)
    assert size(client, client.clone(name, {"TimePerEvent": 1}).name, "DataProcessing")[0] == 1000


def test_an_acquired_generator_keeps_its_job_size(client):
    name = assigned(client, task_chain(TimePerEvent=36))
    advance(client, name, "acquired")
    assert warned(client.update(name, {"TimePerEvent": 72})) == {"TimePerEvent": "size-fixed"}
    assert (size(client, name, "Gen"), size(client, name, "Digi")) == ((1200, 100), (600, None))
    assert tasks(client, name)["Gen"]["job"]["wall_time_minutes"] == 24 * 60
    assert refusal(client.update, name, {"Task1": {"EventsPerJob": 600}}) == (400, {"Task1.EventsPerJob": "immutable"})
    assert refusal(client.update, name, {"SplitFactor": 2}) == (400, {"SplitFactor": "immutable"})
    assert size(client, client.resubmit(name, "Gen").name, "Gen") == (1200, 100)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"TimePerEvent": 50}, 600),
        ({"TimePerEvent": 1}, 1200),
        ({"TimePerEvent": 9999}, 100),
        ({"SplitFactor": 2.2}, 400),
    ],
)
def test_a_resubmitted_generators_jobs_tile_the_parents(client, fields, expected):
    parent = assigned(client, task_chain(TimePerEvent=36))
    assert size(client, client.resubmit(parent, "Gen", fields).name, "Gen") == (expected, 100)


@pytest.mark.parametrize("link", [{"EventsPerJob": 500}, {"EventsPerJob": 150}, {"EventsPerLumi": 50}])
def test_a_chosen_size_that_would_lose_lumis_is_refused(client, link):
    parent = assigned(client, task_chain(TimePerEvent=36))
    assert list(refusal(client.resubmit, parent, "Gen", {"Task1": link})[1]) == [f"Task1.{next(iter(link))}"]


def test_values_copied_from_the_parent_mean_inherit(client):
    parent = assigned(client, task_chain(Memory=3000, TimePerEvent=36, Task1={"Memory": 2000}, Task2={"Memory": 8000}))
    document = client.document(parent)
    flat = client.resubmit(parent, "Gen", {"Memory": 3000}, exact=False)
    assert values(client, flat.name) == {"Gen": 2000, "Digi": 8000, "Reco": 3000}
    assert '{"Memory": {"Gen": 3000, "Digi": 3000}}' in flat.warnings[0].message
    links = {key: document[key] for key in ("Task1", "Task2", "Task3")}
    raised = client.resubmit(parent, "Gen", links | {"Memory": 9000, "TimePerEvent": 72}, exact=False).name
    assert values(client, raised) == dict.fromkeys(WORKERS, 9000)
    assert size(client, raised, "Gen") == (600, 100)


def test_an_increase_adds_to_each_tasks_own_value(client):
    parent = assigned(client, task_chain(Memory=3000, Task2={"Memory": 8000}))
    name = client.resubmit(parent, "Gen", {"Memory": "+1000"}).name
    document = client.document(name)
    assert values(client, name) == {"Gen": 4000, "Digi": 9000, "Reco": 4000}
    assert (document["Memory"], document["Task2"]["Memory"]) == (4000, 9000)
    client.update(name, {"Memory": {"Digi": "+500", "GenMergeSIMout": "+1000"}})
    assert client.document(name)["Memory"] == {"Digi": 9500, "GenMergeSIMout": 3355}
    assert refusal(client.create, rereco(Memory="+1000")) == (400, {"Memory": "invalid"})


def test_cores_scale_memory_and_time_only_when_asked(client):
    name = assigned(client, rereco(Memory=4000, Multicore=4, TimePerEvent=10))
    assert warned(client.update(name, {"Multicore": 8}, dry_run=True)) == {"Multicore": "cores-without-memory"}
    assert warned(client.update(name, {"Multicore": 8, "ScaleWithCores": True})) == {}
    document, task = client.document(name), tasks(client, name)["DataProcessing"]
    assert (task["memory_mb"], task["time_per_event_s"]) == (document["Memory"], document["TimePerEvent"]) == (6400, 5)
    assert "ScaleWithCores" not in document


def test_recoveries_keep_the_names_and_resources_of_their_task_to_any_depth(client):
    own = {"Multicore": 8, "Memory": 14000, "AcquisitionEra": "EraB"}
    parent = assigned(client, task_chain(Multicore=1, Memory=2000, Task3=own))
    first = client.resubmit(parent, "Reco").name
    second = client.resubmit(first, "Reco").name
    third = client.resubmit(second, "RecoMergeAODout").name
    for name in (first, second):
        assert (tasks(client, name)["Reco"]["cores"], values(client, name)) == (8, {"Reco": 14000})
    dataset = f"/Tops/EraB-{client.document(parent)['ProcessingString']}-v1/AODSIM"
    assert all(dataset in client.document(name)["OutputDatasets"] for name in (parent, first, second, third))
    assert client.document(third)["ResubmissionCount"] == 3


def test_a_recovery_may_restate_names_but_not_change_them(client):
    parent = assigned(client, task_chain(Task3={"AcquisitionEra": "EraB"}))
    for era in ("EraA", "EraB", {"Gen": "EraA", "Reco": "EraB"}):
        name = client.resubmit(parent, "Reco", {"AcquisitionEra": era}, exact=False).name
        assert set(client.document(name)["OutputDatasets"]) < set(client.document(parent)["OutputDatasets"])
    for field, value in (("AcquisitionEra", "EraC"), ("ProcessingVersion", 2), ("MergedLFNBase", "/store/mc")):
        assert refusal(client.resubmit, parent, "Reco", {field: value}) == (400, {field: "immutable"})


def test_a_child_does_not_follow_later_changes_to_its_parent(client):
    parent = assigned(client, rereco(Memory=9000))
    child = client.resubmit(parent, "DataProcessing").name
    client.update(parent, {"Memory": 5000})
    client.approve(child)
    assert values(client, child) == {"DataProcessing": 9000}


def test_a_key_that_reaches_no_task_is_named_in_a_warning(client):
    written = client.create(step_chain(Step2={"Memory": 9000}, MaxRSS=2411724, Team="blue"))
    assert warned(written) == dict.fromkeys(("Step2.Memory", "MaxRSS", "Team"), "no-effect")


@pytest.mark.parametrize("make", [with_skim, task_chain, step_chain, dqm_harvest])
def test_our_own_documents_can_be_sent_back(client, make):
    name = assigned(client, make(Multicore=2), Memory=5000, TimePerEvent=9)
    document, before = client.document(name), client.spec(name)["tasks"]
    again = client.create(document).name
    assert values(client, again) == values(client, name)
    assert client.update(name, {**document, "RequestStatus": None}).changes == []
    recovery = client.resubmit(name, before[0]["name"], {**document, "RequestType": "Resubmission"}).name
    assert [task["job"] for task in client.spec(recovery)["tasks"]] == [task["job"] for task in before]
    assert client.document(client.create(client.document(recovery)).name)["OriginalRequestName"] == name


def test_a_priority_may_be_fractional_and_cores_may_not(client):
    assert client.document(client.create(rereco(RequestPriority=102001.9)).name)["RequestPriority"] == 102001
    assert refusal(client.create, rereco(Multicore=2.5)) == (400, {"Multicore": "invalid"})
