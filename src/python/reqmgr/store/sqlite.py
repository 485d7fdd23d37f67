"""The embedded store is one SQLite file, in which every write is one durable transaction."""

import secrets
import shutil
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.base import TableStore
from reqmgr.store.entries import Edit
from reqmgr.store.interface import NOT_THE_WRITER, Render
from reqmgr.store.locks import try_lock
from reqmgr.store.tables import Tables

_LEAST_FREE_BYTES = 2**20


class SqliteStore(TableStore):
    """This is a store in one file. One process writes it, and others, such as a backup, may read beside that one."""

    def __init__(self, path: Path, render: Render) -> None:
        super().__init__(Tables(path, durable=True), render)
        self._lock = threading.Lock()
        self._file_lock: IO[str] | None = None

    @property
    def is_writer(self) -> bool:
        return self._file_lock is not None

    def become_writer(self) -> None:
        path = self._tables.path
        self._file_lock = try_lock(path)
        if self._file_lock is None:
            message = f"another reqmgr is using {path.parent}; stop it, or give this one another --data-dir"
            raise Unavailable(Problem("", "store-in-use", message))
        if self._tables.note("store") is None:
            self._tables.save((), store=secrets.token_hex(4), sequence=0)
        self._render_outdated_requests()

    def _write(self, edits: Sequence[Edit]) -> None:
        if not self.is_writer:
            raise Unavailable(Problem("", NOT_THE_WRITER, "this process has opened the store only to read it"))
        with self._lock:
            self._check_versions(edits)
            last = self._tables.note("sequence")
            entries = [replace(edit.entry, sequence=number) for number, edit in enumerate(edits, start=last + 1)]
            latest = last + len(entries)
            # This process has rendered these itself, so the next start need not look at them.
            self._tables.save(entries, sequence=latest, rendered_up_to=latest)

    def _catch_up(self) -> None:
        """Do nothing, since the tables are the store."""

    def _fetch_bodies(self, keys: Sequence[str]) -> None:
        """Do nothing, since every body is written with its entry."""

    def check(self) -> None:
        with self._tables.transaction():
            if shutil.disk_usage(self._tables.path.parent).free < _LEAST_FREE_BYTES:
                raise Unavailable(Problem("", "store-full", "the disk that holds the store is full"))

    def close(self) -> None:
        self._tables.close()
        if self._file_lock:
            self._file_lock.close()
