"""These types hold what is recorded of each request of a family. This is all that the ledger knows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet, Overlay
from reqmgr.model.spec import Spec
from reqmgr.recovery.acdc import Document
from reqmgr.recovery.packed import Packed
from reqmgr.recovery.verdicts import Verdict
from reqmgr.recovery.work import splits_lumis


class Phase(Enum):
    """A phase says how far a request has come with the work that it was given."""

    UNASSIGNED = auto()
    WAITING = auto()  # It is assigned, and nobody has taken it yet.
    RUNNING = auto()  # An agent or a work queue may still report on it, even if it is being aborted.
    FINISHED = auto()  # It ran to its normal end, whether or not it was rejected afterwards.
    CUT_SHORT = auto()  # It ended after an abort or a force-complete.
    NEVER_RAN = auto()  # It was cancelled before any job could start.

    @property
    def has_ended(self) -> bool:
        """Return whether the request can deliver nothing more."""
        return self in (Phase.FINISHED, Phase.CUT_SHORT, Phase.NEVER_RAN)

    @property
    def is_active(self) -> bool:
        """Return whether the request is assigned and has not ended."""
        return self in (Phase.WAITING, Phase.RUNNING)


class OutputFile(NamedTuple):
    """This is a file that a successful job wrote."""

    step: str
    module: str
    work: Work  # It names the file, with its lumis and events.


class ReportedJob(NamedTuple):
    """This is a job's work, as its attempts or its ACDC document give it."""

    work: Work | None
    recorded_at: float | None = None
    sites: tuple[str, ...] = ()
    outputs: Sequence[OutputFile] | None = None  # It is None unless the agent listed them all.


class ReportedJobs(NamedTuple):
    """These are the jobs of one task that have one verdict.

    There can be millions, so they are read only where needed.
    """

    overlay: Overlay | None = Overlay()  # It is None where only reading every job gives it.
    read: Callable[[], Iterable[ReportedJob]] = tuple
    read_near: Callable[[LumiSet], Iterable[ReportedJob]] | None = None  # It leaves out most jobs without these lumis.
    least_bytes: Callable[[], int] = lambda: 0  # The work of all the jobs takes at least this much memory.

    @classmethod
    def of(cls, jobs: Iterable[ReportedJob]) -> "ReportedJobs":
        """Take jobs that are at hand, and can be read again and again."""
        return cls(None, lambda: jobs)


@dataclass(frozen=True)
class Member:
    """A member is one request of a family."""

    spec: Spec
    phase: Phase
    attempts: Mapping[str, Mapping[Verdict, ReportedJobs]] = field(default_factory=dict)  # By task, if it has any.
    documents: Mapping[str, Packed[Document]] = field(default_factory=dict)  # Its ACDC documents, by task.
    documents_are_unseen: bool = False  # Some may have gone to another server, or been left out of its import.
    given: Iterable[ReportedJob] | None = None  # The work that a resubmission was handed, if that was recorded.
    input_lumis: int | None = None  # The total that was reported by whoever cut its work.
    input_files: int | None = None  # This was reported in the same way.
    agent: str | None = None  # The agent that held its lease last.
    reports_every_task: bool = False  # That agent has promised attempts for every job that it runs.
    outputs_removed: bool = False
    assigned_at: float | None = None
    cut_at: float | None = None
    ended_at: float | None = None
    last_report_at: float | None = None
    core_hours: float = 0
    wasted_core_hours: float = 0

    @property
    def name(self) -> str:
        """Return the request's name."""
        return self.spec.name

    @property
    def splits_lumis_later(self) -> bool:
        """Return whether a task after the first cuts lumis into parts."""
        return any(task.parent and splits_lumis(task) for task in self.spec.tasks.values())
