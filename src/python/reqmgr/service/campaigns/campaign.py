"""This module reads the policies of campaigns from their documents."""

from typing import NamedTuple

import orjson

from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.policy import Act, Policy
from reqmgr.service.core.context import Service


class Campaign(NamedTuple):
    """This is a campaign with its policy. One that has no document has no policy either."""

    name: str
    policy: Policy = frozenset()
    document: bytes = b""


def policy_in(document: bytes) -> Policy:
    """Return the acts that a campaign's document allows."""
    switches = orjson.loads(document).get("policy")
    if not isinstance(switches, dict):  # Earlier releases stored a member of this name unchecked.
        return frozenset()
    return frozenset(act for act in Act if switches.get(act) is True)


class Campaigns(dict[str, Campaign]):
    """These are campaigns by name.

    Each is read when it is first asked for, so make a new one of these for each call.
    """

    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service = service

    def __missing__(self, name: str) -> Campaign:
        stored = self._service.store.document(CAMPAIGNS, name)
        self[name] = Campaign(name, policy_in(stored.body), stored.body) if stored else Campaign(name)
        return self[name]
