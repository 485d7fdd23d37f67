"""`reqmgr recover` and `reqmgr tune` act on the evidence of jobs."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from reqmgr.cli.common import REFUSED, dry_run_option, talks_to_server
from reqmgr.cli.overrides import takes_fields
from reqmgr.cli.terminal import print_json, print_line, shown
from reqmgr.cli.writing import print_written
from reqmgr.client import Client
from reqmgr.client.recovery import Recovered
from reqmgr.model.replies.jobs import ProposalRow, RecoveryRow

# A suggested Memory counts on the RetryMemory that is suggested with it, so the two are applied together.
_TUNED_FIELDS = {
    "Memory": ("Memory", "RetryMemory"),
    "RetryMemory": ("RetryMemory",),
    "TimePerEvent": ("TimePerEvent",),
}
_MOST_EXAMPLES = 3
_WITH_OWN_ADVICE = ("still-held", "no-work", "unknown")  # Where force helps with these declines, the message says so.


@click.command()
@click.argument("name")
@click.option("--approve", is_flag=True, help="Approve the resubmissions too.")
@click.option("--assign", is_flag=True, help="Approve and assign them, with the request's team and sites.")
@click.option("--task", "tasks", multiple=True, help="Recover only this task.")
@click.option("--force", is_flag=True, help="Recover even where a retry is not expected to help.")
@dry_run_option
@talks_to_server
@takes_fields
def recover(
    client: Client,
    name: str,
    approve: bool,
    assign: bool,
    tasks: tuple[str, ...],
    force: bool,
    dry_run: bool,
    fields: dict[str, Any],
    as_json: bool,
) -> None:
    """Resubmit every failed task, sized from the evidence. Your own values beat the proposal.

    Prints each resubmission's name. Repeating it makes no duplicates. Exits with 1 if a task was declined.
    """
    status = status_of_resubmissions(approve=approve, assign=assign)
    written = client.recover(name, fields, status=status, tasks=tasks or None, force=force, dry_run=dry_run)

    if as_json:
        print_json(written.reply)
    else:
        lines = list(_report_lines(written, dry_run)) or [f"{name} has no failed work to recover."]
        print_line("\n".join(lines), stderr=not dry_run)
        if written.result:
            names = "\n".join(row["request"] for row in written.result)
            print_written(written, names, as_json=False, dry_run=dry_run)
    if written.reply["declined"]:
        sys.exit(REFUSED)


def status_of_resubmissions(*, approve: bool, assign: bool) -> str | None:
    """Return the status that the options --approve and --assign ask for."""
    if assign:
        return "assigned"
    return "assignment-approved" if approve else None


def _report_lines(written: Recovered, dry_run: bool) -> Iterator[str]:
    for row in written.result:
        yield from _recovery_lines(row, dry_run)
    verb = "would decline" if dry_run else "declined"
    for declined in written.reply["declined"]:
        yield f"{declined['task']}: {verb}, because {declined['message']}"
        yield from _example_lines(declined)
        if declined["code"] not in _WITH_OWN_ADVICE:
            yield "  --force overrules this."


def _recovery_lines(row: RecoveryRow, dry_run: bool) -> Iterator[str]:
    verb = "would be" if dry_run else "is"
    if not row["created"]:
        yield f"{row['task']}: {row['request']} already recovers it, and {verb} {row['status']}."
        yield "  Once that one has ended, run this again for anything that is still missing."
        return
    yield f"{row['task']}: {row['failed_jobs']} failed. The resubmission {verb} {row['status']}."
    for reason in row["reasons"]:
        if reason["field"]:
            yield f"  {reason['field']} {shown(reason['before'])} -> {shown(reason['after'])}: {reason['message']}"
        else:
            yield f"  {reason['message']}"
    yield from _example_lines(row)


def _example_lines(row: ProposalRow) -> Iterator[str]:
    """Yield one failed job for each of the first few causes."""
    first_by_cause: dict[str | None, str] = {}
    for attempt in row["evidence"]:
        first_by_cause.setdefault(attempt["cause"], f"  for example, job {attempt['job']}: {attempt['why']}")
    yield from list(first_by_cause.values())[:_MOST_EXAMPLES]


@click.command()
@click.argument("name")
@click.option("--task", "tasks", multiple=True, help="Change only this task.")
@click.option(
    "--only",
    type=click.Choice(list(_TUNED_FIELDS), case_sensitive=False),
    help="Change only this field. Memory brings its RetryMemory.",
)
@dry_run_option
@talks_to_server
def tune(client: Client, name: str, tasks: tuple[str, ...], only: str | None, dry_run: bool, as_json: bool) -> None:
    """Set Memory, RetryMemory and TimePerEvent of a running request to what its jobs suggest."""
    fields: dict[str, dict[str, float | list[int]]] = {}
    for summary in client.failures(name):
        task = summary["task"]
        if tasks and task not in tasks:
            continue
        for suggestion in summary["suggestions"]:
            field = suggestion["field"]
            if only is None or field in _TUNED_FIELDS[only]:
                fields.setdefault(field, {})[task] = suggestion["after"]
                print_line(f"{task} {field}: {suggestion['reason']}", stderr=True)

    if fields:
        print_written(client.update(name, fields, dry_run=dry_run), name, as_json=as_json, dry_run=dry_run)
    elif as_json:
        print_json({"result": [], "warnings": [], "changes": []})
    else:
        print_line("Nothing to change: too few jobs have succeeded, or the values suit them already.")
