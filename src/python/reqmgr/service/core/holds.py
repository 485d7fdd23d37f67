"""A hold keeps the work of a request, a campaign, a team or a site from starting.

Each hold is a document beside the requests, so neither putting nor releasing one rewrites any of them. A campaign
document with `"go": false` is a hold too.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence, Set

import msgspec
import orjson

from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.replies.holds import HoldKind, HoldRow
from reqmgr.model.sites import SiteLists
from reqmgr.model.spec import Spec
from reqmgr.model.status import LIVE, WITH_AGENT
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Write
from reqmgr.store.interface import Document, Query

# Requests in these statuses may still start jobs.
UNFINISHED = tuple(sorted(LIVE | WITH_AGENT))

_HOLD_KIND = "hold"


def placed_hold(draft: Draft, kind: HoldKind, name: str) -> HoldRow | None:
    """Return the hold that somebody has put on this, or None if there is none."""
    document = draft.document(_HOLD_KIND, _key(kind, name))
    return _parse(document) if document else None


def put_hold(draft: Draft, write: Write, kind: HoldKind, name: str, reason: str, *, by_import: bool = False) -> HoldRow:
    """Add a hold to a write, and return it. If there is one already, it gets the new reason and keeps its start."""
    earlier = placed_hold(draft, kind, name)
    when = earlier["when"] if earlier else time.time()
    hold = HoldRow(kind=kind, name=name, reason=reason, who=write.caller.login, when=when, by_import=by_import)
    draft.put(_HOLD_KIND, _key(kind, name), orjson.dumps(hold))
    return hold


def remove_hold(draft: Draft, kind: HoldKind, name: str) -> HoldRow | None:
    """Remove a hold with the draft's commit and return it, or return None if there is none."""
    document = draft.document(_HOLD_KIND, _key(kind, name))
    if document is None:
        return None
    draft.delete(_HOLD_KIND, document.key)
    return _parse(document)


def all_holds(service: Service) -> list[HoldRow]:
    """Return every hold: those that were put, by kind and name, and then the campaigns that have no go."""
    placed = map(_parse, service.store.documents(_HOLD_KIND))
    return [*placed, *_without_go(service.store.documents(CAMPAIGNS))]


def hold_without_go(service: Service, campaign: str) -> HoldRow | None:
    """Return the hold that a campaign's own document makes, if it has `"go": false`."""
    return hold_in_campaign_document(service.store.document(CAMPAIGNS, campaign))


def hold_in_campaign_document(document: Document | None) -> HoldRow | None:
    """Return the hold that this version of a campaign's document makes, if it has `"go": false`."""
    return next(_without_go([document] if document else []), None)


def held_sites(service: Service) -> list[str]:
    """Return the sites at which no job may start."""
    return [_parse(document)["name"] for document in service.store.documents(_HOLD_KIND, _key("site", ""))]


def hold_on(service: Service, spec: Spec) -> HoldRow | None:
    """Return a hold on a request, on its team or on one of its campaigns, or None if there is none."""
    campaigns = []
    for settings in (spec.settings, *(link.settings for link in spec.links.values())):
        if "Campaign" in settings:
            campaigns.append(settings["Campaign"].value)
    return next(_holds_on(service, [spec.name], [spec.value("Team", "")], campaigns), None)


def hold_on_campaign(service: Service, campaign: str) -> HoldRow | None:
    """Return a hold on a campaign, or None if there is none."""
    return next(_holds_on(service, [], [], [campaign]), None)


def without_held(service: Service, names: Sequence[str]) -> list[str]:
    """Return the requests less those that are seen to be held without compiling them.

    A hold on the campaign of a single task is not seen here, so `hold_on` has the last word.
    """
    summaries = service.store.summaries(names)
    teams = {summary.team or "" for summary in summaries}
    campaigns = {summary.campaign for summary in summaries}
    held = {(hold["kind"], hold["name"]) for hold in _holds_on(service, names, teams, campaigns)}
    return [
        summary.name
        for summary in summaries
        if held.isdisjoint({("request", summary.name), ("team", summary.team), ("campaign", summary.campaign)})
    ]


