"""This module limits the memory that one call takes for what a family has gathered over many calls.

Reports are never refused for that, so a family can grow without end. Whatever keeps a part of it in memory says so
here, from stored counts and before reading where it can. The call is refused once the sum passes its allowance.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from reqmgr.model.problems import Invalid, Problem

# These sizes include what a call makes of each thing for a while. The benchmark `limits` measures the result.
EDGE_BYTES = 110  # This is for one end of a range of lumis, however many sets have it.
EDGE_IN_A_SET_BYTES = 9
PIECE_BYTES = 310  # This is for a job's work, without its file names and lumis.
RANGE_OF_A_PIECE_BYTES = 130
DOCUMENT_KEY_BYTES = 220
DECODED_BYTES_PER_BYTE = 10  # This is for JSON.
FACT_BYTES = 700
TASK_BYTES = 4500  # This is for one task of one request, in its spec and in the ledger.

LARGE_BYTES = 32 * 2**20


class FamilyTooLarge(Invalid):
    """A call needs more of a family in memory than the server allows."""

    def __init__(self, message: str) -> None:
        super().__init__(Problem("", "too-large", message))


@dataclass(slots=True)
class Allowance:
    """This is how much memory one call may take for a family, and how much it has taken."""

    family: str
    most_mb: int
    before_large: Callable[[], None]  # This is called once, before the call takes over `LARGE_BYTES`. It may wait.
    spent_bytes: int = 0
    is_large: bool = False

    def refusal(self) -> FamilyTooLarge:
        """Return the refusal of a call that is past this allowance."""
        message = (
            f"the records of {self.family} are past the limit of {self.most_mb} MB of memory for one call, though "
            "none is lost; raise the setting family_memory_mb, or list the failed jobs with GET jobs/NAME, run their "
            "work in new requests, and close this one out with AcceptIncomplete"
        )
        return FamilyTooLarge(message)


_CURRENT: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def within(allowance: Allowance) -> Iterator[None]:
    """Hold the block to an allowance. Inside another such block, it shares what is left of the outer one."""
    outer = _CURRENT.get()
    spent_before = outer.spent_bytes if outer else 0
    token = _CURRENT.set(outer or allowance)
    try:
        yield
    finally:
        _CURRENT.reset(token)
        if outer:
            outer.spent_bytes = spent_before


def check(size_bytes: int) -> None:
    """Refuse the call unless this much more would fit. This never waits, so it can be called under a lock."""
    allowance = _CURRENT.get()
    if allowance and allowance.spent_bytes + size_bytes > allowance.most_mb * 2**20:
        raise allowance.refusal()


def prepare_for(size_bytes: int) -> None:
    """Wait for the call's turn, if taking this much more would make it a large one."""
    allowance = _CURRENT.get()
    if allowance and not allowance.is_large and allowance.spent_bytes + size_bytes > LARGE_BYTES:
        allowance.is_large = True
        allowance.before_large()


def borrow(size_bytes: int) -> None:
    """Make room for memory that is given back soon, or refuse the call."""
    check(size_bytes)
    prepare_for(size_bytes)


def spend(size_bytes: int) -> None:
    """Count memory that is kept until the call ends, or refuse the call."""
    borrow(size_bytes)
    if allowance := _CURRENT.get():
        allowance.spent_bytes += size_bytes
