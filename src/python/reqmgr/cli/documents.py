"""`reqmgr config` and `reqmgr campaign`: the documents that requests draw on."""

import sys
from typing import IO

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
    """Upload configuration documents, and print their ids. FILE holds one, a list, or {"docs": [...]}."""
    said = read_json(file)
    documents = said if isinstance(said, list) else said.get("docs", [said]) if isinstance(said, dict) else [said]
    if (
        isinstance(said, dict)
        and said
        and all(isinstance(each, dict) and each.get("_id") == key for key, each in said.items())
    ):
        documents = list(said.values())
    rows = client.upload_configs(documents, dry_run=dry_run)
    if as_json:
        print_json(rows)
    for row in rows:
        if "error" in row:
            click.echo(printable(f"error: {row['id']}: that id is taken, and its document is unchanged"), err=True)
        elif not as_json:
            click.echo(row["id"] + " (dry run)" * dry_run)
    if any("error" in row for row in rows):
        sys.exit(REFUSED)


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
