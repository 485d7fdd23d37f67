"""Every route, page and command, at a usual size and at ten times that in each dimension in turn."""

import re
import subprocess
import time
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from typing import NamedTuple

from benchmarks import workload
from benchmarks.everything import commands, routes
from benchmarks.everything.scene import Scene, Size
from benchmarks.timing import Caller, cpu_s, peak_mb, print_table, process_peak_mb, reset_peak
from reqmgr.web.application import ROUTES
from support.server import REQMGR, Server, clean_environment

USUAL = "usual"
DIMENSIONS = {each.name: replace(Size(), **{each.name: 10 * each.default}) for each in fields(Size)}
SIZES = {USUAL: Size()} | DIMENSIONS
_REST_S = 0.01
_WORK_IS_MISSING = 4  # This is the exit code of `reqmgr wait` for the scene's family.


class Cost(NamedTuple):
    """What one call took. A command's time is that of its process and the server's, and its memory is its own."""

    cpu_ms: float
    peak_mb: float
    output_bytes: int
    repeated_cpu_ms: float | None = None  # A route is called twice, which shows what only the first call paid for.


def without_a_case():
    """Return the routes and commands that this benchmark does not know how to run."""
    known_commands = commands.CASES.keys() | commands.MEASURED_ELSEWHERE
    unknown_routes = [routes.label_of(route) for route in ROUTES if not routes.has_case(route)]
    return unknown_routes + [name for name in commands.command_names() if name not in known_commands]


def _cpu_s_once_idle(server):
    """Return the server's processor time once it rests. Linux counts a running thread's time only at its ticks."""
    latest = cpu_s(server.process)
    while True:
        time.sleep(_REST_S)
        earlier, latest = latest, cpu_s(server.process)
        if latest - earlier < _REST_S / 20:
            return latest


def _call_route(route, server, scene):
    first, second = (_call_route_once(route, server, scene) for _ in range(2))
    return first._replace(repeated_cpu_ms=second.cpu_ms)


def _call_route_once(route, server, scene):
    address, body = routes.prepare_call(route, scene)
    if routes.label_of(route) in routes.COMPILES_ALL:
        # The usual number of requests fits the server's cache of compiled ones, and ten times as many do not.
        server.stop()
        server.start()
        scene.caller.connection.close()
    before = _cpu_s_once_idle(server)
    reset_peak(server)
    reply = scene.caller.call(route.method, address, body, statuses=(200, 201, 303))
    return Cost(1000 * (_cpu_s_once_idle(server) - before), peak_mb(server), len(reply))


def _run_command(name, server, scene):
    arguments = [REQMGR, *name.split(), *map(str, commands.CASES[name](scene))]
    environment = clean_environment(REQMGR_DATA_DIR=str(server.data_dir))
    output = server.data_dir / "command.log"
    before = _cpu_s_once_idle(server)
    own_cpu_s = 0
    own_peak_mb = 0
    with output.open("w") as log, subprocess.Popen(arguments, env=environment, stdout=log, stderr=log) as command:
        while command.poll() is None:
            with suppress(OSError):  # It has just ended.
                own_cpu_s = cpu_s(command)
                own_peak_mb = max(own_peak_mb, process_peak_mb(command))
            time.sleep(0.005)
    if command.returncode and (name, command.returncode) != ("wait", _WORK_IS_MISSING):
        raise RuntimeError(f"it ended with {command.returncode}: {output.read_text()[-300:]}")
    return Cost(1000 * (own_cpu_s + _cpu_s_once_idle(server) - before), own_peak_mb, output.stat().st_size)


def _measure_size(folder, size, pattern):
    """Return each call's cost, or the reason why it failed."""
    calls = {routes.label_of(route): partial(_call_route, route) for route in ROUTES if routes.has_case(route)}
    names = [name for name in commands.command_names() if name in commands.CASES]
    calls |= {f"reqmgr {name}": partial(_run_command, name) for name in names}
    calls = {label: run for label, run in calls.items() if re.search(pattern, label)}
    costs = {}
    with Server(folder, "--dev-user", "ops", configs=workload.CONFIGS) as server:
        scene = Scene(Caller(server.url), size, server.data_dir)
        for label, run in calls.items():
            try:
                costs[label] = run(server, scene)
            except (RuntimeError, KeyError) as failure:  # A route may have a placeholder that no case fills.
                costs[label] = str(failure)
    return costs


def measure(folder, sizes=SIZES, pattern=""):
    """Return the costs by size, and then by call. Only the calls whose labels match the pattern are made."""
    return {name: _measure_size(folder / f"everything-{name}", SIZES[name], pattern) for name in sizes}


def _heading(size):
    return size if size == USUAL else f"10x {size.replace('_', ' ')}"


def _growth_rows(by_call):
    """Yield a row for each call and dimension in which the time grows more than tenfold.

    A call that grows less when it is repeated has filled a cache, or has met a pause of the garbage collector.
    """
    for label, by_size in by_call.items():
        usual = by_size.get(USUAL)
        for size, cost in by_size.items():
            if usual and cost.cpu_ms > 10 * usual.cpu_ms:
                output_growth = cost.output_bytes / usual.output_bytes if usual.output_bytes else "-"
                repeated_growth = cost.repeated_cpu_ms / usual.repeated_cpu_ms if usual.repeated_cpu_ms else "-"
                growths = [cost.cpu_ms / usual.cpu_ms, repeated_growth, output_growth]
                yield [label, _heading(size), cost.cpu_ms, *growths, cost.peak_mb]


def report(costs):
    """Print the calls, the slowest first. Exit with an error if any failed or has no case."""
    problems = [f"{label} has no case" for label in without_a_case()]
    by_call = {}
    for size, of_size in costs.items():
        for label, cost in of_size.items():
            if isinstance(cost, str):
                problems.append(f"{label} failed at the size {size}: {cost}")
            else:
                by_call.setdefault(label, {})[size] = cost
    rows = []
    for label, by_size in sorted(by_call.items(), key=lambda item: max(item[1].values()), reverse=True):
        cpu_ms = [by_size[size].cpu_ms if size in by_size else "failed" for size in costs]
        rows.append([label, *cpu_ms, max(cost.peak_mb for cost in by_size.values())])
    print_table("Every route, page and command, on SQLite", ("CPU ms", *map(_heading, costs), "Peak MB"), rows)
    headings = ("Call", "At", "CPU ms", "Times the usual CPU", "When repeated", "Times the usual output", "Peak MB")
    print_table("Those that grow more than tenfold", headings, _growth_rows(by_call))
    if problems:
        raise SystemExit("\n".join(problems))
