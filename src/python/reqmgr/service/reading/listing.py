"""This module lists requests a line each, with how their families stand."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from reqmgr.formats.search import Summary
from reqmgr.model.replies.requests import SummaryPage, SummaryRow
from reqmgr.recovery.ledger.progress import Progress
from reqmgr.service.core.context import Service
from reqmgr.service.core.giving_way import giving_way_if_many
from reqmgr.service.ledger.standing import progress_of_many
from reqmgr.service.reading.queries import page
from reqmgr.store.interface import Query


def list_requests(service: Service, query: Query, states: Collection[str] = ()) -> SummaryPage:
    """Return the query's page. With `states`, only requests whose family is in one of those match."""
    if not states:
        summaries, counts = page(service, query)
        progress = _progress_of(service, summaries)
        return SummaryPage(result=_rows(summaries, progress), total=sum(counts.values()), by_status=counts)
    summaries = service.store.summaries(service.store.find(replace(query, offset=0, limit=None)))
    progress = _progress_of(service, summaries)
    matching = [each for each in summaries if each.root in progress and progress[each.root].state in states]
    on_page = matching[query.offset :][: query.limit]
    counts = dict(Counter(summary.status for summary in matching))
    return SummaryPage(result=_rows(on_page, progress), total=len(matching), by_status=counts)


def _progress_of(service: Service, summaries: list[Summary]) -> dict[str, Progress]:
    with giving_way_if_many(summaries):
        return progress_of_many(service, {summary.root for summary in summaries})


def _rows(summaries: list[Summary], progress: dict[str, Progress]) -> list[SummaryRow]:
    # A request that was deleted a moment ago has no progress.
    return [_row(summary, progress[summary.root]) for summary in summaries if summary.root in progress]


def _row(summary: Summary, progress: Progress) -> SummaryRow:
    return {
        "name": summary.name,
        "revision": summary.revision,
        "generation": summary.generation,
        "status": summary.status,
        "request_type": summary.request_type,
        "priority": summary.priority,
        "created": summary.created,
        "updated": summary.updated,
        "requestor": summary.requestor,
        "campaign": summary.campaign,
        "team": summary.team,
        "parent": summary.parent,
        "root": summary.root,
        "status_since": summary.status_since,
        "state": progress.state,
        "fraction": progress.fraction,
    }
