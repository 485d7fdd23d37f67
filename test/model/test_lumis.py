"""Sets of lumis give the same answers as Python's own sets."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from reqmgr.model.lumis import LumiSet, Overlay, each_lumi, lumi_count, lumi_steps

ranges = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)).map(sorted), max_size=5)
masks = st.dictionaries(st.sampled_from(["0", "1", "2", "10"]), ranges)


def plain(lumis):
    return set(each_lumi(lumis.mask()))


@given(masks, masks)
def test_operators_agree_with_plain_sets(one, other):
    a, b = LumiSet.of(one), LumiSet.of(other)
    plain_a, plain_b = set(each_lumi(one)), set(each_lumi(other))
    grown = LumiSet.of(one)
    grown.add(b)
    results = [a | b, a & b, a - b, grown, a - (LumiSet.everything() - b)]
    expected = [plain_a | plain_b, plain_a & plain_b, plain_a - plain_b, plain_a | plain_b, plain_a & plain_b]
    assert [plain(each) for each in results] == expected
    assert all(each == LumiSet.of(each.mask()) for each in results)
    assert (a.lies_within(b), a.lies_within(a | b)) == (plain_a <= plain_b, True)
    assert a.overlaps(b) == bool(plain_a & plain_b)
    assert a.count_ranges() == sum(map(len, a.mask().values()))
    assert a.count() == lumi_count(a.mask()) == len(plain_a)
    assert (LumiSet.everything() - a) | a == LumiSet.everything()


def test_adding_a_large_set_leaves_that_set_as_it_was():
    scattered = {"1": [(lumi, lumi) for lumi in range(2, 1000, 2)]}
    large = LumiSet.of(scattered)
    grown = LumiSet()
    grown.add(large)
    grown.add(LumiSet.of({"1": [(3, 3)]}))
    assert large.mask() == scattered
    assert plain(grown) == plain(large) | {("1", 3)}


@given(st.lists(masks, max_size=6))
def test_an_overlay_tells_which_lumis_several_jobs_hold(jobs):
    holders = Counter(lumi for job in jobs for lumi in set(each_lumi(job)))
    steps = Counter()
    for job in jobs:
        for run, lumi, change in lumi_steps(job):
            steps[run, lumi] += change
    overlay = Overlay.of(map(LumiSet.of, jobs))
    assert overlay == Overlay.from_steps(sorted((*place, change) for place, change in steps.items()), {})
    assert overlay == Overlay.of_masks(LumiSet.of(job).mask() for job in jobs)
    assert overlay.lumis == LumiSet.union(map(LumiSet.of, jobs))
    assert plain(overlay.lumis) == set(holders)
    assert plain(overlay.repeated) == {lumi for lumi, count in holders.items() if count > 1}
