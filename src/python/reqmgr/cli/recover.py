"""Commands that act on the evidence of jobs."""

import sys
from typing import Any

import click

from reqmgr.cli.common import REFUSED, dry_run_option, print_json, print_written, printable, shown, talks_to_server
from reqmgr.cli.overrides import takes_fields
from reqmgr.client import Client, Written

_TUNED = ("Memory", "TimePerEvent")
_MOST_CITED = 3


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
    status = "assigned" if assign else "assignment-approved" if approve else None
    written = client.recover(name, fields, status=status, tasks=tasks or None, force=force, dry_run=dry_run)
    declined = written.reply["declined"]
    if not as_json:
        _explain(written, name, to_stderr=not dry_run)
    if written.result or as_json:
        print_written(written, "\n".join(row["request"] for row in written.result), as_json=as_json, dry_run=dry_run)
    if declined:
        sys.exit(REFUSED)


def _explain(written: Written, name: str, to_stderr: bool) -> None:
    lines = []
    for row in written.result:
        if row["created"]:
            lines += [
                f"{row['task']}: {row['failed_jobs']} failed. The resubmission is {row['status']}.",
                *_grounds(row),
            ]
        else:
            lines.append(f"{row['task']}: {row['request']} already recovers it, and is {row['status']}.")
            lines.append("  If that one has failed jobs too, recover it in turn.")
    for row in written.reply["declined"]:
        lines += [f"{row['task']}: declined, because {row['message']}", *_cited(row), "  --force overrules this."]
    for line in lines or [f"{name} has no failed work to recover."]:
        click.echo(printable(line), err=to_stderr)


def _grounds(row: dict[str, Any]) -> list[str]:
    changes = [(r, f"{r['field']} {shown(r['before'])} -> {shown(r['after'])}: ") for r in row["reasons"]]
    return [f"  {change if reason['field'] else ''}{reason['message']}" for reason, change in changes] + _cited(row)


def _cited(row: dict[str, Any]) -> list[str]:
    first_of_each_cause = {each["cause"]: each for each in reversed(row["evidence"])}.values()
    return [f"  for example, job {each['job']}: {each['why']}" for each in list(first_of_each_cause)[-_MOST_CITED:]]


@click.command()
@click.argument("name")
@click.option("--task", "tasks", multiple=True, help="Change only this task.")
@click.option("--only", type=click.Choice(_TUNED, case_sensitive=False), help="Change only this field.")
@dry_run_option
@talks_to_server
def tune(client: Client, name: str, tasks: tuple[str, ...], only: str | None, dry_run: bool, as_json: bool) -> None:
    """Set Memory and TimePerEvent of a running request to what its successful jobs suggest."""
    fields: dict[str, dict[str, float]] = {}
    for summary in client.failures(name):
        for each in summary["suggestions"] if not tasks or summary["task"] in tasks else ():
            if only in (None, each["field"]):
                fields.setdefault(each["field"], {})[summary["task"]] = each["after"]
                click.echo(printable(f"{summary['task']} {each['field']}: {each['reason']}"), err=True)
    if fields:
        print_written(client.update(name, fields, dry_run=dry_run), name, as_json=as_json, dry_run=dry_run)
    elif as_json:
        print_json({"result": [], "warnings": [], "changes": []})
    else:
        click.echo("Nothing to change: too few jobs have succeeded, or the values suit them already.")


commands = [recover, tune]
