"""These commands make a request from another."""

from typing import Any

import click

from reqmgr.cli.common import dry_run_option, talks_to_server
from reqmgr.cli.overrides import takes_fields
from reqmgr.cli.writing import print_written
from reqmgr.client import Client
from reqmgr.client.requests import resubmission_fields
from reqmgr.client.transport import for_overrides
from reqmgr.model.parameters import PARAMETERS

_approve_option = click.option("--approve", is_flag=True, help="Approve it too.")
_assign_option = click.option("--assign", is_flag=True, help="Approve and assign it too.")


def take_assignment(fields: dict[str, Any]) -> dict[str, Any]:
    """Take out the fields that belong to an assignment rather than to a new request, and return them."""
    for_assignment = [field for field in fields if field in PARAMETERS and PARAMETERS[field].for_assignment]
    return {field: fields.pop(field) for field in for_assignment}


@click.command()
@click.argument("name")
@click.argument("task")
@takes_fields
@_approve_option
@_assign_option
@dry_run_option
@talks_to_server
def resubmit(
    client: Client,
    name: str,
    task: str,
    fields: dict[str, Any],
    approve: bool,
    assign: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Resubmit the failed work of one TASK, and everything below it. It inherits whatever you do not set."""
    sections = {"createRequest": resubmission_fields(name, task, fields), "approve": approve}
    if assign:
        sections["assignRequest"] = {}
    written = client.submit(sections, **for_overrides(fields, {"dry_run": dry_run}))
    print_written(written, written.name, as_json=as_json, dry_run=dry_run)


@click.command()
@click.argument("name")
@takes_fields
@_approve_option
@_assign_option
@click.option("--cancel", is_flag=True, help="Reject or abort the source and its resubmissions.")
@dry_run_option
@talks_to_server
def clone(
    client: Client,
    name: str,
    fields: dict[str, Any],
    approve: bool,
    assign: bool,
    cancel: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Make a fresh request from this one's values in force, at the next ProcessingVersion."""
    sections: dict[str, Any] = {"approve": approve, "cancelSource": cancel}
    if assign:
        sections["assignRequest"] = take_assignment(fields)
    sections["cloneRequest"] = {**fields, "RequestName": name}
    written = client.submit(sections, **for_overrides(fields, {"dry_run": dry_run}))
    print_written(written, written.name, as_json=as_json, dry_run=dry_run)
