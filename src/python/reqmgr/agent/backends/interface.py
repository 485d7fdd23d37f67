"""This is what the agent asks of the thing that runs its jobs.

An attempt is known by its folder, which holds its description. A backend keeps what it knows of the attempt there too,
so that it can be asked again after the agent restarts.
"""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

from reqmgr.agent.jobs.description import Description
from reqmgr.model.attempt import End

# These are CMS's exit codes for a job that passed a limit.
OVER_MEMORY = 50660
OVER_TIME = 50664
# This file in an attempt's folder says why the agent has stopped it.
STOP = ".stop"


class Ending(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """These are the fields of an attempt record that a backend knows."""

    end: End
    site: str | None = None
    node: str | None = None
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    reason: str | None = None
    stopped: bool = False
    peak_rss_mb: float | None = None
    cpu_s: float | None = None


class Backend(Protocol):
    """Every method raises `Outage` while the batch system does not answer."""

    def start(self, folder: Path, description: Description) -> None:
        """Queue or start an attempt. Raise `Unrunnable` if the batch system will not take such a job."""

    def is_queued(self, folder: Path) -> bool:
        """Return whether an attempt has yet to start."""

    def amend(self, folder: Path, before: Description, after: Description) -> bool:
        """Give a queued attempt new needs. Return False if it has started in the meantime."""

    def stop(self, folder: Path, reason: str) -> None:
        """Stop an attempt. Its ending follows as usual."""

    def ending(self, folder: Path) -> Ending | None:
        """Return how an attempt ended, or None while it is queued or running."""

    def nodes(self) -> set[str]:
        """Return the names of the machines that can run jobs."""
