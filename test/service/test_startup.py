"""A store that would be empty, partial or out of date is refused."""

import gzip
from contextlib import closing

import orjson
import pytest

from reqmgr.model.problems import Refusal
from reqmgr.service.admin import restore
from reqmgr.service.admin.backup_file import Item, read_backup
from reqmgr.service.startup import SQLITE_FILE, open_for_backup, open_for_restore, open_service
from reqmgr.settings import Settings
from reqmgr.store.interface import Document, Query
from support.frozen import BACKUP_LINES, RECORDS
from support.in_process import running_service


@pytest.fixture
def backup(tmp_path):
    (path := tmp_path / "backup.gz").write_bytes(gzip.compress(b"".join(BACKUP_LINES)))
    with path.open("rb") as file:
        yield list(read_backup(file))


def interrupted(items):
    yield from items[: len(items) // 2]
    raise KeyboardInterrupt


@pytest.mark.parametrize("step", [restore.check_restorable, restore.restore])
def test_a_half_restored_store_is_refused_until_the_restore_is_run_again(both_stores, tmp_path, backup, step):
    settings = Settings(data_dir=tmp_path, couch_url=next(iter(both_stores()[1:]), None))
    with closing(open_for_restore(settings)) as service, pytest.raises(KeyboardInterrupt):
        step(service, interrupted(backup))
    for open_it in (open_service, open_for_backup):
        with pytest.raises(Refusal, match="only a part of a backup"):
            open_it(settings)
    with closing(open_for_restore(settings)) as service:
        restore.check_restorable(service, backup)
        restore.restore(service, backup)
    with closing(open_service(settings)) as service:
        assert len(service.store.find(Query())) == len(RECORDS)


def test_a_restore_that_is_refused_does_not_displace_the_writer(couch, tmp_path):
    url = couch.new_url()
    with closing(open_for_restore(Settings(data_dir=tmp_path, couch_url=url))) as service:
        restore.restore(service, [Item("request", orjson.loads(RECORDS[0]))])
    with running_service(tmp_path, couch_url=url) as server:
        restoring = closing(open_for_restore(Settings(data_dir=tmp_path, couch_url=url)))
        with restoring as service, pytest.raises(Refusal, match="restore into a new"):
            restore.check_restorable(service, [])
        server.store.put_document(Document("campaignconfig", "still", 1, b"{}"), None)
        assert server.is_writer


@pytest.mark.parametrize("had_sqlite_before", [False, True])
def test_the_folder_of_a_couchdb_server_is_not_used_for_sqlite(couch, tmp_path, had_sqlite_before):
    if had_sqlite_before:
        open_service(Settings(data_dir=tmp_path)).close()
    open_service(Settings(data_dir=tmp_path, couch_url=couch.new_url())).close()
    for open_it in (open_service, open_for_backup, open_for_restore):
        with pytest.raises(Refusal, match="give its --couch-url"):
            open_it(Settings(data_dir=tmp_path))
    assert (tmp_path / SQLITE_FILE).exists() == had_sqlite_before
