"""Threads share this cache."""

import threading
from typing import Generic, TypeVar

from cachetools import LRUCache

Key = TypeVar("Key")
Value = TypeVar("Value")


class SizedCache(Generic[Key, Value]):
    """This class keeps the values that were used last, up to a total size in bytes."""

    def __init__(self, most_bytes: int) -> None:
        self._entries: LRUCache[Key, tuple[Value, int]] = LRUCache(most_bytes, getsizeof=lambda entry: entry[1])
        self._lock = threading.Lock()

    def get(self, key: Key) -> Value | None:
        """Return the value that is kept under the key, or None."""
        with self._lock:
            entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: Key, value: Value, size_bytes: int) -> None:
        """Keep the value, unless it is larger than the whole cache."""
        if size_bytes <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = (value, size_bytes)
