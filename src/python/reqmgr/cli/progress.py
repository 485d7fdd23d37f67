"""`reqmgr progress`, `reqmgr wait` and `reqmgr outputs` read a family's ledger."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import click

from reqmgr.cli.common import UNREACHABLE, dry_run_option, exit_code_of, talks_to_server
from reqmgr.cli.confirming import confirm_and_write, yes_option
from reqmgr.cli.terminal import console, counted, print_json, print_line, print_table, printable, shown_time
from reqmgr.cli.writing import print_written
from reqmgr.client import Client, ClientError, Refused, Written
from reqmgr.model.replies.progress import DatasetRow, ProgressRow

# `wait` ends in these states of a family, with these exit codes. A request's status can be `failed` too.
_EXIT_CODES = {"complete": 0, "incomplete": 4, "failed": 4, "unknown": 5}
_TIMED_OUT = 6
_FIRST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 3


@click.command()
@click.argument("name")
@talks_to_server
def progress(client: Client, name: str, as_json: bool) -> None:
    """Show how much of each dataset a request's family has done, is running and is missing."""
    _print_progress(client.progress(name), as_json)


def _print_progress(family: ProgressRow, as_json: bool) -> None:
    if as_json:
        print_json(family)
        return
    print_line(f"{family['request']} is {family['state']}, after {family['core_hours']:,.1f} core-hours.")
    if family["eta"] is not None:
        ends = "ends" if family["eta"] > time.time() else "should have ended"
        print_line(f"At its pace so far, it {ends} at {shown_time(family['eta'])}.")
    if family["datasets"]:
        headings = ("Dataset", "Unit", "Expected", "Done", "Running", "Missing", "Duplicated")
        print_table(headings, (dataset.values() for dataset in family["datasets"]))
    if not family["measured"] and family["state"] != "waiting":
        print_line("Some counts are inferred, since not every task has reported attempts.")
    if family["state"] == "unknown" and any(dataset["expected"] is None for dataset in family["datasets"]):
        print_line("Nobody has reported the size of the input, so there may be lumis that no job has named.")
        print_line(f"If you know it: reqmgr set {family['request']} --set input_lumis=NUMBER")
    if family["state"] in ("incomplete", "unknown"):
        print_line(f"To see what can be run again: reqmgr recover {family['request']} --dry-run")


@click.command()
@click.argument("name")
@click.option("--timeout", "timeout_s", type=click.FloatRange(0), help="Give up after this many seconds.")
@click.option(
    "--outage",
    "outage_s",
    type=click.FloatRange(0),
    default=600,
    show_default=True,
    help="Give up once the server has not answered for this many seconds.",
)
@talks_to_server
def wait(client: Client, name: str, timeout_s: float | None, outage_s: float, as_json: bool) -> None:
    """Follow a request's family until all its members have ended, and then show its progress.

    Exits with 0 if it is complete, 4 if it is incomplete or has failed, 5 if that is unknown, and 6 at the timeout.
    """
    deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    family, state = _look_at(client, name)
    pause_s = _FIRST_PAUSE_S
    with _progress_display() as show:
        while state not in _EXIT_CODES and time.monotonic() < deadline:
            show(family)
            time.sleep(max(0, min(pause_s, deadline - time.monotonic())))
            pause_s = min(1.2 * pause_s, _LONGEST_PAUSE_S)
            family, state = _look_through_outage(client, name, min(deadline, time.monotonic() + outage_s))
    _print_progress(family, as_json)
    if state == "failed":
        print_line(f"{family['request']} failed before it ran; `reqmgr show` gives the reason.", stderr=True)
    sys.exit(_EXIT_CODES.get(state, _TIMED_OUT))


def _look_at(client: Client, name: str) -> tuple[ProgressRow, str]:
    """Return the family's progress and its state.

    One that waits because its original has failed counts as failed, and one that a policy is recovering as running.
    """
    family = client.progress(name)
    original = family["request"]
    if family["state"] == "waiting" and client.names(name=original, status="failed"):
        return family, "failed"
    if family["state"] in ("incomplete", "unknown"):
        if client.names(name=original, status="completed") and not client.attention(name=original):
            return family, "running"
        family = client.progress(name)  # A recovery may have begun since the first look.
    return family, family["state"]


