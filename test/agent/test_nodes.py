import pytest

from reqmgr.agent.jobs.nodes import Nodes
from reqmgr.model.attempt import Attempt
from reqmgr.recovery.exit_codes import Cause


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


def fail(nodes, job, good_nodes, node="bad", seconds=1, cause=Cause.UNKNOWN):
    record = Attempt("agent", "task", job, 1, "exited", exit_code=1, node=node, started=50, ended=50 + seconds)
    return nodes.note_failure(job, record, cause, good_nodes)


@pytest.mark.parametrize("good_nodes", [{"good": 0}, {"bad": 10, "good": 101}])
def test_a_node_that_fails_several_jobs_while_others_work_rests_for_a_minute_and_none_is_charged(good_nodes):
    nodes = Nodes(60, clock := Clock())
    failures = [fail(nodes, job, good_nodes) for job in "abc"]
    clock.now += 59
    assert (nodes.resting(), [failure.is_charged for failure in failures]) == (("bad",), [False] * 3)
    clock.now += 1
    assert nodes.resting() == ()


@pytest.mark.parametrize(
    ("jobs", "good_nodes", "seconds"),
    [("abc", {}, 1), ("aaa", {"good": 60}, 1), ("abc", {"good": 60}, 5), ("abc", {"bad": 10, "good": 20}, 1)],
    ids=["it fails everywhere", "one job fails", "they ran for a while", "only bad jobs are left"],
)
def test_without_that_evidence_the_jobs_are_charged(jobs, good_nodes, seconds):
    nodes = Nodes(60, Clock())
    failures = [fail(nodes, job, good_nodes, seconds=seconds) for job in jobs]
    assert (nodes.resting(), [failure.is_charged for failure in failures]) == ((), [True] * 3)


def test_it_is_hopeless_only_when_every_node_has_rested_four_times_with_no_success_between():
    nodes = Nodes(60, clock := Clock())
    for _ in range(4):
        assert nodes.why_hopeless({"one", "two"}) is None
        for node in ("one", "one", "two"):
            fail(nodes, "a", {}, node, cause=Cause.SITE)
        clock.now += 60
    assert "one: exit code 1; two: exit code 1" in nodes.why_hopeless({"one", "two"})
    assert nodes.why_hopeless({"one", "two", "untried"}) is None
    nodes.note_success(Attempt("agent", "task", "a", 1, "exited", node="two"))
    assert nodes.why_hopeless({"one", "two"}) is None
