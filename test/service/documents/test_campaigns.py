import uuid

import pytest

from reqmgr.client import Refused
from support.examples import HARVESTED, rereco, store_results, task_chain
from support.steps import approved, assigned, refusal, tasks, warned

SUPPLIED = {
    "Team": "green",
    "SiteWhitelist": "T2_XX_Alpha, T2_XX_Beta",
    "SiteBlacklist": ["T2_XX_Beta"],
    "Memory": "4000",
    "SoftTimeout": 159600,
    "TrustSitelists": True,
}


@pytest.fixture
def campaign(client):
    name = f"C{uuid.uuid4().hex}"
    client.save_campaign(name, {"CampaignName": name, "MaxCopies": 1, "parameters": SUPPLIED})
    return name


def test_the_status_alone_assigns_and_the_campaign_is_a_layer_of_its_own(client, campaign):
    name = approved(client, rereco(Campaign=campaign))
    client.assign(name)
    spec = client.spec(name)
    assert (spec["team"], spec["sites"]["whitelist"], spec["hard_timeout_s"]) == ("green", ["T2_XX_Alpha"], 159900)
    assert [layer["kind"] for layer in client.history(name)][-2:] == ["campaign", "assignment"]
    assert client.explain(name, "DataProcessing", "Memory")[0]["layer"]["kind"] == "campaign"


def test_a_campaign_stays_below_anything_that_a_caller_said(client, campaign):
    name = approved(client, task_chain(Campaign=campaign, Task1={"Memory": 2500}))
    client.assign(name, {"Memory": {"Digi": 7000}, "SiteWhitelist": ["T2_XX_Beta"]})
    assert [tasks(client, name)[task]["memory_mb"] for task in ("Gen", "Digi", "Reco")] == [2500, 7000, 4000]
    assert client.spec(name)["sites"] == {
        "whitelist": ["T2_XX_Beta"],
        "blacklist": [],
        "trust_input": False,
        "trust_pileup": False,
    }


def test_an_increase_adds_to_the_campaigns_value(client, campaign):
    name = approved(client, rereco(Campaign=campaign))
    client.assign(name, {"Memory": "+500"})
    assert client.document(name)["Memory"] == tasks(client, name)["DataProcessing"]["memory_mb"] == 4500


def test_a_resubmission_takes_its_parents_assignment_not_the_campaigns_latest(client, campaign):
    parent = approved(client, rereco(Campaign=campaign))
    client.assign(parent, {"Team": "red"})
    client.save_campaign(campaign, {"parameters": {"Team": "green", "ProcessingVersion": 9, "GracePeriod": 1}})
    name = client.resubmit(parent, "DataProcessing").name
    client.approve(name)
    client.assign(name)
    kept = ("team", "sites", "hard_timeout_s", "output_datasets")
    assert [client.spec(name)[key] for key in kept] == [client.spec(parent)[key] for key in kept]


@pytest.mark.parametrize(
    ("parameters", "field"),
    [
        ({"Memroy": 1}, "parameters.Memroy"),
        ({"Team": "a", "team": "b"}, "parameters.Team"),
        ({"Memory": {"A": 1}}, "parameters.Memory"),
        ([], "parameters"),
    ],
)
def test_a_bad_campaign_is_refused(client, parameters, field):
    assert list(refusal(client.save_campaign, "Bad", {"parameters": parameters})[1]) == [field]


def test_what_a_campaign_lowers_is_warned_of_and_a_groups_folder_stays(client, campaign):
    client.save_campaign(
        campaign, {"parameters": SUPPLIED | {"Team": "blue", "Memory": 2000, "MergedLFNBase": "/store/mc"}}
    )
    written = client.assign(approved(client, task_chain(Campaign=campaign, Memory=9000, **HARVESTED)))
    assert [each.code for each in written.warnings] == ["lower-memory", "campaign-overridden"]
    assert "from 3072 to 2000" in written.warnings[0].message
    client.assign(name := approved(client, store_results(Campaign=campaign)))
    assert client.document(name)["MergedLFNBase"] == "/store/results/top"


def test_a_whitelist_that_is_all_blacklisted_is_named_as_the_cause(client, campaign):
    with pytest.raises(Refused, match="every site of the campaign's is blacklisted"):
        client.assign(approved(client, rereco(Campaign=campaign)), {"SiteBlacklist": ["T2_XX_Alpha", "T2_XX_Beta"]})


