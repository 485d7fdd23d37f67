"""Runs 6,000 jobs, 1,000 of them at once, through a real server and an agent that may open only 256 files."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import click
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from support import examples, steps
from support.server import REQMGR, Server, clean_environment


def most_at_once(attempts) -> int:
    moments = sorted(moment for each in attempts for moment in ((each["started"], 1), (each["ended"], -1)))
    return max(accumulate(step for _, step in moments))


def watch(agent: subprocess.Popen) -> dict[str, tuple[float, float, int]]:
    """For the agent and its keeper, until the agent exits: CPU seconds, and the most memory in MB and open files."""
    processes, figures = {"agent": psutil.Process(agent.pid)}, {}
    while agent.poll() is None:
        try:
            if "keeper" not in processes and (children := processes["agent"].children()):
                processes["keeper"] = children[0]
            for name, process in processes.items():
                now = (sum(process.cpu_times()[:2]), process.memory_info().rss / 2**20, process.num_fds())
                figures[name] = tuple(map(max, now, figures.get(name, now)))
        except psutil.Error:
            pass  # It has just ended.
        time.sleep(0.2)
    return figures


@click.command()
@click.option("--jobs", default=6000)
@click.option("--slots", default=1000)
@click.option("--seconds", default=20, help="How long each job sleeps.")
def main(jobs: int, slots: int, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data"), "--dev-user", "ops") as server:
        generator = {"ConfigCacheID": "harvest", "RequestNumEvents": jobs, "EventsPerJob": 1}
        chain = examples.task_chain(TaskChain=1, Task1=generator)
        name = steps.assigned(server.client, {k: v for k, v in chain.items() if k not in ("Task2", "Task3")})
        settings = Path(folder, "agent.toml")
        settings.write_text(f'team = "blue"\nwork_dir = "work"\ncommand = ["sh", "-c", "exec sleep {seconds}"]\n')
        began = time.monotonic()
        agent = subprocess.Popen(
            [REQMGR, "agent", "--config", settings, "--slots", str(slots), "--url", server.url, "--until-idle"],
            stdout=subprocess.DEVNULL,
            env=clean_environment(),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        )
        figures, took = watch(agent), time.monotonic() - began
        done = [job["last_attempt"] for job in server.client.jobs(name, verdict="succeeded")]
        status = server.client.document(name)["RequestStatus"]
    print(f"{len(done)} of {jobs} jobs succeeded, {sum(each['attempt'] > 1 for each in done)} on a retry; {status}")
    print(f"{most_at_once(done)} ran at once, under ulimit -n 256, on {os.cpu_count()} cores")
    print(f"{took:.0f} s in all, of which {-(-jobs // slots) * seconds} s is the jobs' own sleep")
    for process, (cpu_s, memory_mb, files) in figures.items():
        print(f"{process}: {cpu_s:.1f} s of CPU, {memory_mb:.0f} MB, {files} open files at most")
    sys.exit(len(done) != jobs or status != "completed")


if __name__ == "__main__":
    main()
