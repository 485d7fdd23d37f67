"""Runs jobs as processes on this machine, by way of a keeper."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from reqmgr.agent import disk, keeper
from reqmgr.agent.backend import Ending
from reqmgr.agent.description import Description
from reqmgr.agent.errors import Outage

_KEEPER = ".keeper"


class LocalBackend:
    def __init__(self, command: tuple[str, ...]) -> None:
        self._command = command
        self._keeper: subprocess.Popen[bytes] | None = None
        self._token = ""  # On the keeper's command line, to tell it from a later process with the same id.
        self._own: set[Path] = set()  # The jobs of that keeper.

    def start(self, folder: Path, description: Description) -> None:
        process = self._running_keeper()
        disk.save(folder / _KEEPER, [process.pid, self._token])
        assert process.stdin
        try:
            process.stdin.write(json.dumps(str(folder)).encode() + b"\n")
        except BrokenPipeError:
            raise Outage("the keeper of local jobs has died") from None
        self._own.add(folder)

    def is_queued(self, folder: Path) -> bool:
        return False  # A job starts as soon as it is described.

    def amend(self, folder: Path, before: Description, after: Description) -> bool:
        return False

    def stop(self, folder: Path, reason: str) -> None:
        disk.save(folder / keeper.STOP, reason)

    def ending(self, folder: Path) -> Ending | None:
        # In this order, because a keeper writes its last ending and then exits.
        is_kept = self._is_kept(folder)
        ending: Ending | None = disk.load(folder / keeper.ENDING)
        if ending is None and not is_kept:
            _kill_orphan(folder)
            ending = {"end": "lost", "reason": "its keeper is gone, as after a restart of the machine"}
        if ending:
            self._own.discard(folder)
        return ending

    def nodes(self) -> set[str]:
        return {socket.gethostname()}

    def _running_keeper(self) -> subprocess.Popen[bytes]:
        if self._keeper is None or self._keeper.poll() is not None:
            self._token, self._own = uuid.uuid4().hex, set()
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", keeper.__name__, self._token, *self._command],
                bufsize=0,
                stdin=subprocess.PIPE,
                # It outlives the agent, and must not hold the agent's terminal or pipes open.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                env={name: value for name, value in os.environ.items() if not name.startswith("REQMGR_")},
            )
        return self._keeper

    def _is_kept(self, folder: Path) -> bool:
        if self._keeper and folder in self._own:
            return self._keeper.poll() is None
        if known := disk.load(folder / _KEEPER):
            with suppress(psutil.Error):
                return known[1] in psutil.Process(known[0]).cmdline()
        return False


def _kill_orphan(folder: Path) -> None:
    with suppress(OSError, ValueError, psutil.Error):
        pid = int((folder / keeper.PID).read_text())
        if Path(psutil.Process(pid).cwd()).is_relative_to(folder.resolve()):
            os.killpg(pid, signal.SIGKILL)
