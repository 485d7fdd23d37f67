"""This is the example payload, run as `python payload.py [options] job.json`. It needs only the standard library.

Its events are just numbers. Every output has a line `RUN LUMI FIRST LAST` for each range of events that it holds.
Every fifth lumi of real data is crowded, and takes much more memory to process.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

CANNOT_OPEN_INPUT = 8020
GENERATED_RUN = 1

# The payload runs without reqmgr, as any program does, so it reads job.json as plain JSON.
Json = dict[str, Any]


class EventRange(NamedTuple):
    """These are consecutive events of one lumi."""

    run: int
    lumi: int
    first: int
    last: int

    @property
    def events(self) -> int:
        """Return how many events the range holds."""
        return self.last - self.first + 1

    @property
    def is_crowded(self) -> bool:
        """Return whether the events take much memory to process."""
        return self.run != GENERATED_RUN and self.lumi % 5 == 0


def list_lumis(mask: Json) -> list[tuple[int, int]]:
    """Return the run and number of every lumi of a mask, in order."""
    lumis = []
    for run, ranges in mask.items():
        for first, last in ranges:
            lumis += [(int(run), lumi) for lumi in range(first, last + 1)]
    return sorted(lumis)


def generate(job: Json) -> Iterator[EventRange]:
    """Yield the events of a job that has no input."""
    work = job["work"]
    first = work["first_event"]
    last_of_job = first + work["events"] - 1
    events_per_lumi = job["splitting"].get("events_per_lumi", work["events"])
    for run, lumi in list_lumis(work["lumis"]):
        yield EventRange(run, lumi, first, min(first + events_per_lumi - 1, last_of_job))
        first += events_per_lumi


def read_file(file: Json) -> list[EventRange]:
    """Return all events of an input file. Those of a file without a path are invented, evenly over its lumis."""
    if file["path"]:
        return [EventRange(*map(int, line.split())) for line in Path(file["path"]).read_text().splitlines()]
    lumis = list_lumis(file["lumis"])
    events_per_lumi, extra_events = divmod(file["events"], len(lumis))
    ranges = []
    for position, (run, lumi) in enumerate(lumis):
        events = events_per_lumi + 1 if position < extra_events else events_per_lumi
        ranges.append(EventRange(run, lumi, 1, events))
    return ranges


def read_work(job: Json) -> Iterator[EventRange]:
    """Yield the events of the input files that belong to the job's work."""
    work = job["work"]
    wanted_lumis = set(list_lumis(work["lumis"]))
    for file in job["inputs"]:
        ranges = read_file(file)
        if work.get("first_event"):
            ranges = select_positions(ranges, work["first_event"], work["events"])
        yield from (each for each in ranges if each.events and (each.run, each.lumi) in wanted_lumis)


def select_positions(ranges: list[EventRange], first_position: int, events: int) -> list[EventRange]:
    """Return so many events of a file, from a position that counts from 1."""
    to_skip = first_position - 1
    to_take = events
    selected = []
    for each in ranges:
        skipped = min(to_skip, each.events)
        taken = min(to_take, each.events - skipped)
        to_skip -= skipped
        to_take -= taken
        selected.append(each._replace(first=each.first + skipped, last=each.first + skipped + taken - 1))
    return selected


def pretend_to_work(megabytes: int, seconds: float) -> None:
    """Hold some memory for some time."""
    held = b"x" * (megabytes * 2**20)  # It is written to, so that it is resident.
    time.sleep(seconds)
    del held


def write_outputs(job: Json, ranges: list[EventRange]) -> None:
    """Write the events to each output of the job, and say so in its report."""
    events = sum(each.events for each in ranges)
    lumis: dict[str, list[list[int]]] = {}
    for each in ranges:
        lumis.setdefault(str(each.run), []).append([each.lumi, each.lumi])
    content = "".join(f"{each.run} {each.lumi} {each.first} {each.last}\n" for each in ranges)
    for output in job["outputs"]:
        Path(output["file"]).write_text(content)
    outputs = {output["file"]: {"events": events, "lumis": lumis} for output in job["outputs"]}
    Path("report.json").write_text(json.dumps({"events": events, "outputs": outputs}))
    print(f"{job['task']} job {job['job']}: {events} events")


def main() -> int:
    """Run one job, and return the process's exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-mb", type=int, default=50, help="what a job holds (default 50)")
    parser.add_argument("--crowded-mb", type=int, default=220, help="what it holds with a crowded lumi (default 220)")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long it works (default 0.5)")
    parser.add_argument("description", type=Path)
    options = parser.parse_args()
    job = json.loads(options.description.read_bytes())
    try:
        ranges = list(read_work(job) if job["inputs"] else generate(job))
    except OSError as error:
        print(error)
        Path("report.json").write_text(json.dumps({"exit_code": CANNOT_OPEN_INPUT}))
        return 1
    if job["type"] == "Processing" and any(each.is_crowded for each in ranges):
        pretend_to_work(options.crowded_mb, options.seconds)
    elif job["type"] != "Merge":
        pretend_to_work(options.memory_mb, options.seconds)
    write_outputs(job, ranges)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
