import json
import re

import pytest

from support import families
from support.examples import PLACEMENT, config, rereco, task_chain
from support.server import Server
from support.steps import assigned, tasks


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file.json").write_text(json.dumps(data), encoding="utf-8-sig")
        return tmp_path / "file.json"

    return save


def operators_file(parent):
    creation = {"RequestType": "Resubmission", "RequestString": "again", "OriginalRequestName": parent}
    return {
        "createRequest": creation | {"InitialTaskPath": f"/{parent}/DataProcessing", "Memory": 12000.0},
        "changeSplitting": {
            "DataProcessing": {"SplittingAlgo": "LumiBased", "lumis_per_job": 1, "halt_job_on_file_boundaries": "True"}
        },
        "assignRequest": {"Team": "red", "MaxRSS": 2411724},
    }


def test_submit_applies_every_section_and_prints_the_name(server, saved):
    parent = assigned(server.client, rereco(Memory=9000))
    run = server.cli("submit", saved(operators_file("PARENT")), "--parent", parent)
    spec = server.client.spec(run.stdout.strip())
    assert (spec["status"], spec["team"], spec["tasks"][0]["memory_mb"]) == ("assigned", "red", 12000)
    assert spec["tasks"][0]["splitting"].items() >= {"lumis_per_job": 1, "halt_job_on_file_boundaries": True}.items()
    assert "warning: MaxRSS" in run.stderr
    assert re.search(r"DataProcessing +12000 +1 +12 +1 lumi", server.cli("show", spec["name"]).stdout)


def test_a_file_with_one_bad_section_stores_nothing(server, saved):
    parent = assigned(server.client, rereco())
    run = server.cli("submit", saved(operators_file(parent) | {"assignRequest": {"Taem": "red"}}), "--json")
    assert (run.returncode, [error["field"] for error in json.loads(run.stdout)["errors"]]) == (
        1,
        ["assignRequest.Taem"],
    )
    assert len(server.client.family(parent)) == 1


@pytest.mark.parametrize(
    ("body", "code", "says"),
    [
        ({"createRequest": task_chain(Memory={"GenMergeSIMout": 3000}), "assignRequest": PLACEMENT}, 0, "Valid"),
        (operators_file("someone_parent"), 0, "Valid"),
        (task_chain(Task2={"InputTask": "Gne"}), 1, "did you mean Gen"),
        (
            {"createRequest": rereco(), "assignRequest": PLACEMENT | {"Memory": {"Processing": 1}}},
            1,
            "assignRequest.Memory",
        ),
        (operators_file("someone_parent") | {"assignRequest": {"Memory": True}}, 1, "assignRequest.Memory"),
    ],
)
def test_validate_needs_no_server(server, saved, body, code, says):
    run = server.cli("validate", saved(body))
    assert run.returncode == code and says in run.stdout + run.stderr


def test_options_become_fields(server):
    name = server.client.create(task_chain()).name
    assert server.cli("approve", name).returncode == 0
    options = [
        "--team",
        "blue",
        "--sites",
        "T2_XX_Alpha,T2_XX_Beta",
        "--memory",
        "Gen,Digi:+1000",
        "--memory",
        "Reco=5000",
    ]
    assert server.cli("assign", name, *options, "--set", "Task3.Multicore=4").returncode == 0
    stored = tasks(server.client, name)
    assert [(stored[task]["memory_mb"], stored[task]["cores"]) for task in ("Gen", "Digi", "Reco")] == [
        (3300, 1),
        (3300, 1),
        (5000, 4),
    ]
    assert [row["name"] for row in json.loads(server.cli("list", "--text", name, "--json").stdout)["result"]] == [name]


def test_exit_codes_tell_a_refusal_from_bad_usage_and_from_no_answer(tmp_path, saved):
    with Server(tmp_path / "data") as server:
        assert server.cli("config", "upload", saved(config("mine"))).stdout == "mine\n"
        assert server.cli("config", "upload", saved([config("mine")])).stdout == "mine\n"
        assert server.cli("config", "upload", saved([config("mine") | {"type": "other"}])).returncode == 1
        assert server.cli("show", "nobody").returncode == 1
        assert server.cli("assign").returncode == 2
    assert server.cli("list").returncode == 3


def test_a_users_text_cannot_drive_the_terminal(server):
    name = server.client.create(rereco(Comments="\x1b[2Jgone [bold]")).name
    assert r"Comments: \x1b[2Jgone [bold]" in server.cli("history", name).stdout


def test_the_demo_shows_an_override_reaching_a_recovery(tmp_path):
    with Server(tmp_path, "--demo", configs=None) as server:
        count = server.client.page()["total"]
        recovery = server.client.names(request_type="Resubmission", text="more-memory")[0]
        assert re.search(r"DataProcessing +12000 +4 +6 +7200 events", server.cli("show", recovery).stdout)
        server.stop()
        assert recovery in server.log.read_text()
        server.start()
        assert server.client.page()["total"] == count


def test_a_family_without_a_total_says_how_to_give_one(server):
    name = families.run(server.client, families.with_own_team(server.client), families.merged(1, 2, 3))
    printed = server.cli("progress", name).stdout
    assert f"{name} is unknown" in printed
    assert f"reqmgr set {name} --set input_lumis=NUMBER" in printed

    assert server.cli("set", name, "--set", "input_lumis=3").stdout == f"{name} is updated\n"
    printed = server.cli("progress", name).stdout
    assert f"{name} is complete" in printed
    assert "input_lumis" not in printed


def test_repeated_site_options_add_up(server):
    name = assigned(server.client, rereco())
    assert server.cli("set", name, "--ban-sites", "T3_XX_One", "--ban-sites", "T3_XX_Two").returncode == 0
    assert server.client.document(name)["SiteBlacklist"] == ["T3_XX_One", "T3_XX_Two"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (("set", "any", "--priority", "1", "--priority", "2"), "given twice"),
        (("set", "any", "--memory", "12000", "--set", "Memory.Reco=16000"), "as a whole and by its parts"),
        (("set", "any", "--memory", "Reco=6000", "--set", "Memory=3000"), "as a whole and by its parts"),
        (("set", "any", "--memory", "Reco=3000", "--memory", "Digi,Reco:4000"), "Memory.Reco is given twice"),
        (("set", "any", "--priority", "5", "--set", "RequestPriority=6"), "given twice"),
        (("bulk", "status", "rejected", "--status", "new", "--text", "", "--dry-run"), "blank"),
    ],
)
def test_options_that_would_be_dropped_or_choose_everything_are_bad_usage(server, command, said):
    ran = server.cli(*command)
    assert ran.returncode == 2 and said in ran.stderr
