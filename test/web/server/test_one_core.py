"""The threads of a crowd of writes share one core, and get all the cores back afterwards."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from reqmgr.web.server import one_core

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a thread choose its cores")


def test_threads_share_one_core_only_while_a_crowd_lasts(monkeypatch):
    all_cores, cores, clock = os.sched_getaffinity(0), one_core.OneCore(), [10.0]
    monkeypatch.setattr(one_core, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))

    def placed(thread, is_crowded):
        thread.submit(cores.place_thread, is_crowded).result()
        return thread.submit(os.sched_getaffinity, 0).result()

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        assert placed(first, False) == all_cores
        (core,) = placed(first, True)
        assert placed(second, True) == placed(second, False) == {core}
        clock[0] += 2
        assert placed(first, False) == placed(second, False) == all_cores
    assert os.sched_getaffinity(0) == all_cores
