"""Requests are taken as real tools send them."""

import uuid

import pytest

from reqmgr.model.parameters import PARAMETERS
from support.examples import PLACEMENT, config, merged, rereco, step_chain, task_chain
from support.steps import advance, approved, assigned, imported, refusal, tasks, warned

OLD_COUCH = "https://reqmgr2.example.org/couchdb"
OTHER_COUCH = "https://other.example.org/couchdb"


@pytest.mark.parametrize(("make", "link"), [(task_chain, "Task1"), (step_chain, "Step1")])
def test_counts_of_events_that_were_divided_by_an_efficiency_are_rounded_down(client, make, link):
    quotients = {"EventsPerLumi": 1000 / 0.3, "EventsPerJob": "6666.7", "RequestNumEvents": 100_000 / 0.3}
    written = client.create(make(**{link: quotients}))
    generator = tasks(client, written.name)["Gen"]
    assert (generator["splitting"]["events_per_lumi"], generator["splitting"]["events_per_job"]) == (3333, 6666)
    assert client.document(written.name)[link]["RequestNumEvents"] == 333_333
    assert warned(written) == {f"{link}.{field}": "rounded" for field in quotients}


def test_a_quotient_is_rounded_down_wherever_it_arrives(client):
    name = approved(client, rereco())

    def size(request):
        return tasks(client, request)["DataProcessing"]["splitting"]["events_per_job"]

    written = client.assign(name, PLACEMENT | {"EventsPerJob": 900.9, "BlockCloseMaxEvents": 10.5})
    assert (size(name), client.document(name)["BlockCloseMaxEvents"]) == (900, 10)
    assert warned(written) == {"EventsPerJob": "rounded", "BlockCloseMaxEvents": "rounded"}
    written = client.change_splitting(name, [{"taskName": "DataProcessing", "splitParams": {"events_per_job": 450.5}}])
    assert (size(name), warned(written)) == (450, {"DataProcessing.events_per_job": "rounded"})
    assert size(client.clone(name, {"EventsPerJob": 300.5}).name) == 300
    assert size(client.resubmit(name, "DataProcessing", {"EventsPerJob": 225.5}).name) == 225
    assert warned(client.update(name, {"input_events": 1000.5})) == {"input_events": "rounded"}
    assert client.document(name)["TotalInputEvents"] == 1000


def test_a_whole_number_that_is_sent_as_a_float_draws_no_warning(client):
    assert warned(client.create(rereco(EventsPerJob=900.0, RequestPriority="90000.0"))) == {}


@pytest.mark.parametrize("fields", [{"EventsPerJob": 0.5}, {"LumisPerJob": 2.5}, {"FilesPerJob": 1.5}])
def test_other_fractions_are_refused(client, fields):
    assert refusal(client.create, rereco(**fields)) == (400, dict.fromkeys(fields, "invalid"))


@pytest.mark.parametrize("make", [task_chain, step_chain])
def test_a_name_part_may_come_only_with_the_assignment(client, make):
    written = client.create(make(AcquisitionEra={"Gen": "Early"}))
    assert warned(written) == {"AcquisitionEra": "incomplete"}
    client.approve(written.name)
    assert refusal(client.assign, written.name, PLACEMENT) == (400, {"AcquisitionEra": "required"})
    assert refusal(client.resubmit, written.name, "Gen") == (400, {"AcquisitionEra": "required"})
    client.assign(written.name, PLACEMENT | {"AcquisitionEra": {"Digi": "Late", "Reco": "Late"}})
    eras = [dataset.split("/")[2].split("-")[0] for dataset in client.document(written.name)["OutputDatasets"]]
    assert eras == ["Early", "Late", "Late", "Late"]


def test_a_request_that_waits_for_a_name_part_can_be_read_and_cloned(client):
    name = client.create(task_chain(AcquisitionEra={"Gen": "Early"})).name
    assert "/UNSET-" in client.document(name)["OutputDatasets"][-1]
    assert warned(client.clone(name)) == {"AcquisitionEra": "incomplete"}
    assert client.explain(name, "Gen", "AcquisitionEra")[0]["value"] == "Early"


@pytest.mark.parametrize(
    "fields",
    [
        {"Requestor": " ", "RequestorDN": 0},
        {"Requestor": None, "RequestDate": [], "PriorityTransition": None, "ChainParentageMap": None},
        {"SubRequestType": "Trial", "Dashboard": "lhe", "Group": 7},
        {"RequestString": "with spaces", "Campaign": "Run 1", "PrepID": 12},
        {"EventsPerJob": 0, "LumiList": [], "DbsUrl": "None", "SiteBlacklist": [""], "GracePeriod": 0},
    ],
)
def test_an_old_document_is_imported_without_what_no_output_depends_on(client, fields):
    source = client.document(client.create(rereco()).name)
    row = imported(client, source | fields)
    assert (row["outcome"], row["errors"]) == ("imported", [])
    assert {each["field"] for each in row["warnings"]} == fields.keys() & PARAMETERS.keys()
    assert client.document(row["request"])["OutputDatasets"] == source["OutputDatasets"]


