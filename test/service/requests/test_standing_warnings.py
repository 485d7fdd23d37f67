"""A warning stays with its request for as long as it is true, and those that matter come first."""

import uuid

import pytest

from support.examples import PLACEMENT, rereco, step_chain, task_chain, with_skim
from support.steps import advance, approved, assigned, standing, warned

OWN_MEMORY = {"Task1": {"Memory": 3000}, "Task2": {"Memory": 4000}, "Task3": {"Memory": 6000}}
TEMPLATE = {"MaxRSS": 2000, "MaxVSize": 4000, "Team": "blue", "RequestPriority": 1000.5}


def test_a_value_that_no_job_gets_is_named_until_every_task_has_been_given_another(client):
    name = assigned(client, task_chain(Memory=12000, **OWN_MEMORY))
    assert standing(client, name) == {"Memory": "no-effect"}
    client.update(name, {"Task1": {"Memory": 12000}, "Task2": {"Memory": 12000}})
    assert standing(client, name) == {"Memory": "no-effect"}
    client.update(name, {"Task3": {"Memory": 12000}})
    assert standing(client, name) == {}


def test_an_undo_brings_back_the_warnings_that_its_write_ended(client):
    name = assigned(client, task_chain(Memory=12000, **OWN_MEMORY))
    written = client.update(name, {"Memory": 12000, "MaxRSS": 1})
    assert standing(client, name) == {"MaxRSS": "no-effect"}
    client.undo(written.reply["write_id"])
    assert standing(client, name) == {"Memory": "no-effect"}


@pytest.mark.parametrize(
    ("body", "warning", "remedy"),
    [
        (step_chain(Step2={"Memory": 9000}), {"Step2.Memory": "no-effect"}, {"Memory": 9000}),
        (rereco(LumisPerJob=3), {"LumisPerJob": "no-effect"}, {"SplittingAlgo": "LumiBased"}),
        (rereco(EventsPerJob=900.5), {"EventsPerJob": "rounded"}, {"EventsPerJob": 900}),
        (
            with_skim(SkimSplittingAlgo1="EventAwareLumiBased", SkimEventsPerJob1=900.5),
            {"SkimEventsPerJob1": "rounded"},
            {"SkimEventsPerJob1": 900},
        ),
        (rereco(SiteWhitelist=["T2_XX_Alpha"]), {"SiteWhitelist": "no-effect"}, {"SiteWhitelist": ["T2_XX_Beta"]}),
    ],
)
def test_a_warning_from_the_creation_goes_once_its_cause_is_mended(client, body, warning, remedy):
    written = client.create(body)
    assert warned(written) == standing(client, written.name) == warning
    client.update(written.name, remedy)
    assert standing(client, written.name) == {}


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"Memory": 12000}, {"Memory": "inherited"}),
        ({"Memory": 5000}, {"Memory": "lower-memory"}),
        ({"Multicore": 8}, {"Multicore": "cores-without-memory"}),
    ],
)
def test_a_warning_about_a_resubmission_outlasts_its_assignment(client, fields, warning):
    parent = assigned(client, task_chain(Memory=12000, **OWN_MEMORY))
    written = client.resubmit(parent, "Reco", fields, exact=False)
    advance(client, written.name, "running-open")
    assert warned(written) == standing(client, written.name) == warning
    client.update(written.name, {"Memory": 12000})
    assert standing(client, written.name) == {}


def test_a_warning_about_a_splitting_row_stays_until_the_tasks_next_row(client):
    name = assigned(client, task_chain())

    def split(task, **parameters):
        return warned(client.change_splitting(name, [{"taskName": task, "splitParams": parameters}]))

    unused, rounded = {"Digi.lumis_per_job": "no-effect"}, {"Reco.events_per_job": "rounded"}
    assert (split("Digi", lumis_per_job=3), split("Reco", events_per_job=900.5)) == (unused, rounded)
    assert standing(client, name) == unused | rounded
    split("Digi", events_per_job=300)
    assert standing(client, name) == rounded


