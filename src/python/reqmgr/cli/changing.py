"""These are the commands that change one request, and `reqmgr undo`."""

from functools import partial
from typing import Any

import click

from reqmgr.cli.common import dry_run_option, talks_to_server
from reqmgr.cli.confirming import confirm_and_write, yes_option
from reqmgr.cli.digest import LONGEST_WAIT_S, write_to_many
from reqmgr.cli.overrides import takes_fields
from reqmgr.cli.writing import print_how_to_undo, print_written
from reqmgr.client import Client, Written
from reqmgr.model.parameters import STATISTICS
from reqmgr.model.status import STATUSES

status_argument = click.argument("status", type=click.Choice(STATUSES, case_sensitive=False), metavar="STATUS")
accept_incomplete_option = click.option(
    "--accept-incomplete", metavar="REASON", help="Close out or announce an incomplete family, for this reason."
)
_revision_option = click.option(
    "--if-revision", type=click.IntRange(1), help="Only if the request is still at this revision."
)


@click.command()
@click.argument("name")
@dry_run_option
@talks_to_server
def approve(client: Client, name: str, dry_run: bool, as_json: bool) -> None:
    """Approve a new request for assignment."""
    written = client.approve(name, dry_run=dry_run)
    print_written(written, f"{name} is assignment-approved", as_json=as_json, dry_run=dry_run)


@click.command()
@click.argument("name")
@takes_fields
@_revision_option
@dry_run_option
@talks_to_server
def assign(
    client: Client, name: str, fields: dict[str, Any], if_revision: int | None, dry_run: bool, as_json: bool
) -> None:
    """Assign an approved request. Its campaign, or a resubmission's parent, supplies what you leave out."""
    written = client.assign(name, fields, dry_run=dry_run, if_match=if_revision)
    print_written(written, f"{name} is assigned", as_json=as_json, dry_run=dry_run)


@click.command("set")
@click.argument("name")
@takes_fields
@_revision_option
@dry_run_option
@talks_to_server
def set_values(
    client: Client, name: str, fields: dict[str, Any], if_revision: int | None, dry_run: bool, as_json: bool
) -> None:
    """Override a request's values, before assignment or while it runs."""
    if not fields:
        raise click.UsageError("say what to set, such as --memory 4000")
    written = client.update(name, fields, dry_run=dry_run, if_match=if_revision)
    if written.changes or fields.keys() & STATISTICS.keys():  # A total is stored, but is not among the changes.
        print_written(written, f"{name} is updated", as_json=as_json, dry_run=dry_run)
        if not as_json:
            print_how_to_undo(written)
    else:
        would = f"{name} would stay as it is"
        print_written(written, f"{name} is as it was", would=would, as_json=as_json, dry_run=dry_run)


@click.command("status")
@click.argument("name")
@status_argument
@click.option("--cascade", is_flag=True, help="Move its resubmissions too, where they can.")
@accept_incomplete_option
@yes_option
@dry_run_option
@talks_to_server
def set_status(
    client: Client,
    name: str,
    status: str,
    cascade: bool,
    accept_incomplete: str | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Move a request to another status."""

    def show(written: Written, dry_run: bool) -> None:
        print_written(written, f"{name} is {status}", as_json=as_json, dry_run=dry_run)

    send = partial(client.set_status, name, status, cascade=cascade, accept_incomplete=accept_incomplete)
    confirm_and_write(send, show, dry_run=dry_run, yes=yes or not cascade, as_json=as_json)


@click.command()
@click.argument("name")
@yes_option
@dry_run_option
@talks_to_server
def cancel(client: Client, name: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Reject or abort a request and its resubmissions, whichever each one's status allows."""

    def show(written: Written, dry_run: bool) -> None:
        moved = len(written.reply["moved"])
        skipped = len(written.reply["skipped"])
        done = f"{moved} ended, {skipped} skipped"
        would = f"This would end {moved} and skip {skipped}."
        print_written(written, done, would=would, as_json=as_json, dry_run=dry_run)

    confirm_and_write(partial(client.cancel, name), show, dry_run=dry_run, yes=yes, as_json=as_json)


@click.command()
@click.argument("write_id", metavar="ID")
@yes_option
@dry_run_option
@talks_to_server
def undo(client: Client, write_id: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Give each value that a write changed its earlier value and origin back, in every request that it changed.

    `history` shows the ID of each write. Statuses stay, and a value that was changed again since is named and left.
    """
    client.timeout = LONGEST_WAIT_S
    write_to_many(partial(client.undo, write_id), can_undo=True, dry_run=dry_run, yes=yes, as_json=as_json)
