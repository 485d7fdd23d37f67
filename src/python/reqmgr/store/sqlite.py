"""The embedded store is one SQLite file, in which every write is one durable transaction."""

import logging
import secrets
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from reqmgr.formats.version import RENDERING_VERSION
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.store.base import TableStore, batches
from reqmgr.store.entries import CURRENT_OUTLINE, Edit, Entry, render_again
from reqmgr.store.interface import NOT_THE_WRITER, Render
from reqmgr.store.locks import try_lock
from reqmgr.store.tables import IS_REQUEST, Tables

_LEAST_FREE_BYTES = 2**20
_AMPLE_FREE_BYTES = 100 * 2**20
_ENTRY_COLUMNS = "version, written, sequence, body"
_OUTDATED = f"""
SELECT key FROM entries WHERE {IS_REQUEST} AND sequence > ?1 AND version IS NOT NULL
AND substr(outline, 1, length(?2)) != ?2 ORDER BY sequence
"""
_log = logging.getLogger("reqmgr")


class SqliteStore(TableStore):
    """This is a store in one file. One process writes it, and others, such as a backup, may read beside that one."""

    def __init__(self, path: Path, render: Render) -> None:
        super().__init__(Tables(path, durable=True))
        self._render = render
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
        if self._free_bytes() > _AMPLE_FREE_BYTES:
            with suppress(Unavailable):  # A quota may be nearer than the end of the disk.
                self._tables.grow_log()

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

    def _render_outdated_requests(self) -> None:
        """Render again the requests that another release rendered. Their records and revisions stay as they are."""
        # An older release may have written here since the last start, so what is newer than that is always looked at.
        is_same_version = self._tables.note("rendered") == RENDERING_VERSION
        checked_up_to = self._tables.note("rendered_up_to") if is_same_version else 0
        latest = self._tables.note("sequence")
        outdated = [key for (key,) in self._tables.rows(_OUTDATED, checked_up_to, CURRENT_OUTLINE)]
        if outdated:
            _log.info("rendering %d requests again, since another release stored them", len(outdated))
        for batch in batches(outdated):
            entries = map(_entry_of, self._with_bodies(_ENTRY_COLUMNS, batch))
            fresh = [render_again(entry, [entry.body], self._render) for entry in entries if entry.body]
            self._tables.save(entry for entry in fresh if entry)
        # The note only saves time at the next start. Without it, a server can still start on a full disk.
        with suppress(Unavailable):
            self._tables.save((), rendered=RENDERING_VERSION, rendered_up_to=latest)

    def check(self) -> None:
        with self._tables.transaction():
            if self._free_bytes() < _LEAST_FREE_BYTES:
                raise Unavailable(Problem("", "store-full", "the disk that holds the store is full"))

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._tables.path.parent).free

    def close(self) -> None:
        self._tables.close()
        if self._file_lock:
            self._file_lock.close()


def _entry_of(row: Sequence[Any]) -> Entry:
    """Return the entry for a row of a key and `_ENTRY_COLUMNS`. It lacks its renderings."""
    key, version, written, sequence, body = row
    return Entry(key, version, body=body, written=written, sequence=sequence)
