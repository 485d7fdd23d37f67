"""These are the shapes of the replies about holds."""

from typing import Literal, TypedDict

HoldKind = Literal["request", "campaign", "team", "site"]


class HoldRow(TypedDict):
    """This is a hold, with who put it and when. A campaign's `"go": false` has neither."""

    kind: HoldKind
    name: str
    reason: str
    who: str | None
    when: float | None
    by_import: bool  # An import put it on a request that was live in ReqMgr2.


class PlacedHoldRow(HoldRow):
    """This is a hold that has just been put, with the unfinished requests that it concerns."""

    requests: int
    unreached: list[str]  # WMCore's queue has these, and its agents know no holds.
