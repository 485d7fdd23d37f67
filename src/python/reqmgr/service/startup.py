"""Puts the service together: it opens the stores that the settings name, and lists the commit hooks."""

from reqmgr.model.problems import Invalid, Problem
from reqmgr.service.core.conflicts import merged_row
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import CommitHook
from reqmgr.settings import Settings
from reqmgr.store.attempts.couch import CouchAttempts
from reqmgr.store.attempts.interface import Attempts
from reqmgr.store.attempts.sqlite import SqliteAttempts
from reqmgr.store.couch.store import CouchStore
from reqmgr.store.interface import Store
from reqmgr.store.sqlite import SqliteStore

SQLITE_FILE = "reqmgr.sqlite3"
ATTEMPTS_FILE = "attempts.sqlite3"

# Each of these sees the requests that a write changes, and may add documents to the same transaction.
COMMIT_HOOKS: list[CommitHook] = []


def open_service(settings: Settings, *, only_to_read: bool = False) -> Service:
    """Open the service. A process that opens it `only_to_read` can do so beside a running server."""
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Service(settings, _open_store(settings, only_to_read), _open_attempts(settings), COMMIT_HOOKS)
    except OSError as error:
        raise Invalid(Problem("data_dir", "invalid", f"{settings.data_dir} cannot be used: {error.strerror}")) from None


def _open_attempts(settings: Settings) -> Attempts:
    if settings.couch_url:
        return CouchAttempts(settings.couch_url)
    return SqliteAttempts(settings.data_dir / ATTEMPTS_FILE)


def _open_store(settings: Settings, only_to_read: bool) -> Store:
    writer = settings.is_writer and not only_to_read
    if settings.couch_url:
        return CouchStore(settings.couch_url, settings.data_dir, merged_row, writer=writer, create=not only_to_read)
    path = settings.data_dir / SQLITE_FILE
    if only_to_read and not path.exists():
        raise Invalid(Problem("data_dir", "not-found", f"{settings.data_dir} holds no store"))
    return SqliteStore(path, writer=writer)
