"""Suggestions and proposals, as a user gets them from a server."""

from itertools import count

import pytest
import requests

from reqmgr.recovery.blame import Blame
from reqmgr.recovery.proposals.evidence import Evidence
from reqmgr.recovery.proposals.proposing import propose
from reqmgr.recovery.tally import ExitCodeCount, tally_of_exit_codes
from reqmgr.recovery.verdicts import Verdict
from support import examples
from support.attempts import ALPHA, BETA, failed, succeeded, summary_of
from support.in_process import created, running_service
from support.steps import assigned, declines, refusal, tasks, warned, with_attempts

TASK = "DataProcessing"
TEAMS = (f"sizing{number}" for number in count())
LOST = {"end": "lost", "exit_code": None}
MOSTLY_LIGHT = [succeeded(job, 1200, peak_rss_mb=1000 if job % 50 else 1900) for job in range(1, 401)]


def suggested(client, name):
    return {each["field"]: each["after"] for each in summary_of(client, name)["suggestions"]}


def leased_with(client, records, **fields):
    team = next(TEAMS)
    name = assigned(client, examples.rereco(Memory=2000), Team=team, **fields)
    client.report_attempts(name, records, client.claim(team, "a1")["lease"])
    return name


def recovered_task(client, records, body=None, **assignment):
    return tasks(client, client.recover(with_attempts(client, records, body, **assignment)).name)[TASK]


def test_retry_memory_reaches_the_tasks_it_names_and_their_resubmissions(client):
    name = assigned(client, examples.task_chain(Memory=2000), RetryMemory="3000, 4500")
    client.update(name, {"RetryMemory": {"Digi": [5000], "Gen": []}})
    sizes = {task: each.get("retry_memory_mb") for task, each in tasks(client, name).items()}
    assert {task: each for task, each in sizes.items() if each} == {"Digi": [5000], "Reco": [3000, 4500]}
    assert tasks(client, client.resubmit(name, "Digi").name)["Digi"]["retry_memory_mb"] == [5000]


@pytest.mark.parametrize("sizes", [[4000, 3000], [3000, 3000], "3,500", [0], ["+500"], [2500.5], list(range(1, 30))])
def test_retry_memory_is_a_short_list_of_rising_sizes(client, sizes):
    assert refusal(client.create, examples.rereco(RetryMemory=sizes)) == (400, {"RetryMemory": "invalid"})


def test_retry_memory_that_gives_no_more_than_memory_draws_a_warning(client):
    name = assigned(client, examples.rereco(Memory=4000))
    assert warned(client.update(name, {"RetryMemory": [3000]})) == {"RetryMemory": "no-effect"}


def test_retry_memory_draws_a_warning_behind_wmcores_work_queue(server, tmp_path):
    with running_service(tmp_path, workqueue_url=f"{server.url}/couchdb/workqueue") as service:
        plan = created(service, examples.rereco(RetryMemory=[3000]))
    assert [(warning.field, "WMCore" in warning.message) for warning in plan.warnings] == [("RetryMemory", True)]


def test_under_a_lease_tune_sets_a_tight_memory_with_retries_for_the_heavy_jobs(server, client):
    name = leased_with(client, MOSTLY_LIGHT)
    page = requests.get(f"{server.url}/reqmgr2/requests/{name}/failures", timeout=60).text
    assert "Change Memory and RetryMemory" in page

    assert server.cli("tune", name, "--only", "Memory").returncode == 0
    task = tasks(client, name)[TASK]
    assert 1000 < task["memory_mb"] < 1050
    assert 1900 < task["retry_memory_mb"][0] < 1950 and task["retry_memory_mb"][-1] > 7600
    assert suggested(client, name) == {}


def test_without_a_lease_or_with_few_jobs_memory_covers_every_job(client):
    assert suggested(client, with_attempts(client, MOSTLY_LIGHT, examples.rereco(Memory=4000))) == {"Memory": 2000}
    assert suggested(client, leased_with(client, MOSTLY_LIGHT[:9])) == {"Memory": 1200}


def test_a_job_that_fits_today_still_fits_after_tuning(client):
    assert suggested(client, leased_with(client, MOSTLY_LIGHT[:20], Memory=15000))["RetryMemory"][-1] == 15000


def test_jobs_that_keep_being_killed_raise_the_memory_before_any_has_succeeded(client):
    kills = [failed(job, 50660, peak_rss_mb=2000, final=False) for job in range(1, 11)]
    assert 2600 <= suggested(client, leased_with(client, kills))["Memory"] < 2800


@pytest.mark.parametrize("jobs, events_per_job", [(3, 3600), (9, 3600), (10, 4800), (30, 7200), (500, 7200)])
def test_one_step_enlarges_jobs_as_far_as_the_evidence_allows_and_tuning_twice_adds_nothing(
    client, jobs, events_per_job
):
    name = with_attempts(client, [succeeded(job, 8) for job in range(1, jobs + 1)])
    for _ in range(2):
        client.update(name, {"TimePerEvent": suggested(client, name).get("TimePerEvent"), "Memory": 2000})
        assert tasks(client, name)[TASK]["job"]["events"] == events_per_job


@pytest.mark.parametrize("exit_code", [50664, 8020])
def test_a_recovered_job_fits_its_time_out(client, exit_code):
    task = recovered_task(client, [failed(1, exit_code, work={"lumis": {"1": [[1, 36]]}})], SoftTimeout=3600)
    assert task["job"]["events"] == 200


