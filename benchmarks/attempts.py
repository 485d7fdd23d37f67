"""Attempts sent to a real server, and their summary after a restart."""

import random
import time
from itertools import count, islice

import orjson

from benchmarks.timing import DATA, peak_mb, print_stores, stored_bytes
from support import examples, steps
from support.server import Server

BATCH, FAILING = 2000, 0.05
TOTALS = {"SQLite": 1_000_000, "CouchDB": 100_000}
SITES = [f"T2_XX_Site{number}" for number in range(40)]
FAILURES = (50660, 50664, 8021, 60307, 8001, 134)


def _attempts():
    """Full records from 40 sites of 100 nodes. Some jobs fail for good, and a tenth need a second try."""
    chance = random.Random(1)
    for job in count(1):
        work = {"files": [f"/store/data/Run2030A/Muons/RAW/v1/{job // 10:08}.root"], "events": 2000}
        work["lumis"] = {str(380000 + job // 1000): [[job % 1000 * 4 + 1, job % 1000 * 4 + 4]]}
        tries, fails = 1 + (chance.random() < 0.1), chance.random() < FAILING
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


def _timed(server, method, path, body=None):
    start = time.perf_counter()
    reply = server.client.send(method, f"{DATA}/{path}", data=body)
    return reply, time.perf_counter() - start


def _measure_store(folder, couch_url, total):
    with Server(folder, "--dev-user", "ops", *(("--couch-url", couch_url) if couch_url else ())) as server:
        name = steps.assigned(server.client, examples.rereco(), SiteWhitelist=SITES)
        attempts = _attempts()
        waiting, seconds = islice(attempts, total), 0
        while records := list(islice(waiting, BATCH)):
            seconds += _timed(server, "POST", f"attempts/{name}", orjson.dumps(records))[1]
        figures = {
            "attempts in one request": total,
            f"taken in {BATCH:,} at a time, a second": round(total / seconds, -2),
        }
        peak = peak_mb(server)
        server.stop()
        figures["stored, kB each"] = stored_bytes(folder, couch_url and f"{couch_url}_attempts") / total / 1000
        server.start()
        figures["first summary after a restart, s"] = _timed(server, "GET", f"failures/{name}")[1]
        reply, figures["next summary, s"] = _timed(server, "GET", f"failures/{name}")
        (summary,) = reply.json()["result"]
        if (summary["attempts"], summary["missing"]["lumi_count"]) != (total, 4 * summary["jobs"]["failed"]):
            raise RuntimeError("the summary does not add up")
        _timed(server, "POST", f"attempts/{name}", orjson.dumps([next(attempts)]))
        figures["summary after one more attempt, s"] = _timed(server, "GET", f"failures/{name}")[1]
        figures["failed jobs in it"] = summary["jobs"]["failed"]
        figures["recover them, s"] = _timed(server, "POST", f"recover/{name}")[1]
        figures["summary once there is a resubmission, s"] = _timed(server, "GET", f"failures/{name}")[1]
        other = steps.assigned(server.client, examples.rereco(), SiteWhitelist=SITES)
        singles = [
            _timed(server, "POST", f"attempts/{other}", orjson.dumps([each]))[1] for each in islice(_attempts(), 500)
        ]
        figures["taken in one at a time, a second"] = len(singles) / sum(singles)
        return figures | {"peak memory, MB": max(peak, peak_mb(server))}


def measure(folder, couch):
    urls = {"SQLite": None, "CouchDB": couch.new_url()}
    return {store: _measure_store(folder / f"attempts-{store}", url, TOTALS[store]) for store, url in urls.items()}


def report(figures):
    print_stores("Attempts", figures)
