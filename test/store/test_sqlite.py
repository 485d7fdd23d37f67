import sqlite3
from contextlib import closing

import pytest

from reqmgr.model.problems import Unavailable
from reqmgr.store.interface import Query
from reqmgr.store.sqlite import SqliteStore
from support.rows import as_writer, no_render, row


def test_a_file_of_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "store")) as db:
        db.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(Unavailable, match="format 2, and this reqmgr reads up to 1"):
        SqliteStore(path, no_render)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named(tmp_path):
    (path := tmp_path / "store").write_text("something else, and long enough to fill a header\n" * 9)
    with pytest.raises(Unavailable, match="cannot be opened"):
        SqliteStore(path, no_render)


def test_the_work_of_a_selective_query_does_not_grow_with_the_store(tmp_path, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 10)
        return db

    def work(store):
        steps.clear()
        assert store.find(query) == ["r7"]
        assert store.count_by_status(query) == {"new": 1}
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    query = Query({"status": ["new", "assigned"], "inputdataset": ["/d7"], "team": ["blue"]})
    rows = [row(f"r{number}", inputdataset=[f"/d{number}"], team=["blue"]) for number in range(3000)]
    with closing(as_writer(SqliteStore(tmp_path / "store", no_render))) as store:
        store.commit(rows[:100])
        small = work(store)
        store.commit(rows[100:])
        assert 0 < work(store) < 1.5 * small


def test_the_first_commits_after_a_start_do_not_lengthen_the_log_and_its_filler_is_not_stored(tmp_path):
    path, log = tmp_path / "store", tmp_path / "store-wal"
    with closing(as_writer(SqliteStore(path, no_render))) as store:
        size = log.stat().st_size
        for number in range(30):
            store.commit([row(f"r{number}")])
        assert log.stat().st_size == size
    assert path.stat().st_size < 2**20
