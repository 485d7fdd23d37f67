"""This backend runs jobs as processes on the agent's machine, by way of a keeper."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from reqmgr.agent import disk
from reqmgr.agent.backends import keeper
from reqmgr.agent.backends.interface import STOP, Ending
from reqmgr.agent.errors import Outage
from reqmgr.agent.jobs.description import Description

_KEEPER = ".keeper"


class _KeeperId(NamedTuple):
    """The marker is on the keeper's command line, and tells it from a later process with the same id."""

    pid: int
    marker: str


class LocalBackend:
    """This class hands each job to a keeper process, which it starts when there is none."""

    def __init__(self, command: tuple[str, ...]) -> None:
        self._command = command
        self._keeper: subprocess.Popen[bytes] | None = None
        self._marker = ""
        self._folders_of_keeper: set[Path] = set()

    def start(self, folder: Path, description: Description) -> None:
        """Start an attempt."""
        process = self._running_keeper()
        disk.save(folder / _KEEPER, _KeeperId(process.pid, self._marker))
        assert process.stdin
        try:
            process.stdin.write(json.dumps(str(folder)).encode() + b"\n")
        except BrokenPipeError:
            raise Outage("the keeper of local jobs has died") from None
        self._folders_of_keeper.add(folder)

    def is_queued(self, folder: Path) -> bool:
        """Return False, because a local job starts as soon as it is described."""
        return False

    def amend(self, folder: Path, before: Description, after: Description) -> bool:
        """Return False, because the job has started."""
        return False

    def stop(self, folder: Path, reason: str) -> None:
        """Ask the keeper to kill an attempt."""
        disk.save(folder / STOP, reason)

    def ending(self, folder: Path) -> Ending | None:
        """Return how an attempt ended, or None while it is running."""
        # The keeper is looked for first, because it writes its last ending and then exits.
        has_keeper = self._has_keeper(folder)
        ending = disk.load(folder / keeper.ENDING, Ending)
        if ending is None and not has_keeper:
            _kill_orphan(folder)
            ending = Ending(end="lost", reason="its keeper is gone, as after a restart of the machine")
        if ending:
            self._folders_of_keeper.discard(folder)
        return ending

    def nodes(self) -> set[str]:
        """Return the name of this machine."""
        return {socket.gethostname()}

    def _running_keeper(self) -> subprocess.Popen[bytes]:
        if self._keeper is None or self._keeper.poll() is not None:
            self._marker = uuid.uuid4().hex
            self._folders_of_keeper = set()
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", keeper.__name__, self._marker, *self._command],
                bufsize=0,
                stdin=subprocess.PIPE,
                # It outlives the agent, and must not hold the agent's terminal or pipes open.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                env={name: value for name, value in os.environ.items() if not name.startswith("REQMGR_")},
            )
        return self._keeper

    def _has_keeper(self, folder: Path) -> bool:
        if self._keeper and folder in self._folders_of_keeper:
            return self._keeper.poll() is None
        if keeper_id := disk.load(folder / _KEEPER, _KeeperId):
            with suppress(psutil.Error):
                return keeper_id.marker in psutil.Process(keeper_id.pid).cmdline()
        return False


def _kill_orphan(folder: Path) -> None:
    """Kill a job that has outlived its keeper, unless its process id now belongs to something else."""
    with suppress(OSError, ValueError, psutil.Error):
        pid = int((folder / keeper.PID).read_text())
        if Path(psutil.Process(pid).cwd()).is_relative_to(folder.resolve()):
            os.killpg(pid, signal.SIGKILL)
