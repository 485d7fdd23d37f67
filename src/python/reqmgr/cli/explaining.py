"""These commands say how a request came to be as it is."""

from itertools import groupby

import click

from reqmgr.cli.common import talks_to_server
from reqmgr.cli.terminal import print_json, print_line, print_table, shown, shown_time
from reqmgr.client import Client
from reqmgr.model.record import LayerKind
from reqmgr.model.replies.requests import HistoryRow, ValueOrigin, ValueSource

_LONGEST_VALUE = 200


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
    for task_name, rows_of_task in groupby(rows, key=lambda row: row["task"]):
        print_line(task_name or "The request as a whole")
        for row in rows_of_task:
            _print_with_inputs(row, name, indent="  ")
            for earlier in row["replaced"]:
                print_line(f"      replaced {_value_and_source(earlier, name)}")


def _print_with_inputs(row: ValueOrigin, request: str, indent: str) -> None:
    print_line(f"{indent}{row['field']} = {_value_and_source(row, request)}")
    for formula_input in row["inputs"]:
        _print_with_inputs(formula_input, request, indent + "    ")


def _value_and_source(row: ValueSource, request: str) -> str:
    sources = []
    if row["formula"]:
        sources.append(f"= {row['formula']}")
    layer = row["layer"]
    if layer and layer["kind"] != LayerKind.DEFAULTS:
        write = layer["kind"]
        if layer["request"] != request:
            write += f" of {layer['request']}"
        sources.append(f"from the {write}, as {layer['said_as']}, by {layer['who']} at {shown_time(layer['when'])}")
    return f"{shown(row['value'])[:_LONGEST_VALUE]}  {', '.join(sources) or 'the default'}"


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
    for layer in layers:
        if with_defaults or layer["kind"] != LayerKind.DEFAULTS:
            _print_layer(layer)


def _print_layer(layer: HistoryRow) -> None:
    what = layer["kind"]
    if layer["status"]:
        what += f" -> {layer['status']}"
    heading = f"@{layer['revision']}  {what}, by {layer['who']} at {shown_time(layer['when'])}"
    if layer["can_undo"]:
        heading += f", write {layer['write_id']}"
    print_line(heading)
    if layer["reason"]:
        print_line(f"    ({' '.join(layer['reason'].split())})")
    sent = layer["sent"]
    # A splitting edit is sent as a list.
    members = sent if isinstance(sent, dict) else dict(enumerate(sent))
    for key, value in members.items():
        print_line(f"    {key}: {shown(value)}")


@click.command()
@click.argument("before")
@click.argument("after")
@talks_to_server
def diff(client: Client, before: str, after: str, as_json: bool) -> None:
    """Compare two requests, or two revisions of one. Each is NAME, or NAME@REVISION as `history` numbers them."""
    changes = client.diff(before, after)
    if as_json:
        print_json(changes)
    elif changes:
        rows = [(change["task"], change["field"], change["before"], change["after"]) for change in changes]
        print_table(("Task", "Field", "Before", "After"), rows)
    else:
        print_line("No differences.")
