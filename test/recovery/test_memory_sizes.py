from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reqmgr.recovery.memory_sizes import MOST_RETRIED, MemoryNeeds, Peak

CAP = 16000
PEAKS = st.lists(
    st.builds(Peak, st.integers(0, 20000), st.sampled_from([1, 2, 5, 400]), st.integers(1, 10**6)),
    min_size=1,
    max_size=7,
)


@given(PEAKS)
def test_the_sizes_rise_cover_every_peak_within_the_cap_and_retry_few_jobs(peaks):
    needs = MemoryNeeds(peaks, CAP)
    sizes = needs.best_sizes()
    assert sizes == sorted(set(sizes))
    assert min(max(peak.memory_mb for peak in peaks), CAP) <= sizes[-1] <= CAP
    assert needs.share_above(sizes[0]) <= MOST_RETRIED


@given(PEAKS)
def test_no_other_four_sizes_cost_less(peaks):
    needs = MemoryNeeds(peaks, CAP)
    best = needs.best_sizes()
    near_peaks = {min(peak.memory_mb * 1.01 + 12, CAP) for peak in peaks}
    allowed = sorted(size for size in {*near_peaks, *best} if needs.share_above(size) <= MOST_RETRIED)
    for length in range(1, 5):
        for sizes in combinations(allowed, length):
            assert needs.cost(best) <= needs.cost(sizes) * (1 + 1e-9)


def test_a_few_heavy_jobs_are_left_to_a_retry_unless_they_take_most_of_the_time():
    def first_size(heavy_seconds):
        return MemoryNeeds([Peak(1000, 990, 990_000), Peak(4000, 10, heavy_seconds)], CAP).best_sizes()[0]

    assert first_size(10_000) == 1010
    assert first_size(100_000_000) == pytest.approx(4000, rel=0.01)


def test_a_retry_is_risked_only_where_it_saves_much_memory():
    def first_size(scale):
        peaks = [Peak(100 * scale, 950, 950_000), Peak(200 * scale, 50, 50_000)]
        return MemoryNeeds(peaks, CAP).best_sizes()[0] / scale

    assert (first_size(1), first_size(50)) == (210, 101)


def test_the_room_above_the_highest_peak_shrinks_as_the_evidence_grows():
    def room_mb(jobs):
        peaks = [Peak(1000 + 500 * job / (jobs - 1), 1, 1000) for job in range(jobs)]
        return MemoryNeeds(peaks, CAP).best_sizes()[0] - 1500

    assert room_mb(10) > 5 * room_mb(100) > 0
