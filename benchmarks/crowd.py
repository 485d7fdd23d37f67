"""Busy clients beside agents that wait for changes."""

import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

from benchmarks import workload
from benchmarks.timing import DATA, Caller

BUSY, WAITING = 64, 500


def _busy(caller, names, chance):
    """One write in five calls, with no pause."""
    name = chance.choice(names)
    caller.call("GET", f"{DATA}/request/{name}", label="read")
    caller.call("GET", f"{DATA}/spec/{name}", label="read")
    caller.call("GET", f"{DATA}/request?name={name}&status=ACTIVE&mask=RequestPriority", label="read")
    caller.call("GET", f"{DATA}/splitting/{name}", label="read")
    if chance.random() < 0.5:
        caller.create(workload.chain(), "write")
    else:
        caller.update(name, {"RequestPriority": chance.randrange(999_999)}, "write")


def measure(url, names, seconds):
    deadline, errors = time.monotonic() + seconds, []

    def repeat(step):
        caller = Caller(url)
        while time.monotonic() < deadline and len(errors) < 100:
            try:
                step(caller)
            except (RuntimeError, OSError, HTTPException) as error:
                errors.append(error)
                caller.connection.close()
        caller.connection.close()
        return caller.seconds

    def busy(seed):
        chance = random.Random(seed)
        return repeat(lambda caller: _busy(caller, names, chance))

    def waiting(_):
        cursor = "now"

        def poll(caller):
            nonlocal cursor
            cursor = json.loads(caller.call("GET", f"{DATA}/changes?since={cursor}&wait=5", label="poll"))["cursor"]

        return repeat(poll)

    with ThreadPoolExecutor(BUSY + WAITING) as pool:
        polls, calls = pool.map(waiting, range(WAITING)), pool.map(busy, range(BUSY))
        timings = [*polls, *calls]
    reads, writes, answers = (
        [each for times in timings for each in times[label]] for label in ("read", "write", "poll")
    )
    for error in errors[:5]:
        print(f"error: {error!r}")
    return {
        "crowd: errors": len(errors),
        "crowd: reads, writes and agents' answers a second": ", ".join(
            f"{len(each) / seconds:.0f}" for each in (reads, writes, answers)
        ),
        "crowd: read p50 and p99, ms": _percentiles(reads),
        "crowd: write p50 and p99, ms": _percentiles(writes),
    }


def _percentiles(seconds):
    cuts = statistics.quantiles(seconds, n=100)
    return f"{1000 * cuts[49]:.0f}, {1000 * cuts[98]:.0f}"
