"""This is what the service asks of a store of attempts. Attempts are only ever added."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from reqmgr.model.attempt import Entry
from reqmgr.model.lumis import Mask
from reqmgr.recovery.facts import KINDS, Fact
from reqmgr.recovery.tally import JobLumis, Tally, UnfinishedJob
from reqmgr.recovery.verdicts import Job, Verdict

# A job is judged from all its attempts at once, so they have to fit in memory.
MOST_ATTEMPTS_OF_A_JOB = 20_000
LARGEST_JOB_MB = 8


class Different(Exception):
    """Other attempts are already stored under the keys of these entries. Nothing was written."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries


class JobTooLarge(Exception):
    """With this entry, its job would be past one of the limits on a job. Nothing was written."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry


class Attempts(Protocol):
    """A store of attempts keeps the records, and keeps what is derived from them up to date."""

    def add(self, request: str, entries: Sequence[Entry], dry_run: bool = False, *, any_size: bool = False) -> int:
        """Store the entries that are new, and return how many those are. Once this returns, they survive a crash.

        With `any_size` the limits on a job do not hold, since a backup may be older than they are.
        """

    def count(self, request: str) -> int:
        """Return how many attempts a request has. This is cheap, so use it to learn whether any have arrived."""

    def counts(self, to_verify: Sequence[str] = ()) -> dict[str, int]:
        """Return the number of attempts of every request that has any. Those of `to_verify` rest on no listing."""

    def least_counts(self, requests: Sequence[str]) -> dict[str, int]:
        """Return how many attempts each of these requests is known to have. A listing with fewer is incomplete."""

    def last_received(self, request: str) -> float | None:
        """Return when the newest attempt of a request arrived."""

    def job(self, request: str, task: str, job: str) -> list[Job]:
        """Return the job of this name. There are several only where agents gave one name to different work."""

    def jobs(self, request: str, task: str) -> Iterator[Job]:
        """Yield a task's jobs in the order of their names as text, without holding them all in memory."""

    def successes_near(self, request: str, task: str, lumis: Mask) -> Iterator[Job]:
        """Yield the successful jobs that hold any of these lumis, and perhaps a few that hold lumis on both sides."""

    def tallies(self, request: str, kinds: Collection[type[Fact]] = KINDS) -> dict[str, Tally]:
        """Return the tally of each task that has facts of these kinds. It counts against the call's allowance."""

    def lumis(self, request: str) -> dict[str, dict[Verdict, JobLumis]]:
        """Return the lumis that the jobs of each task hold, for each verdict that some job has.

        They count against the call's allowance.
        """

    def unfinished_jobs(self, request: str, task: str, verdict: str) -> Iterator[UnfinishedJob]:
        """Yield the jobs that have failed, or those that are retrying, in an order that the attempts alone decide."""

    def unfinished_bytes(self, request: str, task: str, verdict: str) -> int:
        """Return the stored size of what `unfinished_jobs` yields."""

    def samples(self, request: str, task: str, each: int) -> Iterator[Job]:
        """Yield up to `each` unfinished jobs for every verdict and cause."""

    def everything(self) -> Iterator[tuple[str, Entry]]:
        """Yield every entry, with the name of its request."""

    def close(self) -> None:
        """Let go of the store's files and connections."""
