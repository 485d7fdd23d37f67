"""This module prints the reply to a write."""

from collections.abc import Iterable
from itertools import groupby

from reqmgr.cli.terminal import print_json, print_line, print_problems, print_table, shown
from reqmgr.client import Written
from reqmgr.client.transport import as_problem
from reqmgr.model.replies.writes import ChangeRow, JobNeedsRow, ProblemRow, Skipped

_LONGEST_VALUE = 300
_JOB_HEADINGS = {
    "task": "One job of",
    "memory_mb": "Memory MB",
    "cores": "Cores",
    "gpus": "GPUs",
    "events": "Events",
    "wall_time_minutes": "Wall minutes",
    "disk_kb": "Disk kB",
}


def print_written(written: Written, done: str, *, as_json: bool, dry_run: bool, would: str = "") -> None:
    """Print a write's changes and warnings, and last what it has `done`, or in a dry run what it `would` do.

    After a real write only `done` goes to standard output, so that a script can take a new request's name from it.
    """
    if as_json:
        print_json(written.reply)
        return

    if written.changes:
        print_changes(written.changes, stderr=not dry_run)
    if dry_run and written.reply.get("jobs"):
        print_line()
        _print_jobs(written.reply["jobs"])
    print_skipped(written.reply.get("skipped", ()), dry_run=dry_run)
    print_problem_rows("warning", written.reply.get("warnings", ()))

    if not dry_run:
        print_line(done)
    elif would:
        print_line(would)


def print_how_to_undo(written: Written) -> None:
    """Print the command that undoes a write, if it was a real one and has changed more than statuses."""
    changed = [row["field"] for row in written.reply.get("digest", written.changes)]
    if "write_id" in written.reply and any(field != "RequestStatus" for field in changed):
        print_line(f"To get the earlier values back: reqmgr undo {written.write_id}", stderr=True)


def print_skipped(rows: Iterable[Skipped], *, dry_run: bool) -> None:
    """Print each request that a write has passed over, with the reason."""
    label = "would skip" if dry_run else "skipped"
    for row in rows:
        print_line(f"{label}: {row['request']}: {row['reason']}", stderr=True)


def print_problem_rows(label: str, rows: Iterable[ProblemRow]) -> None:
    """Print the errors or warnings of a reply, each with its request if it names one."""
    for request, own_rows in groupby(rows, key=lambda row: row.get("request")):
        print_problems(f"{label}: {request}" if request else label, map(as_problem, own_rows))


def print_changes(changes: list[ChangeRow], *, stderr: bool) -> None:
    """Print a table with a row for each change."""
    headings = [key.capitalize() for key in changes[0]]
    rows = []
    for change in changes:
        rows.append([shown(cell)[:_LONGEST_VALUE] for cell in change.values()])
    print_table(headings, rows, stderr=stderr)


def _print_jobs(jobs: list[JobNeedsRow]) -> None:
    rows = []
    for job in jobs:
        rows.append([job.get(key) for key in _JOB_HEADINGS])
    print_table(_JOB_HEADINGS.values(), rows)
