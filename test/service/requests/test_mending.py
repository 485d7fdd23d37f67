"""Site lists can be edited in part, and an assignment can be corrected until the work is cut."""

import uuid
from dataclasses import replace

import pytest

from reqmgr.compiler.compile import compile_record
from reqmgr.formats.record_json import dump_record, load_record
from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Forbidden
from support.examples import PLACEMENT, rereco, task_chain
from support.in_process import WRITE, advanced, created, updated
from support.steps import advance, approved, assigned, refusal, tasks, warned

ALPHA, BETA, GAMMA, OLD = "T2_XX_Alpha", "T2_XX_Beta", "T2_XX_Gamma", "T2_XX_Old"


def sites(client, name):
    lists = client.spec(name)["sites"]
    return lists["whitelist"], lists["blacklist"]


@pytest.mark.parametrize(
    ("fields", "whitelist", "blacklist"),
    [
        ({"SiteBlacklist": {"add": [BETA]}}, [ALPHA], [OLD, BETA]),
        ({"SiteBlacklist": {"Add": f"{BETA}, {GAMMA}", "remove": None}}, [ALPHA], [OLD, BETA, GAMMA]),
        ({"SiteBlacklist": f'{{"add": ["{BETA}"]}}'}, [ALPHA], [OLD, BETA]),
        ({"SiteBlacklist": {"remove": [OLD]}}, [ALPHA, BETA], []),
        ({"SiteWhitelist": {"add": [OLD], "remove": [ALPHA]}}, [BETA, OLD], []),
        ({"SiteWhitelist": [BETA, GAMMA], "SiteBlacklist": {"add": [BETA]}}, [GAMMA], [OLD, BETA]),
        ({"SiteWhitelist": {"add": [GAMMA]}, "SiteBlacklist": {"add": [ALPHA, BETA]}}, [GAMMA], [OLD, ALPHA, BETA]),
        ({"SiteBlacklist": {}}, [ALPHA, BETA], [OLD]),
    ],
)
def test_an_edit_changes_only_the_sites_that_it_names(client, fields, whitelist, blacklist):
    name = assigned(client, rereco(), SiteBlacklist=[OLD])
    client.update(name, fields)
    assert sites(client, name) == (whitelist, blacklist)
    assert client.document(name)["SiteBlacklist"] == blacklist


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"SiteBlacklist": {"add": [ALPHA, BETA]}}, "required"),
        ({"SiteBlacklist": {"add": [GAMMA], "remove": [GAMMA]}}, "invalid"),
        ({"SiteBlacklist": {"add": [GAMMA]}, "SiteWhitelist": {"add": [GAMMA]}}, "invalid"),
        ({"SiteBlacklist": {"append": [GAMMA]}}, "invalid"),
        ({"SiteBlacklist": {"add": ["Gamma"]}}, "invalid"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused(client, fields, code):
    assert refusal(client.update, assigned(client, rereco()), fields) == (400, {"SiteBlacklist": code})


def test_removing_a_site_that_is_not_listed_is_pointed_out(client):
    written = client.update(assigned(client, rereco()), {"SiteWhitelist": {"remove": [GAMMA]}})
    assert warned(written) == {"SiteWhitelist": "no-effect"}


def test_repeating_a_ban_does_not_grow_the_history(client):
    name = assigned(client, rereco(), SiteBlacklist={"add": [BETA]})
    revision = client.spec(name)["revision"]
    client.update(name, {"SiteBlacklist": {"add": [BETA]}})
    assert client.spec(name)["revision"] == revision


def test_a_ban_over_a_query_keeps_each_requests_earlier_bans(server, client):
    team = uuid.uuid4().hex
    one = assigned(client, rereco(), Team=team, SiteBlacklist=[OLD])
    other = assigned(client, rereco(), Team=team, SiteWhitelist=[BETA, GAMMA])
    assert server.cli("bulk", "set", "--of-team", team, "--ban-sites", BETA).returncode == 0
    assert sites(client, one) == ([ALPHA], [OLD, BETA])
    assert sites(client, other) == ([GAMMA], [BETA])
    assert server.cli("set", one, "--unban-sites", OLD, "--add-sites", BETA).returncode == 0
    assert sites(client, one) == ([ALPHA, BETA], [])


def test_a_resubmission_edits_its_parents_lists(client):
    parent = assigned(client, rereco(), SiteBlacklist=[OLD])
    name = client.resubmit(parent, "DataProcessing", {"SiteBlacklist": {"add": [ALPHA]}}).name
    assert sites(client, name) == ([BETA], [OLD, ALPHA])
    assert sites(client, parent) == ([ALPHA, BETA], [OLD])


@pytest.mark.parametrize("is_before_assignment", [True, False])
def test_a_ban_is_added_to_the_campaigns_lists(client, is_before_assignment):
    client.save_campaign("Placed", {"parameters": PLACEMENT | {"SiteBlacklist": [OLD]}})
    name = approved(client, rereco(Campaign="Placed"))
    ban = {"SiteBlacklist": {"add": [BETA]}}
    if is_before_assignment:
        client.update(name, ban)
        client.assign(name)
    else:
        client.assign(name, ban)
    assert sites(client, name) == ([ALPHA], [OLD, BETA])


def test_relative_values_mean_the_same_once_they_are_stored(service):
    plan = advanced(service, created(service, task_chain()), "assigned")
    plan = updated(service, plan, {"Memory": "+100", "SiteBlacklist": {"add": [BETA]}, "Task2": {"Memory": "+200"}})
    plan = updated(service, plan, {"Memory": {"Reco": "+300"}})
    spec = compile_record(load_record(dump_record(plan.after.record)))
    assert [spec.tasks[task].memory_mb for task in ("Gen", "Digi", "Reco")] == [2400, 2500, 2700]
    assert (spec.value("SiteWhitelist"), spec.value("SiteBlacklist")) == ([ALPHA], [BETA])


def test_an_assignment_can_be_corrected_while_it_waits(client):
    team = uuid.uuid4().hex
    name = assigned(client, rereco(), Team="mistyped")
    advance(client, name, "staged")
    client.update(name, {"Team": team, "SoftTimeout": 150000, "TrustSitelists": True, "MaxMergeEvents": 5000})
    document = client.document(name)
    assert (document["HardTimeout"], document["TrustSitelists"]) == (150300, True)
    assert tasks(client, name)["DataProcessingMergeAODout"]["splitting"]["max_merge_events"] == 5000
    assert client.claim(team, "agent")["request"] == name
    assert refusal(client.update, name, {"Team": "other"}) == (400, {"Team": "immutable"})


@pytest.mark.parametrize("field", ["ProcessingString", "AcquisitionEra"])
def test_names_cannot_be_corrected(client, field):
    assert refusal(client.update, assigned(client, rereco()), {field: "Other"}) == (400, {field: "immutable"})


def test_a_correction_cannot_take_the_team_away(client):
    assert list(refusal(client.update, assigned(client, rereco()), {"Team": ""})[1]) == ["Team"]


def test_statistics_show_that_the_work_is_cut(client):
    name = assigned(client, task_chain())
    client.update(name, {"total_jobs": 28})
    assert refusal(client.update, name, {"SoftTimeout": 150000}) == (400, {"SoftTimeout": "immutable"})


def test_only_those_who_may_assign_may_correct(service):
    physicist = replace(WRITE, caller=Caller("someone", "/CN=someone", Role.PPD))
    plan = advanced(service, created(service, rereco()), "assigned")
    with pytest.raises(Forbidden):
        updated(service, plan, {"Team": "other"}, physicist)
    edited = updated(service, plan, {"Team": PLACEMENT["Team"], "RequestPriority": 5}, physicist)
    assert edited.after.spec.value("RequestPriority") == 5
