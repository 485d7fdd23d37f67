"""This module finds the families that are not moving by themselves, and says why, since when, and what to do."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from reqmgr.formats.search import Summary
from reqmgr.model.policy import Act
from reqmgr.model.problems import NotFound
from reqmgr.model.replies.campaigns import AttentionRow
from reqmgr.model.replies.holds import HoldRow
from reqmgr.model.status import AWAITING_ASSIGNMENT
from reqmgr.recovery.ledger.progress import State
from reqmgr.service.campaigns.campaign import Campaign, Campaigns
from reqmgr.service.campaigns.ended import examine_ended
from reqmgr.service.campaigns.families import FamilySummary, Holds, find_families, unarchived
from reqmgr.service.campaigns.findings import Code, Finding, command
from reqmgr.service.campaigns.outlook import find_outlook, has_family_ended, keep_outlook, kept_outlook
from reqmgr.service.campaigns.under_way import AgentSurvey
from reqmgr.service.core.context import Service
from reqmgr.service.core.outlooks import Outlook
from reqmgr.store.interface import Query

_DRY_RUNS_S = 0.2  # One call spends about this long on the dry runs that the controller has not come to yet.
_QUICK_COUNT_S = 0.1
_LONGEST_LAG_S = 60


def attention(service: Service, query: Query) -> list[AttentionRow]:
    """Return a row for each family that matches and is not moving by itself. The longest wait comes first."""
    families = [family for family in find_families(service, unarchived(query)) if not family.is_settled]
    examination = _Examination(service, families)
    rows = []
    for family in families:
        if finding := next(examination.findings(family), None):
            rows.append(_row(family, finding))
    return sorted(rows, key=lambda row: row["since"])


def count_by_code(rows: Sequence[AttentionRow]) -> dict[str, int]:
    """Return how many of the rows have each code, including the codes that none has."""
    counts = Counter(row["code"] for row in rows)
    return {code.value: counts[code] for code in Code}


class AttentionCounts:
    """This class counts for the metrics how many of all families need attention for each reason.

    Metrics are asked for all day, so a count that took long stands for up to a minute.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: dict[str, int] = {}
        self._good_until = 0.0

    def read(self, service: Service) -> dict[str, int]:
        """Return the latest counts, which are made now if they are due."""
        with self._lock:
            if time.monotonic() >= self._good_until:
                started = time.thread_time()
                self._counts = count_by_code(attention(service, Query()))
                took_s = time.thread_time() - started
                if took_s > _QUICK_COUNT_S:
                    self._good_until = time.monotonic() + min(100 * took_s, _LONGEST_LAG_S)
            return self._counts


class _Examination:
    """This class takes one look at many families. What they have in common is read once."""

    def __init__(self, service: Service, families: Sequence[FamilySummary]) -> None:
        self._service = service
        self._campaigns = Campaigns(service)
        self._holds = Holds(service, families)
        self._agents = AgentSurvey(service, families)
        self._now = service.clock.now()
        self._dry_runs_s = 0.0

    def findings(self, family: FamilySummary) -> Iterator[Finding]:
        """Yield what is wrong with a family. What has to be mended first comes first."""
        if held := self._holds.on_family(family):
            yield _describe_hold(held.member, held.hold)
        for member in family.under_way:
            if finding := self._agents.examine(member, family.digest.last_report_at):
                yield finding

        campaign = self._campaigns[family.original.campaign]
        outlook = self._outlook(family, campaign)
        due = outlook.due if outlook else None
        if due and not due.obstacle:
            return  # The controller is about to carry it out.
        if due and due.act is Act.ASSIGN:
            message = f"the policy cannot assign it: {due.obstacle}; mend that in the campaign, or in the command"
            yield Finding(due.request, Code.NOT_ASSIGNED, message, family.last_moved, command("assign", due.request))
        if not has_family_ended(family):
            yield from self._examine_unassigned(family)
        elif outlook := outlook or _assume_outlook(family, campaign):
            yield examine_ended(family, outlook)

    def _outlook(self, family: FamilySummary, campaign: Campaign) -> Outlook | None:
        """Return the family's outlook, or None if this call has no time left for its dry runs."""
        outlook = kept_outlook(self._service, family, campaign)
        if outlook or self._dry_runs_s > _DRY_RUNS_S:
            return outlook
        started = time.monotonic()
        try:
            outlook = find_outlook(self._service, family, campaign)
        except NotFound:  # It was deleted a moment ago.
            return None
        keep_outlook(self._service, family, campaign, outlook)
        self._dry_runs_s += time.monotonic() - started
        return outlook

    def _examine_unassigned(self, family: FamilySummary) -> Iterator[Finding]:
        for member in family.members:
            if member.status not in AWAITING_ASSIGNMENT:
                continue
            name = member.name
            since = self._service.clock.corrected(member.status_since)
            if member.status == "failed":
                yield Finding(name, Code.NOT_ASSIGNED, "it failed before it ran", since, command("assign", name))
            elif self._now - since > self._service.settings.stalled_s and not family.under_way:
                action = "approve" if member.status == "new" else "assign"
                message = f"it has been {member.status} for a long time"
                yield Finding(name, Code.STALLED, message, since, command(action, name))


def _assume_outlook(family: FamilySummary, campaign: Campaign) -> Outlook | None:
    """Return the likeliest outlook of a family that has ended, or None if its policy is likely to take it further."""
    is_complete = family.digest.progress.state is State.COMPLETE
    next_act = Act.CLOSE_OUT if is_complete else Act.RECOVER
    return None if next_act in campaign.policy else Outlook(is_recoverable=not is_complete)


def _describe_hold(member: Summary, hold: HoldRow) -> Finding:
    kind = hold["kind"]
    name = hold["name"]
    message = f"the {kind} {name} is held: {hold['reason']}"
    if kind == "site":
        message += "; it may run at no site that is not held"
    end_of_options = ["--"] if name.startswith("-") else []
    verb = ["release", kind] if hold["who"] else ["campaign", "go"]  # Nobody has put the hold that `go` makes.
    release = command(*verb, *end_of_options, name)
    return Finding(member.name, Code.HELD, message, hold["when"] or member.status_since, release)


def _row(family: FamilySummary, finding: Finding) -> AttentionRow:
    return AttentionRow(
        request=family.name,
        member=finding.member,
        campaign=family.original.campaign,
        code=finding.code.value,
        message=finding.message,
        since=finding.since,
        command=finding.command,
    )
