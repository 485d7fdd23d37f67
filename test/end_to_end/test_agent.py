"""The agent and its local backend, as real processes against a real server."""

import json
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

import pytest

from support.agents import (
    DATASET,
    EVENTS_PER_LUMI,
    RUN,
    Site,
    events_of,
    is_running,
    lone_task,
    status,
    verdicts,
    why_released,
)
from support.attempts import failed, succeeded
from support.couch import eventually
from support.dbs import DbsReader
from support.examples import GPU, HARVESTED, dqm_harvest, rereco, step_chain, store_results, task_chain, with_skim
from support.server import Server
from support.steps import advance, assigned

HOLD_WORKERS = "case $JOB in DataProcessing/*) hold;; esac"


@pytest.fixture
def make_site(server, tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Site(server, tmp_path, *arguments, **options))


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
    assert site.stored_events() == site.stored_events("DQMIO") == events_of(range(1, 5))


def test_a_request_whose_input_is_unknown_is_released_and_claimed_again_only_after_a_change(make_site, client):
    site, dataset = make_site(), "/Other/Run2030A-v1/RAW"
    name = site.request(rereco(InputDataset=dataset, EventsPerJob=EVENTS_PER_LUMI))
    site.run()
    assert site.run().count(f"{name}: claimed") == 1
    assert (status(client, name), client.jobs(name)) == ("acquired", [])
    assert f"no files for {dataset}" in why_released(client, name)
    assert "no files for" in " ".join(site.server.cli("leases").stdout.split())
    assert site.run("one", "--retry-released").count(f"{name}: claimed") == 2
    site.run()
    file_list = site.folder / "files.json"
    file_list.write_text(file_list.read_text().replace(DATASET, dataset))
    site.run()
    assert (status(client, name), site.stored_events()) == ("completed", events_of(range(1, 5)))
    totals = [
        client.document(name)[f"Total{what}"] for what in ("InputLumis", "InputEvents", "InputFiles", "EstimatedJobs")
    ]
    assert totals == [4, 40, 2, 4]


def test_a_resubmission_with_no_failed_work_fails_with_the_reason(make_site, client):
    site, parent = make_site(), assigned(client, rereco())
    advance(client, parent, "completed")
    name = client.resubmit(parent, "DataProcessing").name
    client.set_status(name, "assignment-approved")
    client.assign(name, {"Team": site.team})
    site.run()
    assert status(client, name) == "failed"
    assert "no failed work is recorded" in client.lease(name)["note"]


def test_two_agents_at_two_sites_drain_a_queue_and_each_request_runs_where_it_may(make_site, client):
    site, (alpha, beta, gamma) = make_site(command=["true"]), [f"T2_XX_{name}" for name in ("Alpha", "Beta", "Gamma")]
    lists = 3 * [[alpha], [beta], [alpha, beta], [beta, gamma]]
    names = [site.request(lone_task(events=2), SiteWhitelist=whitelist) for whitelist in lists]
    elsewhere = site.request(lone_task(), SiteWhitelist=[gamma], RequestPriority=999_999)
    agents = [site.start(name, "--until-idle", site=name) for name in (alpha, beta)]
    assert [agent.wait(240) for agent in agents] == [0, 0]
    for name, whitelist in zip(names, lists, strict=True):
        assert (status(client, name), verdicts(client, name, "Gen")) == ("completed", {"succeeded": 2})
        assert {job["last_attempt"]["site"] for job in client.jobs(name)} <= set(whitelist)
    assert (status(client, elsewhere), client.lease(elsewhere)) == ("assigned", None)


def test_an_agent_runs_the_input_at_its_site_and_releases_the_rest_to_the_agent_of_another(make_site, client):
    site = make_site()
    listed = json.loads((site.folder / "files.json").read_text())
    for file, storage in zip(listed[DATASET], ["T2_XX_Beta_Disk", "T2_XX_Alpha"], strict=True):
        file["sites"] = [storage]
    (site.folder / "files.json").write_text(json.dumps(listed))
    name = site.request()
    site.run("alpha", site="T2_XX_Alpha")
    assert "only at T2_XX_Beta_Disk" in why_released(client, name)
    assert verdicts(client, name) == {"succeeded": 2}
    site.run("beta", site="T2_XX_Beta")
    assert (status(client, name), verdicts(client, name)) == ("completed", {"succeeded": 4})
    assert site.stored_events() == events_of(range(1, 5))


