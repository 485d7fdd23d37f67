"""The agent and its local backend, as real processes against a real server."""

import json
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

from support.agents import EVENTS_PER_LUMI, RUN, Site, events_of, is_running, status, verdicts
from support.attempts import failed, succeeded
from support.couch import eventually
from support.examples import HARVESTED, dqm_harvest, rereco, step_chain, store_results, task_chain, with_skim
from support.steps import assigned

HOLD_WORKERS = "case $JOB in DataProcessing/*) hold;; esac"


@pytest.fixture
def make_site(server, tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Site(server, tmp_path, *arguments, **options))


def lone_task(events=1):
    """It reads nothing and writes nothing."""
    body = task_chain(TaskChain=1, Task1={"ConfigCacheID": "harvest", "RequestNumEvents": events, "EventsPerJob": 1})
    return {key: value for key, value in body.items() if key not in ("Task2", "Task3")}


def attempts(client, name, task, job):
    return client.job(name, task, job)["attempts"]


def test_every_type_of_request_runs_in_dependency_order_to_completion(make_site, client):
    site, small = make_site(slots=4), {"RequestNumEvents": 250, "EventsPerJob": 200}
    files = json.loads((site.folder / "files.json").read_text()).popitem()[1]
    bodies = [with_skim(**HARVESTED), task_chain(Task1=small), step_chain(Step1=small), dqm_harvest(), store_results()]
    listed = {body["InputDataset"]: files for body in bodies if "InputDataset" in body}
    (site.folder / "files.json").write_text(json.dumps(listed))
    names = [site.request(body) for body in bodies]
    log = site.run()
    for name in names:
        ran = {job["task"]: job["verdict"] for job in client.jobs(name)}
        tasks = [task["name"] for task in client.spec(name)["tasks"] if task["type"] not in ("Cleanup", "LogCollect")]
        assert ran == dict.fromkeys(tasks, "succeeded")
        assert f"{name}: completed" in log
    passed = [each["Status"] for each in client.document(names[0])["RequestTransition"]]
    assert passed[2:] == ["assigned", "staging", "staged", "acquired", "running-open", "running-closed", "completed"]
    assert site.stored_events("RAW-RECO") == site.stored_events("USER") == events_of(range(1, 5))
    generated_twice = {(1, 1 + (event - 1) // 100, event): 2 for event in range(1, 251)}
    assert site.stored_events("AODSIM") == site.stored_events("GEN-SIM") == generated_twice
    assert not list(site.storage.glob("store/unmerged/**/*.root"))


def test_a_task_with_no_input_and_no_output_files_succeeds(make_site, client):
    site = make_site(command=["true"])
    name = site.request(lone_task())
    site.run()
    assert (status(client, name), verdicts(client, name, "Gen")) == ("completed", {"succeeded": 1})


def test_exit_32_with_empty_logs_is_reported_as_failed_with_32(make_site, client):
    site = make_site("exit 32")
    name = site.request(lone_task(events=4))
    log = site.run()
    assert verdicts(client, name, "Gen") == {"failed": 4}
    job = client.job(name, "Gen", 1)
    assert (job["cause"], [each["exit_code"] for each in job["attempts"]]) == ("unknown", [32, 32, 32])
    assert {path.stat().st_size for path in site.folder.glob("one/requests/*/Gen/*/std*.log")} == {0}
    assert "resting" not in log


def test_each_way_of_ending_is_told_apart(make_site, client):
    site = make_site(
        """case $JOB in
        DataProcessing/1.*) kill -SEGV $$;;
        DataProcessing/2.*) exit 0;;
        DataProcessing/3.*) echo '{"exit_code": 8001}' > report.json; exit 65;;
        DataProcessing/4.*) echo '{"events": "many"}' > report.json; exit 0;;
        DataProcessing/5.*) [ -z "$REQMGR_TOKEN" ] || exit 9;;
        esac""",
        lumis=6,
        max_attempts=1,
        env={"REQMGR_TOKEN": "not-for-jobs"},
    )
    name = site.request()
    site.run()
    seen = [attempts(client, name, "DataProcessing", job)[0] for job in range(1, 6)]
    assert [(each["end"], each["exit_code"], each["signal"], each["cause"]) for each in seen] == [
        ("signalled", None, 11, "unknown"),
        ("exited", 0, None, "stage-out"),
        ("exited", 8001, None, "payload"),
        ("exited", 50115, None, "unknown"),
        ("exited", 0, None, None),
    ]
    assert site.stored_events() == events_of([5, 6])


def test_memory_is_limited_by_the_resident_size_of_all_of_a_jobs_processes(make_site, client):
    site = make_site(
        f"""case $JOB in
        Gen/1.*) {sys.executable} -c 'import mmap, time; reserved = mmap.mmap(-1, 2**30); time.sleep(0.5)';;
        Gen/2.*) for each in 1 2 3; do
            {sys.executable} -c 'import time; held = b"x" * 2**25; time.sleep(200)' & done; wait;;
        esac"""
    )
    name = site.request(lone_task(events=2), Memory=90)
    site.run()
    (virtual,), (resident,) = (attempts(client, name, "Gen", job) for job in (1, 2))
    assert virtual["succeeded"]
    assert (resident["exit_code"], resident["cause"], resident["memory_limit_mb"]) == (50660, "memory", 90)
    assert resident["peak_rss_mb"] > 90


def test_a_job_that_ignores_the_soft_time_limit_is_killed_at_the_hard_one(make_site, client):
    site = make_site("trap 'echo asked > asked' TERM; while :; do sleep 0.05; done")
    name = site.request(lone_task(), SoftTimeout=1, GracePeriod=1)
    site.run()
    (attempt,) = attempts(client, name, "Gen", 1)
    assert (attempt["exit_code"], attempt["cause"], attempt["signal"]) == (50664, "time", 9)
    assert list(site.folder.glob("one/requests/*/Gen/1.1/asked"))


def test_live_overrides_reach_the_jobs_that_have_not_started(make_site, client):
    site = make_site(HOLD_WORKERS, lumis=8, slots=1)
    name = site.request(rereco(Memory=1000, TimePerEvent=43200 / EVENTS_PER_LUMI))
    site.start()
    site.wait_for_starts(1)
    client.update(name, {"Memory": 1500, "TimePerEvent": 43200 / EVENTS_PER_LUMI / 4})
    eventually(lambda: "0 of 3 succeeded" in site.log())
    site.let_go()
    site.wait_for(name, "completed")
    ran = [job["last_attempt"] for job in client.jobs(name, "DataProcessing")]
    assert [(each["memory_limit_mb"], each["work"]["lumis"][str(RUN)]) for each in ran] == [
        (1000, [[1, 1]]),
        (1500, [[2, 5]]),
        (1500, [[6, 8]]),
    ]
    assert site.stored_events() == events_of(range(1, 9))


def test_abort_stops_the_jobs(make_site, client):
    site = make_site("hold")
    name = site.request()
    site.start()
    site.wait_for_starts(2)
    client.set_status(name, "aborted")
    site.wait_for(name, "aborted-completed")
    assert [is_running(pid) for _, pid in site.starts()] == [False, False]
    assert attempts(client, name, "DataProcessing", 1)[0]["reason"] == "the request is aborted"


def test_force_complete_stops_the_workers_merges_what_is_there_and_leaves_the_rest_recoverable(make_site, client):
    site = make_site("case $JOB in DataProcessing/[23].*) hold;; esac")
    name = site.request()
    site.start()
    site.wait_for_starts(3)
    site.wait_for(name, "running-open")
    client.set_status(name, "force-complete")
    site.wait_for(name, "completed")
    assert [is_running(pid) for _, pid in site.starts()] == [False] * 3
    assert site.stored_events() == events_of([1])
    assert client.failures(name)[0]["missing"]["lumis"] == {str(RUN): [[2, 4]]}


def test_a_node_that_fails_jobs_at_once_is_rested_until_the_agent_gives_up(make_site, client):
    site = make_site("""echo '{"exit_code": 10034}' > report.json; exit 1""", rest_s=0.3, slots=1, max_attempts=1)
    name = site.request()
    log = site.run(exit_code=1)
    assert log.count("resting") == len(site.starts()) == 4
    assert "every node has been rested 4 times" in log
    assert {(job["verdict"], job["charged"]) for job in client.jobs(name)} == {("retrying", 0)}
    lease = client.lease(name)
    assert lease["expired"] and "exit code 10034" in lease["note"]


def test_failed_merges_and_jobs_cut_by_events_are_recovered_exactly(make_site, client):
    site = make_site("case $JOB in DataProcessing/2.*|*MergeAODout/1.*) [ -e ${0%/*}/go ] || exit 3;; esac")
    site.settings["max_attempts"] = 1
    name = site.request(rereco(SplittingAlgo="EventBased", EventsPerJob=7))
    site.run()
    site.let_go()
    recoveries = client.recover(name, status="assigned", force=True).result
    site.run()
    assert Counter(each["task"] for each in recoveries) == {"DataProcessing": 1, "DataProcessingMergeAODout": 1}
    site.storage = site.storage / "store/data"
    assert site.stored_events() == site.stored_events("DQMIO") == events_of(range(1, 5))


def test_a_request_whose_input_is_unknown_fails_with_the_reason(make_site, client):
    site = make_site()
    name = assigned(client, rereco(InputDataset="/Other/Run2030A-v1/RAW"), Team=site.team)
    site.run()
    assert status(client, name) == "failed"
    assert "no files for /Other/Run2030A-v1/RAW" in client.lease(name)["note"]


def test_records_that_cannot_be_read_or_sent_cost_only_their_own_request(make_site, client):
    site = make_site(HOLD_WORKERS, lumis=2, slots=4)
    unreadable, clashing = site.request(RequestPriority=900_000), site.request(RequestPriority=800_000)
    client.report_attempts(unreadable, [succeeded(1, outputs=[{"lfn": "/store/x.root"}])])
    agent = site.start("one", "--until-idle")
    site.wait_for_starts(2)
    client.report_attempts(clashing, [failed(job, 8020, agent="one") for job in (1, 2)])
    sound = site.request()
    site.let_go()
    assert agent.wait(240) == 0, site.log()
    assert (status(client, unreadable), status(client, sound)) == ("failed", "completed")
    assert "cannot read an output" in client.lease(unreadable)["note"]
    assert "refuses a record" in client.lease(clashing)["note"]
    assert site.stored_events() == events_of([1, 2])
