"""Runs the commands of docs/tutorial.md, and looks for what it says they print."""

import re
import subprocess
from pathlib import Path

from support.server import REQMGR, Server, clean_environment

ROOT = Path(__file__).parents[2]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)


def test_jobs_killed_at_200_mb_are_recovered_and_every_event_is_there_once(tmp_path):
    *story, counting = (block.replace("bin/reqmgr", REQMGR) for block in blocks("sh"))
    *excerpts, events = blocks("text")
    with Server(tmp_path / "data", configs=()) as server:
        environment = clean_environment(REQMGR_DATA_DIR=str(server.data_dir), HOME=str(tmp_path))

        def run(script):
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 400}
            done = subprocess.run(["bash", "-ec", script], cwd=ROOT, env=environment, **options)
            assert done.returncode == 0, done.stdout
            return done.stdout

        printed = run("".join(story))
        assert [line for excerpt in excerpts for line in excerpt.splitlines() if line not in printed] == []
        assert run(counting) == events
        (recovery,) = server.client.names(request_type="Resubmission")
        ran = [job["last_attempt"] for job in server.client.jobs(recovery, "DataProcessing")]
        assert [(each["memory_limit_mb"], each["work"]["lumis"]) for each in ran] == [
            (300, {"400001": [[5, 6]]}),
            (300, {"400001": [[9, 10]]}),
        ]
