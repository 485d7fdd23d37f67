"""Records that take several pages come back whole from both stores."""

from contextlib import closing

import pytest

from reqmgr.store.attempts.couch import CouchAttempts
from reqmgr.store.attempts.interface import JobTooLarge
from reqmgr.store.attempts.sqlite import SqliteAttempts
from reqmgr.store.couch.connection import TooLong
from reqmgr.store.couch.pages import PAGE_BYTES, Pages
from support.attempts import entry, failed

TASK = "DataProcessing"


def large(job, **changes):
    files = [f"/store/{job}/{number:01000}" for number in range(1500)]
    return entry(failed(job, 8001, work={"files": files}, **changes))


def test_a_page_keeps_to_its_bytes_unless_it_has_one_row():
    sizes = [10] * 300 + [PAGE_BYTES // 3] * 20 + [2 * PAGE_BYTES] + [10] * 300
    read = []

    def ask(rows, most_bytes):
        page = sizes[len(read) : len(read) + rows]
        if most_bytes and sum(page) >= most_bytes:
            raise TooLong
        return page

    pages = Pages(100)
    while page := pages.read(ask)[0]:
        assert len(page) == 1 or sum(page) < PAGE_BYTES
        read += page
    assert read == sizes


def test_other_processes_get_every_large_record_from_couch(couch):
    url = couch.new_url()
    entries = [large(job) for job in (1, 10, 11, 2)] + [entry(failed(job, 8001)) for job in range(20, 50)]
    names = sorted(each.record.job for each in entries)
    with closing(CouchAttempts(url)) as first, closing(CouchAttempts(url)) as follower:
        assert follower.count("r") == 0
        assert first.add("r", entries) == len(entries)
        with closing(CouchAttempts(url)) as newcomer:
            for store in (follower, newcomer):
                assert [job.last.record.job for job in store.jobs("r", TASK)] == names
                assert len(list(store.unfinished_jobs("r", TASK, "failed"))) == len(entries)
        assert [stored.record.job for _, stored in first.everything()] == names


def test_a_job_stops_growing_at_its_limit_unless_it_is_restored():
    attempts = [large(1, attempt=number) for number in range(6)]
    with closing(SqliteAttempts(None)) as store:
        store.add("r", attempts[:5])
        with pytest.raises(JobTooLarge):
            store.add("r", [entry(failed(2, 8001)), attempts[5]])
        assert store.add("r", attempts[:5]) == 0
        assert store.add("r", attempts, any_size=True) == 1
        assert store.count("r") == 6
