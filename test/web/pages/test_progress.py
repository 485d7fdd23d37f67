"""The sentence at the top of a request, and the geometry of the charts of progress."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reqmgr.recovery.ledger.progress import DatasetProgress, Progress, State
from reqmgr.service.core.digests import Digest
from reqmgr.web.pages.charts import Point, done_over_time, segments
from reqmgr.web.pages.progress import family_progress
from reqmgr.web.pages.words import share

HOUR = 3600
NOW = 500_000 * HOUR


def lumis(done=0, running=0, missing=0, duplicated=0, has_total=True):
    expected = done + running + missing if has_total else None
    return DatasetProgress("/A/B-v1/AOD", "lumis", expected, done, running, missing, duplicated, measured=True)


def describe(state, *datasets, active=(), measured=True, status="completed"):
    progress = Progress("original", State(state), measured, 0, 0, None, datasets)
    return family_progress(Digest((), frozenset(active), progress), status)


@pytest.mark.parametrize(
    ("described", "sentence", "lacks_work"),
    [
        (describe("waiting", lumis(running=12)), "Not started yet", False),
        (describe("complete", lumis(12)), "Complete: all 12 lumis, once each", False),
        (describe("complete"), "Complete: nothing is missing", False),
        (describe("complete", lumis(12), measured=False), "Complete, as far as can be inferred: all 12 lumis", False),
        (describe("complete", lumis(12), lumis(12, duplicated=1)), "Complete, but 1 lumi is in a dataset twice", False),
        (describe("running", lumis(8, 4), active=["original"]), "Running: 8 of 12 lumis are done", False),
        (describe("running", lumis(has_total=False), active=["original"]), "Running: nothing is done yet", False),
        (
            describe("running", lumis(8, 3, 1), active=["original"]),
            "Running: 8 of 12 lumis are done; 1 lumi is missing",
            True,
        ),
        (describe("running", lumis(6, 2, 4), active=["acdc"]), "4 lumis are missing; 2 are being recovered", True),
        (describe("incomplete", lumis(12), lumis(8, missing=4)), "4 lumis are missing", True),
        (describe("incomplete", lumis(8, missing=4, has_total=False)), "At least 4 lumis are missing", True),
        (describe("incomplete", lumis(12)), "The datasets are whole, but other work is missing", True),
        (describe("incomplete", lumis(missing=12), status="rejected"), "Cancelled, with nothing delivered", False),
        (describe("incomplete", lumis(8, missing=4), status="rejected"), "4 lumis are missing", True),
        (
            describe("unknown", lumis(8, missing=4)),
            "Not known: the records do not show what became of all the work",
            True,
        ),
    ],
)
def test_a_family_is_described_by_its_least_complete_dataset(described, sentence, lacks_work):
    assert (described.sentence, described.lacks_work) == (sentence, lacks_work)


def test_a_share_is_a_hundred_per_cent_only_when_all_is_done():
    assert [share(fraction) for fraction in (0.29, 0.9999, 1)] == ["29%", "99%", "100%"]


@given(st.lists(st.integers(0, 10**9), min_size=3, max_size=3).filter(any))
def test_a_bar_is_full_and_shows_even_the_smallest_part(counts):
    amounts = dict(zip(("done", "running", "missing"), counts, strict=True))
    parts = segments(amounts)
    assert [part.kind for part in parts] == [kind for kind, amount in amounts.items() if amount]
    assert all(part.width > 0.7 for part in parts)
    assert parts[-1].left + parts[-1].width == pytest.approx(100)


def hour(hours_ago, jobs):
    return {"start": NOW - hours_ago * HOUR, "jobs": jobs, "events": 0, "lumis": 0}


def test_the_curve_rises_with_the_jobs_and_its_forecast_ends_at_the_estimated_finish():
    curve = done_over_time([hour(5, 10), hour(2, 30)], 0.8, eta=NOW + 5 * HOUR, now=NOW)
    assert curve.points == [(0, 100), (10, 80), (30, 80), (40, 20), (50, 20)]
    assert curve.forecast == Point(100, 0)


def test_a_distant_finish_and_wrong_clocks_do_not_squeeze_the_curve():
    hours = [hour(500_000, 1), hour(1, 10), hour(-(10**6), 1)]
    curve = done_over_time(hours, 0.2, eta=NOW + 8 * HOUR, now=NOW)
    assert curve.points == [(0, 100), (20, 80)]
    assert curve.forecast == pytest.approx((100, 40))
