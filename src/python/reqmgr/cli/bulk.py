"""`reqmgr bulk` makes one write to a list of requests, or to all that a query finds."""

import functools
from typing import IO, Any

import click

from reqmgr.cli.changing import accept_incomplete_option, status_argument
from reqmgr.cli.common import Command, dry_run_option, talks_to_server
from reqmgr.cli.confirming import yes_option
from reqmgr.cli.digest import LONGEST_WAIT_S, count_accepted, write_to_many
from reqmgr.cli.filters import Filters, takes_filters
from reqmgr.cli.making import take_assignment
from reqmgr.cli.overrides import takes_fields
from reqmgr.cli.recover import status_of_resubmissions
from reqmgr.client import Client
from reqmgr.client.requests import status_fields
from reqmgr.model.replies.writes import BulkRow

# A file of names may be a column or a row of a spreadsheet.
_SEPARATORS_TO_SPACES = str.maketrans(",;\"'", "    ")


@click.group()
def bulk() -> None:
    """Act on many requests: those named, or all that the filters find, highest priority first.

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
        client.timeout = LONGEST_WAIT_S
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


@bulk.command()
@click.option("--approve", is_flag=True, help="Approve the resubmissions too.")
@click.option("--assign", is_flag=True, help="Approve and assign them, with each request's team and sites.")
@click.option("--force", is_flag=True, help="Recover even where a retry is not expected to help.")
@takes_fields
@_chooses_requests
def recover(
    client: Client, names: list[str], fields: dict[str, Any], approve: bool, assign: bool, force: bool, **options: bool
) -> None:
    """Resubmit what their families are missing, as `recover` does. Rejected and aborted families are skipped."""
    status = status_of_resubmissions(approve=approve, assign=assign)
    send = functools.partial(client.bulk_recover, fields, names=names, status=status, force=force)
    write_to_many(send, _count_recoveries, **options)


@bulk.command()
@_chooses_requests
def cancel(client: Client, names: list[str], **options: bool) -> None:
    """Reject or abort them and their resubmissions, whichever each one's status allows."""
    write_to_many(functools.partial(client.bulk_cancel, names=names), _count_cancellations, **options)


@bulk.command()
@click.option("--approve", is_flag=True, help="Approve the clones too.")
@click.option("--assign", is_flag=True, help="Approve and assign them too.")
@click.option("--cancel", is_flag=True, help="Reject or abort each source and its resubmissions.")
@takes_fields
@_chooses_requests
def clone(
    client: Client, names: list[str], fields: dict[str, Any], approve: bool, assign: bool, cancel: bool, **options: bool
) -> None:
    """Make a fresh request from each one's values in force, at the next ProcessingVersion."""
    assignment = take_assignment(fields) if assign else None
    send = functools.partial(
        client.bulk_clone, fields, names=names, approve=approve, assignment=assignment, cancel_source=cancel
    )
    write_to_many(send, count_accepted, **options)


def _update_all(
    client: Client, names: list[str], fields: dict[str, Any], *, dry_run: bool, yes: bool, as_json: bool
) -> None:
    send = functools.partial(client.bulk, fields, names=names)
    write_to_many(send, can_undo=True, dry_run=dry_run, yes=yes, as_json=as_json)


def _count_recoveries(rows: list[BulkRow], dry_run: bool) -> str:
    created = sum(len(row.get("created", ())) for row in rows)
    declined = sum(len(row.get("declined", ())) for row in rows)
    refused = sum(not row["ok"] for row in rows)
    if dry_run:
        return f"Of {len(rows)} families, this would resubmit {created} tasks, decline {declined} and refuse {refused}."
    return f"{len(rows)} families: {created} tasks resubmitted, {declined} tasks declined, {refused} families refused"


def _count_cancellations(rows: list[BulkRow], dry_run: bool) -> str:
    ended = sum(len(row.get("moved", ())) for row in rows)
    skipped = sum(len(row.get("skipped", ())) for row in rows)
    refused = sum(not row["ok"] for row in rows)
    if dry_run:
        return f"This would end {ended}, skip {skipped} and refuse {refused}."
    return f"{ended} ended, {skipped} skipped, {refused} refused"
