"""No result is lost and no finished job runs again, whatever goes down."""

import json
import signal
import time

import psutil
import pytest

from support.agents import EVENTS_PER_LUMI, Site, events_of, is_running, status, verdicts, why_released
from support.couch import eventually
from support.examples import rereco
from support.server import Server

EACH_JOB_ONCE = ["1.1", "2.1", "3.1", "4.1"]
HOLD_TWO = "case $JOB in DataProcessing/[23].*) hold;; esac"
# Python runs this at its start. Its wall clock is then off by the seconds in the file `step` beside it.
STEPPED_CLOCK = """
import pathlib, time
real_time, step = time.time, pathlib.Path(__file__).with_name("step")
time.time = lambda: real_time() + float(step.read_text() or 0)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--dev-user", "ops", env={"REQMGR_LEASE_S": "1.5"}) as running:
        yield running


def started(site):
    return sorted(job for job, _ in site.starts())


def until_ended(site):
    site.let_go()
    eventually(lambda: not any(is_running(pid) for _, pid in site.starts()))


@pytest.mark.parametrize("ends_while_away", [True, False])
def test_an_agent_that_was_killed_takes_up_its_jobs(server, client, tmp_path, ends_while_away):
    with Site(server, tmp_path, HOLD_TWO) as site:
        name, agent = site.request(), site.start()
        site.wait_for_starts(3)
        agent.kill()
        agent.wait()
        if ends_while_away:
            until_ended(site)
        site.start()
        eventually(lambda: "taken up again" in site.log())
        assert "another agent is using" in site.run(exit_code=1)
        site.let_go()
        site.wait_for(name, "completed")
        assert (started(site), verdicts(client, name)) == (EACH_JOB_ONCE, {"succeeded": 4})
        assert site.stored_events() == events_of(range(1, 5))


def test_jobs_that_went_down_with_the_machine_are_lost_and_run_again_uncharged(server, client, tmp_path):
    with Site(server, tmp_path, HOLD_TWO, max_attempts=1) as site:
        name, agent = site.request(), site.start()
        site.wait_for_starts(3)
        for process in (psutil.Process(agent.pid), *psutil.Process(agent.pid).children()):
            process.kill()
        site.start()
        site.wait_for_starts(5)
        assert not any(is_running(pid) for _, pid in site.starts()[:3])
        site.let_go()
        site.wait_for(name, "completed")
        assert [each["end"] for each in client.job(name, "DataProcessing", 2)["attempts"]] == ["lost", "exited"]
        assert site.stored_events() == events_of(range(1, 5))


def test_results_outlast_a_server_outage_and_a_restart_of_the_agent_during_it(server, client, tmp_path):
    with Site(server, tmp_path, HOLD_TWO) as site:
        name, agent = site.request(), site.start()
        site.wait_for_starts(3)
        server.kill()
        try:
            site.let_go()
            eventually(lambda: "MergeDQMout: 1 of 1 succeeded" in site.log())
            agent.kill()
            agent.wait()
            site.start()
            eventually(lambda: site.log().count("waiting for the server") == 2)
        finally:
            server.start()
        site.wait_for(name, "completed")
        assert (started(site), verdicts(client, name)) == (EACH_JOB_ONCE, {"succeeded": 4})
        assert site.stored_events() == events_of(range(1, 5))


def test_another_agent_takes_over_an_expired_lease_and_the_first_leaves_no_events_behind(server, client, tmp_path):
    with Site(server, tmp_path, HOLD_TWO) as site:
        name, first = site.request(), site.start()
        site.wait_for_starts(3)
        eventually(lambda: verdicts(client, name) == {"succeeded": 1})
        first.send_signal(signal.SIGSTOP)
        until_ended(site)
        eventually(lambda: client.lease(name)["expired"])
        assert "expired" in server.cli("leases").stdout
        site.start("two")
        site.wait_for(name, "completed")
        first.send_signal(signal.SIGCONT)
        eventually(lambda: "another agent has it" in site.log())
        agents = [job["last_attempt"]["agent"] for job in client.jobs(name, "DataProcessing")]
        assert (agents, started(site).count("1.1")) == (["one", "two", "two", "two"], 1)
        assert site.stored_events() == events_of(range(1, 5))
        assert status(client, name) == "completed"


@pytest.mark.parametrize("step_s", [10**6, -(10**6)])
def test_a_step_of_the_agents_clock_costs_neither_its_lease_nor_its_jobs(server, client, tmp_path, step_s):
    (tmp_path / "sitecustomize.py").write_text(STEPPED_CLOCK)
    (tmp_path / "step").touch()
    with Site(server, tmp_path, HOLD_TWO, env={"PYTHONPATH": str(tmp_path)}) as site:
        name = site.request()
        site.start()
        site.wait_for_starts(3)
        (tmp_path / "step").write_text(str(step_s))
        stepped = time.time()
        eventually(lambda: client.lease(name)["expires"] > stepped + 2.5)
        site.let_go()
        site.wait_for(name, "completed")
        assert (started(site), verdicts(client, name)) == (EACH_JOB_ONCE, {"succeeded": 4})
        (attempt,) = client.job(name, "DataProcessing", 2)["attempts"]
        assert 0 < attempt["ended"] - attempt["started"] < 1000


@pytest.mark.parametrize("kind", ["request", "campaign", "site"])
def test_under_a_hold_running_jobs_finish_and_no_other_starts(server, client, tmp_path, kind):
    with Site(server, tmp_path, HOLD_TWO, slots=1, site="T2_XX_Alpha") as site:
        name = site.request(rereco(Campaign="Paused", EventsPerJob=EVENTS_PER_LUMI))
        held = {"request": name, "campaign": "Paused", "site": "T2_XX_Alpha"}[kind]
        site.start()
        site.wait_for_starts(2)
        client.hold(kind, held, "wrong conditions")
        eventually(lambda: f"{name}: held" in site.log())
        site.let_go()
        eventually(lambda: "2 of 4 succeeded, 2 waiting" in site.log())
        assert started(site) == ["1.1", "2.1"]
        client.release(kind, held)
        site.wait_for(name, "completed")
        assert (started(site), site.stored_events()) == (EACH_JOB_ONCE, events_of(range(1, 5)))


@pytest.mark.parametrize("shares_storage", [True, False])
def test_a_request_at_a_drained_site_goes_on_at_another_that_sees_its_outputs(server, client, tmp_path, shares_storage):
    drained, other = f"T2_XX_Drained{shares_storage}", "T2_XX_Beta"
    with Site(server, tmp_path, HOLD_TWO, slots=1) as site:
        name = site.request(SiteWhitelist=[drained, other])
        site.start(site=drained)
        site.wait_for_starts(2)
        client.hold("site", drained, "cooling")
        eventually(lambda: f"{name}: held" in site.log())
        site.let_go()
        (row,) = eventually(lambda: client.attention(name=name))
        assert row["command"].endswith(f"--site {other}")
        if shares_storage:
            site.run("two", site=other)
        else:
            site.storage.rename(tmp_path / "out-of-sight")
            site.run("two", site=other, storage="its-own")
            assert "cannot see" in why_released(client, name)
            (tmp_path / "out-of-sight").rename(site.storage)
        client.release("site", drained)
        site.wait_for(name, "completed")
        assert (started(site), site.stored_events()) == (EACH_JOB_ONCE, events_of(range(1, 5)))
        ran_at = [job["last_attempt"]["site"] for job in client.jobs(name, "DataProcessing")]
        assert ran_at == [drained] * 2 + [other if shares_storage else drained] * 2


def test_a_work_folder_of_the_first_release_is_taken_up(server, client, tmp_path):
    with Site(server, tmp_path) as site:
        name, grant = site.request(), client.claim(site.team, "one")
        task = client.spec(name)["tasks"][0]
        folder = tmp_path / "one" / "requests" / f"{name}.{grant['lease'][:6]}"
        limits = {"memory_limit_mb": 2300, "soft_timeout_s": 600, "hard_timeout_s": 900, "wall_time_minutes": 60}
        needs = {"memory_mb": 2300, "cores": 1, "gpus": 0, "priority": 1, "disk_kb": 1_000_000, **limits}
        needs |= {"sites": None, "banned_sites": [], "extra_requirements": ""}
        ending = {"node": "wn", "started": 1.0, "ended": 9.0, "end": "signalled", "signal": 9, "peak_rss_mb": None}
        files = {"lease.json": grant}
        for job in (1, 2):
            work = {"files": ["/store/in/1.root"], "lumis": {"7": [[job, job]]}, "events": 10, "locations": []}
            key = {"task": task["name"], "job": str(job), "attempt": 1, "work": work}
            description = {"request": name, "type": "Processing", "inputs": [], "outputs": [], "needs": needs, **key}
            description |= {field: task[field] for field in ("steps", "splitting", "time_per_event_s")}
            files[f"DataProcessing/{job}.1/job.json"] = description | {"resting_nodes": []}
            files[f"DataProcessing/{job}.1/.ending"] = ending
        files["DataProcessing/2.1/.record"] = key | {
            "agent": "one",
            "end": "lost",
            "memory_limit_mb": 2300,
            "final": False,
        }
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(json.dumps(content))
        site.run()
        ends = [[each["end"] for each in client.job(name, "DataProcessing", job)["attempts"]] for job in (1, 2)]
        assert ends == [["signalled", "exited"], ["lost", "exited"]]
        assert site.stored_events() == events_of(range(1, 5))
