"""The ledger as a pure function. The service only compiles the specs: the ledger itself reads no store."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reqmgr.model.attempt import Work
from reqmgr.model.lumis import LumiSet, each_lumi
from reqmgr.recovery.acdc import Document
from reqmgr.recovery.ledger.family import Ledger
from reqmgr.recovery.ledger.members import Member, OutputFile, Phase, ReportedJob, ReportedJobs
from reqmgr.recovery.ledger.progress import progress_of
from reqmgr.recovery.numbering import Numbering
from reqmgr.recovery.verdicts import Verdict
from support import examples
from support.attempts import acdc_document
from support.in_process import advanced, created, resubmitted

TOP, AOD, DQM = "DataProcessing", "DataProcessingMergeAODout", "DataProcessingMergeDQMout"
SKIM = "PickMergeSKIMout"


def job(*lumis, file=None, outputs=None, **more):
    files = (file or f"/store/data/{lumis[0]}.root",)
    return ReportedJob(Work(files, {"1": [(lumi, lumi) for lumi in lumis]}, **more), outputs=outputs)


def ran(succeeded=(), failed=(), retrying=()):
    """Numbers stand for jobs of one lumi each."""
    by_verdict = {Verdict.SUCCEEDED: succeeded, Verdict.FAILED: failed, Verdict.RETRYING: retrying}
    return {
        verdict: ReportedJobs.of([job(each) if isinstance(each, int) else each for each in jobs])
        for verdict, jobs in by_verdict.items()
    }


def merged(*lumis):
    return {TOP: ran(lumis), AOD: ran(lumis), DQM: ran(lumis)}


def documents(task, *lumis, **changes):
    sent = [acdc_document("any", [lumi], task, f"/store/data/{lumi}.root") | changes for lumi in lumis]
    return {task: [msgspec.convert(each, Document) for each in sent]}


class Family:
    def __init__(self, service, body, phase=Phase.FINISHED, **recorded):
        self.service = service
        self.plans = [advanced(service, created(service, body), "completed")]
        self.members = [Member(self.plans[0].after.spec, phase, assigned_at=1, **recorded)]

    def resubmit(self, task, lumis, phase=Phase.FINISHED, parent=0, **recorded):
        self.plans.append(resubmitted(self.service, self.plans[parent], task, {}))
        given = None if lumis is None else [job(each) if isinstance(each, int) else each for each in lumis]
        member = Member(self.plans[-1].after.spec, phase, given=given, assigned_at=len(self.plans), **recorded)
        self.members.append(member)
        return self

    def counts(self, position=0):
        progress = progress_of(Ledger(self.members))
        each = progress.datasets[position]
        return progress.state, [each.expected, each.done, each.running, each.missing, each.duplicated]

    def missing_works(self):
        chains = Ledger(self.members).all_chains()
        return [(chain.task.name, piece.work) for chain in chains for piece in chain.list_pieces(chain.missing)]

    def missing(self):
        return sorted((task, lumi) for task, work in self.missing_works() for _, lumi in each_lumi(work.lumis))


@pytest.fixture
def lost_two(service):
    """Lumis 1 to 4 are merged, and 5 and 6 failed."""
    attempts = merged(1, 2, 3, 4) | {TOP: ran([1, 2, 3, 4], [5, 6])}
    return Family(service, examples.rereco(), attempts=attempts, input_lumis=6, agent="a1")


def test_work_moves_from_missing_to_running_to_done(lost_two):
    assert lost_two.counts() == ("incomplete", [6, 4, 0, 2, 0])
    lost_two.resubmit(TOP, [5], Phase.WAITING)
    assert (lost_two.counts(), lost_two.missing()) == (("running", [6, 4, 1, 1, 0]), [(TOP, 6)])
    lost_two.members.pop()
    lost_two.resubmit(TOP, [5, 6], attempts=merged(5, 6))
    assert (lost_two.counts(), lost_two.missing()) == (("complete", [6, 6, 0, 0, 0]), [])


def test_each_dataset_has_its_own_count_and_work_is_missing_where_it_stopped(lost_two):
    lost_two.resubmit(TOP, [5, 6], attempts=merged(5, 6) | {DQM: ran([5], [6])})
    assert [lost_two.counts(position)[1] for position in (0, 1)] == [[6, 6, 0, 0, 0], [6, 5, 0, 1, 0]]
    assert lost_two.missing() == [(DQM, 6)]


def test_a_retrying_job_is_left_to_its_agent_until_the_request_has_ended(service):
    attempts = merged(1) | {AOD: ran(retrying=[1])}
    assert Family(service, examples.rereco(), Phase.RUNNING, attempts=attempts).missing() == []
    assert Family(service, examples.rereco(), Phase.CUT_SHORT, attempts=attempts).missing() == [(AOD, 1)]


@pytest.mark.parametrize(
    "recorded, state, missing",
    [
        ({"agent": "a1"}, "incomplete", [(TOP, 6), (AOD, 5), (DQM, 5)]),
        ({"agent": "other", "reports_every_task": True}, "incomplete", [(TOP, 6), (AOD, 5), (DQM, 5)]),
        ({"agent": "other"}, "unknown", [(TOP, 6)]),
    ],
)
def test_a_silent_task_that_was_cut_short_is_missing_only_if_its_agent_would_have_reported(
    lost_two, recorded, state, missing
):
    lost_two.resubmit(TOP, [5, 6], Phase.CUT_SHORT, attempts={TOP: ran([5])}, **recorded)
    assert (lost_two.counts(), lost_two.missing()) == ((state, [6, 4, 0, 2, 0]), missing)


@pytest.mark.parametrize(
    "phase, counts, missing",
    [
        (Phase.FINISHED, ("incomplete", [6, 5, 0, 1, 0]), [(TOP, 6)]),
        (Phase.CUT_SHORT, ("unknown", [6, 4, 0, 2, 0]), [(TOP, 6)]),
        (Phase.RUNNING, ("running", [6, 4, 1, 1, 0]), [(TOP, 6)]),
        (Phase.NEVER_RAN, ("incomplete", [6, 4, 0, 2, 0]), [(TOP, 5), (TOP, 6)]),
    ],
)
def test_an_agent_that_reports_only_failures_is_believed_only_at_a_normal_end(service, phase, counts, missing):
    family = Family(service, examples.rereco(), documents=documents(TOP, 5, 6), input_lumis=6)
    family.resubmit(TOP, [5, 6], phase, documents=documents(TOP, 6))
    assert (family.counts(), family.missing()) == (counts, missing)
    assert not progress_of(Ledger(family.members)).measured


def test_unknown_work_that_is_run_again_is_answered_for_by_the_later_request(lost_two):
    lost_two.resubmit(TOP, [5, 6], Phase.CUT_SHORT).resubmit(TOP, [5, 6], attempts=merged(5) | {TOP: ran([5], [6])})
    assert (lost_two.counts(), lost_two.missing()) == (("incomplete", [6, 5, 0, 1, 0]), [(TOP, 6)])


def test_a_failed_job_that_lists_no_work_leaves_an_inferred_task_unknown(service):
    family = Family(service, examples.rereco(), documents=documents(TOP, 5, files={}), input_lumis=6)
    assert (family.counts(), family.missing()) == (("unknown", [6, 0, 0, 6, 0]), [])


def test_without_a_total_measured_output_is_not_called_complete(service):
    assert Family(service, examples.rereco(), attempts=merged(1, 2)).counts() == ("unknown", [None, 2, 0, 0, 0])
    family = Family(service, examples.rereco(), attempts=merged(1, 2), input_lumis=3)
    assert (family.counts(), family.missing()) == (("incomplete", [3, 2, 0, 1, 0]), [])


def test_a_lumi_that_was_run_twice_is_counted_and_its_spare_copy_is_not_recovered(lost_two):
    lost_two.resubmit(TOP, [5, 6], attempts=merged(5, 6) | {AOD: ran([5], [6])})
    lost_two.resubmit(TOP, [5, 6], attempts=merged(5, 6))
    assert [lost_two.counts(position)[1] for position in (0, 1)] == [[6, 6, 0, 0, 1], [6, 6, 0, 0, 2]]
    assert lost_two.missing() == []


def test_a_lumi_in_two_files_is_done_once_both_parts_are_and_is_no_duplicate(service):
    one, other = job(1, file="/store/data/a.root"), job(1, file="/store/data/b.root")
    attempts = merged(1) | {TOP: ran([one], [other])}
    family = Family(service, examples.rereco(SplittingAlgo="FileBased"), attempts=attempts, input_lumis=1)
    assert (family.counts(), family.missing_works()) == (("incomplete", [1, 0, 0, 1, 0]), [(TOP, other.work)])
    family.resubmit(TOP, [other], attempts=merged(1) | {TOP: ran([other])})
    assert family.counts() == ("complete", [1, 1, 0, 0, 0])


@pytest.mark.parametrize("lists_outputs", [True, False])
def test_half_a_lumi_that_was_merged_before_an_abort_does_not_stand_for_the_whole(service, lists_outputs):
    def half(first):
        written = [Work((f"/unmerged/{module}{first}",), {"1": [(1, 1)]}) for module in ("AODout", "DQMout")]
        outputs = [
            OutputFile("cmsRun1", module, work) for module, work in zip(("AODout", "DQMout"), written, strict=True)
        ]
        return job(1, first_event=first, events=5, outputs=outputs if lists_outputs else None)

    halves = [half(1), half(6)]
    body = examples.rereco(SplittingAlgo="EventBased")
    family = Family(service, body, attempts={TOP: ran(failed=halves)}, input_lumis=1)
    merges = {AOD: ran([job(1, file="/unmerged/AODout1")]), DQM: ran([job(1, file="/unmerged/DQMout6")])}
    family.resubmit(TOP, halves, Phase.CUT_SHORT, attempts={TOP: ran(halves), **merges})
    left = [work.files for _, work in family.missing_works()]
    assert family.counts() == ("incomplete" if lists_outputs else "unknown", [1, 0, 0, 1, 0])
    assert left == ([("/unmerged/AODout6",), ("/unmerged/DQMout1",)] if lists_outputs else [])


def test_a_part_of_a_failed_merge_lists_only_the_files_that_are_left(service):
    both = ReportedJob(Work(("/store/data/1.root", "/store/data/2.root"), {"1": [(1, 2)]}))
    family = Family(service, examples.rereco(), attempts=merged(1, 2) | {AOD: ran(failed=[both])}, input_lumis=2)
    family.resubmit(AOD, [both], Phase.CUT_SHORT, attempts={AOD: ran([1])})
    assert family.missing_works() == [(AOD, job(2).work)]


def test_a_merged_file_is_not_missing_because_its_job_had_another_whose_lumi_is_split(service):
    both = ReportedJob(Work(("/store/data/1.root", "/store/data/2.root"), {"1": [(1, 2)]}))
    other_half = job(2, file="/store/data/other.root")
    attempts = merged(1, 2) | {TOP: ran([1, 2, other_half]), AOD: ran([other_half], [both])}
    family = Family(service, examples.rereco(), attempts=attempts, input_lumis=2)
    family.resubmit(AOD, [both], attempts={AOD: ran([1], [2])})
    assert family.missing_works() == [(AOD, job(2).work)]


def test_a_file_with_a_whole_lumi_and_half_of_another_is_handed_to_its_merge_once(service):
    def written(file, *lumis):
        work = Work((f"/unmerged/{file}",), LumiSet.of({"1": [(lumi, lumi) for lumi in lumis]}).mask())
        return job(*lumis, file=file, outputs=[OutputFile("cmsRun1", each, work) for each in ("AODout", "DQMout")])

    merge = ran([job(1, file="/unmerged/a")])
    attempts = {TOP: ran([written("a", 1), written("b", 1, 2)]), AOD: merge, DQM: merge}
    family = Family(service, examples.rereco(SplittingAlgo="FileBased"), Phase.CUT_SHORT, attempts=attempts)
    assert family.missing_works() == [(task, Work(("/unmerged/b",), {"1": [(1, 2)]})) for task in (AOD, DQM)]


def test_a_lumi_that_a_filter_has_emptied_needs_no_merge(service):
    def writes(*lumis):
        work = Work(("/unmerged/a",), {"1": [(lumi, lumi) for lumi in lumis]})
        return [OutputFile("cmsRun1", module, work) for module in ("AODout", "DQMout")]

    attempts = merged(1) | {TOP: ran([job(1, 2, outputs=writes(1))])}
    assert Family(service, examples.rereco(), attempts=attempts, input_lumis=2).counts() == (
        "complete",
        [2, 2, 0, 0, 0],
    )


def test_removed_outputs_are_missing_again_at_the_first_task(lost_two):
    lost_two.resubmit(TOP, [5, 6], attempts=merged(5, 6) | {DQM: ran([5], [6])}, outputs_removed=True)
    assert (lost_two.counts(), lost_two.missing()) == (("incomplete", [6, 4, 0, 2, 0]), [(TOP, 5), (TOP, 6)])
    lost_two.resubmit(DQM, [6], parent=1, attempts={DQM: ran([6])})
    ledger = Ledger(lost_two.members)
    assert lost_two.counts(1)[1] == [6, 5, 0, 1, 0]
    assert ledger.chains[TOP][0].already_merged_by == [lost_two.members[2].name]


def test_a_resubmission_that_may_have_merged_a_removed_requests_files_keeps_them_from_being_made_again(lost_two):
    lost_two.resubmit(TOP, [5, 6], attempts=merged(5, 6) | {DQM: ran([5], [6])}, outputs_removed=True)
    lost_two.resubmit(DQM, [6], Phase.CUT_SHORT, parent=1)
    assert Ledger(lost_two.members).chains[TOP][0].already_merged_by == [lost_two.members[2].name]


def test_a_lumi_is_not_done_once_a_part_of_it_is_removed_and_is_no_duplicate_when_that_is_run_again(service):
    one, other = job(1, file="/store/data/a.root"), job(1, file="/store/data/b.root")
    attempts = merged(1) | {TOP: ran([one], [other])}
    family = Family(service, examples.rereco(SplittingAlgo="FileBased"), attempts=attempts, input_lumis=1)
    family.resubmit(TOP, [other], attempts=merged(1) | {TOP: ran([other])}, outputs_removed=True)
    assert family.counts() == ("incomplete", [1, 0, 0, 1, 0])
    family.resubmit(TOP, [other], attempts=merged(1) | {TOP: ran([other])})
    assert family.counts() == ("complete", [1, 1, 0, 0, 0])


def test_recovering_a_failed_part_of_a_lumi_says_nothing_of_the_parts_that_an_abort_has_killed(service):
    body = examples.rereco(SplittingAlgo="EventBased")
    family = Family(service, body, Phase.CUT_SHORT, documents=documents(TOP, 1), input_lumis=1)
    family.resubmit(TOP, [ReportedJob(work) for _, work in family.missing_works()])
    assert family.counts() == ("unknown", [1, 0, 0, 1, 0])


def test_recovering_a_failed_part_of_a_lumi_does_not_bring_back_the_parts_that_were_removed(service):
    body = examples.rereco(SplittingAlgo="EventBased")
    family = Family(service, body, documents=documents(TOP, 1), input_lumis=1, outputs_removed=True)
    assert family.counts() == ("incomplete", [1, 0, 0, 1, 0])
    family.resubmit(TOP, [ReportedJob(work) for _, work in family.missing_works()])
    assert family.counts() == ("unknown", [1, 0, 0, 1, 0])


@pytest.mark.parametrize(
    "phase, counts",
    [
        (Phase.RUNNING, ("running", [1, 0, 1, 0, 0])),
        (Phase.CUT_SHORT, ("unknown", [1, 0, 0, 1, 0])),
        (Phase.FINISHED, ("complete", [1, 1, 0, 0, 0])),
    ],
)
@pytest.mark.parametrize(
    "algorithm, parts",
    [("EventBased", [job(1, first_event=1, events=50)]), ("FileBased", [job(1, file="/a"), job(1, file="/b")])],
)
def test_only_a_normal_end_shows_that_a_merged_part_was_all_of_its_lumi(service, algorithm, parts, phase, counts):
    attempts = merged(1) | {TOP: ran(parts)}
    family = Family(service, examples.rereco(SplittingAlgo=algorithm), phase, attempts=attempts, input_lumis=1)
    assert family.counts() == counts


@pytest.mark.parametrize("input_files, state, done", [(1, "complete", 1), (2, "unknown", 0), (None, "unknown", 0)])
def test_an_input_file_that_an_abort_has_left_unseen_may_hold_a_part_of_any_lumi(service, input_files, state, done):
    body = examples.rereco(SplittingAlgo="FileBased")
    family = Family(service, body, Phase.CUT_SHORT, attempts=merged(1), input_lumis=1, input_files=input_files)
    assert family.counts() == (state, [1, done, 0, 1 - done, 0])


def test_no_file_of_a_failed_merge_is_in_two_pieces_or_in_two_resubmissions(service):
    whole = ReportedJob(Work(("/store/data/1.root", "/store/data/2.root"), {"1": [(1, 2)]}))
    family = Family(service, examples.rereco(), attempts=merged(1, 2) | {AOD: ran(failed=[whole])}, input_lumis=2)
    family.resubmit(AOD, [whole], documents=documents(AOD, 2), outputs_removed=True)
    assert [work.files for _, work in family.missing_works()] == [job(2).work.files, job(1).work.files]
    family.resubmit(AOD, [2], Phase.RUNNING, parent=1)
    assert family.missing_works() == [(AOD, job(1).work)]


def test_a_family_is_complete_if_resubmissions_have_merged_all_that_a_removed_member_made(lost_two):
    failed_merges = {TOP: ran([5, 6]), AOD: ran(failed=[5, 6]), DQM: ran(failed=[5, 6])}
    lost_two.resubmit(TOP, [5, 6], attempts=failed_merges, outputs_removed=True)
    for merge in (AOD, DQM):
        lost_two.resubmit(merge, [5, 6], parent=1, attempts={merge: ran([5, 6])})
    assert lost_two.counts() == ("complete", [6, 6, 0, 0, 0])


def test_a_removed_resubmission_that_never_had_a_lumi_casts_no_doubt_on_it(service):
    attempts = merged(1) | {"Pick": ran(failed=[1])}
    family = Family(service, examples.with_skim(), attempts=attempts, input_lumis=1)
    family.resubmit("Pick", [], outputs_removed=True)
    family.resubmit("Pick", [1], attempts={"Pick": ran([1]), SKIM: ran(failed=[1])}, outputs_removed=True)
    family.resubmit(SKIM, [1], parent=2, attempts={SKIM: ran([1])})
    assert family.counts()[0] == "complete"


def test_the_silence_of_an_agent_that_never_reports_merges_does_not_show_that_a_merge_never_ran(service):
    recorded = {"attempts": {TOP: ran([1])}, "documents": documents(AOD, 1), "input_lumis": 1, "agent": "a1"}
    family = Family(service, examples.rereco(), **recorded).resubmit(AOD, [1], Phase.CUT_SHORT, agent="a1")
    assert (family.counts()[0], family.missing()) == ("unknown", [])


def test_a_generator_counts_events_through_an_unmerged_task_and_names_what_never_ran(service):
    first = {"RequestNumEvents": 450, "EventsPerJob": 100, "KeepOutput": False}
    attempts = {"Gen": ran([1, 2, 3]), "Digi": ran([1, 2], [3]), "DigiMergeRAWout": ran([1, 2])}
    family = Family(service, examples.task_chain(Task1=first), attempts=attempts)
    assert family.counts() == ("incomplete", [450, 200, 0, 250, 0])
    assert family.missing_works() == [("Gen", Work((), {"1": [(4, 5)]}, 301, 150)), ("Digi", job(3).work)]


def test_a_generator_that_numbers_lumis_in_its_own_way_is_not_run_again(service):
    body = examples.step_chain(Step1={"RequestNumEvents": 200, "EventsPerJob": 100})
    family = Family(service, body, attempts={"Gen": ran([1001, 1002])})
    assert (family.counts()[0], family.missing()) == ("unknown", [])


@pytest.mark.parametrize(
    "timestamp, state, missing",
    [(5, "complete", []), (15, "unknown", []), (None, "unknown", []), (25, "incomplete", [6])],
)
def test_unrecorded_given_work_follows_from_the_times_of_the_failures(service, timestamp, state, missing):
    failures = {TOP: [*documents(TOP, 5, timestamp=1)[TOP], *documents(TOP, 6, timestamp=timestamp)[TOP]]}
    family = Family(service, examples.rereco(), documents=failures, input_lumis=6, ended_at=30)
    family.resubmit(TOP, None, cut_at=10, ended_at=20)
    assert (family.counts()[0], [lumi for _, lumi in family.missing()]) == (state, missing)


def test_the_finish_is_estimated_from_the_pace_so_far(service):
    recorded = {"attempts": merged(1), "input_lumis": 4, "cut_at": 100, "last_report_at": 160}
    family = Family(service, examples.rereco(), Phase.RUNNING, **recorded)
    assert progress_of(Ledger(family.members)).eta == 100 + 4 * 60


@given(st.integers(1, 60), st.integers(1, 12), st.integers(1, 12), st.integers(1, 5), st.data())
def test_a_generators_numbering_agrees_with_making_its_events_one_by_one(total, per_job, per_lumi, first, data):
    events_by_lumi = {}
    for offset in range(total):
        if offset % per_job % per_lumi == 0:
            events_by_lumi[first + len(events_by_lumi)] = []
        events_by_lumi[first + len(events_by_lumi) - 1].append(first + offset)
    chosen = data.draw(st.sets(st.sampled_from(sorted(events_by_lumi)), min_size=1))
    lumis = LumiSet.of({"1": [(lumi, lumi) for lumi in chosen]})
    numbering = Numbering(total, first, first, per_job, per_lumi)

    works = list(numbering.number_events(Work(lumis=lumis.mask())))

    numbered = [event for work in works for event in range(work.first_event, work.first_event + work.events)]
    assert numbered == [event for lumi in sorted(chosen) for event in events_by_lumi[lumi]]
    assert numbering.count_events(lumis) == len(numbered)
    assert len(works) / 3 <= numbering.count_parts(lumis) <= len(works)
    assert numbering.lumis.count() == len(events_by_lumi)
    assert all(numbering.with_lumis(Work((), {}, work.first_event, work.events)) == work for work in works)
