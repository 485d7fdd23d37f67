"""The command line as scripts and other terminals see it."""

import json
import re
import subprocess
import sys
import uuid
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import reqmgr.cli
from reqmgr.cli import COMMANDS, main
from reqmgr.client import reading
from support.attempts import failed
from support.examples import config, rereco
from support.steps import advance, approved, assigned, with_attempts

BANNER = "Dry run: nothing will change.\n"
AWKWARD_TEXT = "Łukasz \U0001f600 \x1b[2J \u009b2J \u202e \x7f"


@pytest.fixture
def run(server):
    def invoke(*words, charset="utf-8"):
        return CliRunner(charset=charset).invoke(main, [*map(str, words), "--url", server.url], catch_exceptions=False)

    return invoke


@pytest.fixture
def saved(tmp_path):
    def save(data):
        path = tmp_path / f"{uuid.uuid4().hex}.json"
        path.write_text(data if isinstance(data, str) else json.dumps(data))
        return path

    return save


def unique():
    return f"c{uuid.uuid4().hex}"


def test_names_and_json_give_every_match_unless_a_page_is_asked_for(run, client, monkeypatch):
    campaign = unique()
    names = [client.create(rereco(Campaign=campaign)).name for _ in range(52)]
    listing = ("list", "--campaign", campaign, "--sort", "created")
    for largest_page in (10_000, 26, 20):
        monkeypatch.setattr(reading, "LARGEST_PAGE", largest_page)
        assert run(*listing, "--names").stdout.split() == names
        assert [row["name"] for row in json.loads(run(*listing, "--json").stdout)["result"]] == names
    assert run(*listing, "--names", "--limit", 2, "--page", 2).stdout.split() == names[2:4]
    assert run("list", "--names").stdout.split()[:52] == names[::-1]
    assert "0 of 0 requests" in run("list", "--names", "--campaign", unique()).stderr
    assert "50 of 52 requests" in run(*listing).stderr


def test_a_blank_filter_lists_nothing(run):
    ran = run("list", "--names", "--text", " ")
    assert (ran.exit_code, ran.stdout) == (2, "")


def test_submit_takes_many_files_and_names_each_one_that_is_refused(run, client, saved):
    files = [saved(rereco()), saved(rereco(Memory="lots")), saved("{"), saved([1]), saved(rereco())]
    ran = run("submit", *files)
    assert ran.exit_code == 1
    assert [client.spec(name)["status"] for name in ran.stdout.split()] == ["new", "new"]
    assert [f"error: {file}" in ran.stderr for file in files] == [False, True, True, True, False]

    report = json.loads(run("submit", *files, "--json").stdout)
    assert [row["file"] for row in report["result"]] == [str(files[0]), str(files[4])]
    assert [row["file"] for row in report["errors"]] == [str(file) for file in files[1:4]]


def test_submit_sends_nothing_if_a_file_is_missing(run, client, saved):
    campaign = unique()
    assert run("submit", saved(rereco(Campaign=campaign)), "absent.json").exit_code == 2
    assert client.names(campaign=campaign) == []


def test_a_dry_run_says_so_first_and_claims_to_have_done_nothing(run, client, saved):
    new = client.create(rereco()).name
    ready = approved(client, rereco())
    running = with_attempts(client, [failed(1, 50660, peak_rss_mb=2100, final=True)])
    advance(client, running, "completed")
    for command in [
        ("submit", saved(rereco())),
        ("submit", saved(rereco()), saved(rereco())),
        ("approve", new),
        ("assign", ready, "--team", "red", "--sites", "T2_XX_Alpha"),
        ("set", new, "--memory", 2300),
        ("status", new, "rejected", "--cascade"),
        ("cancel", new),
        ("hold", "request", new, "--reason", "why"),
        ("clone", new, "--cancel"),
        ("resubmit", running, "DataProcessing"),
        ("recover", running),
        ("tune", running),
        ("bulk", "status", "assignment-approved", new, running),
        ("config", "upload", saved(config(unique()))),
        ("campaign", "save", "Dry", saved({"go": True})),
        ("import", saved(client.document(new))),
    ]:
        ran = run(*command, "--dry-run")
        assert ran.output.startswith(BANNER), command
        done = r"\b(accepted|refused|ended|skipped|declined|imported|stored|is (saved|updated|assign\S+|rejected))\b"
        assert not re.search(done, ran.output), ran.output
        as_json = run(*command, "--dry-run", "--json")
        assert as_json.stderr.startswith(BANNER) and json.loads(as_json.stdout) is not None


def test_show_gives_the_reason_of_the_latest_failure(run, client):
    team = unique()
    name = assigned(client, rereco(), Team=team)
    client.renew(name, client.claim(team, "a1")["lease"], status="failed", note="the input has no files")
    assert "reason: the input has no files\n" in run("show", name).stdout

    client.assign(name)
    advance(client, name, "acquired")
    client.set_status(name, "failed")
    assert "reason: ops gave none\n" in run("show", name).stdout


@pytest.mark.parametrize("charset", ["utf-8", "latin-1", "ascii"])
def test_a_users_text_is_safe_on_any_terminal(run, client, charset):
    name = client.create(rereco(Comments=AWKWARD_TEXT)).name
    client.save_campaign(campaign := unique(), {"note": AWKWARD_TEXT})
    for command in [
        ("history", name),
        ("explain", name, "Comments"),
        ("show", name),
        ("show", name, "--document"),
        ("show", AWKWARD_TEXT),
        ("set", name, "--set", AWKWARD_TEXT),
        ("set", name, "--set", f"Comments={AWKWARD_TEXT}!", "--dry-run"),
        ("campaign", "show", campaign),
    ]:
        assert run(*command, charset=charset).output.replace("\n", "").isprintable(), command
    assert json.loads(run("campaign", "show", campaign, charset=charset).stdout)["note"] == AWKWARD_TEXT
    assert ("Łukasz" if charset == "utf-8" else r"\u0141ukasz") in run("history", name, charset=charset).stdout


def test_only_the_terminal_module_prints():
    sources = Path(reqmgr.cli.__file__).parent.glob("*.py")
    printing = [path.name for path in sources if re.search(r"click\.s?echo|\bprint\(", path.read_text())]
    assert printing == ["terminal.py"]


def test_every_command_loads_under_its_own_name():
    context = click.Context(main)
    assert [main.get_command(context, name).name for name in COMMANDS] == list(COMMANDS)


def modules_after(*words, prelude=""):
    program = f"import sys; {prelude}\nfrom reqmgr.cli import main\nmain(standalone_mode=False); print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", program, *map(str, words)], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return set(ran.stdout.splitlines()[-1].split())


def test_listing_imports_no_slow_library(server):
    slow = {"rich", "marshmallow", "msgspec", "jsonschema", "cherrypy", "reqmgr.model.parameters"}
    assert modules_after("list", "--url", server.url) & slow == set()


def test_validate_runs_where_there_is_no_fcntl(saved):
    assert "reqmgr.service.offline" in modules_after("validate", saved(rereco()), prelude="sys.modules['fcntl'] = None")
