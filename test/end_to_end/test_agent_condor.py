"""The override arrives in a real batch job."""

import time
from importlib.util import find_spec

import pytest

from support import condor
from support.agents import RUN, Site, events_of, lone_task, status, verdicts, why_released
from support.couch import eventually
from support.examples import GPU, rereco
from support.server import Server, missing
from support.steps import advance, assigned

OTHER_ZONE = {"TZ": "XYZ-9"}  # The agent does not share the time zone of the schedd.


@pytest.fixture(scope="module")
def pool():
    if not (condor.is_available() and find_spec("htcondor2")):
        missing(condor.NEEDS)
    with condor.Pool() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A site that another module's tests have left held would be in the requirements of every job."""
    with Server(tmp_path_factory.mktemp("server"), "--dev-user", "ops") as running:
        yield running


def site_on(pool, server, script="", **options):
    on_pool = {"python": condor.JOB_PYTHON, "prefix": condor.AS_SUBMITTER, "env": pool.environment | OTHER_ZONE}
    return Site(server, pool.new_folder(), script, backend="htcondor", slots=10, **on_pool, **options)


def queued(pool, name, count, **wanted):
    """The ads, once there are that many and all have the wanted values."""
    return eventually(
        lambda: len(ads := pool.queue(name)) == count and all(wanted.items() <= ad.items() for ad in ads) and ads
    )


def test_a_recovery_with_12000_from_a_parent_with_9000_queues_jobs_that_ask_for_12000(pool, server, client):
    parent = assigned(client, rereco(Memory=9000, Multicore=4, TimePerEvent=500, SizePerEvent=300_000))
    advance(client, parent, "running-closed")
    work = {"files": ["/store/in/1.root"], "lumis": {str(RUN): [[1, 2]]}, "events": 20}
    killed = {"agent": "a", "task": "DataProcessing", "job": "1", "attempt": 1, "end": "removed", "exit_code": 50660}
    client.report_attempts(parent, [killed | {"final": True, "work": work}])
    with site_on(pool, server) as site:
        fields = {"Memory": 12000, "Team": site.team, "RequestPriority": 900, "EventsPerJob": 10}
        name = client.recover(parent, fields, status="assigned").name
        agent = site.start()
        for ad in queued(pool, name, 2):
            assert (ad["RequestMemory"], ad["RequestCpus"], ad["RequestDisk"]) == (12000, 4, 3_000_000)
            assert (ad["MaxWallTimeMins"], ad["JobPrio"], ad["RequestGPUs"]) == (120, 900, 0)
            assert (ad["DESIRED_Sites"], ad["REQUIRED_OS"]) == ("T2_XX_Alpha,T2_XX_Beta", "rhel9")

        agent.kill()
        agent.wait()
        live = {"Memory": 14000, "RequestPriority": 950, "SiteWhitelist": ["T2_XX_Beta"]}
        client.update(name, live | {"RequiresGPU": "required", "GPUParams": GPU})
        site.start()
        edited = {"RequestMemory": 14000, "JobPrio": 950, "DESIRED_Sites": "T2_XX_Beta"}
        queued(pool, name, 2, **edited, RequestGPUs=1, GPUMemoryMB=8000)

        client.set_status(name, "aborted")
        site.wait_for(name, "aborted-completed")
        eventually(lambda: not pool.queue(name))


