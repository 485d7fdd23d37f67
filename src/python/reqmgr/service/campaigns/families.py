"""This module finds whole families by a query, with how each one stands. No request is compiled for that."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from reqmgr.formats.search import Summary
from reqmgr.model.replies.holds import HoldRow
from reqmgr.model.status import ACTIVE, AWAITING_ASSIGNMENT, CANCELLED, CLOSED, UNDER_WAY
from reqmgr.service.core import holds
from reqmgr.service.core.context import Service
from reqmgr.service.core.digests import Digest
from reqmgr.service.ledger.standing import digest_of, digests_of_many
from reqmgr.store.interface import Query

# A hold means something to a request in one of these statuses, if only that no policy acts on it.
_CAN_BE_HELD = sorted({*AWAITING_ASSIGNMENT, *holds.UNFINISHED, "completed"})


@dataclass(frozen=True, slots=True)
class FamilySummary:
    """These are the summaries of a family's requests, oldest first, with the digest of its ledger."""

    original: Summary
    members: list[Summary]
    digest: Digest

    @property
    def name(self) -> str:
        """Return the name of the original request."""
        return self.original.name

    @property
    def under_way(self) -> list[Summary]:
        """Return the members that are assigned and have not ended."""
        return [member for member in self.members if member.status in UNDER_WAY]

    @property
    def is_settled(self) -> bool:
        """Return whether operators have accepted or cancelled the family, and nothing of it still runs."""
        status = self.original.status
        return (status in CLOSED or status in CANCELLED) and not self.under_way

    @property
    def last_moved(self) -> float:
        """Return when a member last changed its status."""
        return max(member.status_since for member in self.members)


def unarchived(query: Query) -> Query:
    """Return the query for requests that are not archived, unless it asks for statuses of its own."""
    return replace(query, keys={"status": ACTIVE, **query.keys})


def find_families(service: Service, query: Query) -> list[FamilySummary]:
    """Return every family that has a member which matches the query."""
    store = service.store
    summaries = {summary.name: summary for summary in store.summaries(store.find(query))}
    roots = list(dict.fromkeys(summary.root for summary in summaries.values()))
    digests = digests_of_many(service, roots)
    # A digest names every member of its family, which saves a search for them.
    others = [stamp.request for digest in digests.values() for stamp in digest.stamps if stamp.request not in summaries]
    summaries.update((summary.name, summary) for summary in store.summaries(others))

    members: defaultdict[str, list[Summary]] = defaultdict(list)
    for summary in sorted(summaries.values(), key=lambda summary: summary.created):
        members[summary.root].append(summary)
    # A request that was deleted a moment ago has no summary or no digest.
    present = [root for root in roots if root in summaries and root in digests]
    return [FamilySummary(summaries[root], members[root], digests[root]) for root in present]


def family_summary(service: Service, name: str) -> FamilySummary | None:
    """Return the family that this request belongs to, or None if there is no such request."""
    store = service.store
    for summary in store.summaries([name]):
        digest = digest_of(service, summary.root)
        members = sorted(store.summaries([stamp.request for stamp in digest.stamps]), key=lambda each: each.created)
        original = next(member for member in members if member.name == summary.root)
        return FamilySummary(original, members, digest)
    return None


def hold_on_family(service: Service, family: FamilySummary) -> HoldRow | None:
    """Return a hold that keeps a policy from acting on the family, if there is one. This compiles its members."""
    for member in family.members:
        if member.status in _CAN_BE_HELD and (hold := holds.hold_on(service, service.load(member.name).spec)):
            return hold
    return None


class HeldMember(NamedTuple):
    """This is a member of a family, with the hold that is on it."""

    member: Summary
    hold: HoldRow


class Holds:
    """These are the holds as they are now, for asking about many families."""

    def __init__(self, service: Service, families: Sequence[FamilySummary]) -> None:
        names = {member.name for family in families for member in family.members}
        self._by_request = holds.held_requests(service, _CAN_BE_HELD, among=names)

    def on_family(self, family: FamilySummary) -> HeldMember | None:
        """Return a held member that keeps the family from moving, if there is one."""
        if not self._by_request:
            return None
        for member in family.under_way or family.members:
            hold = self._by_request.get(member.name)
            # A held site stops jobs and nothing else, so it does not keep a family from being recovered or closed.
            if hold and (hold["kind"] != "site" or member.status in UNDER_WAY):
                return HeldMember(member, hold)
        return None
