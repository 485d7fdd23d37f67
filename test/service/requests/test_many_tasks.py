"""A write on many requests holds only so many compiled tasks at once, however small their records are."""

import pytest

from reqmgr.model.problems import TooLarge
from reqmgr.service.requests import batches, bulk, use_cases
from reqmgr.service.wmcore import multi_update
from support.examples import task_chain
from support.in_process import WRITE


@pytest.fixture
def names(service):
    return [use_cases.create(service, WRITE, task_chain())["result"][0]["request"] for _ in range(5)]


def tasks_of(service, names):
    return sum(len(service.load(name).spec.tasks) for name in names)


def test_a_batch_of_a_bulk_write_ends_once_it_has_too_many_tasks(service, names, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_TASKS_IN_A_BATCH", tasks_of(service, names[:1]))
    batch_sizes = []
    service.commit_hooks.append(lambda _, plans: batch_sizes.append(len(plans)))
    reply = bulk.bulk_update(service, WRITE, {"names": names, "set": {"RequestPriority": 7}})
    assert (batch_sizes, [row["ok"] for row in reply["result"]]) == ([2, 2, 1], [True] * 5)


def test_multi_update_refuses_requests_that_have_too_many_tasks_together(service, names, monkeypatch):
    monkeypatch.setattr(multi_update, "MOST_TASKS_AT_ONCE", tasks_of(service, names[:4]))
    multi_update.multi_update(service, WRITE, {"ids": names[:4], "RequestPriority": 7})
    with pytest.raises(TooLarge):
        multi_update.multi_update(service, WRITE, {"ids": names, "RequestPriority": 8})
    assert [service.load(name).spec.value("RequestPriority") for name in names[:4]] == [7] * 4
