"""These are the reasons for which a family can need a person."""

import shlex
from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    """This says why a family is not moving by itself."""

    HELD = "held"
    NO_AGENT = "no-agent"
    LEASE_EXPIRED = "lease-expired"
    UNRUNNABLE = "unrunnable"
    STALLED = "stalled"
    NOT_ASSIGNED = "not-assigned"
    MISSING_WORK = "missing-work"
    DECLINED = "declined"
    NOT_CLOSED = "not-closed"


class Finding(NamedTuple):
    """This says what is wrong with one member of a family, since when, and the command that mends it."""

    member: str
    code: Code
    message: str
    since: float
    command: str


def command(*words: str) -> str:
    """Return a `reqmgr` command that is safe to paste into a shell."""
    return shlex.join(["reqmgr", *words])
