"""The keeper is the parent of local jobs. It starts them, holds them to their limits, and writes down how each ended.

It is a process of its own so that it outlives the agent: jobs go on under their limits, and no exit code is lost. It
reads the folders of new jobs from standard input, and exits once that has closed and the last job is done.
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

import psutil
from msgspec.structs import replace

from reqmgr.agent import disk
from reqmgr.agent.backends.interface import OVER_MEMORY, OVER_TIME, STOP, Ending
from reqmgr.agent.jobs.description import Description

# The keeper leaves these files in a job's folder for the agent.
PID = ".pid"
ENDING = ".ending"

_MB = 2**20
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_TICK_S = 0.02
_STARTS_PER_TICK = 50


class RunningJob:
    """This is a job's process, which leads a session of its own."""

    def __init__(self, folder: Path, command: list[str]) -> None:
        """Start the job, or raise `OSError`."""
        description = disk.load(folder / disk.DESCRIPTION, Description)
        if description is None:
            raise FileNotFoundError(folder / disk.DESCRIPTION)
        self._folder = folder
        self._needs = description.needs
        self._started = time.time()
        self._started_monotonic = time.monotonic()
        self._peak_mb = 0.0
        self._removal: Ending | None = None
        environment = dict(os.environ)
        if description.gpu_device:
            environment["CUDA_VISIBLE_DEVICES"] = description.gpu_device
        # The files are the job's alone from here on, so a thousand jobs cost the keeper no descriptors.
        with (folder / disk.STDOUT).open("wb") as stdout, (folder / disk.STDERR).open("wb") as stderr:
            self.process = subprocess.Popen(
                [*command, disk.DESCRIPTION],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        (folder / PID).write_text(str(self.process.pid))

    def enforce_limits(self, resident_mb: float) -> None:
        """Signal the job if it is past a limit, or if the agent has asked for it to be stopped."""
        needs = self._needs
        self._peak_mb = max(self._peak_mb, resident_mb)
        if resident_mb > needs.memory_limit_mb:
            reason = f"its resident memory of {resident_mb:.0f} MB passed the limit of {needs.memory_limit_mb:g} MB"
            self._remove(signal.SIGKILL, Ending(end="removed", reason=reason, exit_code=OVER_MEMORY))
        elif (self._folder / STOP).exists():
            self._remove(
                signal.SIGKILL, Ending(end="removed", reason=disk.load(self._folder / STOP, str), stopped=True)
            )
        elif self._age_s() > needs.soft_timeout_s and not self._removal:
            reason = f"it passed the wall time limit of {needs.soft_timeout_s} s"
            self._remove(signal.SIGTERM, Ending(end="removed", reason=reason, exit_code=OVER_TIME))
        elif self._age_s() > needs.hard_timeout_s:
            self._send(signal.SIGKILL)

    def finish(self, status: int, usage: resource.struct_rusage) -> None:
        """Write the job's ending, given what `wait4` said about its process."""
        code = os.waitstatus_to_exitcode(status)
        self.process.returncode = code
        self._send(signal.SIGKILL)  # This ends whatever the job left behind.
        # The kernel's peak catches what sampling missed, but it starts from that of the process that forked the job.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            self._peak_mb = max(self._peak_mb, usage.ru_maxrss * _MAXRSS_UNIT / _MB)

        if code < 0:
            ending = replace(self._removal or Ending(end="signalled"), signal=-code)
        else:
            ending = self._removal or Ending(end="exited", exit_code=code)
        ending = replace(
            ending,
            started=self._started,
            ended=self._started + self._age_s(),  # The duration stays true even if the wall clock was stepped.
            peak_rss_mb=round(self._peak_mb, 1) or None,
            cpu_s=round(usage.ru_utime + usage.ru_stime, 3),
        )
        _write_ending(self._folder, ending)

    def _age_s(self) -> float:
        return time.monotonic() - self._started_monotonic

    def _remove(self, sent: signal.Signals, ending: Ending) -> None:
        self._removal = self._removal or ending
        self._send(sent)

    def _send(self, sent: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, sent)


class Keeper:
    """This class runs one command in each folder that the agent sends."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._jobs: dict[int, RunningJob] = {}
        self._waiting: deque[Path] = deque()
        self._partial_line = b""
        self._input_is_open = True

    def run(self) -> None:
        """Start and watch jobs until the agent has gone and the last job has ended."""
        next_watch = 0.0
        while self._input_is_open or self._jobs or self._waiting:
            self._read_input()
            for _ in range(min(len(self._waiting), _STARTS_PER_TICK)):
                self._start(self._waiting.popleft())
            self._reap()
            if self._jobs and time.monotonic() >= next_watch:
                cpu_before = time.process_time()
                self._watch()
                # Watching takes at most a tenth of a core.
                next_watch = time.monotonic() + 10 * (time.process_time() - cpu_before)

    def _read_input(self) -> None:
        timeout_s: float | None = None
        if self._waiting:
            timeout_s = 0
        elif self._jobs:
            timeout_s = _TICK_S
        readable, _, _ = select.select([sys.stdin] if self._input_is_open else [], [], [], timeout_s)
        if readable:
            received = os.read(sys.stdin.fileno(), 2**16)
            *lines, self._partial_line = (self._partial_line + received).split(b"\n")
            self._waiting.extend(Path(json.loads(line)) for line in lines)
            self._input_is_open = bool(received)

    def _start(self, folder: Path) -> None:
        try:
            job = RunningJob(folder, self._command)
        except OSError as error:
            reason = f"the command could not be started: {error}"
            _write_ending(folder, Ending(end="not-started", ended=time.time(), reason=reason))
        else:
            self._jobs[job.process.pid] = job

    def _reap(self) -> None:
        while self._jobs:
            pid, status, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                return
            self._jobs.pop(pid).finish(status, usage)

    def _watch(self) -> None:
        """Measure each job as the sum of all the processes in its session, and enforce its limits."""
        resident_bytes: Counter[int] = Counter()
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                leader = os.getsid(pid)
                if leader in self._jobs:
                    resident_bytes[leader] += psutil.Process(pid).memory_info().rss
        for leader, job in self._jobs.items():
            job.enforce_limits(resident_bytes[leader] / _MB)


def _write_ending(folder: Path, ending: Ending) -> None:
    disk.save(folder / ENDING, replace(ending, node=socket.gethostname()))


if __name__ == "__main__":
    # The first argument is there only so that the agent can recognise this process.
    Keeper(sys.argv[2:]).run()
