"""The commands that change one request."""

from typing import Any

import click

from reqmgr.cli.common import dry_run_option, print_written, talks_to_server
from reqmgr.cli.overrides import takes_fields
from reqmgr.client import Client
from reqmgr.model.status import STATUSES

status_argument = click.argument("status", type=click.Choice(STATUSES, case_sensitive=False), metavar="STATUS")
_revision = click.option("--if-revision", type=click.IntRange(1), help="Only if the request is still at this revision.")


@click.command()
@click.argument("name")
@dry_run_option
@talks_to_server
def approve(client: Client, /, name: str, **output: bool) -> None:
    """Approve a new request for assignment."""
    print_written(client.approve(name, dry_run=output["dry_run"]), f"{name} is assignment-approved", **output)


@click.command()
@click.argument("name")
@takes_fields
@_revision
@dry_run_option
@talks_to_server
def assign(client: Client, /, name: str, fields: dict[str, Any], if_revision: int | None, **output: bool) -> None:
    """Assign an approved request. Its campaign, or a resubmission's parent, supplies what you leave out."""
    written = client.assign(name, fields, dry_run=output["dry_run"], if_match=if_revision)
    print_written(written, f"{name} is assigned", **output)


@click.command("set")
@click.argument("name")
@takes_fields
@_revision
@dry_run_option
@talks_to_server
def set_values(client: Client, /, name: str, fields: dict[str, Any], if_revision: int | None, **output: bool) -> None:
    """Override a request's values, before assignment or while it runs."""
    if not fields:
        raise click.UsageError("say what to set, such as --memory 4000")
    written = client.update(name, fields, dry_run=output["dry_run"], if_match=if_revision)
    print_written(written, f"{name} is updated" if written.changes else f"{name} is as it was", **output)


@click.command("status")
@click.argument("name")
@status_argument
@click.option("--cascade", is_flag=True, help="Move its resubmissions too, where they can.")
@dry_run_option
@talks_to_server
def set_status(client: Client, /, name: str, status: str, cascade: bool, **output: bool) -> None:
    """Move a request to another status."""
    written = client.set_status(name, status, cascade=cascade, dry_run=output["dry_run"])
    print_written(written, f"{name} is {status}", **output)


@click.command()
@click.argument("name")
@dry_run_option
@talks_to_server
def cancel(client: Client, /, name: str, **output: bool) -> None:
    """Reject or abort a request and its resubmissions, whichever each one's status allows."""
    written = client.cancel(name, dry_run=output["dry_run"])
    print_written(written, f"{len(written.reply['moved'])} ended, {len(written.reply['skipped'])} skipped", **output)


commands = [approve, assign, set_values, set_status, cancel]
