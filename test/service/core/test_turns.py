"""Writes decide one after another, but none is kept waiting by a slow one or by a commit."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reqmgr.service.core import turns
from reqmgr.service.core.writes import Outcome, transact
from reqmgr.service.requests.use_cases import create
from support.couch import eventually
from support.examples import rereco
from support.in_process import WRITE


@pytest.fixture
def long_turns(monkeypatch):
    monkeypatch.setattr(turns, "_LONGEST_TURN_S", 600)


def test_quick_writes_do_not_decide_side_by_side(service, long_turns):
    steps = []

    def decide():
        steps.append("begin")
        time.sleep(0.005)
        steps.append("end")
        return Outcome([])

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: transact(service, WRITE, decide), range(6)))
    assert steps == ["begin", "end"] * 6


def test_a_write_that_waits_for_its_commit_has_given_up_its_turn(service, long_turns):
    with ThreadPoolExecutor(2) as threads, service.write_lock:
        futures = [threads.submit(create, service, WRITE, rereco()) for _ in range(2)]
        eventually(lambda: len(service.committer._queue) == 2)
    assert all(future.result()["result"] for future in futures)


def test_a_slow_write_does_not_hold_up_the_next(service):
    both_are_deciding = threading.Barrier(2, timeout=60)

    def decide():
        return Outcome([both_are_deciding.wait()])

    with ThreadPoolExecutor(2) as threads:
        replies = threads.map(lambda _: transact(service, WRITE, decide), range(2))
        assert sorted(reply["result"] for reply in replies) == [[0], [1]]


def test_letting_others_decide_waits_for_the_turn_that_is_under_way(long_turns):
    queue, crowded = turns.Turns(), []
    queue.on_joining = crowded.append
    with ThreadPoolExecutor(2) as threads, queue.take():
        waiting = threads.submit(queue.let_others_decide)
        eventually(queue._next_in_line.locked)
        threads.submit(queue.let_others_decide)
        assert eventually(lambda: len(crowded) == 3 and crowded) == [False, False, True]
        assert not waiting.done()
    assert waiting.done()
