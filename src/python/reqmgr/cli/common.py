"""This module has what the commands share: reaching the server, dry runs, and exit codes."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from reqmgr.cli.terminal import print_json, print_line, print_problems
from reqmgr.client import Client, ClientError, Refused
from reqmgr.model.problems import Problem, Refusal

# These are the exit codes of a failure. For bad usage, click exits with 2.
REFUSED = 1
UNREACHABLE = 3

_AS_JSON = "reqmgr.as_json"

Command = Callable[..., None]


def dry_run_option(command: Command) -> Command:
    """Add --dry-run to a command, and announce a dry run before the command prints anything else."""

    @click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        if options["dry_run"]:
            print_line("Dry run: nothing will change.", stderr=options.get("as_json", False))
        command(*arguments, **options)

    return run


def report_failure(error: ClientError | Refusal) -> NoReturn:
    """Print why the running command failed, as JSON too if it was given --json, and exit."""
    if click.get_current_context().meta.get(_AS_JSON):
        print_json({"errors": problems_of(error)})
    print_problems("error", problems_of(error))
    if any(each.field == "RequestStatus" and each.code in ("incomplete", "not-ended") for each in problems_of(error)):
        print_line("To go on regardless, add --accept-incomplete REASON.", stderr=True)
    sys.exit(exit_code_of(error))


def problems_of(error: ClientError | Refusal) -> Sequence[Problem]:
    """Return what to tell the user about a call that failed."""
    if isinstance(error, Refused | Refusal):
        return error.problems
    return [Problem("", "unreachable", str(error))]


def exit_code_of(error: ClientError | Refusal) -> int:
    """Return the exit code that tells a refusal from an outage."""
    if isinstance(error, Refusal):
        return REFUSED
    if isinstance(error, Refused) and error.status < 500:
        return REFUSED
    return UNREACHABLE


def _remember_json(context: click.Context, _option: click.Parameter, as_json: bool) -> bool:
    context.meta[_AS_JSON] = as_json
    return as_json


json_option = click.option("--json", "as_json", is_flag=True, callback=_remember_json, help="Print JSON.")


def talks_to_server(command: Command) -> Command:
    """Add the options that name a server, and --json, and pass a `Client` as the first argument."""

    @click.option("--url", help="The server. By default REQMGR_URL, or the one on this machine.")
    @click.option("--data-dir", type=click.Path(path_type=Path, file_okay=False), help="A local server's data folder.")
    @json_option
    @functools.wraps(command)
    def run(*arguments: Any, url: str | None, data_dir: Path | None, **options: Any) -> None:
        command(Client(url, data_dir=data_dir), *arguments, **options)

    return run
