"""These are the facts that a task's tally counts. Each class says what its amount is.

Stores keep facts under their class names, with their fields in this order. Raise `tally.RULES` after any change.
"""

from msgspec import Struct

from reqmgr.model.attempt import End
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.verdicts import Verdict


class Fact(Struct, frozen=True, array_like=True, gc=False):
    """A fact is something that many jobs or attempts can have in common."""


class JobWithVerdict(Fact, frozen=True):
    """This counts every job, by its verdict and by whether its work lists lumis."""

    verdict: Verdict
    lists_lumis: bool


class SucceededJob(Fact, frozen=True):
    """This counts the jobs that succeeded, by the task's TimePerEvent when they were reported."""

    estimate_s: float | None


class JobFact(Fact, frozen=True):
    """A job fact is about a job that has not succeeded."""

    verdict: Verdict


class UnsuccessfulJob(JobFact, frozen=True):
    """This counts jobs by how their last attempt ended. The place is given only if the failure is suspect."""

    cause: Cause
    exit_code: int | None
    signal: int | None
    suspect: bool
    site: str | None
    node: str | None


class MemoryKill(JobFact, frozen=True):
    """This counts the jobs that were killed for memory, by the kill that calls for the most."""

    limit_mb: float
    needed_mb: int
    is_latest: bool  # The job has had no other failure of its own since.


class TimeOut(JobFact, frozen=True):
    """This counts the jobs that ran out of time, by what they held."""

    events: int | None
    lumis: int
    files: int
    least_time_per_event_s: float | None  # The job would have finished if its events had taken less.


class OutOfDisk(JobFact, frozen=True):
    """This counts the jobs that were removed for using too much disk."""


class UnreadableInput(JobFact, frozen=True):
    """This counts the jobs that could not read their input at two or more sites."""


class AttemptResult(Fact, frozen=True):
    """This counts attempts by cause and place. A success has no cause."""

    cause: Cause | None
    suspect: bool
    site: str | None
    node: str | None


class FailedEnding(Fact, frozen=True):
    """This counts the attempts that failed, by how they ended."""

    end: End
    exit_code: int | None
    signal: int | None


class SuspectJob(Fact, frozen=True):
    """This counts the jobs that had a suspect failure on a node, or anywhere at a site if the node is None."""

    site: str | None
    node: str | None


class TransferFailure(Fact, frozen=True):
    """This counts the jobs that could not read their input or stage out at a site."""

    site: str


class PeakMemory(Fact, frozen=True):
    """This counts attempts by their resident peak."""

    peak_mb: int
    succeeded: bool


class SecondsAtPeak(Fact, frozen=True):
    """This adds up the wall time of successful attempts, by their resident peak."""

    peak_mb: int


class WallTime(Fact, frozen=True):
    """This counts attempts by how long they ran."""

    seconds: float


class TimePerEvent(Fact, frozen=True):
    """This counts successful attempts by how long each of their events took."""

    seconds: float


class SecondsRun(Fact, frozen=True):
    """This adds up the wall time of attempts, by cause, site and cores. A success has no cause."""

    cause: Cause | None
    site: str | None
    cores: int | None


class DoneInHour(Fact, frozen=True):
    """This kind of fact is about the jobs that succeeded in one hour, which is counted from 1970."""

    hour: int


class JobsDone(DoneInHour, frozen=True):
    """This counts the jobs that succeeded in the hour."""


class EventsDone(DoneInHour, frozen=True):
    """This adds up the input events of the jobs that succeeded in the hour."""


class LumisDone(DoneInHour, frozen=True):
    """This adds up the lumis of the jobs that succeeded in the hour."""


KINDS: tuple[type[Fact], ...] = (
    JobWithVerdict,
    SucceededJob,
    UnsuccessfulJob,
    MemoryKill,
    TimeOut,
    OutOfDisk,
    UnreadableInput,
    AttemptResult,
    FailedEnding,
    SuspectJob,
    TransferFailure,
    PeakMemory,
    SecondsAtPeak,
    WallTime,
    TimePerEvent,
    SecondsRun,
    JobsDone,
    EventsDone,
    LumisDone,
)
