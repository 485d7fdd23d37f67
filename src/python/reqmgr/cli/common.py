"""What the commands share: reaching the server, printing, and exit codes."""

import functools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import click
import orjson
from rich.console import Console

from reqmgr.client import Client, Refused, Unreachable, Written
from reqmgr.model.problems import Invalid, Problem, Refusal, TooLarge
from reqmgr.schemas.json_input import parse_json

REFUSED, UNREACHABLE = 1, 3  # click exits with 2 on bad usage.
LARGEST_FILE_MB = 32
_WIDEST_COLUMN = 100

Command = Callable[..., None]

dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")


def console(*, stderr: bool = False) -> Console:
    """Users' text is never read as markup, and a pipe gets whole lines."""
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 10_000)


def printable(text: object) -> str:
    """Without the control characters that would drive a terminal."""
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in str(text))


def print_json(data: Any) -> None:
    click.echo(orjson.dumps(data, option=orjson.OPT_INDENT_2))


def print_table(headings: Iterable[str], rows: Iterable[Iterable[Any]], *, stderr: bool = False) -> None:
    """Nothing is folded or cut, since people copy names from it."""
    cells = [list(headings), *([shown(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]), err=stderr)


def shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return printable(", ".join(value)) or "[]"
    return printable(value if isinstance(value, str) else orjson.dumps(value).decode())


def print_problems(label: str, problems: Iterable[Problem]) -> None:
    for problem in problems:
        click.echo(printable(f"{label}: {problem}"), err=True)


def print_written(written: Written, headline: str, *, as_json: bool, dry_run: bool) -> None:
    """The headline alone goes to standard output, so a script can take a new request's name from it."""
    if as_json:
        print_json(written.reply)
        return
    # A dry run is asked for its tables. After a real write they are commentary.
    if changes := written.changes:
        rows = ([shown(cell)[:300] for cell in change.values()] for change in changes)
        print_table(map(str.capitalize, changes[0]), rows, stderr=not dry_run)
    if dry_run and (jobs := written.reply.get("jobs")):
        click.echo()
        columns = ("task", "memory_mb", "cores", "gpus", "events", "wall_time_minutes", "disk_kb")
        headings = ("One job of", "Memory MB", "Cores", "GPUs", "Events", "Wall minutes", "Disk kB")
        print_table(headings, ([job[column] for column in columns] for job in jobs))
    for each in written.reply.get("skipped", ()):
        click.echo(printable(f"skipped: {each['request']}: {each['reason']}"), err=True)
    for each in written.reply.get("warnings", ()):
        label = f"warning: {each['request']}" if "request" in each else "warning"
        print_problems(label, [Problem(each["field"], each["code"], each["message"])])
    click.echo("Dry run: nothing was stored." if dry_run else printable(headline))


def read_json(file: IO[bytes]) -> Any:
    data = file.read(LARGEST_FILE_MB * 2**20 + 1)
    if len(data) > LARGEST_FILE_MB * 2**20:
        raise TooLarge(Problem(file.name, "too-large", f"the file is past the limit of {LARGEST_FILE_MB} MB"))
    try:
        return parse_json(data)
    except Invalid as refusal:
        raise Invalid(*(Problem(file.name, each.code, each.message) for each in refusal.problems)) from None


def reports_errors(command: Command) -> Command:
    """Adds --json, passed on as `as_json`, and turns refusals into messages and exit codes."""

    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @functools.wraps(command)
    def run(*arguments: Any, as_json: bool, **options: Any) -> None:
        try:
            command(*arguments, as_json=as_json, **options)
        except (Refused, Refusal, Unreachable) as error:
            problems = [Problem("", "unreachable", str(error))] if isinstance(error, Unreachable) else error.problems
            if as_json:
                print_json({"errors": problems})
            print_problems("error", problems)
            is_outage = isinstance(error, Unreachable) or (isinstance(error, Refused) and error.status >= 500)
            sys.exit(UNREACHABLE if is_outage else REFUSED)

    return run


def talks_to_server(command: Command) -> Command:
    """As `reports_errors`, and passes a Client as the first argument."""

    @click.option("--url", help="The server. By default REQMGR_URL, or the one on this machine.")
    @click.option("--data-dir", type=click.Path(path_type=Path, file_okay=False), help="A local server's data folder.")
    @reports_errors
    @functools.wraps(command)
    def run(*arguments: Any, url: str | None, data_dir: Path | None, **options: Any) -> None:
        command(Client(url, data_dir=data_dir), *arguments, **options)

    return run
