"""Background work rests beside a long call, but is never stopped by one."""

import threading

from reqmgr.service.core import giving_way


def _start_background_work():
    def work():
        with giving_way.in_the_background():
            sum(range(10_000))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def test_background_work_rests_until_the_long_call_has_ended(monkeypatch):
    monkeypatch.setattr(giving_way, "_REST_FOR_EACH_SECOND_OF_WORK", 10**9)
    monkeypatch.setattr(giving_way, "_LONGEST_REST_S", 600)
    with giving_way.giving_way_if_many(range(10_000)):
        thread = _start_background_work()
        thread.join(0.1)
        assert thread.is_alive()
    thread.join(30)
    assert not thread.is_alive()


def test_background_work_goes_on_beside_a_call_that_does_not_end():
    with giving_way.giving_way():
        thread = _start_background_work()
        thread.join(30)
        assert not thread.is_alive()
