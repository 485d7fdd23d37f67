"""`reqmgr config` and `reqmgr campaign`: the documents that requests draw on."""

import sys
from typing import IO, Any

import click

from reqmgr.cli.common import REFUSED, dry_run_option, print_json, print_written, printable, read_json, talks_to_server
from reqmgr.client import Client


@click.group()
def config() -> None:
    """The configuration cache."""


@config.command()
@click.argument("file", type=click.File("rb"))
@dry_run_option
@talks_to_server
def upload(client: Client, file: IO[bytes], dry_run: bool, as_json: bool) -> None:
    """Upload configuration documents, and print their ids.

    FILE holds one, a list, {"docs": [...]} or an object by id. Uploading the same one again changes nothing.
    """
    documents = _documents_in(read_json(file))
    rows = client.upload_configs(documents, dry_run=dry_run)
    rows = [_unless_same(client, row, document) for row, document in zip(rows, documents, strict=True)]
    if as_json:
        print_json(rows)
    for row in rows:
        if "error" in row:
            click.echo(printable(f"error: {row['id']}: another document has that id, and it stays as it is"), err=True)
        elif not as_json:
            click.echo(row["id"] + " (dry run)" * dry_run)
    if any("error" in row for row in rows):
        sys.exit(REFUSED)


def _documents_in(said: Any) -> Any:
    if not isinstance(said, dict):
        return said if isinstance(said, list) else [said]
    if said and all(isinstance(each, dict) and each.get("_id") == key for key, each in said.items()):
        return list(said.values())
    return said.get("docs", [said])


def _unless_same(client: Client, row: dict[str, Any], document: dict[str, Any]) -> dict[str, Any]:
    """A conflict with an equal document is no error."""
    stored = client.config(row["id"]) if "error" in row and document.keys().isdisjoint(("_rev", "_deleted")) else None
    if stored and stored == document | {"_rev": stored["_rev"]}:
        return {"ok": True, "id": row["id"], "rev": stored["_rev"]}
    return row


@click.group()
def campaign() -> None:
    """Campaigns, whose `parameters` supply assignment values."""


@campaign.command()
@click.argument("name")
@click.argument("file", type=click.File("rb"))
@dry_run_option
@talks_to_server
def save(client: Client, /, name: str, file: IO[bytes], **output: bool) -> None:
    """Create or replace a campaign's document."""
    print_written(client.save_campaign(name, read_json(file), dry_run=output["dry_run"]), f"{name} is saved", **output)


@campaign.command()
@click.argument("name")
@talks_to_server
def show(client: Client, name: str, as_json: bool) -> None:
    """Print a campaign's document."""
    print_json(client.campaign(name))


commands = [config, campaign]
