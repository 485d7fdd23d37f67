"""Runs the commands of the tutorial and of the guide to your own program, and looks for what they say is printed."""

import re
import subprocess
from pathlib import Path

from support.server import REQMGR, Server, clean_environment

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run(server, script):
    environment = clean_environment(REQMGR_DATA_DIR=str(server.data_dir), HOME=str(server.data_dir.parent))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 400}
    done = subprocess.run(["bash", "-ec", script.replace("bin/reqmgr", REQMGR)], cwd=ROOT, env=environment, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_the_guides_own_program_leaves_the_merged_file_that_the_guide_shows(tmp_path):
    *steps, showing = blocks("your-own-program.md", "sh")
    with Server(tmp_path / "data", configs=()) as server:
        assert "DataProcessing: 4 of 4 succeeded" in run(server, "".join(steps))
        assert [run(server, showing)] == blocks("your-own-program.md", "text")


def test_jobs_killed_at_200_mb_are_recovered_and_every_event_is_there_once(tmp_path):
    *story, counting = blocks("tutorial.md", "sh")
    *excerpts, events = blocks("tutorial.md", "text")
    with Server(tmp_path / "data", configs=()) as server:
        printed = run(server, "".join(story))
        assert [line for excerpt in excerpts for line in excerpt.splitlines() if line not in printed] == []
        assert run(server, counting) == events
        (recovery,) = server.client.names(request_type="Resubmission")
        ran = [job["last_attempt"] for job in server.client.jobs(recovery, "DataProcessing")]
        assert [(each["memory_limit_mb"], each["work"]["lumis"]) for each in ran] == [
            (300, {"400001": [[5, 6]]}),
            (300, {"400001": [[9, 10]]}),
        ]
