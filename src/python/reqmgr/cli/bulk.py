"""`reqmgr bulk`: one change for a list of requests, or for all that a query finds."""

import sys
from typing import IO, Any

import click
from rich.progress import track

from reqmgr.cli.changing import status_argument
from reqmgr.cli.common import REFUSED, Command, console, dry_run_option, print_problems, print_written, talks_to_server
from reqmgr.cli.filters import takes_filters
from reqmgr.cli.overrides import takes_fields
from reqmgr.client import Client, Written
from reqmgr.model.problems import Problem

_AT_ONCE = 100


@click.group()
def bulk() -> None:
    """Change many requests: those named, or all that the filters find, highest priority first.

    Each request has its own result. If any is refused, the rest are still changed and the exit code is 1.
    """


def _chooses_requests(command: Command) -> Command:
    for decorate in (
        talks_to_server,
        dry_run_option,
        takes_filters(team_option="of-team"),
        click.option(
            "--names-file",
            type=click.File(encoding="utf-8-sig", errors="replace"),
            help="A file of names, or - for standard input.",
        ),
        click.argument("names", nargs=-1),
    ):
        command = decorate(command)
    return command


@bulk.command()
@takes_fields
@_chooses_requests
def assign(client: Client, /, fields: dict[str, Any], **choice: Any) -> None:
    """Assign them. Each one's campaign supplies what you leave out."""
    _apply(client, fields | {"RequestStatus": "assigned"}, **choice)


@bulk.command("status")
@status_argument
@_chooses_requests
def set_status(client: Client, /, status: str, **choice: Any) -> None:
    """Move them to STATUS."""
    _apply(client, {"RequestStatus": status}, **choice)


@bulk.command("set")
@takes_fields
@_chooses_requests
def set_values(client: Client, /, fields: dict[str, Any], **choice: Any) -> None:
    """Override their priority, or any other value."""
    _apply(client, fields, **choice)


def _apply(
    client: Client,
    fields: dict[str, Any],
    names: tuple[str, ...],
    names_file: IO[str] | None,
    filters: dict[str, Any],
    dry_run: bool,
    as_json: bool,
) -> None:
    if bool(names or names_file) == bool(filters):
        raise click.UsageError("give either names or filters")
    if not all(value.strip() for values in filters.values() for value in values):
        raise click.UsageError("a filter is blank, as from an unset variable, and could choose every request")
    listed = names_file.read().translate(str.maketrans(",;\"'", "    ")).split() if names_file else []
    chosen = client.names(**filters, sort="-priority") if filters else list(dict.fromkeys([*names, *listed]))
    # A dry run goes as one call, so that it sees two of its own requests wanting one dataset.
    size = max(len(chosen), 1) if dry_run else _AT_ONCE
    reply: dict[str, Any] = {"result": [], "warnings": [], "changes": []}
    errors = console(stderr=True)
    try:
        for start in track(range(0, len(chosen), size), "Changing", console=errors, disable=not errors.is_terminal):
            part = client.bulk(fields, names=chosen[start : start + size], dry_run=dry_run).reply
            for member, rows in reply.items():
                rows += part[member]
    finally:
        refused = [row for row in reply["result"] if not row["ok"]]
        headline = f"{len(reply['result']) - len(refused)} of {len(chosen)} accepted, {len(refused)} refused"
        if reply["result"] or not chosen:
            print_written(Written(reply), headline, as_json=as_json, dry_run=dry_run)
        for row in refused:
            print_problems(f"refused: {row['request']}", (Problem(**problem) for problem in row["errors"]))
    if refused:
        sys.exit(REFUSED)


commands = [bulk]
