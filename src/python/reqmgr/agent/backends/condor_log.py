"""This module reads how an attempt went from its HTCondor event log."""

import re
import time
from pathlib import Path

import htcondor2
from htcondor2 import JobEvent, JobEventType
from msgspec.structs import replace

from reqmgr.agent import disk
from reqmgr.agent.backends.interface import OVER_MEMORY, OVER_TIME, STOP, Ending
from reqmgr.recovery.exit_codes import OUT_OF_DISK

_FILE = ".condor.log"

# HTCondor would start an evicted job again. The agent does that itself, so that each start has its own record.
_WAS_EVICTED = "JobStatus == 1 && NumJobStarts > 0"
_EVICTION_SUBCODE = 1
# HTCondor 23.9 does not enforce AllowedExecuteDuration on a job that starts within the same second as its shadow.
_IS_OVER_TIME = "JobStatus == 2 && time() - JobCurrentStartExecutingDate > AllowedExecuteDuration"
_TIME_SUBCODE = 2

# These submit commands make the log hold what is read here.
LOG_COMMANDS = {
    "log": _FILE,
    "job_machine_attrs": "Machine GLIDEIN_CMSSite",
    # An event's own time is in the schedd's local time zone, so each event is followed by the time since the epoch.
    "MY.ReqmgrTime": "time()",
    "job_ad_information_attrs": "MachineAttrMachine0 MachineAttrGLIDEIN_CMSSite0 ReqmgrTime",
    "periodic_hold": f"({_WAS_EVICTED}) || ({_IS_OVER_TIME})",
    "periodic_hold_reason": f'{_WAS_EVICTED} ? "it was evicted" : "it passed its wall time limit"',
    "periodic_hold_subcode": f"{_WAS_EVICTED} ? {_EVICTION_SUBCODE} : {_TIME_SUBCODE}",
}

_LAST_EVENTS = (JobEventType.JOB_TERMINATED, JobEventType.JOB_HELD, JobEventType.JOB_ABORTED)
# These are values of HoldReasonCode.
_JOB_POLICY = 3
_FAILED_TO_CREATE_PROCESS = 6
_STARTD_HELD_JOB = 21
_OUT_OF_RESOURCES = 34
_JOB_DURATION_EXCEEDED = 46
_EXECUTE_DURATION_EXCEEDED = 47
# These are the subcodes of the startd's policies and of the starter's own limits.
_MEMORY_SUBCODE = 102
_DISK_SUBCODE = 104
# A hold for memory is believed even if the last sample was under the limit, because samples are seconds apart.
_EXIT_CODE_BY_HOLD = {
    (_STARTD_HELD_JOB, _MEMORY_SUBCODE): OVER_MEMORY,
    (_STARTD_HELD_JOB, _DISK_SUBCODE): OUT_OF_DISK,
    (_OUT_OF_RESOURCES, 0): OVER_MEMORY,
    (_OUT_OF_RESOURCES, _MEMORY_SUBCODE): OVER_MEMORY,
    (_OUT_OF_RESOURCES, _DISK_SUBCODE): OUT_OF_DISK,
    (_JOB_POLICY, _TIME_SUBCODE): OVER_TIME,
    (_JOB_DURATION_EXCEEDED, 0): OVER_TIME,
    (_EXECUTE_DURATION_EXCEEDED, 0): OVER_TIME,
}
# The schedd adds this to the reason when a user removes a job, and not when a policy does.
_REMOVED_BY_A_USER = "(by user "


def log_size(folder: Path) -> int:
    """Return the size of an attempt's log, which grows with every event."""
    try:
        return (folder / _FILE).stat().st_size
    except FileNotFoundError:
        return 0


class JobLog:
    """These are the events of one attempt so far."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._events: list[JobEvent] = []
        if log_size(folder):
            with htcondor2.JobEventLog(str(folder / _FILE)) as log:
                self._events = list(log.events(stop_after=0))

    @property
    def cluster(self) -> int | None:
        """Return the attempt's ClusterId, or None if it was never submitted."""
        return self._events[0].cluster if self._events else None

    @property
    def is_queued(self) -> bool:
        """Return whether the attempt was submitted and has neither started nor ended."""
        return bool(self._events) and not self._first_event(JobEventType.EXECUTE, *_LAST_EVENTS)

    def ending(self) -> Ending | None:
        """Return how the attempt ended, or None while it is queued or running."""
        if not self._events:
            return Ending(end="not-started", reason="its submission was cut short")
        last_event = self._first_event(*_LAST_EVENTS)
        if last_event is None:
            return None

        node = None
        site = None
        times: dict[int, float] = {}
        peak_kb = 0
        for event in self._events:
            if event.type == JobEventType.JOB_AD_INFORMATION:
                node = event.get("MachineAttrMachine0", node)
                site = event.get("MachineAttrGLIDEIN_CMSSite0", site)
                times.setdefault(event["TriggerEventTypeNumber"], event.get("ReqmgrTime"))
            elif event.type == JobEventType.IMAGE_SIZE:
                peak_kb = max(peak_kb, event.get("ResidentSetSize", 0))
        return replace(
            self._outcome(last_event),
            node=node,
            site=site,
            started=times.get(JobEventType.EXECUTE),
            ended=times.get(last_event.type) or time.time(),  # The time may not have been written yet.
            peak_rss_mb=round(peak_kb / 1024, 1) or None,
        )

    def _first_event(self, *types: JobEventType) -> JobEvent | None:
        return next((event for event in self._events if event.type in types), None)

    def _outcome(self, event: JobEvent) -> Ending:
        if event.type == JobEventType.JOB_TERMINATED:
            cpu_s = _cpu_seconds(event.get("RunRemoteUsage", ""))
            if event["TerminatedNormally"]:
                return Ending(end="exited", exit_code=event["ReturnValue"], cpu_s=cpu_s)
            return Ending(end="signalled", signal=event["TerminatedBySignal"], cpu_s=cpu_s)

        reason = event.get("HoldReason") or event.get("Reason")
        hold = (event.get("HoldReasonCode"), event.get("HoldReasonSubCode"))
        stopped = False
        if event.type == JobEventType.JOB_ABORTED:
            agents_reason = disk.load(self._folder / STOP, str)
            stopped = bool(agents_reason) or _REMOVED_BY_A_USER in (reason or "")
            reason = agents_reason or reason
        if event.get("HoldReasonCode") == _FAILED_TO_CREATE_PROCESS or not self._first_event(JobEventType.EXECUTE):
            return Ending(end="not-started", reason=reason, stopped=stopped)
        if hold == (_JOB_POLICY, _EVICTION_SUBCODE):
            return Ending(end="lost", reason=reason)
        return Ending(end="removed", reason=reason, stopped=stopped, exit_code=_EXIT_CODE_BY_HOLD.get(hold))


def _cpu_seconds(usage: str) -> int:
    """Add up a usage such as `Usr 0 00:01:02, Sys 0 00:00:03`, where each first number is days."""
    total = 0
    for days, hours, minutes, seconds in re.findall(r"(\d+) (\d+):(\d+):(\d+)", usage):
        total += int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    return total
