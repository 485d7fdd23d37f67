"""These are the shapes of the replies about many families at once. Times are in seconds since 1970."""

from typing import TypedDict


class ReportRow(TypedDict):
    """This says how far some families have come.

    `fraction` is the mean of theirs, and it and `eta` are null if not known.
    """

    families: int
    requests: int
    by_state: dict[str, int]  # This counts the families that are not cancelled.
    cancelled: int
    by_status: dict[str, int]  # This counts requests.
    fraction: float | None
    core_hours: float
    wasted_core_hours: float
    eta: float | None


class CampaignRow(ReportRow):
    """This is the report on one campaign, with the acts that its policy allows."""

    campaign: str
    policy: list[str]


class AttentionRow(TypedDict):
    """This is a family that is not moving by itself.

    `request` is its original, and `member` is where the trouble lies.
    """

    request: str
    member: str
    campaign: str
    code: str
    message: str
    since: float
    command: str


class HourRow(TypedDict):
    """These are the jobs that succeeded in the hour from `start`.

    Events and lumis are those of each family's first task.
    """

    start: int
    jobs: int
    events: int
    lumis: int


class CauseRow(TypedDict):
    """These are the attempts that failed with one cause, and what they cost."""

    cause: str
    failed_attempts: int
    wasted_core_hours: float


class SiteRow(TypedDict):
    """This says what ran at one site. `site` is null for the attempts that name none."""

    site: str | None
    attempts: int
    failed_attempts: dict[str, int]  # These are counted by cause.
    core_hours: float
    wasted_core_hours: float


class ActivityRow(TypedDict):
    """This is what the jobs of some families have done: by hour, oldest first, and by cause and site, worst first."""

    hours: list[HourRow]
    causes: list[CauseRow]
    sites: list[SiteRow]
    left_out: list[str]  # The jobs of these requests are not counted, since their records are past the memory limit.


class PastActRow(TypedDict):
    """This is something that a policy has done. For a recovery, `request` is the resubmission that it made."""

    request: str
    act: str
    when: float
    reason: str


class DueActRow(TypedDict):
    """This is something that a policy would do now, unless `obstacle` says why it cannot."""

    request: str
    act: str
    reason: str
    obstacle: str | None


class PolicyRow(TypedDict):
    """This is a campaign's policy, and what it would do now.

    `unexamined` counts the families that the limit left out.
    """

    campaign: str
    policy: dict[str, bool]
    acts: list[DueActRow]
    unexamined: int