@pytest.mark.parametrize("chosen", [{}, {"EventsPerJob": 3600}])
def test_a_recovered_job_asks_for_the_wall_time_that_was_measured(client, chosen):
    records = [*(succeeded(job, 3000) for job in range(2, 9)), failed(1, 50664, work={"lumis": {"1": [[1, 1]]}})]
    task = recovered_task(client, records, examples.rereco(**chosen))
    assert (task["time_per_event_s"], task["job"]["events"], task["job"]["wall_time_minutes"]) == (30, 960, 480)


@pytest.mark.parametrize(
    "work, seconds", [({"files": ["/store/a.root"], "events": 200}, 60), ({"first_event": 1, "events": 200}, 30)]
)
def test_time_per_event_goes_by_the_events_read_or_by_those_generated_before_a_filter(client, work, seconds):
    name = with_attempts(client, [succeeded(job, 6000, work=work, events=100) for job in range(3)])
    assert suggested(client, name)["TimePerEvent"] == seconds


def test_a_job_that_ran_out_of_time_shows_how_long_its_events_take_at_least(client):
    task = recovered_task(client, [failed(1, 50664, seconds=129600, work={"lumis": {"1": [[1, 9]]}, "events": 3600})])
    assert (task["time_per_event_s"], task["job"]["events"]) == (36, 1200)


@pytest.mark.parametrize("last", [LOST, {"end": "removed", "exit_code": None, "stopped": True}, {"exit_code": 60307}])
def test_a_memory_kill_counts_whatever_became_of_the_next_attempt(client, last):
    records = [failed(1, 50660, final=False), failed(1, 1, attempt=2) | last]
    assert recovered_task(client, records)["memory_mb"] == 2600


@pytest.mark.parametrize(
    "ending", [{"exit_code": 50662}, {"end": "removed", "exit_code": None, "reason": "Job has gone over request_disk"}]
)
def test_a_job_that_used_too_much_disk_is_halved(client, ending):
    assert recovered_task(client, [failed(job, 1) | ending for job in (1, 2, 3)])["job"]["events"] == 1800


@pytest.mark.parametrize(
    "exit_code, declined",
    [(99303, []), (151, []), (60324, []), (70318, []), (99305, ["lumi-too-long"]), (50513, ["all-alike"])]
    + [(code, ["payload"]) for code in (70, 73, 50661)],
)
def test_faults_of_the_grid_are_retried_and_those_of_the_request_are_not(client, exit_code, declined):
    assert declines(client.recover(with_attempts(client, [failed(job, exit_code) for job in (1, 2, 3)]))) == declined


@pytest.mark.parametrize(
    "ending",
    [
        {"end": "signalled", "signal": 15, "stopped": True},
        {"end": "not-started", "reason": "the request was force-completed"},
        {"end": "removed", "reason": "the request is aborted"},
        {"end": "removed", "reason": "via condor_rm (by user ops)", "exit_code": 99400},
        {"end": "removed", "reason": "Python-initiated action. (by user ops)", "exit_code": 143},
        {"end": "signalled", "signal": 15, "reason": "Cancelled by an operator"},
        {"end": "removed", "reason": "request aborted"},
        {"exit_code": 71300},
    ],
)
def test_jobs_that_an_operator_stopped_are_no_failures_and_are_recovered_unchanged(server, client, ending):
    stopped = [failed(job, None, seconds=1, site=BETA) | ending for job in (1, 2, 3)]
    name = with_attempts(client, [succeeded(9), *stopped])
    summary = summary_of(client, name)
    assert (summary["jobs"]["failed"], summary["stopped_jobs"], summary["causes"]) == (0, 3, {})
    assert [(site["site"], site["failed"]) for site in summary["sites"]] == [(ALPHA, 0)]
    assert [client.job(name, TASK, 1)[key] for key in ("cause", "charged")] == ["stopped", 0]
    assert "3 by an operator" in server.cli("failures", name).stdout
    written = client.recover(name)
    assert written.result[0]["fields"] == {}
    assert summary["missing"]["lumis"] == {"1": [[1, 3]]}


def test_core_hours_go_by_the_attempts_own_cores_or_else_the_tasks_when_it_arrived(client):
    records = [succeeded(1, 3600), failed(2, 8020, seconds=1800, cores=8)]
    name = with_attempts(client, records, examples.rereco(Multicore=2))
    client.update(name, {"Multicore": 16})
    assert [summary_of(client, name)[key] for key in ("core_hours", "wasted_core_hours")] == [6, 4]


def test_exit_codes_and_sites_without_attempts_are_evidence_too(tmp_path):
    with running_service(tmp_path) as service:
        spec = created(service, examples.rereco(Memory=2000)).after.spec
    counts = [ExitCodeCount(0, ALPHA, 90), ExitCodeCount(50660, ALPHA, 4), ExitCodeCount(10034, BETA, 6)]
    tally = tally_of_exit_codes(counts, memory_limit_mb=2000)
    blame = Blame.of(tally)
    proposal = propose(Evidence(spec, spec.top, tally, blame, [Verdict.FAILED], 0, (), 16000))
    assert (proposal.failed_jobs, proposal.fields, blame.sites) == (10, {"Memory": {TASK: 2600}}, [BETA])
