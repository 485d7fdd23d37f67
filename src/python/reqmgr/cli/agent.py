"""`reqmgr agent` and `reqmgr leases`."""

import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import click
import orjson

from reqmgr.cli.common import print_json, print_table, printable, talks_to_server
from reqmgr.client import Client
from reqmgr.settings import default_data_dir


class _Lines(logging.Formatter):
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
@click.option("--backend", type=click.Choice(["local", "htcondor"], case_sensitive=False), help="local unless set.")
@click.option("--config", type=click.Path(path_type=Path, exists=True, dir_okay=False), help="Settings, in TOML.")
@click.option("--name", help="What attempts and leases call this agent. By default the host and the team.")
@click.option("--work-dir", metavar="DIR", help="Where jobs run, and where the agent keeps its state.")
@click.option("--storage", metavar="DIR", help="Where outputs go. By default, into the work folder.")
@click.option("--files", metavar="FILE", help="A JSON list of each dataset's files.")
@click.option("--slots", type=click.IntRange(1), help="The most jobs at once: one a core, or 1000 on HTCondor.")
@click.option("--until-idle", is_flag=True, help="Exit when nothing is left to run.")
@talks_to_server
def agent(client: Client, config: Path | None, until_idle: bool, as_json: bool, **options: Any) -> None:
    """Claim a team's requests and run their jobs."""
    # Imported here, so that the other commands start quickly.
    from reqmgr.agent.errors import GaveUp
    from reqmgr.agent.main import Agent, open_backend
    from reqmgr.agent.settings import load_settings

    data_dir = click.get_current_context().params["data_dir"] or os.environ.get("REQMGR_DATA_DIR")
    settings = load_settings(config, options, Path(data_dir or default_data_dir()))
    log, stop = _log_to_stdout(as_json), threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stop.set())
    client.timeout = 60
    try:
        running = Agent(client, settings, open_backend(settings))
        log.info("%s runs team %s's requests; outputs go to %s", settings.name, settings.team, settings.storage)
        if settings.is_example:
            log.warning("no `command` is set, so every job runs the example payload, which makes up its events")
        running.run(stop, until_idle)
    except (GaveUp, OSError) as error:
        raise click.ClickException(printable(f"the agent gives up: {error}")) from None


@click.command()
@talks_to_server
def leases(client: Client, as_json: bool) -> None:
    """Show which agent holds each running request, and which leases have expired."""
    found = client.leases()
    if as_json:
        print_json(found)
        return
    rows = ((each["request"], each["agent"], _time_left(each), each["note"]) for each in found)
    print_table(("Request", "Agent", "Lease", "Note"), rows)


def _time_left(lease: dict[str, Any]) -> str:
    seconds = abs(lease["expires"] - time.time())
    return f"expired {seconds:.0f} s ago" if lease["expired"] else f"{seconds:.0f} s left"


def _log_to_stdout(as_json: bool) -> logging.Logger:
    log, handler = logging.getLogger("reqmgr.agent"), logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Lines(as_json))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log


commands = [agent, leases]
