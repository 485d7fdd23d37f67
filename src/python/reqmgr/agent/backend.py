"""What the agent asks of the thing that runs its jobs.

An attempt is known by its folder, which holds its description. A backend keeps what it knows of the attempt there too,
so that it can be asked again after the agent restarts.
"""

from pathlib import Path
from typing import Any, Protocol

from reqmgr.agent.description import Description

# The fields of an attempt record that a backend knows: `end`, and any of site, node, started, ended, exit_code,
# signal, reason, peak_rss_mb and cpu_s.
Ending = dict[str, Any]


class Backend(Protocol):
    def start(self, folder: Path, description: Description) -> None:
        """`Outage` if it cannot be done now, and `Unrunnable` if it never can."""

    def is_queued(self, folder: Path) -> bool: ...

    def amend(self, folder: Path, before: Description, after: Description) -> bool:
        """Give a queued job new needs. False if it has started in the meantime."""

    def stop(self, folder: Path, reason: str) -> None:
        """Its ending follows as usual."""

    def ending(self, folder: Path) -> Ending | None:
        """None while it is queued or running."""

    def nodes(self) -> set[str]: ...