def test_a_job_that_could_not_shrink_is_named_until_it_has_another_size(client):
    name = assigned(client, rereco(SplittingAlgo="FileBased"))
    assert warned(client.update(name, {"SplitFactor": 2})) == standing(client, name) == {"SplitFactor": "adjusted"}
    client.update(name, {"FilesPerJob": 2})
    assert standing(client, name) == {}


def test_a_generators_size_that_no_longer_follows_its_time_is_named_until_the_edit_is_undone(client):
    name = assigned(client, task_chain(), TimePerEvent=10)
    advance(client, name, "running-open")
    assert standing(client, name) == {}
    written = client.update(name, {"TimePerEvent": 6})
    assert warned(written) == standing(client, name) == {"TimePerEvent": "size-fixed"}
    client.undo(written.reply["write_id"])
    assert standing(client, name) == {}


def test_a_request_shows_that_its_datasets_are_taken_for_as_long_as_they_are(client):
    owner = assigned(client, rereco())
    written = client.clone(owner, {"ProcessingVersion": 1})
    assert warned(written) == standing(client, written.name) == {"ProcessingVersion": "dataset-taken"}
    client.update(written.name, {"ProcessingVersion": 2})
    assert standing(client, written.name) == {}


@pytest.mark.parametrize(("make", "link"), [(task_chain, "Task3"), (step_chain, "Step3")])
def test_a_script_is_told_when_its_single_multicore_takes_a_links_own_cores_away(client, make, link):
    name = approved(client, make(Multicore=2, Memory=3000, **{link: {"Multicore": 8}}))
    written = client.assign(name, PLACEMENT | {"Multicore": 2, "Memory": 3000}, exact=False)
    assert warned(written) == standing(client, name) == {"Multicore": "lower-cores"}


def test_what_hurts_jobs_comes_first_and_a_templates_fields_are_minor(client):
    written = client.create(task_chain(**TEMPLATE, Memory=12000, SizePerEvent=10_000, **OWN_MEMORY))
    for rows in (written.reply["warnings"], client.warnings(written.name)):
        assert [row["code"] for row in rows[:4]] == ["large-job"] * 3 + ["no-effect"]
        assert [row["field"] for row in rows if not row.get("minor")] == ["SizePerEvent"] * 3 + ["Memory"]
        assert {row["field"] for row in rows[4:]} == TEMPLATE.keys()


def test_a_top_level_memory_that_repeats_a_tasks_own_is_minor(client):
    (row,) = client.create(task_chain(Memory=6000, **OWN_MEMORY)).reply["warnings"]
    assert (row["field"], row["minor"]) == ("Memory", True)


def test_show_names_the_minor_warnings_in_one_line(server, client):
    name = client.create(task_chain(**TEMPLATE, Memory=12000, **OWN_MEMORY)).name
    first, second = server.cli("show", name).stdout.partition("Warnings:\n")[2].splitlines()
    assert first.startswith("  Memory: ")
    assert all(field in second for field in TEMPLATE)


def test_the_page_of_a_request_shows_its_warnings(client):
    name = client.create(task_chain(**TEMPLATE, Memory=12000, **OWN_MEMORY)).name
    page = client.send("GET", f"/reqmgr2/requests/{name}").text
    assert page.index("every link has its own") < page.index("minor-warnings") < page.index("MaxRSS")


def test_a_campaigns_value_that_loses_to_the_requests_own_is_named(client):
    campaign = f"C{uuid.uuid4().hex}"
    parameters = {"Memory": 4000, "MergedLFNBase": "/store/mc", "Multicore": 1, "Team": "green"}
    client.save_campaign(campaign, {"SiteBlacklist": ["T2_XX_Beta"], "parameters": parameters})
    own = {"Task2": {"Memory": 3000, "Multicore": 1}, "MergedLFNBase": "/store/himc"}
    name = approved(client, task_chain(Campaign=campaign, **own))
    lost = dict.fromkeys(("Memory", "MergedLFNBase", "SiteBlacklist"), "campaign-overridden")
    assert warned(client.assign(name, PLACEMENT)) == standing(client, name) == lost
    client.update(name, {"Memory": 4000, "SiteBlacklist": {"add": ["T2_XX_Beta"]}})
    assert standing(client, name) == {"MergedLFNBase": "campaign-overridden"}