def held_requests(
    service: Service, statuses: Sequence[str] = UNFINISHED, among: Set[str] | None = None
) -> dict[str, HoldRow]:
    """Return each request in these statuses that can start no job, with a hold that is the cause.

    A site's hold counts once every site that the request allows is held. No request is compiled, but site lists are
    slow to read, so a caller that cares for only some requests names them in `among`.
    """
    holds = all_holds(service)
    if not holds:
        return {}
    candidates = service.store.find(Query({"status": statuses}))
    if among is not None:
        candidates = [name for name in candidates if name in among]
    held = _held_by_name(service, holds, statuses, set(candidates))
    for name, hold in _held_by_sites(service, holds, candidates):
        held.setdefault(name, hold)
    return held


def _held_by_name(
    service: Service, holds: list[HoldRow], statuses: Sequence[str], candidates: Set[str]
) -> dict[str, HoldRow]:
    """Return the candidates that are held themselves, or whose campaign or team is."""
    held = {}
    for hold in holds:
        if hold["kind"] == "request" and hold["name"] in candidates:
            held[hold["name"]] = hold
        elif hold["kind"] in ("campaign", "team"):
            for name in requests_under(service, hold["kind"], hold["name"], statuses):
                if name in candidates:
                    held.setdefault(name, hold)
    return held


def _held_by_sites(service: Service, holds: list[HoldRow], candidates: list[str]) -> Iterator[tuple[str, HoldRow]]:
    """Yield each candidate that allows only held sites, with the hold on one of them."""
    by_site = {hold["name"]: hold for hold in holds if hold["kind"] == "site"}
    if not by_site:
        return
    for name, lists in site_lists(service, candidates):
        own_holds = [by_site[site] for site in lists.whitelist if site in by_site]
        if own_holds and lists.allow_only(by_site):
            yield name, own_holds[0]


def requests_under(service: Service, kind: HoldKind, name: str, statuses: Sequence[str] = UNFINISHED) -> list[str]:
    """Return the requests in these statuses that a hold concerns. A site's concerns all that may run there."""
    if kind == "site":
        candidates = service.store.find(Query({"status": statuses}))
        return [request for request, lists in site_lists(service, candidates) if lists.allow_any([name])]
    search_key = "name" if kind == "request" else kind
    return service.store.find(Query({search_key: [name], "status": statuses}))


def site_lists(service: Service, names: Sequence[str]) -> Iterator[tuple[str, SiteLists]]:
    """Yield each request's name with its site lists."""
    for name, document in service.store.request_documents(names):
        yield name, msgspec.json.decode(document, type=SiteLists)


def _holds_on(
    service: Service, requests: Collection[str], teams: Collection[str], campaigns: Collection[str]
) -> Iterator[HoldRow]:
    keys = [_key("request", name) for name in requests]
    keys += [_key("team", name) for name in teams]
    keys += [_key("campaign", name) for name in campaigns]
    yield from map(_parse, service.store.documents_with_keys(_HOLD_KIND, keys))
    yield from _without_go(service.store.documents_with_keys(CAMPAIGNS, list(campaigns)))


def _without_go(campaigns: Iterable[Document]) -> Iterator[HoldRow]:
    for campaign in campaigns:
        # Other services write these documents too, and may spell the value as text or as a number.
        if str(orjson.loads(campaign.body).get("go")).strip().lower() in ("false", "0"):
            reason = 'the campaign\'s document has "go": false'
            yield HoldRow(kind="campaign", name=campaign.key, reason=reason, who=None, when=None, by_import=False)


def _parse(document: Document) -> HoldRow:
    hold: HoldRow = orjson.loads(document.body)
    return hold


def _key(kind: HoldKind, name: str) -> str:
    return f"{kind}:{name}"
