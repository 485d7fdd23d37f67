"""This module adds up what the jobs of many families have done: by hour, by site, and by cause of failure."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

from reqmgr.model.replies.campaigns import ActivityRow, CauseRow, HourRow, SiteRow
from reqmgr.model.spec import Spec
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.facts import AttemptResult
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.usage import COST_FACTS, PACE_FACTS, Usage, work_by_hour
from reqmgr.service.campaigns.families import FamilySummary
from reqmgr.service.campaigns.report import families_to_report
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.context import Service
from reqmgr.store.interface import Query

_FACTS = (AttemptResult, *COST_FACTS, *PACE_FACTS)


@dataclass
class _Totals:
    usage: Usage = field(default_factory=Usage)
    hours: dict[int, HourRow] = field(default_factory=dict)
    # These count attempts by site and then by cause. A success has no cause.
    attempts: defaultdict[str | None, Counter[Cause | None]] = field(default_factory=lambda: defaultdict(Counter))
    left_out: list[str] = field(default_factory=list)

    def add_task(self, tally: Tally, is_first_task: bool) -> None:
        for result, attempts in tally[AttemptResult].items():
            self.attempts[result.site][result.cause] += attempts
        for work in work_by_hour(tally):
            hour = self.hours.setdefault(work.start, HourRow(start=work.start, jobs=0, events=0, lumis=0))
            hour["jobs"] += work.jobs
            if is_first_task:  # Later tasks and merges handle the same events again.
                hour["events"] += work.events
                hour["lumis"] += work.lumis


def activity(service: Service, query: Query) -> ActivityRow:
    """Return what the jobs of the families that match have done. This reads each request that has reported."""
    totals = _Totals()
    for family in families_to_report(service, query):
        _add_family(service, family, totals)
    hours = [totals.hours[start] for start in sorted(totals.hours)]
    return ActivityRow(hours=hours, causes=_cause_rows(totals), sites=_site_rows(totals), left_out=totals.left_out)


def _add_family(service: Service, family: FamilySummary, totals: _Totals) -> None:
    reported = [stamp.request for stamp in family.digest.stamps if stamp.attempts]
    if not reported:
        return
    first_task = family.digest.first_task or _spec_of(service, family.name).top.name
    for name in reported:
        try:
            with limited_memory(service, family.name):
                tallies = service.attempts.tallies(name, _FACTS)
        except FamilyTooLarge:
            # It names more nodes or sites than fit in memory, and the others must still be shown.
            totals.left_out.append(name)
            continue
        totals.usage.add(tallies, partial(_spec_of, service, name))
        for task, tally in tallies.items():
            totals.add_task(tally, is_first_task=task == first_task)


def _spec_of(service: Service, name: str) -> Spec:
    return service.load(name).spec


def _cause_rows(totals: _Totals) -> list[CauseRow]:
    attempts: Counter[Cause | None] = sum(totals.attempts.values(), Counter())
    rows = []
    for cause, count in attempts.most_common():
        if cause:
            wasted = round(totals.usage.wasted_by_cause[cause], 3)
            rows.append(CauseRow(cause=cause.value, failed_attempts=count, wasted_core_hours=wasted))
    return sorted(rows, key=lambda row: -row["wasted_core_hours"])


def _site_rows(totals: _Totals) -> list[SiteRow]:
    rows = []
    for site, by_cause in totals.attempts.items():
        cost = totals.usage.by_site[site]
        row = SiteRow(
            site=site,
            attempts=by_cause.total(),
            failed_attempts={cause.value: count for cause, count in by_cause.most_common() if cause},
            core_hours=round(cost.used, 3),
            wasted_core_hours=round(cost.wasted, 3),
        )
        rows.append(row)
    return sorted(rows, key=lambda row: (-row["wasted_core_hours"], row["site"] or ""))
