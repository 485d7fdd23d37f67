"""`reqmgr bulk`: one change for a list of requests, or for all that a query finds."""

import functools
import sys
from collections.abc import Callable
from typing import IO, Any

import click
from rich.progress import track

from reqmgr.cli.changing import accept_incomplete_option, status_argument
from reqmgr.cli.common import REFUSED, Command, dry_run_option, talks_to_server
from reqmgr.cli.confirming import confirm_and_write, should_ask, yes_option
from reqmgr.cli.filters import Filters, takes_filters
from reqmgr.cli.overrides import takes_fields
from reqmgr.cli.terminal import console
from reqmgr.cli.writing import print_problem_rows, print_written
from reqmgr.client import Client
from reqmgr.client.requests import BulkWritten, status_fields
from reqmgr.model.replies.writes import WriteReply

_AT_ONCE = 100
# A file of names may be a column or a row of a spreadsheet.
_SEPARATORS_TO_SPACES = str.maketrans(",;\"'", "    ")


@click.group()
def bulk() -> None:
    """Change many requests: those named, or all that the filters find, highest priority first.

    Each request has its own result. If any is refused, the rest are still changed and the exit code is 1.
    At a terminal you see the plan and are asked first, unless you give --yes.
    """


def _chooses_requests(command: Command) -> Command:
    """Add the names and filters that choose requests, and pass on the `names` that they come to."""

    @click.argument("names", nargs=-1)
    @click.option(
        "--names-file",
        type=click.File(encoding="utf-8-sig", errors="replace"),
        help="A file of names, or - for standard input.",
    )
    @takes_filters(team_option="of-team")
    @yes_option
    @dry_run_option
    @talks_to_server
    @functools.wraps(command)
    def run(
        client: Client, names: tuple[str, ...], names_file: IO[str] | None, filters: Filters, **options: Any
    ) -> None:
        if bool(names or names_file) == bool(filters):
            raise click.UsageError("give either names or filters")
        chosen = list(names)
        if names_file:
            chosen += names_file.read().translate(_SEPARATORS_TO_SPACES).split()
        if filters:
            chosen = client.names(**filters, sort="-priority")
        command(client, names=list(dict.fromkeys(chosen)), **options)

    return run


@bulk.command()
@takes_fields
@_chooses_requests
def assign(client: Client, names: list[str], fields: dict[str, Any], **options: bool) -> None:
    """Assign them. Each one's campaign supplies what you leave out."""
    _update_all(client, names, {**fields, "RequestStatus": "assigned"}, **options)


@bulk.command("status")
@status_argument
@accept_incomplete_option
@_chooses_requests
def set_status(client: Client, names: list[str], status: str, accept_incomplete: str | None, **options: bool) -> None:
    """Move them to STATUS."""
    _update_all(client, names, status_fields(status, accept_incomplete), **options)


@bulk.command("set")
@takes_fields
@_chooses_requests
def set_values(client: Client, names: list[str], fields: dict[str, Any], **options: bool) -> None:
    """Override their priority, or any other value."""
    _update_all(client, names, fields, **options)


def _update_all(
    client: Client, names: list[str], fields: dict[str, Any], *, dry_run: bool, yes: bool, as_json: bool
) -> None:
    def show(written: BulkWritten, dry_run: bool) -> None:
        _print_results(written, len(names), dry_run=dry_run, as_json=as_json)

    if names and (dry_run or should_ask(dry_run=dry_run, yes=yes, as_json=as_json)):
        # A preview goes as one call, so that it sees two of its own requests wanting one dataset.
        send = functools.partial(client.bulk, fields, names=names)
        written = confirm_and_write(send, show, dry_run=dry_run, yes=yes, as_json=as_json)
    else:
        written = _update_in_batches(client, names, fields, lambda written: show(written, dry_run))
    if not all(row["ok"] for row in written.result):
        sys.exit(REFUSED)


def _update_in_batches(
    client: Client, names: list[str], fields: dict[str, Any], show: Callable[[BulkWritten], None]
) -> BulkWritten:
    starts = range(0, len(names), _AT_ONCE)
    progress = console(stderr=True)
    reply = WriteReply(result=[], warnings=[], changes=[])
    written = BulkWritten(reply)
    try:
        for start in track(starts, "Changing", console=progress, disable=not progress.is_terminal):
            batch = client.bulk(fields, names=names[start : start + _AT_ONCE])
            reply["result"] += batch.result
            reply["warnings"] += batch.reply["warnings"]
            reply["changes"] += batch.changes
    finally:
        # Even if a later batch fails, the user must learn what the earlier ones changed.
        if written.result or not names:
            show(written)
    return written


def _print_results(written: BulkWritten, chosen: int, *, dry_run: bool, as_json: bool) -> None:
    refused = [row for row in written.result if not row["ok"]]
    accepted = len(written.result) - len(refused)
    done = f"{accepted} of {chosen} accepted, {len(refused)} refused"
    would = f"This would accept {accepted} of {chosen} and refuse {len(refused)}."
    print_written(written, done, would=would, as_json=as_json, dry_run=dry_run)
    label = "would refuse" if dry_run else "refused"
    for row in refused:
        print_problem_rows(f"{label}: {row['request']}", row["errors"])
