"""Compile time and record size against the size of the input."""

import timeit

from benchmarks import workload
from benchmarks.timing import print_table
from reqmgr.compiler.compile import compile_record
from reqmgr.formats.record_json import dump_record, load_record
from reqmgr.service.core.context import Request
from reqmgr.service.core.writes import row_of
from reqmgr.service.documents.config_cache import save_configs
from support.in_process import WRITE, created, resubmitted, running_service, updated


def _links(service, count):
    return created(service, workload.chain(count))


def _generations(service, count):
    plan = created(service, workload.chain())
    for generation in range(count):
        plan = resubmitted(service, plan, "GEN", {"Memory": 3000 + generation})
    return plan


def _edits(service, count):
    plan = created(service, workload.chain())
    for edit in range(count):
        plan = updated(service, plan, {"Memory": 3000 + edit})
    return plan


def _lumi_ranges(service, count):
    body = workload.chain(LumiList={"1": [[3 * each + 1, 3 * each + 2] for each in range(count)]})
    body["Task1"] = {"TaskName": "GEN", "ConfigCacheID": "cfg-gen", "InputDataset": "/Muons/Run2030A-v1/RAW"}
    return created(service, body)


SERIES = {
    "links": (_links, 5, 50),
    "generations": (_generations, 1, 10),
    "edits": (_edits, 10, 100),
    "lumi ranges": (_lumi_ranges, 1000, 10_000),
}


def _least_ms(action):
    return 100 * min(timeit.repeat(action, number=10, repeat=10))


def _cost(plan):
    record = plan.after.record
    stored = dump_record(record)
    whole_ms = _least_ms(lambda: row_of(Request.of(load_record(stored)), None))
    return _least_ms(lambda: compile_record(record)), whole_ms, len(stored) / 1000


def measure(folder):
    with running_service(folder / "growth") as service:
        save_configs(service, WRITE, workload.CONFIGS)
        return {
            name: (_cost(make(service, few)), _cost(make(service, many))) for name, (make, few, many) in SERIES.items()
        }


def report(costs):
    rows = [
        [
            f"{SERIES[name][1]:,} to {SERIES[name][2]:,} {name}",
            *(f"{a:.3g} to {b:.3g} ({b / a:.1f}x)" for a, b in zip(few, many, strict=True)),
        ]
        for name, (few, many) in costs.items()
    ]
    print_table("Ten times the input", ("Input", "Compile, ms", "Read, compile and render, ms", "Record, kB"), rows)
