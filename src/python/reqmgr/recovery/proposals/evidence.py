"""These types hold what is known about the failures of a task, and what is proposed for its resubmission."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from reqmgr.model.spec import Spec, Task
from reqmgr.recovery.blame import Blame
from reqmgr.recovery.facts import JobFact, UnsuccessfulJob
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.verdicts import Verdict

# For each field that can be proposed, these are the caller's own fields that take its place.
REPLACED_BY = {
    "Memory": {"Memory"},
    "TimePerEvent": {"TimePerEvent"},
    "SplitFactor": {"SplitFactor", "EventsPerJob", "LumisPerJob", "FilesPerJob", "SplittingAlgo"},
    "SiteWhitelist": {"SiteWhitelist", "SiteBlacklist"},
    "SiteBlacklist": {"SiteWhitelist", "SiteBlacklist"},
}

J = TypeVar("J", bound=JobFact)


@dataclass(frozen=True, slots=True)
class Evidence:
    """Evidence is all that is known about the failures of one task.

    Where agents report exit codes and no attempts, `tally_of_exit_codes` makes the tally.
    """

    spec: Spec
    task: Task
    tally: Tally
    blame: Blame
    verdicts: Collection[Verdict]  # The jobs with these verdicts are to be recovered.
    known_from_documents: int  # This many failed jobs are not in the tally, and so have no cause.
    input_sites: Collection[frozenset[str]]  # Each is the set of sites that hold the input of some missing work.
    memory_cap_mb: int

    def jobs(self, kind: type[J]) -> Counter[J]:
        """Count the jobs to recover by their facts of one kind."""
        return Counter({fact: jobs for fact, jobs in self.tally[kind].items() if fact.verdict in self.verdicts})

    def jobs_ending_in(self, *codes: int) -> int:
        """Count the jobs to recover whose last attempt ended with one of these exit codes."""
        return sum(jobs for job, jobs in self.jobs(UnsuccessfulJob).items() if job.exit_code in codes)


class Reason(NamedTuple):
    """A reason explains a proposed change. A remark, which changes nothing, has an empty field."""

    field: str
    before: Any
    after: Any
    message: str


class Obstacle(NamedTuple):
    """An obstacle says why a retry cannot help some of the jobs."""

    code: str
    message: str
    jobs: int
    lifted_by: tuple[str, ...] = ()  # If the caller gives one of these fields a value, the obstacle is gone.


@dataclass
class Proposal:
    """A proposal holds the fields for a resubmission, the reasons for them, and what speaks against a retry."""

    failed_jobs: int  # This includes the jobs that an operator stopped, since their work is missing too.
    fields: dict[str, Any] = field(default_factory=dict)
    reasons: list[Reason] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    doubts: list[Obstacle] = field(default_factory=list)  # These draw a warning, but never a decline.

    def remark(self, message: str) -> None:
        """Add a reason that changes no field."""
        self.reasons.append(Reason("", None, None, message))

    def change(self, task: Task, reason: Reason) -> None:
        """Propose a value for one task."""
        self.fields[reason.field] = {task.name: reason.after}
        self.reasons.append(reason)

    def declined_for(self, overridden: Collection[str]) -> list[Obstacle]:
        """Return the obstacles that rule the resubmission out. It is made if it can help even one job."""
        standing = [obstacle for obstacle in self.obstacles if set(obstacle.lifted_by).isdisjoint(overridden)]
        if sum(obstacle.jobs for obstacle in standing) >= self.failed_jobs:
            return standing
        return []


def jobs_in_words(count: int) -> str:
    """Return a count of jobs for a message, such as "1 job" or "3 jobs"."""
    return "1 job" if count == 1 else f"{count} jobs"