def test_a_small_request_runs_to_completion_with_attempts_from_the_event_log(pool, server, client):
    script = """touch scratch; case $JOB in
        DataProcessing/1.1) exit 32;;
        DataProcessing/2.*) python3 -c 'import time; held = b"x" * 300 * 2**20; time.sleep(200)';;
    esac"""
    with site_on(pool, server, script) as site:
        began = time.time()
        body = rereco(
            Memory=5000,
            EventsPerJob=10,
            JobExtraMatchRequirements='Machine =!= "$(FULL_HOSTNAME)" && size("$$(Y)$(DOLLAR)\\d") == 16',
        )
        name = site.request(body)
        site.start()
        queued(pool, name, 4, RequestMemory=5000)
        client.update(name, {"Memory": 100})  # Now they fit into the pool.
        site.wait_for(name, "completed")
        assert verdicts(client, name) == {"succeeded": 3, "failed": 1}
        retried, held = (client.job(name, "DataProcessing", job) for job in (1, 2))
        seen = [(each["exit_code"], each["site"], each["memory_limit_mb"]) for each in retried["attempts"]]
        assert seen == [(32, condor.SITE, 100), (0, condor.SITE, 100)]
        assert all(began - 1 <= each["started"] <= each["ended"] <= time.time() for each in retried["attempts"])
        assert (held["cause"], len(held["attempts"])) == ("memory", 1)
        assert site.stored_events() == events_of([1, 3, 4])
        assert not list(site.folder.glob("**/scratch"))
        eventually(lambda: not pool.queue(name))


def test_evictions_and_time_outs_each_get_their_own_record(pool, server, client):
    with site_on(pool, server, "case $JOB in DataProcessing/1.1) hold;; esac", lumis=2) as site:
        evicted = site.request(rereco())
        site.start()
        site.wait_for_starts(1)
        eventually(lambda: any("Job executing" in log.read_text() for log in site.folder.glob("**/.condor.log")))
        pool.evict_all()
        slow = site.request(rereco(Memory=100), SoftTimeout=1, GracePeriod=1)
        for name in (evicted, slow):
            site.wait_for(name, "completed")
        ends = [client.job(name, "DataProcessing", 1)["attempts"] for name in (evicted, slow)]
        assert [[(each["end"], each["exit_code"]) for each in attempts] for attempts in ends] == [
            [("lost", None), ("exited", 0)],
            [("removed", 50664)],
        ]


def test_jobs_stay_idle_unless_the_processor_and_the_gpu_match(pool, server, client):
    def with_gpu(**values):
        return lone_task() | {"RequiresGPU": "required", "GPUParams": GPU | values}

    with site_on(pool, server) as site:
        unmatched = [
            lone_task() | {"ScramArch": ["el9_aarch64_gcc12"]},
            with_gpu(GPUMemoryMB=8001),
            with_gpu(CUDACapabilities=["8.0"]),
            with_gpu(CUDACapabilities=["6.0", "7.0"]),
            with_gpu(CUDARuntime="12.1"),
        ]
        idle = [site.request(body, Memory=100, RequestPriority=900) for body in unmatched]
        site.start()
        for name in idle:
            queued(pool, name, 1)
        for body in (with_gpu(), lone_task() | {"ScramArch": ["el9_aarch64_gcc12", "el9_amd64_gcc12"]}):
            name = site.request(body, Memory=100, RequestPriority=1)
            site.wait_for(name, "completed")
            assert verdicts(client, name, "Gen") == {"succeeded": 1}
        for name in idle:
            queued(pool, name, 1, JobStatus=1, NumJobStarts=0)
            client.set_status(name, "aborted")
        for name in idle:
            site.wait_for(name, "aborted-completed")
            assert client.job(name, "Gen", 1)["cause"] == "stopped"


def test_requests_that_the_schedd_refuses_say_why_and_starve_no_other(pool, server, client):
    with site_on(pool, server) as site:
        too_large = site.request(lone_task(), Memory=70000, RequestPriority=900)
        malformed = site.request(lone_task() | {"JobExtraMatchRequirements": "true) || (true"}, RequestPriority=900)
        sound = site.request(lone_task(), Memory=100, RequestPriority=1)
        site.run()
        assert [status(client, name) for name in (too_large, malformed, sound)] == ["acquired", "acquired", "completed"]
        assert "no job may ask for 70 GB" in why_released(client, too_large)
        assert "not a ClassAd expression" in why_released(client, malformed)
        assert client.jobs(too_large) == client.jobs(malformed) == []
        client.update(too_large, {"Memory": 100})
        site.run()
        assert verdicts(client, too_large, "Gen") == {"succeeded": 1}


