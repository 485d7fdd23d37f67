"""These are the commands `reqmgr agent` and `reqmgr leases`."""

import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path

import click
import orjson

from reqmgr.cli.common import talks_to_server
from reqmgr.cli.terminal import print_json, print_table, printable
from reqmgr.client import Client
from reqmgr.model.replies.agents import LeaseRow
from reqmgr.settings import default_data_dir

_TIMEOUT_S = 60


class _LineFormatter(logging.Formatter):
    """This class formats the agent's log for people, or as one JSON object on each line."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        if self._as_json:
            line = {"time": record.created, "message": record.getMessage(), **getattr(record, "details", {})}
            return orjson.dumps(line).decode()
        return printable(f"{self.formatTime(record, '%H:%M:%S')} {record.getMessage()}")


@click.command()
@click.option("--team", help="Take the requests that are assigned to this team.")
@click.option("--config", type=click.Path(path_type=Path, exists=True, dir_okay=False), help="Settings, in TOML.")
@click.option("--example", is_flag=True, help="Run the example payload, which completes requests with invented events.")
@click.option("--backend", type=click.Choice(["local", "htcondor"], case_sensitive=False), help="local unless set.")
@click.option("--name", help="What attempts and leases call this agent. By default the host and the team.")
@click.option("--site", help="Where the jobs run. The agent takes only requests that may run there.")
@click.option("--work-dir", metavar="DIR", help="Where jobs run, and where the agent keeps its state.")
@click.option("--storage", metavar="DIR", help="Where outputs go. By default, into the work folder.")
@click.option("--files", metavar="FILE", help="A JSON list of each dataset's files.")
@click.option("--slots", type=click.IntRange(1), help="The most jobs at once: one a core, or 1000 on HTCondor.")
@click.option("--retry-released", is_flag=True, help="Try again the requests that this agent released as unrunnable.")
@click.option("--until-idle", is_flag=True, help="Exit when nothing is left to run.")
@talks_to_server
def agent(
    client: Client,
    config: Path | None,
    example: bool,
    retry_released: bool,
    until_idle: bool,
    as_json: bool,
    **options: object,
) -> None:
    """Claim a team's requests and run their jobs."""
    # These are imported here, so that `reqmgr leases` starts quickly.
    from reqmgr.agent.errors import GaveUp
    from reqmgr.agent.main import Agent, open_backend
    from reqmgr.agent.settings import load_settings

    data_dir = click.get_current_context().params["data_dir"] or os.environ.get("REQMGR_DATA_DIR")
    settings = load_settings(config, options, Path(data_dir or default_data_dir()), example)
    log = _log_to_stdout(as_json)
    stop = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    client.timeout = _TIMEOUT_S
    try:
        running = Agent(client, settings, open_backend(settings), retry_released)
        log.info("%s runs team %s's requests; outputs go to %s", settings.name, settings.team, settings.storage)
        if settings.is_example:
            log.warning("every job runs the example payload, which invents its events")
        running.run(stop, until_idle)
    except (GaveUp, OSError) as error:
        raise click.ClickException(printable(f"the agent gives up: {error}")) from None


@click.command()
@talks_to_server
def leases(client: Client, as_json: bool) -> None:
    """Show which agent holds each running request, and which leases have expired or been released."""
    found = client.leases()
    if as_json:
        print_json(found)
        return
    rows = [(lease["request"], lease["agent"], _describe_expiry(lease), _notes(lease)) for lease in found]
    print_table(("Request", "Agent", "Lease", "Note"), rows)


def _describe_expiry(lease: LeaseRow) -> str:
    seconds = abs(lease["expires"] - time.time())
    if lease["released"]:
        return f"released {seconds:.0f} s ago"
    if lease["expired"]:
        return f"expired {seconds:.0f} s ago"
    return f"{seconds:.0f} s left"


def _notes(lease: LeaseRow) -> str | None:
    """Return the holder's note or, for a request that waits for another agent, why each has released it."""
    if lease["released"] and len(lease["unrunnable"]) > 1:
        return "; ".join(f"{each['agent']}: {each['reason']}" for each in lease["unrunnable"])
    return lease["note"]


def _log_to_stdout(as_json: bool) -> logging.Logger:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_LineFormatter(as_json))
    log = logging.getLogger("reqmgr.agent")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log
