"""`reqmgr show` prints one request, with its task tree."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import click
import msgspec

from reqmgr.cli.common import talks_to_server
from reqmgr.cli.terminal import can_show, print_json, print_line, print_table, shown
from reqmgr.client import Client
from reqmgr.client.transport import as_problem
from reqmgr.model.published import PublishedSpec, PublishedTask
from reqmgr.model.spec import HOUSEKEEPING
from reqmgr.model.splitting import size_in_words
from reqmgr.model.warnings import folded

_HEADINGS = ("Task", "Memory MB", "Cores", "s/event", "Job size", "Wall time")


class _TreeMarks(NamedTuple):
    """These are the marks that draw a tree, each two characters wide."""

    branch: str
    last_branch: str
    trunk: str


_LINE_MARKS = _TreeMarks(branch="├ ", last_branch="└ ", trunk="│ ")
_ASCII_MARKS = _TreeMarks(branch="+ ", last_branch="` ", trunk="| ")
_NO_MARK = "  "


@click.command()
@click.argument("name")
@click.option("--all", "every_task", is_flag=True, help="Show cleanup and log-collection tasks too.")
@click.option("--document", is_flag=True, help="Print ReqMgr2's flat document instead.")
@talks_to_server
def show(client: Client, name: str, every_task: bool, document: bool, as_json: bool) -> None:
    """Show a request's task tree, with what one job of each task gets, and its warnings."""
    spec_json = client.spec(name)
    if document:
        print_json(client.document(name))
        return
    if as_json:
        print_json(spec_json)
        return

    spec = msgspec.convert(spec_json, PublishedSpec)
    _print_heading(spec)
    if spec.status == "failed":
        print_line(f"reason: {_failure_reason(client, name)}")
    print_line()
    tasks = {task.name: task for task in spec.tasks if every_task or task.type not in HOUSEKEEPING}
    print_table(_HEADINGS, _tree_rows(tasks, spec.tasks[0]))
    print_line()
    print_line("Outputs:")
    for dataset in spec.output_datasets or ["none"]:
        print_line(f"  {dataset}")
    if warnings := folded(map(as_problem, client.warnings(name))):
        print_line()
        print_line("Warnings:")
        for warning in warnings:
            print_line(f"  {warning}")


def _print_heading(spec: PublishedSpec) -> None:
    kind = f"resubmission of {spec.recovery.parent}" if spec.recovery else spec.request_type
    print_line(spec.name)
    print_line(f"{kind}, {spec.status}, priority {spec.priority}, revision {spec.revision}")
    if spec.team:
        print_line(f"team {spec.team} at {', '.join(spec.sites.whitelist)}")


def _failure_reason(client: Client, name: str) -> str:
    """Return why a request is `failed`, in the words of whoever last moved it there."""
    last_move_to = {layer["status"]: layer for layer in client.history(name)}
    failure = last_move_to["failed"]
    if failure["reason"]:
        return failure["reason"]
    if isinstance(failure["sent"], dict) and failure["sent"].get("Comments"):
        return shown(failure["sent"]["Comments"])
    # A lease from before the latest assignment tells of an earlier failure.
    lease = client.lease(name)
    if lease and lease["note"] and lease["claimed"] >= last_move_to["assigned"]["when"]:
        return lease["note"]
    return f"{failure['who']} gave none"


def _tree_rows(
    tasks: Mapping[str, PublishedTask], task: PublishedTask, own_marks: str = "", marks_below: str = ""
) -> Iterator[list[object]]:
    """Yield the row of a task, then those of its steps and of the tasks below it."""
    marks = _LINE_MARKS if can_show("".join(_LINE_MARKS)) else _ASCII_MARKS
    job = task.job
    job_size = size_in_words(task.splitting["algorithm"], task.splitting) or None
    wall_time = None
    if job.events and job.wall_time_minutes:
        wall_time = f"{job.wall_time_minutes // 60} h"
    yield [own_marks + task.name, job.memory_mb, job.cores, task.time_per_event_s, job_size, wall_time]

    children = [tasks[name] for name in task.children if name in tasks]
    if len(task.steps) > 1:
        trunk = marks.trunk if children else _NO_MARK
        for step in task.steps:
            yield [f"{marks_below}{trunk} step {step.link}", "", step.cores, "", "", ""]
    for child in children:
        if child is children[-1]:
            yield from _tree_rows(tasks, child, marks_below + marks.last_branch, marks_below + _NO_MARK)
        else:
            yield from _tree_rows(tasks, child, marks_below + marks.branch, marks_below + marks.trunk)
