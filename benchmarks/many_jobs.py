"""Runs 6,000 jobs, 1,000 of them at once, through a real server and an agent that may open only 256 files."""

import resource
import subprocess
import time
from itertools import accumulate

import psutil

from benchmarks.timing import print_table
from support import examples, steps
from support.server import REQMGR, Server, clean_environment

JOBS, SLOTS, SLEEP_S = 6000, 1000, 20
# The jobs only sleep, so the agent is told of far more cores and memory than the machine has.
SETTINGS = f"""
team = "blue"
work_dir = "work"
command = ["sh", "-c", "exec sleep {SLEEP_S}"]
cores = 1_000_000
memory_mb = 1_000_000_000
processors = ["amd64"]
"""


def _most_at_once(attempts):
    moments = sorted(moment for each in attempts for moment in ((each["started"], 1), (each["ended"], -1)))
    return max(accumulate(step for _, step in moments))


def _watch(agent):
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


def measure(folder):
    with Server(folder / "jobs", "--dev-user", "ops") as server:
        generator = {"ConfigCacheID": "harvest", "RequestNumEvents": JOBS, "EventsPerJob": 1}
        chain = examples.task_chain(TaskChain=1, Task1=generator)
        name = steps.assigned(server.client, {k: v for k, v in chain.items() if k not in ("Task2", "Task3")})
        settings = folder / "agent.toml"
        settings.write_text(SETTINGS)
        began = time.monotonic()
        agent = subprocess.Popen(
            [REQMGR, "agent", "--config", settings, "--slots", str(SLOTS), "--url", server.url, "--until-idle"],
            stdout=subprocess.DEVNULL,
            env=clean_environment(),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        )
        used, took = _watch(agent), time.monotonic() - began
        done = [job["last_attempt"] for job in server.client.jobs(name, verdict="succeeded")]
        if len(done) != JOBS or server.client.document(name)["RequestStatus"] != "completed":
            raise RuntimeError(f"{len(done)} of {JOBS} jobs succeeded, or the request did not complete")
    return {
        "jobs that succeeded": len(done),
        "of them on a retry": sum(each["attempt"] > 1 for each in done),
        "most at once": _most_at_once(done),
        f"seconds in all, {JOBS // SLOTS * SLEEP_S} of them the jobs' own sleep": took,
        **{
            f"the {process}: CPU seconds, peak MB, most open files": f"{cpu_s:.1f}, {memory_mb:.0f}, {files}"
            for process, (cpu_s, memory_mb, files) in used.items()
        },
    }


def report(figures):
    print_table("The agent under ulimit -n 256", ("", "Local backend"), figures.items())
