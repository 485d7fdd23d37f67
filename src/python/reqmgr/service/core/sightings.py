"""This module records which agents have lately asked for each team's requests, and for which sites."""

import time
from urllib.parse import quote

import msgspec
from msgspec import Struct

from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.store.interface import Document

KIND = "agents-seen"
# Agents call every few seconds. A sighting is stored again only when it is this old, so it may be this much too early.
PRECISION_S = 60
_MOST_AGENTS_OF_A_TEAM = 1000


class Sighting(Struct, frozen=True):
    """A sighting is an agent's latest claim or renewal. A claim counts even if it found nothing."""

    team: str
    agent: str
    sites: tuple[str, ...]  # With none, the agent takes work for any site.
    seen: float


def agents_seen(service: Service, team: str) -> list[Sighting]:
    """Return the agents of a team, latest first. The list is empty if no agent has ever claimed for the team."""
    return _parse(service.store.document(KIND, _key(team)))


def all_agents_seen(service: Service) -> list[Sighting]:
    """Return the agents of every team."""
    return [sighting for document in service.store.documents(KIND) for sighting in _parse(document)]


def note_sighting(draft: Draft, team: str, agent: str, sites: tuple[str, ...]) -> None:
    """Record with the draft's commit that an agent has called, unless the store says as much already."""
    now = time.time()
    # This read is not the draft's, so that a call with nothing to record cannot conflict with another agent's.
    for sighting in agents_seen(draft.service, team):
        if sighting.agent == agent and sighting.sites == sites and abs(now - sighting.seen) < PRECISION_S:
            return
    others = [sighting for sighting in _parse(draft.document(KIND, _key(team))) if sighting.agent != agent]
    latest_first = [Sighting(team, agent, sites, now), *others]
    draft.put(KIND, _key(team), msgspec.json.encode(latest_first[:_MOST_AGENTS_OF_A_TEAM]))


def _key(team: str) -> str:
    return quote(team, safe="")


def _parse(document: Document | None) -> list[Sighting]:
    if document is None:
        return []
    return msgspec.json.decode(document.body, type=list[Sighting])
