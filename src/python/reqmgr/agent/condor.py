"""Runs jobs on an HTCondor pool. Each attempt is one cluster, with an event log of its own in its folder."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import classad2
import htcondor2
from htcondor2 import JobEventType

from reqmgr.agent import disk
from reqmgr.agent.backend import Ending
from reqmgr.agent.description import Description
from reqmgr.agent.errors import GaveUp, Outage
from reqmgr.agent.job_ads import job_ad
from reqmgr.agent.keeper import OVER_MEMORY, OVER_TIME

_LOG = ".condor.log"
_IDLE = 1
_LAST_EVENTS = (JobEventType.JOB_TERMINATED, JobEventType.JOB_HELD, JobEventType.JOB_ABORTED)
# For these, HTCondor builds a part of the job's requirements.
_SUBMIT_COMMANDS = {"RequestMemory": "request_memory", "RequestCpus": "request_cpus", "RequestDisk": "request_disk"}
_EVERY_JOB = {
    "transfer_executable": "false",
    "should_transfer_files": "YES",
    "transfer_input_files": disk.DESCRIPTION,
    "output": disk.STDOUT,
    "error": disk.STDERR,
    "log": _LOG,
    "job_machine_attrs": "Machine GLIDEIN_CMSSite",
    "job_ad_information_attrs": "MachineAttrMachine0 MachineAttrGLIDEIN_CMSSite0",
    # HTCondor would start an evicted job again. The agent does that itself, so that each start has its own record.
    "requirements": "MY.NumJobStarts == 0 && MY.ReqmgrRequirements",
    "periodic_hold": f"JobStatus == {_IDLE} && NumJobStarts > 0",
    "periodic_hold_reason": '"it was evicted"',
    "periodic_hold_subcode": "1",
}
# Holds, by their code and subcode. Under 34 the kernel killed the job, maybe before any sample showed it grow.
_NOT_EXECUTABLE, _EVICTED = 6, (3, 1)
_EXIT_CODES = {(46, 0): OVER_TIME, (47, 0): OVER_TIME, (34, 0): OVER_MEMORY, (34, 102): OVER_MEMORY}


class CondorBackend:
    def __init__(self, command: tuple[str, ...]) -> None:
        if os.geteuid() == 0:
            raise GaveUp("HTCondor takes no jobs from root; run the agent as an ordinary user")
        self._program = shutil.which(command[0]) or command[0]
        self._arguments = _argument_line([*command[1:], disk.DESCRIPTION])
        self._sizes: dict[Path, int] = {}  # Of the logs, when they were last read.
        try:
            self._schedd = htcondor2.Schedd()
        except htcondor2.HTCondorException as error:
            raise GaveUp(f"no HTCondor scheduler was found; is CONDOR_CONFIG set? ({error})") from None

    def start(self, folder: Path, description: Description) -> None:
        ad = {_SUBMIT_COMMANDS.get(name, f"MY.{name}"): value for name, value in job_ad(description).items()}
        own = {"executable": self._program, "arguments": self._arguments, "initialdir": str(folder), **ad}
        without_macros = {name: value.replace("$", "$(DOLLAR)") for name, value in own.items()}
        with self._talking() as schedd:
            schedd.submit(htcondor2.Submit(_EVERY_JOB | without_macros))

    def is_queued(self, folder: Path) -> bool:
        events = _events(folder)
        return bool(events) and not any(event.type in (JobEventType.EXECUTE, *_LAST_EVENTS) for event in events)

    def amend(self, folder: Path, before: Description, after: Description) -> bool:
        old, new = job_ad(before), job_ad(after)
        still_queued = f"ClusterId == {_events(folder)[0].cluster} && JobStatus == {_IDLE}"
        with self._talking() as schedd:
            try:
                for name in (name for name in new if new[name] != old[name]):
                    schedd.edit(still_queued, name, new[name])
            except htcondor2.HTCondorException:
                # An edit that matches no job fails in the same way as one that cannot be made.
                if schedd.query(still_queued, ["ClusterId"]):
                    raise
                return False
        return True

    def stop(self, folder: Path, reason: str) -> None:
        events = _events(folder)
        job = f"ClusterId == {events[0].cluster}" if events else f"Iwd == {classad2.quote(str(folder))}"
        with self._talking() as schedd:
            schedd.act(htcondor2.JobAction.Remove, job, reason)

    def ending(self, folder: Path) -> Ending | None:
        size = (folder / _LOG).stat().st_size if (folder / _LOG).exists() else 0
        if size and size == self._sizes.get(folder):
            return None
        events = _events(folder)
        ending = _ending(events) if events else {"end": "not-started", "reason": "its submission was cut short"}
        if ending is None:
            self._sizes[folder] = size
            return None
        if ending["end"] not in ("exited", "signalled"):
            self.stop(folder, "the agent has taken its result")  # A held job would stay in the queue.
        self._sizes.pop(folder, None)
        return ending

    def nodes(self) -> set[str]:
        with self._talking():
            return {
                ad["Machine"] for ad in htcondor2.Collector().query(htcondor2.AdType.Startd, projection=["Machine"])
            }

    @contextmanager
    def _talking(self) -> Iterator[Any]:
        try:
            yield self._schedd
        except htcondor2.HTCondorException as error:
            with suppress(htcondor2.HTCondorException):
                self._schedd = htcondor2.Schedd()  # One that has restarted has a new address.
            raise Outage(f"HTCondor: {error}") from None


def _argument_line(arguments: list[str]) -> str:
    quoted = ("'" + argument.replace("'", "''").replace('"', '""') + "'" for argument in arguments)
    return f'"{" ".join(quoted)}"'


def _events(folder: Path) -> list[Any]:
    if not (folder / _LOG).exists():
        return []
    with htcondor2.JobEventLog(str(folder / _LOG)) as log:
        return list(log.events(stop_after=0))


def _ending(events: list[Any]) -> Ending | None:
    seen: Ending = {}
    for event in events:
        if event.type == JobEventType.JOB_AD_INFORMATION:
            seen |= {"node": event.get("MachineAttrMachine0"), "site": event.get("MachineAttrGLIDEIN_CMSSite0")}
        elif event.type == JobEventType.EXECUTE:
            seen["started"] = event.timestamp
        elif event.type == JobEventType.IMAGE_SIZE and event.get("ResidentSetSize"):
            seen["peak_rss_mb"] = max(seen.get("peak_rss_mb", 0), round(event["ResidentSetSize"] / 1024, 1))
        elif event.type in _LAST_EVENTS:
            return {**seen, "ended": event.timestamp, **_outcome(event, has_started="started" in seen)}
    return None


def _outcome(event: Any, has_started: bool) -> Ending:
    if event.type == JobEventType.JOB_TERMINATED:
        cpu = {"cpu_s": _cpu_seconds(event.get("RunRemoteUsage", ""))}
        if event["TerminatedNormally"]:
            return {"end": "exited", "exit_code": event["ReturnValue"], **cpu}
        return {"end": "signalled", "signal": event["TerminatedBySignal"], **cpu}
    reason, code = event.get("HoldReason") or event.get("Reason"), event.get("HoldReasonCode")
    if not has_started or code == _NOT_EXECUTABLE:
        return {"end": "not-started", "reason": reason}
    if (hold := (code, event.get("HoldReasonSubCode"))) == _EVICTED:
        return {"end": "lost", "reason": reason}
    return {"end": "removed", "reason": reason, "exit_code": _EXIT_CODES.get(hold)}


def _cpu_seconds(usage: str) -> int:
    """From `Usr 0 00:01:02, Sys 0 00:00:03`, where the first number is days."""
    times = (map(int, each) for each in re.findall(r"(\d+) (\d+):(\d+):(\d+)", usage))
    return sum(((days * 24 + hours) * 60 + minutes) * 60 + seconds for days, hours, minutes, seconds in times)
