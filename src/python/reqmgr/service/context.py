"""What every use case works with: the store, the settings, and requests compiled lately."""

import threading
from dataclasses import dataclass, field

from cachetools import LRUCache

from reqmgr.compiler.compile import compile_record
from reqmgr.formats.record_json import load_record
from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.model.record import Record
from reqmgr.model.spec import Spec
from reqmgr.settings import Settings
from reqmgr.store.interface import Store


@dataclass(frozen=True, slots=True)
class Request:
    record: Record
    spec: Spec

    @classmethod
    def of(cls, record: Record) -> "Request":
        return cls(record, compile_record(record))


@dataclass
class Service:
    store: Store
    settings: Settings
    # Held from the last check to the commit, so that rules across requests hold. Only one process writes requests.
    write_lock: threading.RLock = field(default_factory=threading.RLock)
    # Notified after every commit, and when the server stops.
    written: threading.Condition = field(default_factory=threading.Condition)
    stopping: threading.Event = field(default_factory=threading.Event)
    # Sized in bytes of record. A compiled request takes some ten times that.
    _recent: LRUCache[str, tuple[Request, int]] = field(default_factory=lambda: LRUCache(2**21, lambda held: held[1]))
    _recent_lock: threading.Lock = field(default_factory=threading.Lock)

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

    def remember(self, request: Request, size: int) -> None:
        if size <= self._recent.maxsize:
            with self._recent_lock:
                self._recent[request.record.name] = request, size
