from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reqmgr.agent.inputs.files import InputFile, Slice, slices_for
from reqmgr.agent.inputs.splitting import InputToSplit
from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet, each_lumi

FILES = [
    InputFile("a", 300, LumiSet.of({"1": [[1, 3]]}), size=30),
    InputFile("b", 100, LumiSet.of({"1": [[4, 5]], "2": [[1, 2]]}), size=10),
    InputFile("c", 0, LumiSet.of({"2": [[3, 4]]}), size=25),
]


def split(files, taken=(), **splitting):
    return InputToSplit([Slice(file, file.lumis) for file in files]).split(splitting, list(taken))


def brief(work):
    lumis = " ".join(f"{run}:{first}-{last}" for run, ranges in work.lumis.items() for first, last in ranges)
    return f"{''.join(work.files)} {lumis} {work.events}"


@pytest.mark.parametrize(
    ("splitting", "jobs"),
    [
        (
            {"algorithm": "LumiBased", "lumis_per_job": 2},
            ["a 1:1-2 200", "a 1:3-3 100", "b 1:4-5 50", "b 2:1-2 50", "c 2:3-4 0"],
        ),
        (
            {"algorithm": "LumiBased", "lumis_per_job": 4, "halt_job_on_file_boundaries": False},
            ["ab 1:1-4 325", "b 1:5-5 25", "bc 2:1-4 50"],
        ),
        ({"algorithm": "EventAwareLumiBased", "events_per_job": 250}, ["a 1:1-2 200", "ab 1:3-5 150", "bc 2:1-4 50"]),
        (
            {"algorithm": "EventAwareLumiBased", "events_per_job": 50, "halt_job_on_file_boundaries": True},
            ["a 1:1-1 100", "a 1:2-2 100", "a 1:3-3 100", "b 1:4-5 50", "b 2:1-2 50", "c 2:3-4 0"],
        ),
        (
            {"algorithm": "EventBased", "events_per_job": 200},
            ["a 1:1-3 200", "a 1:1-3 100", "b 1:4-5 2:1-2 100", "c 2:3-4 0"],
        ),
        ({"algorithm": "FileBased", "files_per_job": 2}, ["ab 1:1-5 2:1-2 400", "c 2:3-4 0"]),
        (
            {"algorithm": "ParentlessMergeBySize", "max_merge_size": 39, "max_merge_events": 1000},
            ["a 1:1-3 300", "bc 1:4-5 2:1-4 100"],
        ),
        (
            {"algorithm": "ParentlessMergeBySize", "max_merge_size": 99, "max_merge_events": 399},
            ["a 1:1-3 300", "bc 1:4-5 2:1-4 100"],
        ),
        ({"algorithm": "Harvest", "dqmHarvestUnit": "byRun"}, ["ab 1:1-5 350", "bc 2:1-4 50"]),
        ({"algorithm": "Harvest", "dqmHarvestUnit": "multiRun"}, ["abc 1:1-5 2:1-4 400"]),
    ],
)
def test_each_algorithm_cuts_where_it_should(splitting, jobs):
    assert list(map(brief, split(FILES, **splitting))) == jobs


def test_a_job_reads_from_one_location():
    files = [
        InputFile(lfn, 1, LumiSet.of({"1": [[n, n]]}), sites=(site,))
        for n, (lfn, site) in enumerate(["aX", "bY", "cX"], 1)
    ]
    jobs = split(files, algorithm="FileBased", files_per_job=5)
    assert [(work.files, work.locations) for work in jobs] == [(("a", "c"), ("X",)), (("b",), ("Y",))]


def test_a_generator_opens_a_lumi_with_each_job_and_goes_on_where_it_was():
    generated = InputToSplit(generated=[Work(lumis={"1": [(11, 11)]}, first_event=101, events=600)])
    splitting = {"algorithm": "EventBased", "events_per_job": 250, "events_per_lumi": 100}
    jobs = generated.split(splitting, [])
    cuts = [(work.first_event, work.events, *work.lumis["1"]) for work in jobs]
    assert cuts == [(101, 250, (11, 13)), (351, 250, (14, 16)), (601, 100, (17, 17))]
    assert generated.split(splitting, [jobs[1]]) == [jobs[0], jobs[2]]


_SIZES = st.integers(1, 12)
_SPLITTINGS = st.fixed_dictionaries(
    {
        "algorithm": st.sampled_from(["EventBased", "LumiBased", "EventAwareLumiBased", "FileBased"]),
        "halt_job_on_file_boundaries": st.booleans(),
        **dict.fromkeys(("events_per_job", "lumis_per_job", "files_per_job"), _SIZES),
    }
)
_LUMIS = st.sets(st.tuples(st.sampled_from("12"), st.integers(1, 6)), min_size=1)


def events_in(works, files):
    """Every lumi has three events in each file that holds it."""
    found = Counter()
    for work in works:
        for lfn in work.files:
            events = [(lfn, lumi, n) for lumi in each_lumi(files[lfn].lumis.mask()) for n in range(3)]
            events = events[work.first_event - 1 :][: work.events] if work.first_event else events
            found.update(event for event in events if event[1] in set(each_lumi(work.lumis)))
    return found


@given(st.lists(_LUMIS, min_size=1, max_size=4), _SPLITTINGS, _SPLITTINGS, st.data())
def test_takeovers_and_recoveries_run_every_event_once_even_with_lumis_in_several_files(contents, first, then, data):
    masks = (LumiSet.of(*({run: [[lumi, lumi]]} for run, lumi in lumis)) for lumis in contents)
    files = {str(n): InputFile(str(n), 3 * len(contents[n]), mask) for n, mask in enumerate(masks)}
    everything = events_in([Work((lfn,), file.lumis.mask()) for lfn, file in files.items()], files)
    jobs = split(files.values(), **first)
    chosen = data.draw(st.sets(st.sampled_from(range(len(jobs)))))
    done, failed = [jobs[n] for n in chosen], [job for n, job in enumerate(jobs) if n not in chosen]
    assert events_in(jobs, files) == everything
    assert events_in([*done, *split(files.values(), done, **then)], files) == everything
    assert events_in([*done, *InputToSplit(slices_for(failed, files)).split(then, [])], files) == everything


def test_splitting_by_lumis_takes_no_step_for_each_lumi():
    file = InputFile("a", 10**12, LumiSet.of({"1": [[1, 10**12]]}))
    jobs = split([file], algorithm="EventAwareLumiBased", events_per_job=10**11)
    assert [work.events for work in jobs] == [10**11] * 10
