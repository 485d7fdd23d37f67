"""This module keeps each family's progress between calls. `service.ledger.standing` keeps it up to date."""

import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from reqmgr.recovery.ledger.progress import Progress

# This is how long the ledger took to read, of which the present write has used a digest. It may have to be read again.
DIGEST_TOOK_S = ContextVar("digest_took_s", default=0.0)


class Stamp(NamedTuple):
    """These numbers change whenever anything that the ledger reads of one request does."""

    request: str
    revision: int
    attempts: int
    document_changes: int


@dataclass(frozen=True, slots=True)
class Digest:
    """A digest is what a family's ledger came to when it was last read."""

    stamps: tuple[Stamp, ...]
    active: frozenset[str]  # These members are assigned and have not ended.
    progress: Progress
    took_s: float = 0  # Reading the ledger took this long.
    last_report_at: float | None = None  # The latest attempt of any member arrived then.
    first_task: str | None = None  # This is the original's. It is known if the ledger was read.


@dataclass
class Digests:
    """These are the digests by original request, and how far the changes that can outdate them have been followed."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    by_root: dict[str, Digest] = field(default_factory=dict)
    root_of: dict[str, str] = field(default_factory=dict)  # By the name of each member of those families.
    # These families have new reports on active members, which change the counts but not the state. The value is
    # when the first of those was noticed.
    lagging: dict[str, float] = field(default_factory=dict)
    cursor: str | None = None
    attempt_counts: dict[str, int] = field(default_factory=dict)
    document_changes: dict[str, int] = field(default_factory=dict)
    # This has, by original request, when new reports were last noticed. `last_report_at` is the highest time of any
    # report, so after the wall clock is stepped back it does not show them.
    reports_noticed_at: dict[str, float] = field(default_factory=dict)
    has_unsaved: bool = False
    _reading: "WeakValueDictionary[str, threading.Lock]" = field(default_factory=WeakValueDictionary)

    def reading_lock(self, root: str) -> threading.Lock:
        """Return the lock under which a family's digest is made. Two ledgers of it at once take twice the memory."""
        with self.lock:
            return self._reading.setdefault(root, threading.Lock())

    def keep(self, root: str, digest: Digest) -> None:
        """Keep a digest that is known to be up to date."""
        self.by_root[root] = digest
        self.lagging.pop(root, None)
        for stamp in digest.stamps:
            self.root_of[stamp.request] = root

    def drop(self, root: str) -> None:
        """Forget a family's digest, if there is one."""
        self.by_root.pop(root, None)
        self.lagging.pop(root, None)
