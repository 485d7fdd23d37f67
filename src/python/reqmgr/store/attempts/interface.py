"""What the service asks of a store of attempts. Records are only ever added."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from reqmgr.model.attempt import Entry
from reqmgr.recovery.tally import Tally, UnfinishedJob
from reqmgr.recovery.verdicts import Job


class Different(Exception):
    """Other records are already kept under these keys. Nothing was written."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries


class Attempts(Protocol):
    def add(self, request: str, entries: Sequence[Entry], dry_run: bool = False) -> int:
        """Keep those that are new, and say how many were. An acknowledged one survives a crash."""

    def job(self, request: str, task: str, job: str) -> list[Job]:
        """More than one only where agents gave one name to different work."""

    def jobs(self, request: str, task: str) -> Iterator[Job]:
        """By name as text, and never all in memory at once."""

    def tallies(self, request: str) -> dict[str, Tally]:
        """By task, for those that have attempts."""

    def unfinished_jobs(self, request: str, task: str, verdict: str) -> Iterator[UnfinishedJob]:
        """The jobs that have failed, or are retrying, in an order that depends on the records alone."""

    def samples(self, request: str, task: str, each: int) -> list[Job]:
        """A few of the jobs with each kind of setback."""

    def everything(self) -> Iterator[tuple[str, Entry]]:
        """Each entry with its request."""

    def close(self) -> None: ...