def _look_through_outage(client: Client, name: str, give_up_at: float) -> tuple[ProgressRow, str]:
    has_warned = False
    while True:
        try:
            return _look_at(client, name)
        except ClientError as error:
            if exit_code_of(error) != UNREACHABLE or time.monotonic() >= give_up_at:
                raise
            if not has_warned:
                print_line(f"warning: {error} (trying again)", stderr=True)
            has_warned = True
            time.sleep(1)


@contextmanager
def _progress_display() -> Iterator[Callable[[ProgressRow], None]]:
    """Yield a function that shows a family on standard error: as bars on a terminal, and else as a line per change."""
    from rich.progress import BarColumn, Progress, TaskID, TextColumn  # It is slow to import.

    terminal = console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[counts]}"))
    bars: dict[str, TaskID] = {}
    last_line = ""

    def show_bars(family: ProgressRow) -> None:
        for dataset in family["datasets"]:
            name = dataset["dataset"]
            if name not in bars:
                bars[name] = display.add_task(printable(name), total=None, counts="")
            counts = f"{family['state']}: {_describe_counts(dataset)}"
            display.update(bars[name], total=dataset["expected"], completed=dataset["done"], counts=counts)

    def show_line(family: ProgressRow) -> None:
        nonlocal last_line
        line = family["state"]
        if family["datasets"]:
            line += f": {_describe_counts(min(family['datasets'], key=lambda dataset: dataset['done']))}"
        if line != last_line:
            print_line(line, stderr=True)
        last_line = line

    if not terminal.is_terminal:
        yield show_line
        return
    with Progress(*columns, console=terminal, transient=True) as display:
        yield show_bars


def _describe_counts(dataset: DatasetRow) -> str:
    of_total = "" if dataset["expected"] is None else f" of {dataset['expected']:,}"
    return f"{dataset['done']:,}{of_total} {dataset['unit']} done, {dataset['missing']:,} missing"


@click.command()
@click.argument("name")
@click.option("--removed", is_flag=True, help="Record that you have invalidated this request's files. It is final.")
@click.option("--cascade", is_flag=True, help="With --removed: those of its resubmissions too.")
@yes_option
@dry_run_option
@talks_to_server
def outputs(client: Client, name: str, removed: bool, cascade: bool, yes: bool, dry_run: bool, as_json: bool) -> None:
    """List the files that a request's family has merged, or record that a request's files were invalidated."""
    if removed:
        whose = f"{name} and its resubmissions" if cascade else name
        done = f"The outputs of {whose} are recorded as removed."
        would = f"This would record the outputs of {whose} as removed."

        def show(written: Written, dry_run: bool) -> None:
            print_written(written, done, would=would, as_json=as_json, dry_run=dry_run)

        send = partial(client.mark_outputs_removed, name, cascade=cascade)
        confirm_and_write(send, show, dry_run=dry_run, yes=yes, as_json=as_json)
    elif cascade or dry_run:
        raise click.UsageError("--cascade and --dry-run go with --removed")
    else:
        _list_outputs(client, name, as_json)


def _list_outputs(client: Client, name: str, as_json: bool) -> None:
    files = client.outputs(name)
    if as_json:
        print_json(files)
        return
    rows = []
    for file in files:
        lfn = file["lfn"] or f"(not listed by job {file['job']} of {file['task']})"
        rows.append((file["request"], file["dataset"], file["events"], "yes" if file["removed"] else "no", lfn))
    if rows:
        print_table(("Request", "Dataset", "Events", "Removed", "File"), rows)
    print_line(counted(len(rows), "merged file"), stderr=True)
    if not _is_measured(client, name):
        print_line("Only merges that were reported as attempts are listed. Look in DBS for any others.", stderr=True)


def _is_measured(client: Client, name: str) -> bool:
    """Return whether attempts are known to show all of a family's merges. They are not if it is too large to count."""
    try:
        return client.progress(name)["measured"]
    except Refused as refusal:
        if refusal.problems[0].code != "too-large":
            raise
        return False
