"""Causes for the failures of WMCore's agents, from documents in the shape that those leave in WMStats."""

from dataclasses import replace

import orjson
import pytest
import requests

from reqmgr.service.core.writes import Outcome, transact
from reqmgr.service.ledger import acdc_documents
from reqmgr.service.recovery.failures import summary_as_json
from reqmgr.store.interface import Document
from support import in_process
from support.attempts import acdc_document
from support.couch import PASSWORD
from support.examples import rereco
from support.faulty_link import FaultyLink
from support.server import Server
from support.steps import advance, declines, tasks, warned
from support.work_queue import STATISTICS, staged

TASK = "DataProcessing"


@pytest.fixture(scope="module")
def wmstats_url(couch):
    url = couch.new_url()
    requests.put(f"{url}?q=1", timeout=60).raise_for_status()
    return url


@pytest.fixture(scope="module")
def link(wmstats_url):
    with FaultyLink(wmstats_url) as running:
        yield running


@pytest.fixture(scope="module")
def client(link, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--dev-user", "ops", env={"REQMGR_WMSTATS_URL": link.url}) as server:
        yield server.client


@pytest.fixture
def ran(client, link, wmstats_url):
    """Return a function that completes a request in which some jobs failed, and leaves their summaries in WMStats."""
    link.is_down = False

    def run(failed_jobs, summaries, successes=None, **fields):
        name = staged(client, rereco(Memory=9000, **fields))
        client.update(name, STATISTICS)
        advance(client, name, "running-closed")
        path = f"/{name}/{TASK}"
        acdc = []
        for lumi in range(1, failed_jobs + 1):
            file = {"lfn": f"/store/data/{lumi}.root", "events": 100, "runs": [{"run_number": 1, "lumis": [lumi]}]}
            acdc.append({"collection_name": name, "fileset_name": path, "files": {file["lfn"]: file}})
        client.send("POST", "/couchdb/acdcserver/_bulk_docs", {"docs": acdc})
        advance(client, name, "completed")
        common = {"workflow": name, "type": "jobsummary", "task": path, "state": "jobfailed", "site": "T2_XX_Alpha"}
        documents = [common | summary for summary in summaries]
        sites = {site: {"success": jobs} for site, jobs in (successes or {}).items()}
        documents.append({"workflow": name, "type": "agent_request", "tasks": {path: {"sites": sites}}})
        requests.post(f"{wmstats_url}/_bulk_docs", json={"docs": documents}, timeout=60).raise_for_status()
        return name

    return run


def memory_of(client, recovery):
    return tasks(client, recovery.result[0]["request"])[TASK]["memory_mb"]


def reasons_of(recovery):
    return " ".join(reason["message"] for reason in recovery.result[0]["reasons"])


def test_jobs_killed_for_memory_are_recovered_with_more(client, ran):
    name = ran(3, [{"exitcode": 50660}] * 3)
    (summary,) = client.failures(name)
    assert (summary["jobs"]["failed"], summary["causes"]) == (3, {"memory": 3})
    recovery = client.recover(name)
    assert memory_of(client, recovery) == 11700
    assert "no cause" not in reasons_of(recovery)


def test_only_jobs_that_failed_for_good_count(client, ran):
    others = [{"state": "success"}, {"state": "jobcooloff"}, {"workflow": "another"}, {"task": None}]
    name = ran(2, [{"exitcode": 8020}, *({"exitcode": 50660} | each for each in others)])
    recovery = client.recover(name)
    assert memory_of(client, recovery) == 9000
    assert "ACDC documents list 1 job, and give no cause" in reasons_of(recovery)


def test_the_successes_that_agents_count_show_a_bad_site(client, ran):
    name = ran(12, [{"exitcode": 10034}] * 12, successes={"T2_XX_Beta": 12})
    recovered = client.recover(name).result[0]["request"]
    assert client.document(recovered)["SiteBlacklist"] == ["T2_XX_Alpha"]


def test_a_failure_of_the_payload_is_not_run_again_unasked(client, ran):
    assert declines(client.recover(ran(2, [{"exitcode": 8009}] * 2))) == ["payload"]


def test_a_recovery_waits_out_an_outage_of_wmstats(client, ran, link):
    name = ran(1, [{"exitcode": 50660}])
    link.is_down = True
    recovery = client.recover(name)
    assert (recovery.result, declines(recovery)) == ([], ["causes-unread"])
    assert PASSWORD not in str(recovery.reply)
    link.is_down = False
    assert memory_of(client, client.recover(name)) == 11700


def test_the_summary_of_documents_from_release_0_1_follows_wmstats(link, wmstats_url, tmp_path):
    link.is_down = False
    with in_process.running_service(tmp_path, wmstats_url=link.url) as service:
        plan = in_process.advanced(service, in_process.created(service, rereco()), "completed")
        stored = Outcome([], [replace(plan, stored=None)])
        transact(service, in_process.WRITE, lambda: stored)
        # That release stored a document without counting a change to its collection.
        body = orjson.dumps(acdc_document(plan.name, [1]))
        service.store.put_document(Document(acdc_documents.KIND, f"{plan.name}:1", 1, body), None)

        def causes():
            return orjson.loads(summary_as_json(service, plan.name))["result"][0]["causes"]

        assert "memory" not in causes()
        job = {"workflow": plan.name, "type": "jobsummary", "task": f"/{plan.name}/{TASK}", "state": "jobfailed"}
        requests.post(wmstats_url, json=job | {"exitcode": 50660}, timeout=60).raise_for_status()
        assert causes() == {"memory": 1}


@pytest.mark.parametrize(
    ("body", "memory_mb", "warnings"),
    [({"Memory": 12000}, 12000, {}), ({"force": True}, 9000, {TASK: "causes-unread"})],
)
def test_an_operator_can_recover_during_the_outage(client, ran, link, body, memory_mb, warnings):
    name = ran(1, [{"exitcode": 50660}])
    link.is_down = True
    recovery = client.write("POST", f"recover/{name}", body)
    assert (memory_of(client, recovery), warned(recovery)) == (memory_mb, warnings)


def test_a_policy_waits_out_the_outage_too(client, ran, link):
    name = ran(1, [{"exitcode": 50660}], Campaign="Patient")
    link.is_down = True
    client.save_campaign("Patient", {"policy": {"recover": True}})
    (act,) = client.policy("Patient")["acts"]
    assert (act["request"], act["act"]) == (name, "recover")
    assert "WMStats" in act["obstacle"]
