"""This module opens the file that holds a process's copy of CouchDB, and drops it first if it is damaged."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from reqmgr.store.locks import try_lock
from reqmgr.store.tables import Tables, is_damaged

COPY_FILES = "copy-of-*.sqlite3"

_log = logging.getLogger("reqmgr")


@contextmanager
def open_copy(folder: Path, database_name: str) -> Iterator[Tables]:
    """Open a copy that no other process uses, since a server and a backup may share a folder."""
    for number in count(1):
        path = folder / f"copy-of-{database_name}-{number}.sqlite3"
        if lock := try_lock(path):
            break
    assert lock is not None
    with lock:
        # Checking a large copy takes longer than the rest of a start. So a clean stop leaves a note of the file's size
        # and time, and a file that still matches it is not checked.
        note = path.with_suffix(".closed")
        if path.exists() and not _is_as_noted(path, note) and is_damaged(path):
            _log.warning("%s is damaged, and is built again from CouchDB", path)
            for suffix in ("-wal", "-shm", ""):
                path.with_name(path.name + suffix).unlink(missing_ok=True)
        note.unlink(missing_ok=True)
        with closing(Tables(path, durable=False)) as tables:
            yield tables
        if not tables.has_shown_damage:
            with suppress(OSError):  # Without the note, the next start only takes longer.
                note.write_text(_size_and_time(path))


def _is_as_noted(path: Path, note: Path) -> bool:
    return note.exists() and note.read_bytes() == _size_and_time(path).encode()


def _size_and_time(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_ctime_ns}"
