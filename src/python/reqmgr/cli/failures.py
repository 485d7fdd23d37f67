"""`reqmgr failures` and `reqmgr job` show what became of jobs."""

from collections.abc import Iterator, Mapping, Sequence

import click

from reqmgr.cli.common import talks_to_server
from reqmgr.cli.terminal import counted, print_json, print_line, print_table, shown, shown_time
from reqmgr.client import Client
from reqmgr.model.replies.jobs import AttemptRow, MissingWork, TaskFailures
from reqmgr.model.status import LIVE

_MOST_LISTED = 5
# A later start is no time in seconds, and cannot be shown as a date.
_LATEST_START = 1e11


@click.command()
@click.argument("name")
@click.option("--task", "tasks", multiple=True, help="Show only this task.")
@talks_to_server
def failures(client: Client, name: str, tasks: tuple[str, ...], as_json: bool) -> None:
    """Show each task's jobs by verdict and cause, and the work that is missing."""
    summaries = client.failures(name)
    if unknown := set(tasks) - {summary["task"] for summary in summaries}:
        raise click.UsageError(f"no attempts have been reported for {', '.join(sorted(unknown))}")
    if tasks:
        summaries = [summary for summary in summaries if summary["task"] in tasks]
    if as_json:
        print_json(summaries)
        return

    if not summaries:
        print_line(f"No attempts have been reported for {name}.")
    for summary in summaries:
        _print_overview(summary)
        _print_endings(summary)
        _print_measurements(summary)
    unrecovered = [summary for summary in summaries if not summary["recoveries"]]
    if any(summary["jobs"]["failed"] or summary["stopped_jobs"] for summary in unrecovered):
        print_line(f"To see what a recovery would do: reqmgr recover {name} --dry-run")
    if any(summary["suggestions"] for summary in summaries) and client.spec(name)["status"] in LIVE:
        print_line(f"To apply the suggestions: reqmgr tune {name}")


def _print_overview(summary: TaskFailures) -> None:
    print_line(f"{summary['task']}: {_counts(summary['jobs']) or 'no jobs'}")
    for cause, jobs in summary["causes"].items():
        text = f"{jobs} failed"
        examples = [job["job"] for job in summary["samples"] if job["verdict"] == "failed" and job["cause"] == cause]
        if examples:
            text += f", such as job {', '.join(examples)}"
        _print_fact(cause, text)
    if summary["stopped_jobs"]:
        _print_fact("Stopped", f"{summary['stopped_jobs']} by an operator")
    if summary["core_hours"]:
        _print_fact("Cost", f"{summary['core_hours']:.1f} core-hours, {summary['wasted_core_hours']:.1f} wasted")

    if summary["missing"]["jobs"]:
        _print_missing(summary["missing"])
    elif summary["jobs"]["failed"] and summary["recoveries"]:
        _print_fact("Missing", "nothing")

    for recovery in summary["recoveries"]:
        _print_fact("Recovery", f"{recovery['request']} ({recovery['status']})")
    for suggestion in summary["suggestions"]:
        change = f"{suggestion['field']} {shown(suggestion['before'])} -> {shown(suggestion['after'])}"
        _print_fact("Suggested", f"{change}: {suggestion['reason']}")
    print_line()


def _print_missing(missing: MissingWork) -> None:
    amounts = []
    if missing["files"]:
        amounts.append(counted(len(missing["files"]), "file"))
    if missing["lumi_count"]:
        amounts.append(counted(missing["lumi_count"], "lumi"))
    if missing["events"]:
        events = counted(missing["events"], "event")
        amounts.append(events if missing["events_exact"] else f"at least {events}")
    _print_fact("Missing", ", ".join(amounts))

    lumis = []
    for run, ranges in missing["lumis"].items():
        lumis += [f"{run}:{_span(first, last)}" for first, last in ranges]
    event_ranges = [_span(first, last) for first, last in missing["event_ranges"]]
    for label, items in {"Files": missing["files"], "Lumis": lumis, "Events": event_ranges}.items():
        if items:
            _print_fact(label, _first_few(items))


def _print_endings(summary: TaskFailures) -> None:
    """Print how the failed attempts ended, and at which sites."""
    if not summary["exit_codes"]:
        return
    codes = [(row["code"], row["end"], row["attempts"], row["meaning"]) for row in summary["exit_codes"]]
    print_table(("Exit code", "End", "Attempts", "Meaning"), codes)
    print_line()

    sites = []
    for site in summary["sites"]:
        blamed = "the site" if site["blamed"] else _first_few(site["blamed_nodes"])
        sites.append((site["site"], site["succeeded"], site["failed"], _counts(site["causes"]), blamed))
    print_table(("Site", "Succeeded", "Failed", "Causes", "Blamed"), sites)
    print_line()


def _print_measurements(summary: TaskFailures) -> None:
    measurements = {
        "Peak memory, MB": summary["memory_mb"],
        "Wall time, s": summary["wall_s"],
        "Time per event, s": summary["time_per_event_s"],
    }
    rows = []
    for label, spread in measurements.items():
        if spread["count"]:
            rows.append((label, spread["p50"], spread["p90"], spread["p95"], spread["max"], spread["limit"]))
    if rows:
        print_table(("Measured", "Median", "90%", "95%", "Highest", "Set to"), rows)
        print_line()


def _print_fact(label: str, text: str) -> None:
    print_line(f"  {label:<12}{text}")


def _counts(counts: Mapping[str, object]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def _first_few(items: Sequence[str]) -> str:
    text = ", ".join(items[:_MOST_LISTED])
    if len(items) > _MOST_LISTED:
        text += f" and {len(items) - _MOST_LISTED} more (see --json)"
    return text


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

    verdict = report["verdict"]
    if report["cause"]:
        verdict += f" (cause: {report['cause']})"
    print_line(f"{verdict}: {task} job {job_name}, {report['charged']} of {len(report['attempts'])} attempts charged")
    for attempt in report["attempts"]:
        print_line()
        _print_attempt(attempt)


def _print_attempt(attempt: AttemptRow) -> None:
    print_line(f"Attempt {attempt['attempt']} by {attempt['agent']}: {attempt['cause'] or 'succeeded'}")
    facts = {
        "Why": _reported(attempt, why="{}"),
        "Where": _reported(attempt, site="{}", node="node {}"),
        "When": [*_times(attempt), *_reported(attempt, cpu_s="CPU {} s")],
        "End": _reported(
            attempt, end="{}", exit_code="exit code {}", signal="signal {}", phase="during {}", reason="{}"
        ),
        "Memory": _reported(
            attempt, peak_rss_mb="peak {} MB", memory_limit_mb="limit {} MB", peak_vsize_mb="virtual {} MB"
        ),
        "Log": _reported(attempt, log="{}"),
    }
    for label, parts in facts.items():
        if text := ", ".join(parts):
            indented = text.replace("\n", "\n" + " " * 10)
            print_line(f"  {label:<8}{indented}")


def _reported(attempt: AttemptRow, **templates: str) -> list[str]:
    """Return each of these fields that the attempt has, put into its template."""
    values = {key: attempt.get(key) for key in templates}
    return [templates[key].format(shown(value)) for key, value in values.items() if value is not None]


def _times(attempt: AttemptRow) -> Iterator[str]:
    started = attempt["started"]
    ended = attempt["ended"]
    if started and started < _LATEST_START:
        yield f"from {shown_time(started)}"
    if started is not None and ended is not None:
        yield f"ran {ended - started:.0f} s"
