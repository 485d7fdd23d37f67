"""What 500 agents that wait on the change feed cost a writer, and how soon they hear of a write."""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import click
import orjson
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from support import examples
from support.server import Server


async def follow(server: Server, cursor: str, heard: list[tuple[int, float]]) -> None:
    while True:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        target = f"/reqmgr2/data/changes?since={quote(cursor)}&wait=60"
        writer.write(f"GET {target} HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nConnection: close\r\n\r\n".encode())
        reply = orjson.loads((await reader.read()).partition(b"\r\n\r\n")[2])
        writer.close()
        cursor = reply["cursor"]
        heard += ((row["revision"], time.monotonic()) for row in reply["result"])


def write_for(server: Server, seconds: float) -> tuple[list[float], float]:
    """Each write's duration, and the server's CPU time for each write."""
    durations, process = [], psutil.Process(server.process.pid)
    cpu_before, deadline = sum(process.cpu_times()[:2]), time.monotonic() + seconds
    while (began := time.monotonic()) < deadline:
        server.client.create(examples.rereco())
        durations.append(time.monotonic() - began)
    return durations, (sum(process.cpu_times()[:2]) - cpu_before) / len(durations)


async def measure(server: Server, waiters: int, seconds: float) -> None:
    name, heard = server.client.create(examples.rereco()).name, []
    cursor = server.client.changes("now")[1]
    followers = [asyncio.create_task(follow(server, cursor, heard)) for _ in range(waiters)]
    await asyncio.sleep(3)
    written = time.monotonic()
    await asyncio.to_thread(server.client.approve, name)
    async with asyncio.timeout(60):
        while len(heard) < waiters:
            await asyncio.sleep(0.01)
    wake = f"; all heard of a write in {max(when for _, when in heard) - written:.2f} s" if waiters else ""
    durations, cpu_s = await asyncio.to_thread(write_for, server, seconds)
    median, p99 = statistics.median(durations), statistics.quantiles(durations, n=100)[-1]
    print(
        f"{waiters} waiters: {len(durations) / seconds:.0f} writes/s, median {1000 * median:.1f} ms, "
        f"p99 {1000 * p99:.0f} ms, {1000 * cpu_s:.1f} ms of server CPU a write{wake}"
    )
    for follower in followers:
        follower.cancel()


@click.command()
@click.option("--waiters", default=500)
@click.option("--seconds", default=10.0)
def main(waiters: int, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder, Server(folder, "--dev-user", "ops") as server:
        for count in (0, waiters):
            asyncio.run(measure(server, count, seconds))


if __name__ == "__main__":
    main()
