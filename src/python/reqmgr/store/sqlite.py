"""The embedded store: one SQLite file, in which every write is one durable transaction."""

import secrets
import shutil
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.base import TableStore
from reqmgr.store.entries import Edit
from reqmgr.store.locks import try_lock
from reqmgr.store.tables import Tables

_LEAST_FREE_BYTES = 2**20


class SqliteStore(TableStore):
    def __init__(self, path: Path, *, writer: bool = True) -> None:
        """A file has one writer. Others, such as a backup, may read beside it."""
        self._file_lock = try_lock(path) if writer else None
        if writer and not self._file_lock:
            message = f"another reqmgr is using {path.parent}; stop it, or give this one another --data-dir"
            raise Unavailable(Problem("", "store-in-use", message))
        super().__init__(Tables(path, durable=True))
        self._lock = threading.Lock()
        if writer and self._tables.note("store") is None:
            self._tables.save((), store=secrets.token_hex(4), sequence=0)

    def _write(self, edits: Sequence[Edit]) -> None:
        with self._lock:
            self._check(edits)
            last = self._tables.note("sequence")
            entries = [replace(entry, sequence=number) for number, (entry, _) in enumerate(edits, start=last + 1)]
            self._tables.save(entries, sequence=last + len(entries))

    def _catch_up(self) -> None:
        """The tables are the store."""

    def _fetch_bodies(self, keys: Sequence[str]) -> None:
        """Every body is written with its entry."""

    def check(self) -> None:
        with self._tables.transaction():
            if shutil.disk_usage(self._tables.path.parent).free < _LEAST_FREE_BYTES:
                raise Unavailable(Problem("", "store-full", "the disk that holds the store is full"))

    def close(self) -> None:
        self._tables.close()
        if self._file_lock:
            self._file_lock.close()
