"""The commands that list requests and show one."""

from collections.abc import Iterator
from typing import Any

import click

from reqmgr.cli.common import print_json, print_table, printable, talks_to_server
from reqmgr.cli.filters import takes_filters
from reqmgr.client import Client
from reqmgr.model.spec import HOUSEKEEPING
from reqmgr.model.splitting import size_in_words

_SORT_KEYS = ("created", "updated", "name", "priority", "status")


@click.command("list")
@takes_filters()
@click.option(
    "--sort", default="-created", show_default=True, help=f"{', '.join(_SORT_KEYS)}; a minus in front reverses it."
)
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="Requests on a page.")
@click.option("--page", type=click.IntRange(1), default=1, help="Which page.")
@click.option("--names", "only_names", is_flag=True, help="Print only names, one to a line.")
@talks_to_server
def list_requests(
    client: Client, filters: dict[str, Any], sort: str, limit: int, page: int, only_names: bool, as_json: bool
) -> None:
    """List requests, newest first."""
    offset = (page - 1) * limit
    reply = client.page(**filters, sort=sort, limit=limit, offset=offset)
    if as_json:
        print_json(reply)
        return
    columns = ("name", "request_type", "status", "priority", "campaign", "team")
    rows = [[row[column] for column in columns] for row in reply["result"]]
    if only_names:
        click.echo("".join(f"{name}\n" for name, *_ in rows), nl=False)
    elif rows:
        print_table(("Name", "Type", "Status", "Priority", "Campaign", "Team"), rows)
    if len(rows) < reply["total"] or not rows:
        click.echo(
            f"{len(rows)} of {reply['total']} requests" + "; see --page and --limit" * bool(reply["total"]), err=True
        )


@click.command()
@click.argument("name")
@click.option("--all", "every_task", is_flag=True, help="Show cleanup and log-collection tasks too.")
@click.option("--document", is_flag=True, help="Print ReqMgr2's flat document instead.")
@talks_to_server
def show(client: Client, name: str, every_task: bool, document: bool, as_json: bool) -> None:
    """Show a request's task tree, with what one job of each task gets."""
    spec = client.spec(name)
    if as_json or document:
        print_json(client.document(name) if document else spec)
        return
    kind = f"resubmission of {spec['recovery']['parent']}" if spec["recovery"] else spec["request_type"]
    click.echo(printable(f"{name}\n{kind}, {spec['status']}, priority {spec['priority']}, revision {spec['revision']}"))
    if spec["team"]:
        click.echo(printable(f"team {spec['team']} at {', '.join(spec['sites']['whitelist'])}"))
    click.echo()
    tasks = {task["name"]: task for task in spec["tasks"] if every_task or task["type"] not in HOUSEKEEPING}
    print_table(
        ("Task", "Memory MB", "Cores", "s/event", "Job size", "Wall time"), _rows(tasks, spec["tasks"][0], "", "")
    )
    click.echo("\n".join(["", "Outputs:", *(f"  {dataset}" for dataset in spec["output_datasets"] or ["none"])]))


def _rows(tasks: dict[str, Any], task: dict[str, Any], lead: str, below: str) -> Iterator[list[Any]]:
    job, splitting = task["job"], task["splitting"]
    hours = f"{job['wall_time_minutes'] // 60} h" if job["events"] else None
    size = size_in_words(splitting["algorithm"], splitting) or None
    yield [lead + task["name"], job["memory_mb"], job["cores"], task["time_per_event_s"], size, hours]
    children = [tasks[name] for name in task["children"] if name in tasks]
    for step in task["steps"] if len(task["steps"]) > 1 else ():
        yield [f"{below}{'│' if children else ' '}  step {step['link']}", "", step["cores"], "", "", ""]
    for child in children:
        is_last = child is children[-1]
        yield from _rows(tasks, child, below + ("└ " if is_last else "├ "), below + ("  " if is_last else "│ "))


@click.command()
@click.argument("name")
@talks_to_server
def family(client: Client, name: str, as_json: bool) -> None:
    """Show the tree of resubmissions and clones that a request is in."""
    members = client.family(name)
    if as_json:
        print_json(members)
        return
    rows = (
        ["  " * each["depth"] + each["request"], each["relation"], each["task"], each["status"]] for each in members
    )
    print_table(("Request", "Relation", "Task", "Status"), rows)


@click.command()
@talks_to_server
def orphans(client: Client, as_json: bool) -> None:
    """List completed resubmissions whose parent has been closed or ended without them."""
    names = client.orphans()
    if as_json:
        print_json(names)
    elif names:
        click.echo("\n".join(names))


@click.command()
@click.option("--since", default="now", show_default=True, help="A cursor, or 0 for the beginning.")
@click.option("--wait", type=click.FloatRange(0), default=30, show_default=True, help="Seconds to wait for a change.")
@talks_to_server
def changes(client: Client, since: str, wait: float, as_json: bool) -> None:
    """List the requests written after a cursor, and the next cursor."""
    rows, cursor = client.changes(since, wait)
    if as_json:
        print_json({"result": rows, "cursor": cursor})
        return
    columns = ("request", "status", "revision", "generation")
    print_table(map(str.capitalize, columns), ([row.get(column) for column in columns] for row in rows))
    click.echo(f"next: --since {cursor}")


commands = [list_requests, show, family, orphans, changes]
