"""This module puts the service together: it opens the stores that the settings name, and lists the commit hooks."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from reqmgr.model.problems import Invalid, Problem
from reqmgr.service.admin.restore import refuse_unfinished_restore
from reqmgr.service.core.conflicts import render_stored
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import CommitHook
from reqmgr.service.ledger.hand_out import hand_out_work
from reqmgr.settings import Settings
from reqmgr.store.attempts.couch import CouchAttempts
from reqmgr.store.attempts.interface import Attempts
from reqmgr.store.attempts.sqlite import SqliteAttempts
from reqmgr.store.couch.copy_file import COPY_FILES
from reqmgr.store.couch.store import CouchStore
from reqmgr.store.interface import Store
from reqmgr.store.sqlite import SqliteStore

SQLITE_FILE = "reqmgr.sqlite3"
ATTEMPTS_FILE = "attempts.sqlite3"
_COUCH_MARK = "uses-couchdb"

# Each of these sees the requests that a write changes, and may add documents to the same transaction.
COMMIT_HOOKS: list[CommitHook] = [hand_out_work]


def open_service(settings: Settings) -> Service:
    """Open the service for a server: as the writer, or as a replica if the settings name a writer."""
    with _opened(settings, create=True) as service:
        refuse_unfinished_restore(service)
        if settings.is_writer:
            service.store.become_writer()
        if settings.couch_url:
            (settings.data_dir / _COUCH_MARK).touch()
    return service


def open_for_backup(settings: Settings) -> Service:
    """Open an existing store only to read it, which can be done beside a running server."""
    with _opened(settings, create=False) as service:
        refuse_unfinished_restore(service)
    return service


def open_for_restore(settings: Settings) -> Service:
    """Open or create a store. The restore becomes its writer only once it has something to write."""
    with _opened(settings, create=True) as service:
        return service


@contextmanager
def _opened(settings: Settings, *, create: bool) -> Iterator[Service]:
    """Yield a service that cannot write yet. It is closed again only if the block fails."""
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as on_failure:
            store = on_failure.enter_context(closing(_open_store(settings, create)))
            attempts = on_failure.enter_context(closing(_open_attempts(settings)))
            yield Service(settings, store, attempts, COMMIT_HOOKS)
            on_failure.pop_all()
    except OSError as error:
        raise Invalid(Problem("data_dir", "invalid", f"{settings.data_dir} cannot be used: {error.strerror}")) from None


def _open_attempts(settings: Settings) -> Attempts:
    if settings.couch_url:
        return CouchAttempts(settings.couch_url)
    return SqliteAttempts(settings.data_dir / ATTEMPTS_FILE)


def _open_store(settings: Settings, create: bool) -> Store:
    folder = settings.data_dir
    if settings.couch_url:
        return CouchStore(settings.couch_url, folder, render_stored, create=create)
    _refuse_folder_of_couch_server(folder)
    if not create and not (folder / SQLITE_FILE).exists():
        raise Invalid(Problem("data_dir", "not-found", f"{folder} holds no store"))
    return SqliteStore(folder / SQLITE_FILE, render_stored)


def _refuse_folder_of_couch_server(folder: Path) -> None:
    """Refuse to use SQLite where a server has run on CouchDB, since the SQLite store would be empty or out of date."""
    has_only_copies = any(folder.glob(COPY_FILES)) and not (folder / SQLITE_FILE).exists()
    if has_only_copies or (folder / _COUCH_MARK).exists():
        message = (
            f"{folder} belongs to a server on CouchDB: give its --couch-url; "
            f"to use SQLite here instead, first delete {_COUCH_MARK} and {COPY_FILES} in it"
        )
        raise Invalid(Problem("couch_url", "required", message))
