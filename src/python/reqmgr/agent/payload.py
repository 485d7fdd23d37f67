"""An example of what a job runs: `python payload.py [options] job.json`. It needs only the standard library.

Its events are numbers. Every output has a line `RUN LUMI FIRST LAST` for each stretch of events that the job handled.
Every fifth lumi of real data is crowded, and takes much more memory to process.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

CANNOT_OPEN_INPUT = 8020


class Stretch(NamedTuple):
    run: int
    lumi: int
    first: int
    last: int

    @property
    def events(self) -> int:
        return self.last - self.first + 1


def lumis_in(mask: dict[str, Any]) -> list[tuple[int, int]]:
    return sorted(
        (int(run), n) for run, ranges in mask.items() for first, last in ranges for n in range(first, last + 1)
    )


def generated(job: dict[str, Any]) -> Iterator[Stretch]:
    work = job["work"]
    first, end = work["first_event"], work["first_event"] + work["events"]
    per_lumi = job["splitting"].get("events_per_lumi", work["events"])
    for run, lumi in lumis_in(work["lumis"]):
        yield Stretch(run, lumi, first, min(first + per_lumi, end) - 1)
        first += per_lumi


def stored(file: dict[str, Any]) -> list[Stretch]:
    """A file without a path is only a name in a list. Its events are made up, and spread evenly over its lumis."""
    if file["path"]:
        return [Stretch(*map(int, line.split())) for line in Path(file["path"]).read_text().splitlines()]
    lumis = lumis_in(file["lumis"])
    each, extra = divmod(file["events"], len(lumis))
    return [Stretch(run, lumi, 1, each + (position < extra)) for position, (run, lumi) in enumerate(lumis)]


def read(job: dict[str, Any]) -> Iterator[Stretch]:
    work = job["work"]
    wanted = set(lumis_in(work["lumis"]))
    for file in job["inputs"]:
        to_skip, to_take = (work["first_event"] - 1, work["events"]) if work.get("first_event") else (0, 2**63)
        for stretch in stored(file):
            skipped = min(to_skip, stretch.events)
            taken = min(to_take, stretch.events - skipped)
            to_skip, to_take = to_skip - skipped, to_take - taken
            if taken and (stretch.run, stretch.lumi) in wanted:
                yield stretch._replace(first=stretch.first + skipped, last=stretch.first + skipped + taken - 1)


def work_on(megabytes: int, seconds: float) -> None:
    held = b"x" * (megabytes * 2**20)  # Written to, so that it is resident.
    time.sleep(seconds)
    del held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-mb", type=int, default=50, help="what a job holds (default 50)")
    parser.add_argument("--crowded-mb", type=int, default=220, help="what it holds with a crowded lumi (default 220)")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long it works (default 0.5)")
    parser.add_argument("description", type=Path)
    options = parser.parse_args()
    job = json.loads(options.description.read_bytes())
    try:
        stretches = list(read(job) if job["inputs"] else generated(job))
    except OSError as error:
        print(error)
        Path("report.json").write_text(json.dumps({"exit_code": CANNOT_OPEN_INPUT}))
        return 1
    if job["type"] != "Merge":
        is_crowded = job["type"] == "Processing" and any(each.run > 1 and each.lumi % 5 == 0 for each in stretches)
        work_on(options.crowded_mb if is_crowded else options.memory_mb, options.seconds)
    write(job, stretches)
    return 0


def write(job: dict[str, Any], stretches: list[Stretch]) -> None:
    events = sum(stretch.events for stretch in stretches)
    lumis: dict[str, list[list[int]]] = {}
    for stretch in stretches:
        lumis.setdefault(str(stretch.run), []).append([stretch.lumi, stretch.lumi])
    for output in job["outputs"]:
        Path(output["file"]).write_text("".join(" ".join(map(str, stretch)) + "\n" for stretch in stretches))
    outputs = {output["file"]: {"events": events, "lumis": lumis} for output in job["outputs"]}
    Path("report.json").write_text(json.dumps({"events": events, "outputs": outputs}))
    print(f"{job['task']} job {job['job']}: {events} events")


if __name__ == "__main__":
    raise SystemExit(main())
