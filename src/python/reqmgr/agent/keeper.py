"""The parent of local jobs. It starts them, holds them to their limits, and writes down how each ended.

It is a process of its own so that it outlives the agent: jobs go on under their limits, and no exit code is lost. It
reads the folders of new jobs from standard input, and ends once that has closed and the last job is done.
"""

import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from reqmgr.agent import disk

PID, STOP, ENDING = ".pid", ".stop", ".ending"
OVER_MEMORY, OVER_TIME = 50660, 50664

_MB = 2**20
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_TICK_S = 0.02
_STARTS_PER_TICK = 50


class Job:
    def __init__(self, folder: Path, command: list[str]) -> None:
        self.folder, self.needs = folder, disk.load(folder / disk.DESCRIPTION)["needs"]
        self.started, self._clock, self.peak_mb = time.time(), time.monotonic(), 0.0
        self.removal: dict[str, Any] = {}
        # The files are the job's alone from here on, so a thousand jobs cost the keeper no descriptors.
        with (folder / disk.STDOUT).open("wb") as stdout, (folder / disk.STDERR).open("wb") as stderr:
            self.process = subprocess.Popen(
                [*command, disk.DESCRIPTION],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        (folder / PID).write_text(str(self.process.pid))

    def hold_to_limits(self, resident_mb: float) -> None:
        self.peak_mb, needs = max(self.peak_mb, resident_mb), self.needs
        age_s = time.monotonic() - self._clock
        if resident_mb > needs["memory_limit_mb"]:
            reason = f"its resident memory of {resident_mb:.0f} MB passed the limit of {needs['memory_limit_mb']:g} MB"
            self._remove(signal.SIGKILL, reason, OVER_MEMORY)
        elif (self.folder / STOP).exists():
            self._remove(signal.SIGKILL, disk.load(self.folder / STOP), None)
        elif age_s > needs["hard_timeout_s" if self.removal else "soft_timeout_s"]:
            reason = f"it passed the wall time limit of {needs['soft_timeout_s']} s"
            self._remove(signal.SIGKILL if self.removal else signal.SIGTERM, reason, OVER_TIME)

    def finish(self, status: int, usage: resource.struct_rusage) -> None:
        self.process.returncode = code = os.waitstatus_to_exitcode(status)
        self._send(signal.SIGKILL)  # To whatever it left behind.
        # The kernel's peak catches what polling missed, but starts from that of the process that forked the job.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            self.peak_mb = max(self.peak_mb, usage.ru_maxrss * _MAXRSS_UNIT / _MB)
        ending = {"end": "exited", "exit_code": code} if code >= 0 else {"end": "signalled", "signal": -code}
        measured = {"peak_rss_mb": round(self.peak_mb, 1) or None, "cpu_s": round(usage.ru_utime + usage.ru_stime, 3)}
        _write_ending(self.folder, started=self.started, **measured, **ending | self.removal)

    def _remove(self, sent: signal.Signals, reason: str, exit_code: int | None) -> None:
        self.removal = self.removal or {"end": "removed", "reason": reason, "exit_code": exit_code}
        self._send(sent)

    def _send(self, sent: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, sent)


class Keeper:
    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._jobs: dict[int, Job] = {}
        self._waiting: deque[Path] = deque()
        self._unread, self._is_open = b"", True

    def run(self) -> None:
        next_watch = 0.0
        while self._is_open or self._jobs or self._waiting:
            self._listen(0 if self._waiting else _TICK_S if self._jobs else None)
            for _ in range(min(len(self._waiting), _STARTS_PER_TICK)):
                self._start(self._waiting.popleft())
            self._reap()
            if time.monotonic() >= next_watch:
                before = time.process_time()
                self._watch()
                next_watch = time.monotonic() + 10 * (time.process_time() - before)  # At most a tenth of a core.

    def _listen(self, timeout: float | None) -> None:
        if select.select([sys.stdin] if self._is_open else [], [], [], timeout)[0]:
            received = os.read(sys.stdin.fileno(), 2**16)
            *lines, self._unread = (self._unread + received).split(b"\n")
            self._waiting.extend(Path(json.loads(line)) for line in lines)
            self._is_open = bool(received)

    def _start(self, folder: Path) -> None:
        try:
            job = Job(folder, self._command)
        except OSError as error:
            _write_ending(folder, end="not-started", reason=f"the command could not be started: {error}")
        else:
            self._jobs[job.process.pid] = job

    def _reap(self) -> None:
        while self._jobs:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                return
            self._jobs.pop(pid).finish(status, usage)

    def _watch(self) -> None:
        """A job leads a session, and its size is that of all the processes in it."""
        resident: Counter[int] = Counter()
        for pid in psutil.pids() if self._jobs else ():
            with suppress(OSError, psutil.Error):
                if (leader := os.getsid(pid)) in self._jobs:
                    resident[leader] += psutil.Process(pid).memory_info().rss
        for leader, job in self._jobs.items():
            job.hold_to_limits(resident[leader] / _MB)


def _write_ending(folder: Path, **ending: Any) -> None:
    disk.save(folder / ENDING, {"node": socket.gethostname(), "ended": time.time(), **ending})


if __name__ == "__main__":
    _token, *_command = sys.argv[1:]
    Keeper(_command).run()
