"""This module keeps two processes from writing one file."""

from pathlib import Path
from typing import IO


def try_lock(path: Path) -> IO[str] | None:
    """Lock a file until the result is closed or the process ends. Return None if another process holds the lock."""
    import fcntl  # Windows lacks it, and `reqmgr validate` must run there.

    lock_path = path.with_suffix(".lock")
    lock_path.touch(mode=0o600)
    lock = lock_path.open("a")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock
