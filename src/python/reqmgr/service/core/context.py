"""This module has what every use case works with: the store, the settings, and requests compiled lately."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from reqmgr.compiler.compile import fold, spec_of
from reqmgr.compiler.resolve import Resolver
from reqmgr.formats.record_json import load_record
from reqmgr.model.addresses import at_address
from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.model.record import Record
from reqmgr.model.spec import Spec
from reqmgr.service.core.admin_token import AdminToken
from reqmgr.service.core.cache import SizedCache
from reqmgr.service.core.change_feed import ChangeFeed
from reqmgr.service.core.commits import Committer
from reqmgr.service.core.digests import Digests
from reqmgr.service.core.outlooks import KeptOutlook
from reqmgr.service.core.slow_answers import SlowAnswers
from reqmgr.service.core.timers import Timers, WallClock
from reqmgr.service.external.dbs import Dbs
from reqmgr.settings import Settings
from reqmgr.store.attempts.interface import Attempts
from reqmgr.store.interface import Store

if TYPE_CHECKING:
    from reqmgr.service.core.writes import CommitHook

_COMPILED_BYTES = 24 * 2**20
_RENDERED_BYTES = 16 * 2**20
_SUMMARIES_BYTES = 12 * 2**20


@dataclass(frozen=True, slots=True)
class Request:
    """This is a record together with the spec that it compiles to."""

    record: Record
    spec: Spec
    resolver: Resolver = field(compare=False, repr=False)

    @classmethod
    def of(cls, record: Record, earlier: Resolver | None = None) -> "Request":
        """Compile a record. `earlier` is a resolver that has applied its first layers already."""
        resolver = fold(record, earlier)
        return cls(record, spec_of(record, resolver), resolver)


class Service:
    """These are the stores, the settings, and whatever else lives as long as the process.

    `service/startup.py` makes it.
    """

    def __init__(
        self, settings: Settings, store: Store, attempts: Attempts, commit_hooks: Sequence["CommitHook"] = ()
    ) -> None:
        self.settings = settings
        self.store = store
        self.attempts = attempts
        self.commit_hooks = list(commit_hooks)
        self.timers = Timers()
        self.clock = WallClock()
        # This is held from the last check to the commit, so that rules across requests hold.
        self.write_lock = threading.RLock()
        self.committer = Committer(store, self.write_lock)
        # This is notified after every commit, and when the server stops.
        self.written = threading.Condition()
        self.stopping = threading.Event()
        self.change_feed = ChangeFeed(store, self.written, self.stopping)
        self.large_call_lock = threading.Lock()  # A call holds this while it has much of a family in memory.
        self.digests = Digests()
        self.outlooks: dict[str, KeptOutlook] = {}  # These are kept by original request.
        self.slow_answers = SlowAnswers()
        self.dbs = Dbs(settings)
        # These are specs and pickles as they are sent, by format, request name and ETag.
        self.rendered: SizedCache[tuple[str, str, str], bytes] = SizedCache(_RENDERED_BYTES)
        self.failure_summaries: SizedCache[Hashable, bytes] = SizedCache(_SUMMARIES_BYTES)
        self._compiled: SizedCache[str, Request] = SizedCache(_COMPILED_BYTES)

    @cached_property
    def admin_token(self) -> AdminToken:
        """Return the admin's token. Its file is created on first use, so a backup leaves none behind."""
        return AdminToken(self.settings.data_dir)

    @property
    def is_writer(self) -> bool:
        """Return whether this process writes. That ends for good when another process takes over the store."""
        return self.store.is_writer

    def close(self) -> None:
        """Stop the service's threads, and close its stores."""
        self.change_feed.close()
        self.dbs.close()
        self.attempts.close()
        self.store.close()

    def find(self, name: str) -> Request | None:
        """Return the request as it is stored now, or None if there is none of that name."""
        cached = self._compiled.get(name)
        if cached and cached.record.revision == self.store.revision(name):
            return cached
        stored = self.store.record(name)
        if stored is None:
            return None
        request = Request.of(at_address(load_record(stored), f"{self.settings.url}/couchdb"))
        self.remember(request, len(stored))
        return request

    def load(self, name: str) -> Request:
        """Return the request as it is stored now, or raise `NotFound`."""
        request = self.find(name)
        if request is None:
            raise NotFound(Problem("RequestName", "not-found", f"there is no request named {quoted(name)}"))
        return request

    def remember(self, request: Request, record_bytes: int) -> None:
        """Keep a stored request compiled, so that the next call on it need not compile it again."""
        size_in_memory = 10 * record_bytes + 2000 * len(request.resolver.shape.nodes)
        self._compiled.put(request.record.name, request, size_in_memory)
