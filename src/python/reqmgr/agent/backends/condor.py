"""This backend runs jobs on an HTCondor pool. Each attempt is one cluster, with its own event log in its folder."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import classad2
import htcondor2

from reqmgr.agent import disk
from reqmgr.agent.backends.condor_ads import REQUIREMENTS, job_ad, text
from reqmgr.agent.backends.condor_log import LOG_COMMANDS, JobLog, log_size
from reqmgr.agent.backends.interface import STOP, Ending
from reqmgr.agent.errors import GaveUp, Outage, Unrunnable
from reqmgr.agent.jobs.description import Description

_IDLE = 1
# From these submit commands HTCondor builds a part of the job's requirements.
_SUBMIT_COMMANDS = {"RequestMemory": "request_memory", "RequestCpus": "request_cpus", "RequestDisk": "request_disk"}
# HTCondor holds a job, and loses its exit code, if a file named in transfer_output_files is missing. So after the job
# this script moves whichever of the wanted files exist into a folder, and only that folder's contents come back.
_RETURNED = ".returned"
_GATHER_OUTPUTS = f'mkdir -p {_RETURNED}; for file; do mv -- "$file" {_RETURNED}; done; true'
_EVERY_JOB = {
    "transfer_executable": "false",
    "should_transfer_files": "YES",
    "transfer_input_files": disk.DESCRIPTION,
    "transfer_output_files": f"{_RETURNED}/",
    "MY.PostCmd": '"/bin/sh"',
    "output": disk.STDOUT,
    "error": disk.STDERR,
    "requirements": f"MY.NumJobStarts == 0 && {REQUIREMENTS}",
    **LOG_COMMANDS,
}
# The bindings raise one exception for everything. These messages mean that the job itself was refused, as by a
# SUBMIT_REQUIREMENT. Any other failure, a full queue included, may pass.
_REFUSAL = re.compile(r"(?:Unable to commit transaction\W+SCHEDD:\d+:|Failed to create job ad\W+)(.*)", re.DOTALL)


class CondorBackend:
    """This class submits jobs to the schedd on the agent's machine."""

    def __init__(self, command: tuple[str, ...]) -> None:
        if os.geteuid() == 0:
            raise GaveUp("HTCondor takes no jobs from root; run the agent as an ordinary user")
        if any("\n" in word for word in command):
            raise GaveUp("HTCondor cannot pass an argument of several lines; put those lines of `command` in a script")
        self._program = shutil.which(command[0]) or command[0]
        self._arguments = _arguments([*command[1:], disk.DESCRIPTION])
        self._log_sizes: dict[Path, int] = {}  # A log is read again only when it has grown.
        try:
            self._schedd = htcondor2.Schedd()
        except htcondor2.HTCondorException as error:
            raise GaveUp(f"no HTCondor scheduler was found; is CONDOR_CONFIG set? ({error})") from None

    def start(self, folder: Path, description: Description) -> None:
        """Queue an attempt."""
        wanted_files = [disk.REPORT, *(output.file for output in description.outputs)]
        commands = _EVERY_JOB | {
            "executable": _escape_dollars(self._program),
            "initialdir": _escape_dollars(str(folder)),
            "MY.Arguments": self._arguments,
            "MY.PostArguments": _arguments(["-c", _GATHER_OUTPUTS, "sh", *wanted_files]),
        }
        for name, expression in job_ad(description).items():
            commands[_SUBMIT_COMMANDS.get(name, f"MY.{name}")] = expression
        with self._talking() as schedd:
            try:
                schedd.submit(htcondor2.Submit(commands))
            except htcondor2.HTCondorException as error:
                if refusal := _REFUSAL.match(str(error)):
                    raise Unrunnable(f"HTCondor refuses the jobs of {description.task}: {refusal[1].strip()}") from None
                raise

    def is_queued(self, folder: Path) -> bool:
        """Return whether an attempt has yet to start."""
        return JobLog(folder).is_queued

    def amend(self, folder: Path, before: Description, after: Description) -> bool:
        """Edit a queued attempt's ad. Return False if it has started in the meantime."""
        old_ad = job_ad(before)
        still_queued = f"ClusterId == {JobLog(folder).cluster} && JobStatus == {_IDLE}"
        with self._talking() as schedd:
            try:
                for name, expression in job_ad(after).items():
                    if expression != old_ad[name]:
                        schedd.edit(still_queued, name, expression)
            except htcondor2.HTCondorException as error:
                # An edit that matches no job fails in the same way as one that the schedd refuses.
                if schedd.query(still_queued, ["ClusterId"]):
                    raise Unrunnable(f"HTCondor refuses to edit the queued job: {error}") from None
                return False
        return True

    def stop(self, folder: Path, reason: str) -> None:
        """Remove an attempt from the queue."""
        disk.save(folder / STOP, reason)  # The reason does not always reach the event log.
        self._remove(folder, reason)

    def ending(self, folder: Path) -> Ending | None:
        """Return how an attempt ended, or None while it is queued or running."""
        size = log_size(folder)
        if size and size == self._log_sizes.get(folder):
            return None
        ending = JobLog(folder).ending()
        if ending is None:
            self._log_sizes[folder] = size
            return None
        if ending.end not in ("exited", "signalled"):
            self._remove(folder, "the agent has taken its result")  # A held job would stay in the queue.
        self._log_sizes.pop(folder, None)
        return ending

    def nodes(self) -> set[str]:
        """Return the names of the pool's machines."""
        with self._talking():
            ads = htcondor2.Collector().query(htcondor2.AdType.Startd, projection=["Machine"])
        return {ad["Machine"] for ad in ads}

    def _remove(self, folder: Path, reason: str) -> None:
        cluster = JobLog(folder).cluster
        constraint = f"Iwd == {classad2.quote(str(folder))}" if cluster is None else f"ClusterId == {cluster}"
        with self._talking() as schedd:
            schedd.act(htcondor2.JobAction.Remove, constraint, reason)

    @contextmanager
    def _talking(self) -> Iterator[htcondor2.Schedd]:
        """Give the schedd, and turn any failure to reach it into an `Outage`."""
        try:
            yield self._schedd
        except htcondor2.HTCondorException as error:
            with suppress(htcondor2.HTCondorException):
                self._schedd = htcondor2.Schedd()  # A schedd that has restarted has a new address.
            raise Outage(f"HTCondor: {error}") from None


def _arguments(words: Iterable[str]) -> str:
    """Return the expression for a list of arguments, each in single quotes, with any single quote in it doubled."""
    quoted = ("'" + word.replace("'", "''") + "'" for word in words)
    return text(" ".join(quoted))


def _escape_dollars(path: str) -> str:
    return path.replace("$", "$(DOLLAR)")
