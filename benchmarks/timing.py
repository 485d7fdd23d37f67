"""One HTTP client, kept thin so that it adds little to what it times."""

import base64
import ctypes
import http.client
import json
import re
import statistics
import time
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit

DATA = "/reqmgr2/data"
_LIBC = ctypes.CDLL(None)


class Caller:
    def __init__(self, url):
        address = urlsplit(url)
        if address.hostname not in ("127.0.0.1", "localhost", "::1"):
            raise SystemExit("the benchmark only loads servers on this machine")
        self.connection = http.client.HTTPConnection(address.hostname, address.port, timeout=300)
        self.headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if address.password:
            self.headers["Authorization"] = (
                "Basic " + base64.b64encode(f"{address.username}:{address.password}".encode()).decode()
            )
        self.seconds = defaultdict(list)
        self.status = None  # This is the status of the latest reply.
        self._last_used = 0

    def call(self, method, path, body=None, label=None, statuses=(200, 201)):
        """Return the reply's bytes, and keep the time to their end under `label`. No `statuses` allows any."""
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        if time.monotonic() - self._last_used > 3 or self.connection.sock is None:  # Servers drop idle connections.
            self.connection.close()
            self.connection.connect()
        start = time.perf_counter()
        self.connection.request(method, path, sent, self.headers)
        response = self.connection.getresponse()
        reply = response.read()
        self.seconds[label].append(time.perf_counter() - start)
        self._last_used = time.monotonic()
        self.status = response.status
        if statuses and response.status not in statuses:
            raise RuntimeError(f"{method} {path}: {response.status} {reply[:500]}")
        return reply

    def create(self, body, label=None):
        return json.loads(self.call("POST", f"{DATA}/request", body, label))["result"][0]["request"]

    def update(self, name, body, label=None):
        self.call("PUT", f"{DATA}/request/{name}", body, label)

    def medians_ms(self):
        return {label: 1000 * statistics.median(times) for label, times in self.seconds.items() if label}


def peak_mb(server):
    """Return the most that a server has had resident, as Linux keeps it."""
    return process_peak_mb(server.process)


def process_peak_mb(process):
    """Return the most that a process has had resident, or 0 if it has ended."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def reset_peak(server):
    """Make Linux count a server's peak memory from now on."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")


def cpu_s(process):
    """Return the processor time of a process so far. /proc gives it only in hundredths of a second."""
    clock = ctypes.c_int()
    if error := _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise OSError(error, "the process has no clock")
    return time.clock_gettime(clock.value)


def stored_bytes(data_dir, couch_url):
    """On CouchDB, what is left after compaction."""
    if couch_url:
        return json.loads(Caller(couch_url).call("GET", urlsplit(couch_url).path))["sizes"]["active"]
    return sum(path.stat().st_size for path in data_dir.glob("*.sqlite3*"))


def print_table(title, headings, rows):
    """As Markdown, ready for the docs."""
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(_shown, row))} |", flush=True)


def print_stores(title, figures):
    """`figures` is by store, then by name."""
    names = dict.fromkeys(name for each in figures.values() for name in each)
    rows = [[name, *(each.get(name, "-") for each in figures.values())] for name in names]
    print_table(title, ("", *figures), rows)


def _shown(cell):
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if isinstance(cell, int) or cell >= 100 else f"{cell:.3g}"
