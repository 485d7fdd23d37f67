"""Commands that show what became of jobs."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import click

from reqmgr.cli.common import print_json, print_table, printable, shown, talks_to_server
from reqmgr.client import Client
from reqmgr.model.status import LIVE

_MOST_LISTED = 5
_SPREADS = {"memory_mb": "Peak memory, MB", "wall_s": "Wall time, s", "time_per_event_s": "Time per event, s"}


@click.command()
@click.argument("name")
@click.option("--task", "tasks", multiple=True, help="Show only this task.")
@talks_to_server
def failures(client: Client, name: str, tasks: tuple[str, ...], as_json: bool) -> None:
    """Show each task's jobs by verdict and cause, and the work that is missing."""
    summaries = client.failures(name)
    if unknown := set(tasks) - {summary["task"] for summary in summaries}:
        raise click.UsageError(printable(f"no attempts have been reported for {', '.join(sorted(unknown))}"))
    summaries = [summary for summary in summaries if not tasks or summary["task"] in tasks]
    if as_json:
        print_json(summaries)
    elif not summaries:
        _say(f"No attempts have been reported for {name}.")
    else:
        for summary in summaries:
            _print_task(summary)
        if any(summary["jobs"]["failed"] and not summary["recoveries"] for summary in summaries):
            _say(f"To see what a recovery would do: reqmgr recover {name} --dry-run")
        if any(summary["suggestions"] for summary in summaries) and client.spec(name)["status"] in LIVE:
            _say(f"To apply the suggestions: reqmgr tune {name}")


def _say(line: str = "") -> None:
    click.echo(printable(line))


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def _some(texts: Iterable[str]) -> str:
    listed = list(texts)
    more = f" and {len(listed) - _MOST_LISTED} more (see --json)" if len(listed) > _MOST_LISTED else ""
    return ", ".join(listed[:_MOST_LISTED]) + more


def _print_task(summary: dict[str, Any]) -> None:
    _say(f"{summary['task']}: {_counts(summary['jobs']) or 'no jobs'}")
    for label, text in _lines(summary):
        _say(f"  {label:<12}{text}")
    _say()
    codes = [(c["code"], c["end"], c["attempts"], c["meaning"]) for c in summary["exit_codes"]]
    sites = [(s["site"], s["succeeded"], s["failed"], _counts(s["causes"]), _blame(s)) for s in summary["sites"]]
    points = ("p50", "p90", "p95", "max", "limit")
    spreads = [(label, *(summary[key][p] for p in points)) for key, label in _SPREADS.items() if summary[key]["count"]]
    tables: dict[tuple[str, ...], list[Any]] = {
        ("Exit code", "End", "Attempts", "Meaning"): codes,
        ("Site", "Succeeded", "Failed", "Causes", "Blamed"): sites if codes else [],
        ("Measured", "Median", "90%", "95%", "Highest", "Set to"): spreads,
    }
    for headings, rows in tables.items():
        if rows:
            print_table(headings, rows)
            _say()


def _blame(site: dict[str, Any]) -> str:
    return "the site" if site["blamed"] else _some(site["blamed_nodes"])


def _lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for cause, jobs in summary["causes"].items():
        samples = [s["job"] for s in summary["samples"] if (s["verdict"], s["cause"]) == ("failed", cause)]
        yield cause, f"{jobs} failed" + (f", such as job {', '.join(samples)}" if samples else "")
    missing = summary["missing"]
    if missing["jobs"]:
        events = f"{'' if missing['events_exact'] else 'at least '}{missing['events']} events"
        files, lumi_count = len(missing["files"]), missing["lumi_count"]
        amounts = _counts(
            {"file" if files == 1 else "files": files, "lumi" if lumi_count == 1 else "lumis": lumi_count}
        )
        yield "Missing", ", ".join(filter(None, (amounts, events if missing["events"] else "")))
    elif summary["jobs"]["failed"] and summary["recoveries"]:
        yield "Missing", "nothing"
    lumis = (f"{run}:{_span(*span)}" for run, spans in missing["lumis"].items() for span in spans)
    listed = {"Files": missing["files"], "Lumis": lumis, "Events": (_span(*span) for span in missing["event_ranges"])}
    yield from ((label, text) for label, texts in listed.items() if (text := _some(texts)))
    yield from (("Recovery", f"{each['request']} ({each['status']})") for each in summary["recoveries"])
    for each in summary["suggestions"]:
        yield "Suggested", f"{each['field']} {shown(each['before'])} -> {shown(each['after'])}: {each['reason']}"


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


@click.command()
@click.argument("name")
@click.argument("task")
@click.argument("job_name", metavar="JOB")
@talks_to_server
def job(client: Client, name: str, task: str, job_name: str, as_json: bool) -> None:
    """Show one job's verdict, then each of its attempts."""
    report = client.job(name, task, job_name)
    if as_json:
        print_json(report)
        return
    attempts = report["attempts"]
    cause = f" (cause: {report['cause']})" if report["cause"] else ""
    _say(f"{report['verdict']}{cause}: {task} job {job_name}, {report['charged']} of {len(attempts)} attempts charged")
    for attempt in attempts:
        _say()
        _say(f"Attempt {attempt['attempt']} by {attempt['agent']}: {attempt['cause'] or 'succeeded'}")
        for label, text in _attempt_lines(attempt):
            if text:
                _say(f"  {label:<8}{text}".replace("\n", "\n" + " " * 10))


def _attempt_lines(attempt: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    def said(**forms: str) -> str:
        return ", ".join(form.format(shown(attempt[key])) for key, form in forms.items() if attempt[key] is not None)

    started, ended = attempt["started"], attempt["ended"]
    times = [f"from {datetime.fromtimestamp(started, UTC):%Y-%m-%d %H:%M:%S} UTC"] if started and started < 1e11 else []
    times += [f"ran {ended - started:.0f} s"] if started is not None and ended is not None else []
    yield "Why", attempt["why"]
    yield "Where", said(site="{}", node="node {}")
    yield "When", ", ".join(filter(None, (*times, said(cpu_s="CPU {} s"))))
    yield "End", said(end="{}", exit_code="exit code {}", signal="signal {}", phase="during {}", reason="{}")
    yield "Memory", said(peak_rss_mb="peak {} MB", memory_limit_mb="limit {} MB", peak_vsize_mb="virtual {} MB")
    yield "Log", attempt["log"]


commands = [failures, job]