def test_hints_for_other_tools_are_kept_and_named_and_the_rest_counts(client, campaign):
    hints = {"EventsPerLumi": "x2", "LumisPerJob": 3, "NonCustodialGroup": "Ours", "slices": {"a": 1}}
    document = {"go": True, "lumisize": -1, "Team": "red", "parameters": {"mergedlfnbase": "/store/mc", **hints}}
    written = client.save_campaign(campaign, document)
    assert [each.field for each in written.warnings] == ["Team", *(f"parameters.{key}" for key in hints), "lumisize"]
    assert client.campaign(campaign)["parameters"] == {"MergedLFNBase": "/store/mc", **hints}
    name = assigned(client, task_chain(Campaign=campaign))
    assert client.document(name)["MergedLFNBase"] == "/store/mc"
    assert tasks(client, name)["Gen"]["splitting"]["events_per_lumi"] == 100


def test_a_factor_is_a_hint_in_any_number(client, campaign):
    factors = {"Memory": "x2", "MaxMergeEvents": "x1.5"}
    written = client.save_campaign(campaign, {"parameters": SUPPLIED | factors | {"Team": "x2"}})
    assert warned(written) == {f"parameters.{key}": "no-effect" for key in factors}
    client.assign(name := approved(client, rereco(Campaign=campaign)))
    assert (client.document(name)["Memory"], client.document(name)["Team"]) == (2300, "x2")


@pytest.mark.parametrize(
    ("parameters", "warning"),
    [
        ({"MergedLFNBase": "/store/backfill/my_test"}, {"parameters.MergedLFNBase": "refused-later"}),
        ({"SiteWhitelist": ["T2_XX_Beta"]}, {"SiteBlacklist": "inconsistent"}),
    ],
)
def test_values_that_no_request_could_be_assigned_with_are_named(client, campaign, parameters, warning):
    assert warned(client.save_campaign(campaign, {"parameters": SUPPLIED | parameters})) == warning


def test_site_lists_beside_the_parameters_are_added_to_those_among_them(client, campaign):
    beside = {"SiteWhitelist": "T2_XX_Gamma, T2_XX_Delta", "SiteBlacklist": ["T2_XX_Delta", "anywhere"]}
    assert warned(client.save_campaign(campaign, beside | {"parameters": SUPPLIED})) == {"SiteBlacklist": "no-effect"}
    client.assign(name := approved(client, rereco(Campaign=campaign)))
    sites = client.spec(name)["sites"]
    assert sites["whitelist"] == ["T2_XX_Alpha", "T2_XX_Gamma"]
    assert sites["blacklist"] == ["T2_XX_Beta", "T2_XX_Delta"]


def test_a_callers_blacklist_does_not_bring_back_a_site_that_the_campaign_bans(client, campaign):
    client.assign(name := approved(client, rereco(Campaign=campaign)), {"SiteBlacklist": ["T2_XX_Other"]})
    assert client.spec(name)["sites"]["whitelist"] == ["T2_XX_Alpha"]


def test_a_chain_keeps_off_the_sites_that_a_later_tasks_campaign_bans(client, campaign):
    client.save_campaign(f"{campaign}_reco", {"SiteBlacklist": ["T2_XX_Gamma"]})
    client.save_campaign(campaign, {"SiteWhitelist": ["T2_XX_Alpha", "T2_XX_Gamma"]})
    name = approved(client, task_chain(Campaign=campaign, Task3={"Campaign": f"{campaign}_reco"}))
    client.assign(name, {"Team": "blue"})
    assert client.spec(name)["sites"]["whitelist"] == ["T2_XX_Alpha"]


def test_the_command_lists_each_campaign_with_what_it_supplies(server, client, campaign):
    client.save_campaign(campaign, {"go": True, "parameters": SUPPLIED, "policy": {"tune": True}})
    (line,) = (line for line in server.cli("campaign", "list").stdout.splitlines() if line.startswith(campaign))
    assert line.split()[2:] == ["green", "1", "1", "tune"]


def test_a_share_to_pass_that_cannot_be_read_is_named(client, campaign):
    assert warned(client.save_campaign(campaign, {"fractionpass": 95})) == {"fractionpass": "no-effect"}
    by_tier = {"all": "0.9", "DQMIO": {"all": 0.5}}
    assert warned(client.save_campaign(campaign, {"fractionpass": by_tier})) == {"fractionpass.DQMIO": "no-effect"}
