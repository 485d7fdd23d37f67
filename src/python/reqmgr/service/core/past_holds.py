"""This module records when holds stood, so that the time under one is not taken for a lack of progress."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from reqmgr.model.replies.holds import HoldKind, HoldRow
from reqmgr.model.status import UNDER_WAY
from reqmgr.service.core import holds
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft

_KIND = "past-holds"
_MOST_SPANS = 20

Span = tuple[float, float]  # It has the times of a hold's start and of its release.


class _PastHolds(Struct, frozen=True):
    """These are the latest holds on one request, campaign, team or site that have been released."""

    kind: HoldKind
    name: str
    spans: list[Span]


def note_release(draft: Draft, hold: HoldRow) -> None:
    """Record with the draft's commit that a hold has ended. One that has no known start is taken to be very old."""
    key = f"{hold['kind']}:{hold['name']}"
    stored = draft.document(_KIND, key)
    spans = msgspec.json.decode(stored.body, type=_PastHolds).spans if stored else []
    spans.append((hold["when"] or 0, time.time()))
    draft.put(_KIND, key, msgspec.json.encode(_PastHolds(hold["kind"], hold["name"], spans[-_MOST_SPANS:])))


def spans_by_request(service: Service, names: Sequence[str], since: float) -> dict[str, list[Span]]:
    """Return the holds that concerned each of these requests, leaving out those that were released before `since`."""
    found: defaultdict[str, list[Span]] = defaultdict(list)
    by_site = {}
    corrected = service.clock.corrected
    for document in service.store.documents(_KIND):
        past = msgspec.json.decode(document.body, type=_PastHolds)
        spans = [(corrected(start), corrected(end)) for start, end in past.spans if corrected(end) > since]
        if not spans:
            continue
        if past.kind == "site":
            by_site[past.name] = spans
        elif past.kind == "request":
            found[past.name] += spans
        else:
            for name in holds.requests_under(service, past.kind, past.name, sorted(UNDER_WAY)):
                found[name] += spans
    if by_site:
        for name, lists in holds.site_lists(service, names):
            for site, spans in by_site.items():
                if lists.allow_any([site]):
                    found[name] += spans
    return {name: found[name] for name in names}


def seconds_held(spans: Iterable[Span], since: float) -> float:
    """Return how much of the time after `since` lay under at least one of the holds."""
    total_s = 0.0
    counted_until = since
    for start, end in sorted(spans):
        if end > counted_until:
            total_s += end - max(start, counted_until)
            counted_until = end
    return total_s