def test_the_zeros_that_old_tools_left_in_a_link_count_as_not_given(client):
    source = client.document(client.create(task_chain()).name)
    zeros = dict.fromkeys(("RequestNumEvents", "FilterEfficiency", "EventsPerLumi"), 0)
    row = imported(client, merged(source, {"Task2": zeros}))
    assert {each["field"]: each["code"] for each in row["warnings"]} == {f"Task2.{key}": "left-out" for key in zeros}
    (error,) = imported(client, merged(source, {"Task1": {"RequestNumEvents": 0}}))["errors"]
    assert (error["field"], error["code"]) == ("Task1.RequestNumEvents", "required")


def test_an_old_priority_is_brought_within_the_bounds(client):
    source = client.document(client.create(rereco()).name)
    old = {"RequestPriority": 2_000_000, "PriorityTransition": [{"Priority": -1, "UpdateTime": 1}]}
    document = client.document(imported(client, source | old)["request"])
    assert [each["Priority"] for each in document["PriorityTransition"]] == [0, 999_999]


@pytest.mark.parametrize(("status", "outcome"), [("running-open", "refused"), ("completed", "imported")])
def test_an_untidy_assignment_matters_only_while_the_request_may_run(client, status, outcome):
    name = assigned(client, rereco())
    advance(client, name, status)
    row = imported(client, client.document(name) | {"Team": ["blue"], "SiteBlacklist": ["T1"]})
    assert row["outcome"] == outcome


@pytest.mark.parametrize(
    ("has_text", "cache", "follows"), [(True, OLD_COUCH, True), (False, OLD_COUCH, False), (True, OTHER_COUCH, False)]
)
def test_an_imported_request_takes_from_here_the_configurations_that_came_with_it(client, has_text, cache, follows):
    own = config(uuid.uuid4().hex, Out="AOD")
    client.upload_configs([own | ({"_attachments": {"configFile": {"data": "eD0x"}}} if has_text else {})])
    source = client.document(client.create(rereco(ConfigCacheID=own["_id"])).name)
    name = imported(client, source | {"CouchURL": OLD_COUCH, "ConfigCacheUrl": cache})["request"]
    assert client.document(name)["ConfigCacheUrl"] == (source["ConfigCacheUrl"] if follows else cache)


def test_a_new_resubmission_of_an_imported_one_reads_its_failed_work_here(client):
    parent = assigned(client, rereco())
    source = client.document(client.resubmit(parent, "DataProcessing").name)
    old = imported(client, source | {"ACDCServer": OLD_COUCH})["request"]

    def server_of(name):
        return client.document(name)["ACDCServer"]

    assert server_of(old) == OLD_COUCH
    assert server_of(client.resubmit(old, "DataProcessing").name) == source["ACDCServer"]
    assert server_of(client.resubmit(old, "DataProcessing", {"ACDCServer": OTHER_COUCH}).name) == OTHER_COUCH


@pytest.mark.parametrize("part", ["AcquisitionEra", "ProcessingString"])
def test_a_name_part_that_is_wholly_absent_is_refused_as_in_reqmgr2(client, part):
    assert refusal(client.create, task_chain(**{part: None})) == (400, {part: "required"})


def test_an_old_document_with_a_bad_value_for_its_jobs_is_still_refused(client):
    row = imported(client, client.document(client.create(rereco()).name) | {"Multicore": "many"})
    assert [each["field"] for each in row["errors"]] == ["Multicore"]


@pytest.mark.parametrize(("stale", "lists_folders"), [(("Task1", "Task2"), False), (("Task1",), True)])
def test_an_imported_task_that_keeps_nothing_has_the_names_of_its_assignment(client, stale, lists_folders):
    source = assigned(client, task_chain(Task1={"KeepOutput": False}), AcquisitionEra="New")
    document = client.document(source)
    for key in stale:
        document[key]["AcquisitionEra"] = "Old"
    if not lists_folders:
        del document["OutputModulesLFNBases"]
    name = imported(client, document)["request"]
    assert tasks(client, name)["Gen"]["steps"][0]["outputs"] == tasks(client, source)["Gen"]["steps"][0]["outputs"]
