import pytest

from reqmgr.recovery.blame import Blame
from reqmgr.recovery.spread import Spread
from reqmgr.recovery.summary import percentiles
from reqmgr.recovery.tally import Tally, count_facts, memory_needed
from reqmgr.recovery.verdicts import jobs_in, judge
from support.attempts import ALPHA, BETA, entry, failed, succeeded

REMOVED = {"end": "removed", "exit_code": None}


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({}, None),
        ({"staged_out": False}, "stage-out"),
        ({"staged_out": None}, "stage-out"),
        ({"final": False}, "unknown"),
        ({"exit_code": None}, "unknown"),
        ({"exit_code": 32}, "unknown"),
        ({"exit_code": 32, "peak_rss_mb": 9000}, "unknown"),
        ({"signal": 15}, "unknown"),
        ({"exit_code": 50660}, "memory"),
        ({"exit_code": 228}, "memory"),
        ({"exit_code": 137}, "unknown"),
        ({"exit_code": 137, "peak_rss_mb": 2000}, "memory"),
        ({"exit_code": 137, "peak_rss_mb": 2000, "memory_limit_mb": 4000}, "unknown"),
        ({"exit_code": 137, "peak_rss_mb": 2100, "memory_limit_mb": None}, "memory"),
        ({"exit_code": 8030, "peak_rss_mb": 750, "peak_vsize_mb": 12000}, "unknown"),
        ({"end": "signalled", "signal": 9, "peak_rss_mb": 2050}, "memory"),
        (REMOVED | {"reason": "over Memory limit", "peak_rss_mb": 2001}, "memory"),
        (REMOVED | {"reason": "over Memory limit", "peak_rss_mb": 1999}, "unknown"),
        (REMOVED | {"reason": "over Memory limit", "peak_rss_mb": 1999, "exit_code": 50660}, "memory"),
        (REMOVED | {"reason": "over Memory limit", "peak_rss_mb": None}, "memory"),
        (REMOVED | {"reason": "virtual memory too large", "peak_rss_mb": None}, "unknown"),
        (REMOVED | {"reason": "wall clock limit", "exit_code": 143}, "time"),
        ({"exit_code": 50664}, "time"),
        ({"exit_code": 71305, "reason": "pending past the wall time limit"}, "site"),
        ({"end": "not-started", "exit_code": None}, "site"),
        ({"end": "lost"}, "site"),
        ({"exit_code": 8021, "staged_out": False}, "input"),
        ({"exit_code": 84}, "input"),
        ({"exit_code": 60307}, "stage-out"),
        ({"exit_code": 8001}, "payload"),
    ],
)
def test_the_cause_of_an_attempt(changes, cause):
    assert judge(entry(succeeded(1, **changes))).cause == cause


def test_a_task_without_outputs_has_nothing_to_stage():
    assert judge(entry(succeeded(1, staged_out=False), has_output=False)).cause is None


def verdicts(*records):
    return [(job.verdict, job.cause) for job in jobs_in([entry(record) for record in records])]


def test_a_removal_reason_belongs_to_its_own_attempt():
    killed = succeeded(1, **REMOVED, reason="memory", peak_rss_mb=2500, final=False)
    assert verdicts(killed) == [("retrying", "memory")]
    assert verdicts(failed(1, 8020, attempt=2), killed) == [("failed", "input")]
    assert verdicts(succeeded(1, attempt=2), killed) == [("succeeded", None)]


def test_a_job_goes_on_under_another_agent_unless_its_work_differs():
    assert verdicts(failed(1, 8020), succeeded(1, agent="a2")) == [("succeeded", None)]
    other_work = succeeded(2, agent="a2") | {"job": "1"}
    assert verdicts(failed(1, 8020), other_work) == [("failed", "input"), ("succeeded", None)]


@pytest.mark.parametrize(
    "limit, peak, need", [(2000, 1500, 2600), (2000, 3000, 3300), (2300, None, 3000), (200, 205, 300)]
)
def test_the_memory_that_a_killed_job_needs(limit, peak, need):
    assert memory_needed(entry(failed(1, 50660, memory_limit_mb=limit, peak_rss_mb=peak))) == need


def blamed(*records):
    by_job = {}
    for record in records:
        by_job.setdefault(record["job"], []).append(entry(record))
    facts = count_facts(job for entries in by_job.values() for job in jobs_in(entries))
    return Blame.of(Tally(facts.items())).places


def crashes(count, code=1, **changes):
    return [failed(100 + job, code, **{"seconds": 2, "site": BETA, "node": "bad"} | changes) for job in range(count)]


def test_a_place_is_blamed_where_several_jobs_fail_at_once_and_the_task_works_elsewhere():
    assert blamed(succeeded(1), *crashes(3)) == {(BETA, None), (BETA, "bad")}
    assert blamed(succeeded(1), *crashes(3, 10034, seconds=900, node=None)) == {(BETA, None)}


def test_a_bad_node_does_not_condemn_a_site_that_works():
    assert blamed(succeeded(1), succeeded(2, site=BETA), *crashes(9)) == {(BETA, "bad")}
    assert blamed(succeeded(1), *crashes(9, site=ALPHA)) == {(ALPHA, "bad")}


@pytest.mark.parametrize(
    "records",
    [
        pytest.param(crashes(9), id="the task succeeds nowhere"),
        pytest.param([succeeded(1), *crashes(2)], id="too few jobs"),
        pytest.param([succeeded(1), *(crashes(1, attempt=n)[0] for n in range(5))], id="one job, many times"),
        pytest.param([succeeded(1), *crashes(9, seconds=5)], id="not at once"),
        pytest.param([succeeded(1), *crashes(9, 50660)], id="memory"),
        pytest.param([succeeded(9), *(succeeded(n, site=BETA, node="bad") for n in range(4)), *crashes(3)], id="works"),
    ],
)
def test_no_place_is_blamed(records):
    assert blamed(*records) == set()


def test_percentiles_are_by_nearest_rank():
    spread = Spread((value, 1) for value in range(100, 0, -1))
    assert percentiles(spread, 7) == {"limit": 7, "count": 100, "p50": 50, "p90": 90, "p95": 95, "max": 100}
