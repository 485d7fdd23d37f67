"""The shapes of the replies about holds."""

from typing import TypedDict


class HoldRow(TypedDict):
    """A hold, with who put it and when."""

    kind: str
    name: str
    reason: str
    who: str
    when: float
    by_import: bool  # An import put it on a request that was live in ReqMgr2.
