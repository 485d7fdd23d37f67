"""The docs' commands are run, and their generated parts are current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from reqmgr.formats.reference import reference_page
from reqmgr.model.status import TRANSITIONS
from support.couch import eventually
from support.server import REQMGR, Server, clean_environment
from support.steps import tasks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))


def anchors(page):
    """Return the anchors that GitHub makes from a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(server, *command):
    path = f"{Path(REQMGR).parent}{os.pathsep}{os.environ['PATH']}"
    environment = clean_environment(REQMGR_DATA_DIR=str(server.data_dir), PATH=path)
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_recipes_do_what_they_say(tmp_path):
    with Server(tmp_path, configs=None) as server:
        script = blocks("recipes.md", "sh") + "\necho $RERECO $CHAIN $STEPS $MORE $FINER $WIDER $AGAIN"
        printed = run(server, "bash", "-ec", script)
        rereco, chain, steps, more, finer, wider, again = printed.splitlines()[-1].split()
        client = server.client
        assert re.search(r"Reco +TimePerEvent +8 +20", printed)
        assert client.document(steps)["SiteWhitelist"] == ["T1_XX_Alpha", "T2_XX_Beta"]
        assert [tasks(client, more)[task]["memory_mb"] for task in ("Digi", "Reco")] == [7000, 10000]
        assert tasks(client, finer)["DataProcessing"]["job"]["events"] == 1080
        assert [tasks(client, wider)["Reco"][key] for key in ("cores", "memory_mb", "time_per_event_s")] == [
            16,
            14400,
            4,
        ]
        assert tasks(client, steps)["GenSim"]["job"]["memory_mb"] == 12000
        assert [client.spec(name)["priority"] for name in (rereco, finer)] == [500000] * 2
        eventually(lambda: {client.spec(name)["status"] for name in (chain, more)} == {"aborted-completed"}, 30)
        assert [client.spec(name)["status"] for name in (wider, again, rereco, finer)] == [
            *("rejected", "assignment-approved", "closed-out", "closed-out")
        ]
        assert f"{steps}: no-agent since" in printed
        assert f"{again}: would assign" in printed
        assert [row["kind"] for row in client.history(steps)][-3:] == ["edit", "edit", "undo"]
        assert client.page(campaign="Trial2030")["by_status"] == {"rejected": 2}
        assert client.report_by_campaign(campaign="Example2030")[0]["policy"] == ["tune", "recover", "close_out"]
        assert client.document(again)["ProcessingVersion"] == 2


def test_the_examples_on_the_demo_run(tmp_path):
    with Server(tmp_path, "--demo", configs=None) as server:
        first_steps = blocks("../README.md", "sh").partition("PARENT=")[2].replace("bin/reqmgr", "reqmgr")
        printed = run(server, "bash", "-ec", f"PARENT={first_steps}")
        assert re.search(r"Memory = 12000 .*\n +replaced 9000", printed)
        assert "'before': 9000, 'after': 10000" in run(server, sys.executable, "-c", blocks("api.md", "python"))


def test_the_reference_page_is_current():
    assert (ROOT / "docs/parameters.md").read_text() == reference_page()


def test_the_table_of_statuses_is_current():
    section = (ROOT / "docs/requests.md").read_text().partition("## Statuses")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| ([a-z, -]+) \| ([a-z, -]+) \|$", section, re.MULTILINE)
    listed = {start: tuple(targets.split(", ")) for starts, targets in rows for start in starts.split(", ")}
    assert listed == {start: targets for start, targets in TRANSITIONS.items() if targets}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors(target), f"{target.name} has no heading for #{anchor}"
