from support.examples import rereco, step_chain, with_skim
from support.steps import assigned, refusal, tasks


def test_the_founding_recovery_is_explained_back_through_its_parent(client):
    parent = assigned(client, rereco(Memory=9000))
    recovery = client.resubmit(parent, "DataProcessing", {"Memory": 12000}).name
    memory, limit = client.explain(recovery, "DataProcessing", "Memory")
    origins = [
        (each["value"], each["layer"]["kind"], each["layer"]["request"]) for each in (memory, *memory["replaced"])
    ]
    assert origins == [(12000, "resubmission", recovery), (9000, "creation", parent), (2300, "defaults", parent)]
    assert memory["layer"]["who"] == "ops"
    assert (limit["field"], limit["value"], limit["layer"]) == ("MemoryLimit", 12000, None)
    assert limit["inputs"] == [{key: value for key, value in memory.items() if key != "task"}]


def test_a_derived_size_shows_its_formula_and_inputs(client):
    (size,) = client.explain(client.create(rereco(TimePerEvent=20)).name, field="events_per_job")
    assert (size["value"], size["formula"]) == (2160, "JobTargetSeconds / TimePerEvent")
    assert [(each["field"], each["value"]) for each in size["inputs"]] == [
        ("JobTargetSeconds", 43200),
        ("TimePerEvent", 20),
    ]


def test_steps_and_request_wide_values_are_explained_too(client):
    name = assigned(client, step_chain(Step2={"Multicore": 4}))
    assert client.explain(name, "Digi", "multicore")[0]["layer"]["said_as"] == "Step2.Multicore"
    assert client.explain(name, "Team")[0]["layer"]["kind"] == "assignment"
    assert refusal(client.explain, name, "Dgi") == (404, {"task": "unknown-task"})


def test_history_keeps_the_callers_own_words(client):
    name = client.create(rereco()).name
    client.update(name, {"Memory": " +1e3"})
    assert client.history(name)[-1]["sent"] == {"Memory": " +1e3"}


def test_diff_compares_revisions_and_requests(client):
    name = client.create(rereco()).name
    client.update(name, {"Multicore": 2})
    assert client.diff(f"{name}@2", name) == [{"task": "DataProcessing", "field": "Multicore", "before": 1, "after": 2}]
    assert refusal(client.diff, f"{name}@9", name) == (404, {"revision": "not-found"})
    rows = client.diff(name, client.resubmit(name, "DataProcessingMergeAODout").name)
    assert {"task": "DataProcessing", "field": "Task", "before": "Processing", "after": None} in rows


def test_a_job_size_that_nobody_has_set_is_explained_as_the_one_that_jobs_get(client):
    name = assigned(client, with_skim())
    (size,) = client.explain(name, "Pick", "FilesPerJob")
    assert size["value"] == tasks(client, name)["Pick"]["splitting"]["files_per_job"] == 1
