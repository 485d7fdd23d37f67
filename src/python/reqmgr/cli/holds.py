"""These are the commands `reqmgr hold`, `reqmgr release` and `reqmgr holds`."""

from typing import get_args

import click

from reqmgr.cli.common import dry_run_option, talks_to_server
from reqmgr.cli.terminal import counted, print_json, print_line, print_table, shown_time
from reqmgr.cli.writing import print_problem_rows
from reqmgr.client import Client, Written
from reqmgr.model.replies.holds import HoldKind

_kind_argument = click.argument("kind", type=click.Choice(get_args(HoldKind), case_sensitive=False))


@click.command()
@_kind_argument
@click.argument("names", nargs=-1, required=True)
@click.option("--reason", required=True, help="Why the work is held, for others to read.")
@dry_run_option
@talks_to_server
def hold(client: Client, kind: HoldKind, names: tuple[str, ...], reason: str, dry_run: bool, as_json: bool) -> None:
    """Keep work from being claimed and from starting jobs. Running jobs finish."""
    replies = []
    for name in names:
        written = client.hold(kind, name, reason, dry_run=dry_run)
        replies.append(written)
        if not as_json:
            print_problem_rows("warning", written.reply["warnings"])
            outcome = f"This would hold {name}" if dry_run else f"{name} is held"
            print_line(f"{outcome}, which concerns {counted(written.result[0]['requests'], 'unfinished request')}.")
    if as_json:
        _print_together(replies)


@click.command()
@_kind_argument
@click.argument("names", nargs=-1)
@click.option("--imported", is_flag=True, help="Release every request that an import has held.")
@dry_run_option
@talks_to_server
def release(
    client: Client, kind: HoldKind, names: tuple[str, ...], imported: bool, dry_run: bool, as_json: bool
) -> None:
    """Remove holds, so that the work goes on."""
    if bool(names) == imported:
        raise click.UsageError("give either names or --imported")
    if imported and kind != "request":
        raise click.UsageError("an import holds only requests")
    if imported:
        names = tuple(each["name"] for each in client.holds() if each["by_import"])
    replies = []
    for name in names:
        written = client.release(kind, name, dry_run=dry_run)
        replies.append(written)
        if not as_json:
            print_problem_rows("warning", written.reply["warnings"])
            print_line(f"This would release {name}." if dry_run else f"{name} is released")
    if as_json:
        _print_together(replies)


@click.command()
@talks_to_server
def holds(client: Client, as_json: bool) -> None:
    """List what is held, and why."""
    found = client.holds()
    if as_json:
        print_json(found)
        return
    rows = []
    for each in found:
        since = shown_time(each["when"]) if each["when"] else None
        rows.append((each["kind"], each["name"], since, each["who"], each["reason"]))
    print_table(("Kind", "Name", "Since", "By", "Reason"), rows)


def _print_together(replies: list[Written]) -> None:
    result = [row for written in replies for row in written.result]
    warnings = [row for written in replies for row in written.reply["warnings"]]
    print_json({"result": result, "warnings": warnings})