def test_a_hold_for_disk_leads_to_smaller_jobs(pool, server, client):
    script = """if grep -q '"type": "Processing".*"events": 20}, "inputs"' $1; then
        head -c 30000000 /dev/zero > scratch; sleep 200
    fi"""
    with site_on(pool, server, script, lumis=2) as site:
        name = site.request(rereco(Memory=100, EventsPerJob=20))
        site.run()
        (attempt,) = client.job(name, "DataProcessing", 1)["attempts"]
        assert (attempt["end"], attempt["exit_code"]) == ("removed", 50662)
        recovery = client.recover(name, status="assigned").name
        site.run()
        assert [job["work"]["events"] for job in client.jobs(recovery, "DataProcessing", "succeeded")] == [10, 10]
        assert site.stored_events() == events_of([1, 2])


def test_the_commands_arguments_reach_the_job_as_they_are(pool, server, client):
    words = ["$$(Y)", "$(DOLLAR)", 'it\'s "quoted"', "back\\slash $", 'é \\" \\']
    with site_on(pool, server, command=["/usr/bin/printf", "%s|", *words]) as site:
        site.request(lone_task(), Memory=100)
        site.run()
        (printed,) = site.folder.glob("one/requests/*/Gen/1.1/stdout.log")
        assert printed.read_text().split("|") == [*words, "job.json", ""]


def test_a_job_that_is_held_for_memory_is_queued_again_at_the_next_retry_size(pool, server, client):
    script = """python3 -c 'import time; held = b"x" * 200 * 2**20; time.sleep(200)'"""
    with site_on(pool, server, script) as site:
        name = site.request(lone_task(), Memory=100, RetryMemory=[5000])
        site.start()
        queued(pool, name, 1, RequestMemory=5000)
        (attempt,) = eventually(lambda: client.jobs(name) and client.job(name, "Gen", 1)["attempts"])
        assert (attempt["exit_code"], attempt["memory_limit_mb"], attempt["final"]) == (50660, 100, False)
        client.set_status(name, "aborted")
        site.wait_for(name, "aborted-completed")


@pytest.mark.parametrize("kind", ["request", "site"])
def test_a_hold_keeps_a_queued_job_from_starting_until_it_is_released(pool, server, client, kind):
    with site_on(pool, server) as site:
        name = site.request(lone_task(), Memory=5000)
        held = name if kind == "request" else condor.SITE
        site.start()
        queued(pool, name, 1, ReqmgrRequirements=True)
        client.hold(kind, held, "cooling")
        eventually(lambda: pool.queue(name)[0]["ReqmgrRequirements"] is not True)
        client.update(name, {"Memory": 100})  # Now it would fit into the pool.
        queued(pool, name, 1, RequestMemory=100)
        time.sleep(3)  # The pool negotiates every second.
        queued(pool, name, 1, JobStatus=1, NumJobStarts=0)
        client.release(kind, held)
        site.wait_for(name, "completed")
        assert [each["succeeded"] for each in client.job(name, "Gen", 1)["attempts"]] == [True]


def test_jobs_that_are_queued_for_a_drained_site_are_withdrawn_and_run_at_another(pool, server, client, tmp_path):
    with site_on(pool, server) as site:
        name = site.request(lone_task(), Memory=5000, SiteWhitelist=[condor.SITE, "T2_XX_Elsewhere"])
        site.start(sites=[condor.SITE])
        queued(pool, name, 1, ReqmgrRequirements=True)
        client.hold("site", condor.SITE, "cooling")
        eventually(lambda: client.lease(name)["released"])
    client.release("site", condor.SITE)
    with Site(server, tmp_path, team=site.team, site="T2_XX_Elsewhere") as elsewhere:
        elsewhere.run()
    assert [each["cause"] for each in client.job(name, "Gen", 1)["attempts"]] == ["stopped", None]
    eventually(lambda: not pool.queue(name))
