"""The commands that make a request."""

from typing import IO, Any

import click

from reqmgr.cli.common import (
    dry_run_option,
    print_json,
    print_problems,
    print_written,
    read_json,
    reports_errors,
    talks_to_server,
)
from reqmgr.cli.overrides import takes_fields
from reqmgr.client import Client
from reqmgr.model.parameters import PARAMETERS
from reqmgr.schemas.request import as_object

_approve = click.option("--approve", is_flag=True, help="Approve it too.")
_assign = click.option("--assign", is_flag=True, help="Approve and assign it too.")


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--parent", metavar="NAME", help="Resubmit this request, whichever one the file names.")
@dry_run_option
@talks_to_server
def submit(client: Client, file: IO[bytes], parent: str | None, dry_run: bool, as_json: bool) -> None:
    """Create a request from a file, and print its name.

    FILE is a creation dict, or has the sections createRequest, changeSplitting and assignRequest. All of them are
    applied, or none.
    """
    body = as_object(read_json(file))
    if parent:
        creation = as_object(body.get("createRequest", body), "createRequest")
        if creation.get("OriginalRequestName") is None:
            raise click.UsageError("--parent is for a Resubmission, and the file has no OriginalRequestName")
        old = str(creation["OriginalRequestName"])
        creation |= {
            key: creation[key].replace(old, parent) for key in _NAMING_THE_PARENT if isinstance(creation.get(key), str)
        }
    written = client.submit(body, dry_run=dry_run)
    print_written(written, written.name, as_json=as_json, dry_run=dry_run)


_NAMING_THE_PARENT = ("OriginalRequestName", "InitialTaskPath", "CollectionName")


@click.command()
@click.argument("file", type=click.File("rb"))
@reports_errors
def validate(file: IO[bytes], as_json: bool) -> None:
    """Check a request file, with no server."""
    from reqmgr.service.requests import offline  # Slow to import, and only needed here.

    warnings, unchecked = offline.validate(read_json(file))
    if as_json:
        print_json({"errors": [], "warnings": warnings, "unchecked": unchecked})
    else:
        print_problems("warning", warnings)
        click.echo(f"Valid. Only `submit --dry-run` can check {unchecked}.")


@click.command()
@click.argument("name")
@click.argument("task")
@takes_fields
@_approve
@_assign
@dry_run_option
@talks_to_server
def resubmit(
    client: Client, /, name: str, task: str, fields: dict[str, Any], approve: bool, assign: bool, **output: bool
) -> None:
    """Resubmit the failed work of one TASK, and everything below it. It inherits whatever you do not set."""
    given = {
        "RequestType": "Resubmission",
        "RequestString": "recovery",
        "OriginalRequestName": name,
        "InitialTaskPath": task,
    }
    sections = {"createRequest": given | fields, "approve": approve, "assignRequest": {} if assign else None}
    written = client.submit(sections, dry_run=output["dry_run"])
    print_written(written, written.name, **output)


@click.command()
@click.argument("name")
@takes_fields
@_approve
@_assign
@click.option("--cancel", is_flag=True, help="Reject or abort the source and its resubmissions.")
@dry_run_option
@talks_to_server
def clone(
    client: Client, /, name: str, fields: dict[str, Any], approve: bool, assign: bool, cancel: bool, **output: bool
) -> None:
    """Make a fresh request from this one's values in force, at the next ProcessingVersion."""
    placement = {
        key: fields.pop(key) for key in list(fields) if assign and key in PARAMETERS and PARAMETERS[key].for_assignment
    }
    sections = {"cloneRequest": fields | {"RequestName": name}, "approve": approve, "cancelSource": cancel}
    written = client.submit(sections | {"assignRequest": placement if assign else None}, dry_run=output["dry_run"])
    print_written(written, written.name, **output)


commands = [submit, validate, resubmit, clone]
