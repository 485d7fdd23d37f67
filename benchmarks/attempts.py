"""Sends a million attempts to a real server on the embedded store, then times their summary after a restart."""

import random
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import click
import orjson
import psutil

from benchmarks.timing import peak_mb

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from support import examples, steps
from support.server import Server

SITES = [f"T2_XX_Site{number}" for number in range(40)]
FAILURES = (50660, 50664, 8021, 60307, 8001, 134)


def attempts(failing: float):
    """Full records from 40 sites of 100 nodes. `failing` of the jobs fail for good, and a tenth need a second try."""
    chance = random.Random(1)
    for job in count(1):
        work = {"files": [f"/store/data/Run2030A/Muons/RAW/v1/{job // 10:08}.root"], "events": 2000}
        work["lumis"] = {str(380000 + job // 1000): [[job % 1000 * 4 + 1, job % 1000 * 4 + 4]]}
        tries, fails = 1 + (chance.random() < 0.1), chance.random() < failing
        for number in range(1, tries + 1):
            code = chance.choice(FAILURES) if fails or number < tries else 0
            started, wall = 1_900_000_000 + job, round(chance.lognormvariate(9.5, 0.6))
            yield {
                "agent": "a1",
                "task": "DataProcessing",
                "job": str(job),
                "attempt": number,
                "site": chance.choice(SITES),
                "node": f"wn{chance.randrange(100)}",
                "started": started,
                "ended": started + wall,
                "end": "exited",
                "exit_code": code,
                "signal": None,
                "reason": None,
                "staged_out": not code,
                "memory_limit_mb": 2300,
                "peak_rss_mb": round(chance.gauss(1900, 200), 1),
                "peak_vsize_mb": 3000,
                "cpu_s": 0.9 * wall,
                "events": 2000,
                "final": number == tries,
                "work": work,
            }


def timed(server, method, path, body=None):
    """The reply, the seconds that it took, and the server's CPU seconds."""
    process = psutil.Process(server.process.pid)
    cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
    reply = server.client.send(method, f"/reqmgr2/data/{path}", data=body)
    return reply, time.perf_counter() - start, sum(process.cpu_times()[:2]) - cpu


@click.command(help=__doc__)
@click.option("--total", default=1_000_000, show_default=True)
@click.option("--batch", default=2000, show_default=True)
@click.option("--failing", default=0.05, show_default=True, help="The share of jobs that fail for good.")
def main(total, batch, failing):
    with tempfile.TemporaryDirectory() as folder, Server(folder, "--dev-user", "ops") as server:
        name = steps.assigned(server.client, examples.rereco(), SiteWhitelist=SITES)
        waiting, wall, cpu = islice(attempts(failing), total), 0, 0
        while records := list(islice(waiting, batch)):
            _, seconds, cpu_seconds = timed(server, "POST", f"attempts/{name}", orjson.dumps(records))
            wall, cpu = wall + seconds, cpu + cpu_seconds
        print(f"taken in: {total / wall:,.0f} attempts a second ({total / cpu:,.0f} a second of the server's CPU)")
        print(f"server's peak while taking them in: {peak_mb(server):.0f} MB")
        server.stop()
        server.start()
        for label in ("first summary after a restart", "second summary"):
            reply, wall, cpu = timed(server, "GET", f"failures/{name}")
            print(f"{label}: {wall:.2f} s ({cpu:.2f} s of CPU), {len(reply.content) / 1e6:.1f} MB")
        summary = reply.json()["result"][0]
        assert summary["attempts"] == total and summary["missing"]["lumi_count"] == 4 * summary["jobs"]["failed"]
        print(f"jobs: {summary['jobs']}")
        _, wall, cpu = timed(server, "POST", f"recover/{name}")
        print(f"recover: {wall:.2f} s ({cpu:.2f} s of CPU)")
        _, wall, cpu = timed(server, "GET", f"failures/{name}")
        print(f"summary once there is a resubmission: {wall:.2f} s ({cpu:.2f} s of CPU)")
        print(f"server's peak since the restart: {peak_mb(server):.0f} MB")


if __name__ == "__main__":
    main()
