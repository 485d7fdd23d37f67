import threading

import pytest

from reqmgr.service.core import slow_answers
from reqmgr.service.core.slow_answers import SlowAnswers
from support.couch import eventually

QUESTION = ("survey",)


def test_callers_get_the_last_answer_while_the_next_is_worked_out_once():
    answers = SlowAnswers()
    eventually(lambda: answers.get(QUESTION, lambda: "old"), 60)
    may_finish = threading.Event()
    starts = []

    def work_out():
        starts.append(1)
        may_finish.wait(60)
        return "new"

    eventually(lambda: answers.get(QUESTION, work_out) and starts, 60)
    assert [answers.get(QUESTION, work_out).answer for _ in range(5)] == ["old"] * 5
    assert len(starts) == 1
    may_finish.set()
    eventually(lambda: answers.get(QUESTION, work_out).answer == "new", 60)


def test_a_failure_reaches_a_caller_and_the_next_one_tries_again(monkeypatch):
    monkeypatch.setattr(slow_answers, "_LONGEST_WAIT_S", 60)
    answers = SlowAnswers()
    with pytest.raises(ZeroDivisionError):
        answers.get(QUESTION, lambda: 1 / 0)
    assert answers.get(QUESTION, lambda: "mended").answer == "mended"


def test_an_answer_that_is_long_overdue_is_marked_as_out_of_date(monkeypatch):
    answers = SlowAnswers()
    eventually(lambda: answers.get(QUESTION, lambda: "old"), 60)
    monkeypatch.setattr(slow_answers, "_RECENT_S", 0)
    may_finish = threading.Event()
    eventually(lambda: answers.get(QUESTION, lambda: may_finish.wait(60)).is_out_of_date, 60)
    may_finish.set()