def test_when_its_site_is_taken_off_the_list_an_agent_finishes_what_runs_and_releases_the_rest(make_site, client):
    site = make_site(HOLD_WORKERS, slots=1, site="T2_XX_Alpha")
    name = site.request()
    site.start()
    site.wait_for_starts(1)
    client.update(name, {"SiteWhitelist": ["T2_XX_Beta"]})
    site.let_go()
    assert "the site lists rule out T2_XX_Alpha" in why_released(client, name)
    assert "failed" not in verdicts(client, name)
    site.run("two", site="T2_XX_Beta")
    assert (status(client, name), site.stored_events()) == ("completed", events_of(range(1, 5)))


def test_a_request_for_another_processor_is_released_and_can_then_be_aborted_with_no_agent(make_site, client):
    site = make_site()
    name = site.request(rereco(ScramArch=["el9_aarch64_gcc12"]))
    site.run()
    assert "needs the processor aarch64" in why_released(client, name)
    assert (status(client, name), site.starts()) == ("acquired", [])
    client.set_status(name, "aborted")
    site.wait_for(name, "aborted-completed")


@pytest.mark.parametrize(
    ("totals", "cores", "most_at_once"),
    [({"cores": 5}, 2, 2), ({"memory_mb": 3500}, 1, 3), ({"cores": 2}, 4, 1)],
    ids=["cores", "memory", "larger than the machine"],
)
def test_local_jobs_stay_within_the_cores_and_memory(make_site, client, totals, cores, most_at_once):
    site = make_site(command=["sh", "-c", "sleep 0.4"], slots=9, **totals)
    name = site.request(lone_task(events=4), Memory=1000, Multicore=cores)
    site.run()
    ran = [job["last_attempt"] for job in client.jobs(name, verdict="succeeded")]
    changes = sorted([(each["started"], 1) for each in ran] + [(each["ended"], -1) for each in ran])
    assert max(accumulate(change for _, change in changes)) == most_at_once
    assert [each["cores"] for each in ran] == [cores] * 4


def test_each_local_job_that_requires_a_gpu_has_one_to_itself(make_site, client):
    site = make_site(command=["sh", "-c", "echo $CUDA_VISIBLE_DEVICES; sleep 0.4"], slots=9)
    name = site.request(lone_task(events=4) | {"RequiresGPU": "required", "GPUParams": GPU})
    site.run()
    assert "requires a GPU" in why_released(client, name)
    site.run(gpu_devices=["2", "5"])
    ran = [job["last_attempt"] for job in client.jobs(name, verdict="succeeded")]
    by_device = defaultdict(list)
    for each in sorted(ran, key=lambda each: each["started"]):
        by_device[Path(each["log"], "stdout.log").read_text().strip()] += [each["started"], each["ended"]]
    assert (len(ran), sorted(by_device)) == (4, ["2", "5"])
    assert all(times == sorted(times) for times in by_device.values())


def test_what_an_aborted_member_has_merged_is_cleaned_up_too(make_site, client):
    site = make_site("case $JOB in *MergeAODout/2.*) hold;; esac", slots=4)
    name = site.request(rereco(EventsPerJob=EVENTS_PER_LUMI), MaxMergeEvents=2 * EVENTS_PER_LUMI)
    site.start()
    eventually(lambda: verdicts(client, name, "DataProcessingMergeAODout")["succeeded"])
    client.set_status(name, "aborted")
    site.wait_for(name, "aborted-completed")
    assert len(list(site.storage.glob("store/unmerged/**/AOD/**/*.root"))) == 2
    site.let_go()
    client.recover(name, status="assigned", force=True)
    eventually(lambda: client.progress(name)["state"] == "complete")
    assert not list(site.storage.glob("store/unmerged/**/*.root"))
    assert site.stored_events() == events_of(range(1, 5))


