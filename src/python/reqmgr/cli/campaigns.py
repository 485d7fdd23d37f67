"""These are the commands for running a campaign: `reqmgr report`, `attention`, `policy` and `acts`."""

import math
from typing import Any

import click

from reqmgr.cli.common import dry_run_option, talks_to_server
from reqmgr.cli.filters import Filters, takes_filters
from reqmgr.cli.terminal import print_json, print_line, print_table, shown_time
from reqmgr.client import Client
from reqmgr.model.policy import Act
from reqmgr.model.replies.campaigns import ActivityRow, CampaignRow, PolicyRow, ReportRow


@click.command()
@takes_filters()
@click.option("--by-campaign", is_flag=True, help="Give a line for each campaign.")
@click.option("--failures", is_flag=True, help="Add the failed attempts and their cost, by cause and by site.")
@talks_to_server
def report(client: Client, filters: Filters, by_campaign: bool, failures: bool, as_json: bool) -> None:
    """Say how far some families are, what they have cost, and when they will finish.

    With no filter, that is all but the archived.
    """
    if by_campaign and failures:
        raise click.UsageError("give either --by-campaign or --failures")
    if by_campaign:
        rows = client.report_by_campaign(**filters)
        if as_json:
            print_json(rows)
        else:
            _print_campaigns(rows)
        return
    row = client.report(**filters)
    activity = client.activity(**filters) if failures else None
    if as_json:
        print_json({**row, **(activity or {})})
        return
    _print_report(row)
    if activity:
        _print_failures(activity)


def _print_report(row: ReportRow) -> None:
    counts = {**row["by_state"], "cancelled": row["cancelled"]}
    states = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
    print_line(f"Families:   {row['families']} ({states})" if states else "Families:   0")
    print_line(f"Requests:   {row['requests']}")
    print_line(f"Done:       {_percent(row['fraction'])}")
    print_line(f"Core-hours: {_hours(row['core_hours'])} used, of which {_hours(row['wasted_core_hours'])} wasted")
    print_line(f"Finish:     {_finish(row)}")


def _print_campaigns(rows: list[CampaignRow]) -> None:
    lines = []
    for row in rows:
        core_hours = (_hours(row["core_hours"]), _hours(row["wasted_core_hours"]))
        done = _percent(row["fraction"])
        lines.append((row["campaign"], row["families"], done, *core_hours, _finish(row), row["policy"] or None))
    print_table(("Campaign", "Families", "Done", "Core-hours", "Wasted", "Finish", "Policy"), lines)


def _print_failures(activity: ActivityRow) -> None:
    causes = [(row["cause"], row["failed_attempts"], _hours(row["wasted_core_hours"])) for row in activity["causes"]]
    print_line()
    print_table(("Cause", "Failed attempts", "Wasted core-hours"), causes)
    sites = []
    for row in activity["sites"]:
        failed = [f"{count} {cause}" for cause, count in row["failed_attempts"].items()]
        core_hours = (_hours(row["core_hours"]), _hours(row["wasted_core_hours"]))
        sites.append((row["site"], row["attempts"], *core_hours, failed or None))
    print_line()
    print_table(("Site", "Attempts", "Core-hours", "Wasted", "Failed attempts"), sites)
    for name in activity["left_out"]:
        print_line(f"These tables leave out {name}, whose records are past the setting family_memory_mb", stderr=True)


def _hours(core_hours: float) -> str:
    return f"{core_hours:,.1f}"


def _percent(fraction: float | None) -> str:
    """Return a fraction as a percentage. It is rounded down, so that 100% means all."""
    return "unknown" if fraction is None else f"{math.floor(round(fraction * 1000, 6)) / 10:g}%"


def _finish(row: ReportRow) -> str:
    if row["eta"] is not None:
        return shown_time(row["eta"])
    return "unknown" if row["by_state"]["waiting"] or row["by_state"]["running"] else "nothing is running"


@click.command()
@takes_filters()
@click.option("--code", "codes", multiple=True, help="Only this reason, such as declined or no-agent.")
@click.option("--names", "only_names", is_flag=True, help="Print only names, one to a line.")
@talks_to_server
def attention(client: Client, filters: Filters, codes: tuple[str, ...], only_names: bool, as_json: bool) -> None:
    """List the families that are not moving by themselves, each with the command that mends it."""
    rows = client.attention(**filters, code=list(codes) or None)
    if as_json:
        print_json(rows)
        return
    for row in rows:
        if only_names:
            print_line(row["request"])
            continue
        member = "" if row["member"] == row["request"] else f"{row['member']}: "
        print_line(f"{row['request']}: {row['code']} since {shown_time(row['since'])}")
        # A reason may hold line breaks, and no line of it may pass for the command.
        print_line(f"  {member}{' '.join(row['message'].split())}")
        print_line(f"  $ {row['command']}")
    if not rows:
        print_line("Nothing needs attention.", stderr=only_names)


@click.command()
@click.argument("campaign")
@click.option("--assign/--no-assign", default=None, help="Assign approved requests.")
@click.option("--tune/--no-tune", default=None, help="Size running requests from their jobs.")
@click.option("--recover/--no-recover", default=None, help="Recover the families that have ended incomplete.")
@click.option("--close-out/--no-close-out", default=None, help="Close out the families that are complete.")
@dry_run_option
@talks_to_server
def policy(client: Client, campaign: str, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Show or change what the controller does by itself for a campaign.

    With no switch, or with --dry-run, this lists what the policy would do now.
    """
    switches = {act.value: options[act] for act in Act if options[act] is not None}
    if switches:
        row: PolicyRow = client.change_policy(campaign, switches, dry_run=dry_run).result[0]
    else:
        row = client.policy(campaign)
    if as_json:
        print_json(row)
        return
    allowed = ", ".join(act for act, is_on in row["policy"].items() if is_on) or "nothing"
    print_line(f"The policy of {campaign} {'would allow' if dry_run and switches else 'allows'}: {allowed}")
    if dry_run or not switches:
        _print_due_acts(row)


def _print_due_acts(row: PolicyRow) -> None:
    for act in row["acts"]:
        if act["obstacle"]:
            print_line(f"{act['request']}: cannot {act['act']}: {act['obstacle']}")
        else:
            print_line(f"{act['request']}: would {act['act']}: {act['reason']}")
    if row["unexamined"]:
        print_line(f"The list stops here, and leaves out {row['unexamined']} more families.")
    elif not row["acts"]:
        print_line("It has nothing to do now.")


@click.command()
@takes_filters()
@click.option("--limit", type=click.IntRange(1), help="The most acts to list; 100 unless set.")
@talks_to_server
def acts(client: Client, filters: Filters, limit: int | None, as_json: bool) -> None:
    """List what policies have done and why, newest first."""
    rows = client.acts(**filters, limit=limit)
    if as_json:
        print_json(rows)
    else:
        lines = [(shown_time(row["when"]), row["act"], row["request"], row["reason"]) for row in rows]
        print_table(("When", "Act", "Request", "Reason"), lines)
