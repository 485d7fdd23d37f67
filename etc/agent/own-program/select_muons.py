#!/usr/bin/env python3
"""This program keeps the muons above a momentum. Its files are CSV, with the columns run, lumi, event and momentum."""

import csv
import json
import sys
from pathlib import Path

# A job learns the id of its configuration, and the program decides what that means.
LEAST_MOMENTUM = {"muons-above-20": 20.0}


def read_rows(job):
    """Yield the rows that belong to the job. A file can also hold lumis that are another job's."""
    for file in job["inputs"]:
        with Path(file["path"]).open(newline="") as opened:
            for row in csv.reader(opened):
                run, lumi = row[0], int(row[1])
                if any(first <= lumi <= last for first, last in job["work"]["lumis"].get(run, [])):
                    yield row


def main():
    """Run the job that the last argument describes."""
    job = json.loads(Path(sys.argv[-1]).read_text())
    if "first_event" in job["work"]:
        sys.exit("this program takes whole lumis, so it cannot run jobs that are split by events")
    rows = list(read_rows(job))
    if job["type"] == "Merge":
        kept = rows
    else:
        least = LEAST_MOMENTUM[job["steps"][0]["config_id"]]
        kept = [row for row in rows if float(row[3]) >= least]

    (output,) = job["outputs"]
    with Path(output["file"]).open("w", newline="") as opened:
        csv.writer(opened, lineterminator="\n").writerows(kept)
    report = {"events": len(rows), "outputs": {output["file"]: {"events": len(kept)}}}
    Path("report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