@pytest.mark.parametrize(("outputs_removed", "files_left"), [(False, 0), (True, 1)])
def test_a_file_that_a_rejected_member_has_read_in_part_goes_unless_its_outputs_were_removed(
    make_site, client, outputs_removed, files_left
):
    """Gen writes one file. Its first half is digitised by a recovery that is rejected, and the second by another."""
    script = """case $JOB in Digi/*)
        if grep -q ACDC0 $1; then [ $JOB = Digi/1.1 ] || exit 3; else grep -q ACDC $1 || exit 3; fi;; esac"""
    site = make_site(script, max_attempts=1)
    generator = {"RequestNumEvents": 20, "EventsPerLumi": 10, "EventsPerJob": 20, "KeepOutput": False}
    body = task_chain(TaskChain=2, Task1=generator, Task2={"EventsPerJob": 10})
    name = site.request({key: value for key, value in body.items() if key != "Task3"})
    site.run()
    first = client.recover(name, status="assigned", force=True).name
    site.run()
    client.recover(name, status="assigned", force=True)
    client.set_status(first, "rejected")
    if outputs_removed:
        client.mark_outputs_removed(first)
    site.run()
    assert len(list(site.storage.glob("store/unmerged/**/*.root"))) == files_left


def test_an_unmerged_file_is_deleted_once_recoveries_have_finished_with_it_and_no_sooner(make_site, client):
    site = make_site("case $JOB in *MergeAODout/*) [ -e ${0%/*}/go ] || exit 3;; esac", max_attempts=1)
    name = site.request()
    site.run()
    client.recover(name, status="assigned", force=True)
    site.run()
    assert len(list(site.storage.glob("store/unmerged/**/*.root"))) == 4
    site.let_go()
    client.recover(client.family(name)[-1]["request"], status="assigned", force=True)
    site.run()
    assert not list(site.storage.glob("store/unmerged/**/*.root"))
    assert site.stored_events() == events_of(range(1, 5))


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
    assert (status(client, unreadable), status(client, sound)) == ("acquired", "completed")
    assert "cannot read an output" in client.lease(unreadable)["note"]
    assert "refuses a record" in client.lease(clashing)["note"]
    assert site.stored_events() == events_of([1, 2])


def test_without_a_command_the_agent_does_not_start_and_claims_nothing(make_site, client):
    site = make_site(command=None)
    name = site.request()
    assert site.start("one", "--until-idle").wait(240) != 0
    assert "--example" in site.log()
    assert status(client, name) == "assigned"


def test_a_dbs_that_hangs_holds_up_neither_another_request_nor_an_abort(make_site, client):
    with DbsReader({f"{DATASET}#1": {"/store/in/1.root": {RUN: [1, 2]}}}) as dbs:
        site = make_site(files=None, dbs_url=dbs.url)
        aborted, slow = (site.request(RequestPriority=900_000) for _ in range(2))
        other = site.request(lone_task(), RequestPriority=1)
        dbs.may_answer.clear()
        site.start()
        site.wait_for(other, "completed")
        client.set_status(aborted, "aborted")
        site.wait_for(aborted, "aborted-completed")
        assert status(client, slow) == "acquired"
        dbs.may_answer.set()
        site.wait_for(slow, "completed")
        assert site.stored_events() == events_of([1, 2])


def test_a_request_and_the_recovery_of_its_merge_run_with_the_role_agent(tmp_path):
    with Server(tmp_path / "data") as server:
        script = "case $JOB in *MergeAODout/*) [ -e ${0%/*}/go ] || exit 3;; esac"
        with Site(server, tmp_path, script, max_attempts=1) as site:
            created = server.cli("token", "create", "farm", "--role", "agent", "--team", site.team)
            site.env["REQMGR_TOKEN"] = created.stdout.strip()
            name = site.request()
            site.run()
            site.let_go()
            server.client.recover(name, status="assigned", force=True)
            site.run()
            assert site.stored_events() == events_of(range(1, 5))
        assert "farm" in server.client.document(name)["RequestTransition"][-1]["DN"]


def test_a_job_that_is_killed_for_memory_climbs_retry_memory_whatever_max_attempts_is(make_site, client):
    def holding(megabytes):
        return f"""{sys.executable} -IS -c 'import time; held = b"x" * {megabytes} * 2**20; time.sleep(1)'"""

    site = make_site(f"case $JOB in Gen/1.*) {holding(100)};; Gen/2.*) {holding(200)};; esac", max_attempts=1, slots=3)
    name = site.request(lone_task(events=3), Memory=60, RetryMemory=[80, 150])
    site.run()
    ran = [
        [(each["memory_limit_mb"], each["cause"]) for each in attempts(client, name, "Gen", job)] for job in (1, 2, 3)
    ]
    assert ran == [
        [(60, "memory"), (80, "memory"), (150, None)],
        [(60, "memory"), (80, "memory"), (150, "memory")],
        [(60, None)],
    ]
    assert verdicts(client, name, "Gen") == {"succeeded": 2, "failed": 1}
