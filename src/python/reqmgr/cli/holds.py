"""`reqmgr release`."""

import click

from reqmgr.cli.common import dry_run_option, talks_to_server
from reqmgr.cli.terminal import print_json, print_line
from reqmgr.client import Client


@click.command()
@click.argument("kind", type=click.Choice(["request"]), metavar="KIND")
@click.argument("names", nargs=-1)
@click.option("--imported", is_flag=True, help="Release every request that an import has held.")
@dry_run_option
@talks_to_server
def release(client: Client, kind: str, names: tuple[str, ...], imported: bool, dry_run: bool, as_json: bool) -> None:
    """Remove holds, so that the work can be claimed."""
    if bool(names) == imported:
        raise click.UsageError("give either names or --imported")
    if imported:
        names = tuple(hold["name"] for hold in client.holds() if hold["by_import"])
    released = []
    for name in names:
        released += client.release(kind, name, dry_run=dry_run).result
        if not as_json:
            print_line(f"This would release {name}." if dry_run else f"{name} is released")
    if as_json:
        print_json({"result": released})
