"""These commands list requests."""

import math
import time

import click

from reqmgr.cli.common import talks_to_server
from reqmgr.cli.filters import Filters, takes_filters
from reqmgr.cli.terminal import print_json, print_line, print_table
from reqmgr.client import Client
from reqmgr.model.replies.requests import SummaryPage
from reqmgr.model.status import STATUSES

_NO_MATCH = "0 of 0 requests"
_PAGE_SIZE = 50


@click.command("list")
@takes_filters()
@click.option(
    "--state",
    "states",
    multiple=True,
    help="How its family stands: waiting, running, complete, incomplete or unknown.",
)
@click.option(
    "--sort",
    default="-created",
    show_default=True,
    help="created, updated, name, priority or status; a minus in front reverses it.",
)
@click.option("--limit", type=click.IntRange(1), help=f"Requests on a page; {_PAGE_SIZE} unless set.")
@click.option("--page", "page_number", type=click.IntRange(1), help="Which page.")
@click.option("--names", "only_names", is_flag=True, help="Print only names, one to a line.")
@talks_to_server
def list_requests(
    client: Client,
    filters: Filters,
    states: tuple[str, ...],
    sort: str,
    limit: int | None,
    page_number: int | None,
    only_names: bool,
    as_json: bool,
) -> None:
    """List requests, newest first.

    The table shows one page. With --names or --json you get every match, unless you give --limit or --page.
    """
    if states:
        filters = {**filters, "state": list(states)}
    wants_all = (only_names or as_json) and limit is None and page_number is None
    if wants_all and not (as_json or states):
        # Names alone need no family's ledger. This call finds nothing without a filter.
        names = client.names(**{"status": list(STATUSES), **filters}, sort=sort)
        print_line("\n".join(names) or _NO_MATCH, stderr=not names)
        return
    if wants_all:
        page = client.all_pages(**filters, sort=sort)
    else:
        limit = limit or _PAGE_SIZE
        earlier_pages = (page_number or 1) - 1
        page = client.page(**filters, sort=sort, limit=limit, offset=earlier_pages * limit)

    if as_json:
        print_json(page)
        return
    rows = page["result"]
    if rows and only_names:
        print_line("\n".join(row["name"] for row in rows))
    elif rows:
        _print_summaries(page)

    if len(rows) < page["total"]:
        print_line(f"{len(rows)} of {page['total']} requests; see --page and --limit", stderr=True)
    elif not rows:
        print_line(_NO_MATCH, stderr=True)


def _print_summaries(page: SummaryPage) -> None:
    now = time.time()
    rows = []
    for row in page["result"]:
        status = (row["status"], _shown_age(now - row["status_since"]))
        progress = (row["state"], _shown_fraction(row["fraction"]))
        rows.append(
            (row["name"], row["request_type"], *status, *progress, row["priority"], row["campaign"], row["team"])
        )
    print_table(("Name", "Type", "Status", "For", "State", "Done", "Priority", "Campaign", "Team"), rows)


def _shown_age(seconds: float) -> str:
    for unit, size_s in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size_s:
            return f"{seconds // size_s:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def _shown_fraction(fraction: float | None) -> str:
    """Return a percentage, rounded down so that only what is complete shows as 100%."""
    return "?" if fraction is None else f"{math.floor(round(100 * fraction, 9))}%"


@click.command()
@click.argument("name")
@talks_to_server
def family(client: Client, name: str, as_json: bool) -> None:
    """Show the tree of resubmissions and clones that a request is in."""
    members = client.family(name)
    if as_json:
        print_json(members)
        return
    rows = []
    for member in members:
        indent = "  " * member["depth"]
        rows.append((indent + member["request"], member["relation"], member["task"], member["status"]))
    print_table(("Request", "Relation", "Task", "Status"), rows)


@click.command()
@talks_to_server
def orphans(client: Client, as_json: bool) -> None:
    """List completed resubmissions whose parent has been closed or ended without them."""
    names = client.orphans()
    if as_json:
        print_json(names)
    elif names:
        print_line("\n".join(names))


@click.command()
@click.option("--since", default="now", show_default=True, help="A cursor, or 0 for the beginning.")
@click.option("--wait", type=click.FloatRange(0), default=30, show_default=True, help="Seconds to wait for a change.")
@talks_to_server
def changes(client: Client, since: str, wait: float, as_json: bool) -> None:
    """List the requests written after a cursor, and the next cursor."""
    changed, cursor = client.changes(since, wait)
    if as_json:
        print_json({"result": changed, "cursor": cursor})
        return
    rows = [(row["request"], row["status"], row["revision"], row["generation"]) for row in changed]
    print_table(("Request", "Status", "Revision", "Generation"), rows)
    print_line(f"next: --since {cursor}")
