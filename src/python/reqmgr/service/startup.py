"""Opens the store that the settings name."""

from reqmgr.service.context import Service
from reqmgr.settings import Settings
from reqmgr.store.sqlite import SqliteStore


def open_service(settings: Settings) -> Service:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Service(SqliteStore(settings.data_dir / "reqmgr.sqlite3"), settings)
