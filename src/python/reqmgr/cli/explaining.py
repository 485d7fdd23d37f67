"""The commands that say how a request came to be as it is."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from reqmgr.cli.common import print_json, print_table, printable, shown, talks_to_server
from reqmgr.client import Client


@click.command()
@click.argument("name")
@click.argument("task", required=False)
@click.argument("field", required=False)
@talks_to_server
def explain(client: Client, name: str, task: str | None, field: str | None, as_json: bool) -> None:
    """Say where values came from: who set them and when, what they replaced, or their formula."""
    rows = client.explain(name, task, field)
    if as_json:
        print_json(rows)
        return
    heading = object()
    for row in rows:
        if heading != (heading := row["task"]):
            click.echo(heading or "The request as a whole")
        click.echo(printable("\n".join(_lines(row, "  ", name, with_past=True))))


def _lines(row: dict[str, Any], indent: str, name: str, with_past: bool) -> Iterator[str]:
    yield f"{indent}{row['field']} = {shown(row['value'])[:200]}  {_source(row, name)}"
    for used in row["inputs"]:
        yield from _lines(used, indent + "    ", name, with_past=False)
    for earlier in row["replaced"] if with_past else ():
        yield f"{indent}    replaced {shown(earlier['value'])[:200]}  {_source(earlier, name)}"


def _source(row: dict[str, Any], name: str) -> str:
    layer, parts = row["layer"], [f"= {row['formula']}"] if row["formula"] else []
    if layer and layer["kind"] != "defaults":
        where = "" if layer["request"] == name else f" of {layer['request']}"
        parts.append(
            f"from the {layer['kind']}{where}, as {layer['said_as']}, by {layer['who']} at {_moment(layer['when'])}"
        )
    return ", ".join(parts) or "the default"


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


@click.command()
@click.argument("name")
@click.option("--all", "with_defaults", is_flag=True, help="Show the defaults too.")
@talks_to_server
def history(client: Client, name: str, with_defaults: bool, as_json: bool) -> None:
    """Show each layer of a request as it was sent, oldest first."""
    layers = client.history(name)
    if as_json:
        print_json(layers)
        return
    for layer in (layer for layer in layers if with_defaults or layer["kind"] != "defaults"):
        status = f" -> {layer['status']}" if layer["status"] else ""
        click.echo(
            printable(f"@{layer['revision']}  {layer['kind']}{status}, by {layer['who']} at {_moment(layer['when'])}")
        )
        sent = layer["sent"]
        for key, value in sent.items() if isinstance(sent, dict) else enumerate(sent):
            click.echo(printable(f"    {key}: {shown(value)}"))


@click.command()
@click.argument("before")
@click.argument("after")
@talks_to_server
def diff(client: Client, before: str, after: str, as_json: bool) -> None:
    """Compare two requests, or two revisions of one. Each is NAME, or NAME@REVISION as `history` numbers them."""
    rows = client.diff(before, after)
    if as_json:
        print_json(rows)
    elif rows:
        print_table(("Task", "Field", "Before", "After"), (row.values() for row in rows))
    else:
        click.echo("No differences.")


commands = [explain, history, diff]
