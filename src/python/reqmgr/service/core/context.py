"""What every use case works with: the store, the settings, and requests compiled lately."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from reqmgr.compiler.compile import fold, spec_of
from reqmgr.compiler.resolve import Resolver
from reqmgr.formats.record_json import load_record
from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.model.record import Record
from reqmgr.model.spec import Spec
from reqmgr.settings import Settings
from reqmgr.store.interface import Store

T = TypeVar("T")

_RECENT_BYTES = 24 * 2**20


@dataclass(frozen=True, slots=True)
class Request:
    record: Record
    spec: Spec
    resolver: Resolver = field(compare=False, repr=False)

    @classmethod
    def of(cls, record: Record, earlier: Resolver | None = None) -> "Request":
        resolver = fold(record, earlier)
        return cls(record, spec_of(record, resolver), resolver)


@dataclass
class Service:
    store: Store
    settings: Settings
    # Held from the last check to the commit, so that rules across requests hold. Only one process writes requests.
    write_lock: threading.RLock = field(default_factory=threading.RLock)
    # Notified after every commit, and when the server stops.
    written: threading.Condition = field(default_factory=threading.Condition)
    stopping: threading.Event = field(default_factory=threading.Event)
    _recent: LRUCache[str, tuple[Request, int]] = field(default_factory=lambda: LRUCache(_RECENT_BYTES, itemgetter(1)))
    _recent_lock: threading.Lock = field(default_factory=threading.Lock)
    _parts: dict[Callable[["Service"], Any], Any] = field(default_factory=dict)
    _parts_lock: threading.RLock = field(default_factory=threading.RLock)

    def part(self, make: Callable[["Service"], T]) -> T:
        """State that one use case keeps for the life of the service, made on first use and closed with it."""
        if make not in self._parts:
            with self._parts_lock:
                if make not in self._parts:
                    self._parts[make] = make(self)
        return cast(T, self._parts[make])

    def close(self) -> None:
        for part in (*reversed(self._parts.values()), self.store):
            if hasattr(part, "close"):
                part.close()

    def find(self, name: str) -> Request | None:
        with self._recent_lock:
            held = self._recent.get(name)
        if held and held[0].record.revision == self.store.revision(name):
            return held[0]
        stored = self.store.record(name)
        if stored is None:
            return None
        request = Request.of(load_record(stored))
        self.remember(request, len(stored))
        return request

    def load(self, name: str) -> Request:
        request = self.find(name)
        if request is None:
            raise NotFound(Problem("RequestName", "not-found", f"there is no request named {quoted(name)}"))
        return request

    def remember(self, request: Request, record_bytes: int) -> None:
        size = 10 * record_bytes + 2000 * len(request.resolver.shape.nodes)  # About what it takes in memory.
        if size <= self._recent.maxsize:
            with self._recent_lock:
                self._recent[request.record.name] = request, size
