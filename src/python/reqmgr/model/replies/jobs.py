"""These are the replies about jobs, their failures and their recovery."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from reqmgr.model.replies.generated import AttemptJson, WholeAttemptJson, WorkJson
from reqmgr.model.replies.writes import WriteReply

# The keys are run numbers, and each range is [first lumi, last lumi].
LumiRanges = Mapping[str, Sequence[Sequence[int]]]


class AttemptRow(WholeAttemptJson):
    """This is one attempt, with what the service makes of it.

    It is `charged` unless it was the site's fault or was stopped.
    """

    succeeded: bool
    cause: str | None
    why: str
    charged: bool


class CitedAttempt(TypedDict):
    """This is the last attempt of a job that a proposal rests on."""

    job: str
    attempt: int
    agent: str
    site: str | None
    cause: str | None
    why: str
    exit_code: int | None
    peak_rss_mb: float | None
    memory_limit_mb: float | None


class JobVerdict(TypedDict):
    """This says what became of one job. `charged` counts the attempts that were not the site's fault."""

    verdict: str
    cause: str | None
    task: str
    job: str
    charged: int
    work: WorkJson | None


class JobReport(JobVerdict):
    """This is one job, with all its attempts."""

    attempts: list[AttemptRow]


class JobRow(JobVerdict):
    """This is one job in a list, with its last attempt only."""

    attempt_count: int
    last_attempt: AttemptJson


class JobCounts(TypedDict):
    """This says how many of a task's jobs have each verdict."""

    succeeded: int
    failed: int
    retrying: int


class ExitCodeRow(TypedDict):
    """This says how many attempts ended in one way."""

    code: int | None
    signal: int | None
    end: str
    attempts: int
    meaning: str


class SiteRow(TypedDict):
    """This says how a task's attempts fared at one site."""

    site: str | None
    succeeded: int
    failed: int
    causes: dict[str, int]
    blamed: bool
    blamed_nodes: list[str]


# A bar counts the memory peaks from `from` up to, but not including, `to`.
HistogramBar = TypedDict("HistogramBar", {"from": int, "to": int, "succeeded": int, "failed": int})


class Percentiles(TypedDict):
    """This is the spread of one measurement, beside the value that the request sets for it."""

    limit: float | None
    count: int
    p50: float | None
    p90: float | None
    p95: float | None
    max: float | None
    histogram: NotRequired[list[HistogramBar]]


class SampleJob(TypedDict):
    """This is a job that serves as an example of its cause. `request` is the member of the family that ran it."""

    request: str
    job: str
    verdict: str
    cause: str | None


class MissingWork(TypedDict):
    """This is the work that a task has not done, added up. Unless `events_exact` is true, `events` is a lower bound."""

    jobs: int
    files: list[str]
    lumis: LumiRanges
    lumi_count: int
    events: int
    events_exact: bool
    event_ranges: list[list[int]]
    locations: list[str]


class RecoveryStatus(TypedDict):
    """This is a resubmission of a task, and its status."""

    request: str
    status: str


class Suggestion(TypedDict):
    """This is a value that would suit a task's successful jobs better."""

    field: str
    before: float | list[int]  # RetryMemory is a list.
    after: float | list[int]
    reason: str


class TaskSummary(TypedDict):
    """This says what the attempts say of one task's jobs.

    Those that an operator stopped are counted apart from `jobs`.
    """

    task: str
    type: str
    attempts: int
    uncharged_attempts: int
    jobs: JobCounts
    stopped_jobs: int
    core_hours: float
    wasted_core_hours: float
    causes: dict[str, int]
    exit_codes: list[ExitCodeRow]
    sites: list[SiteRow]
    memory_mb: Percentiles
    wall_s: Percentiles
    time_per_event_s: Percentiles


class TaskFailures(TaskSummary):
    """This summarises one task's jobs, with the work that is missing and the values that would suit them better."""

    acdc_documents: int
    samples: list[SampleJob]
    missing: MissingWork
    recoveries: list[RecoveryStatus]
    suggestions: list[Suggestion]


class ProposalReason(TypedDict):
    """This says why a recovery changes a field. A remark that changes nothing has an empty `field`."""

    field: str
    before: Any
    after: Any
    message: str


class ProposalRow(TypedDict):
    """These are the values proposed for one task's recovery, with the reasons and the attempts that they rest on."""

    task: str
    failed_jobs: int
    fields: dict[str, Any]
    reasons: list[ProposalReason]
    evidence: list[CitedAttempt]


class RecoveryRow(ProposalRow):
    """This is the resubmission that recovers a task. `created` is false if it existed before the call."""

    request: str
    status: str
    created: bool


class DeclinedRow(ProposalRow):
    """This is a task that is not recovered, because a retry is not expected to help."""

    code: str
    message: str


class RecoverReply(WriteReply):
    """This is the reply to a recovery, whose `result` holds `RecoveryRow`s."""

    declined: list[DeclinedRow]
