"""A real server beside a global work queue's databases in a real CouchDB."""

import re
import time

import pytest
import requests

from reqmgr.service.controller.duty import CONTROLLER
from reqmgr.service.controller.work_queue import FollowWorkQueue
from reqmgr.service.core.holders import QueueOutcome, queue_outcome
from reqmgr.service.core.writes import Outcome, Plan, transact
from support.couch import PASSWORD, eventually
from support.examples import rereco, task_chain
from support.faulty_link import FaultyLink
from support.in_process import WRITE, advanced, created, running_service
from support.server import Server
from support.steps import assigned, refusal, standing, warned
from support.work_queue import GlobalQueue, staged

MERGE = "DataProcessingMergeAODout"


def server_beside(queue_url, folder, *arguments):
    settings = {"REQMGR_WORKQUEUE_URL": queue_url, "REQMGR_CONTROLLER_S": "0.1"}
    return Server(folder, "--dev-user", "ops", *arguments, env=settings)


@pytest.fixture(scope="module")
def queue(couch):
    return GlobalQueue(couch.new_url())


@pytest.fixture(scope="module")
def client(queue, tmp_path_factory):
    with server_beside(queue.url, tmp_path_factory.mktemp("server")) as server:
        yield server.client


def status(client, name):
    return client.document(name)["RequestStatus"]


def reach(client, name, wanted):
    eventually(lambda: status(client, name) == wanted, 30)


def let_the_controller_catch_up(client, queue):
    """Whatever changed before this call has been attended to when it returns. Each round outlasts one batch."""
    for _ in range(2):
        name = staged(client, rereco())
        queue.cut(name, "Available")
        reach(client, name, "acquired")


def test_statuses_follow_the_elements_under_the_controllers_name(client, queue):
    name = staged(client, rereco())
    queue.cut(name, "Available", "Negotiating", is_open=True)
    reach(client, name, "acquired")
    queue.set_statuses(name, "Running", "Acquired")
    reach(client, name, "running-open")
    queue.set_statuses(name, "Done", "Running")
    let_the_controller_catch_up(client, queue)
    assert status(client, name) == "running-open"
    queue.close(name)
    reach(client, name, "running-closed")
    queue.set_statuses(name, "Done", "Done")
    reach(client, name, "completed")
    moves = client.history(name)[-4:]
    assert {move["who"] for move in moves} == {CONTROLLER.login}
    assert moves[-1]["reason"] == "its elements in the work queue are Done"


@pytest.mark.parametrize(
    ("elements", "passed"),
    [
        (["Done"], ["acquired", "running-open", "running-closed", "completed"]),
        (["Running", "CancelRequested"], ["acquired", "running-open", "running-closed"]),
        (["Available", "Done"], ["acquired", "running-open"]),
        (["Available", "Failed"], ["acquired"]),
        (["Failed", "Failed"], ["failed"]),
        (["CancelRequested", "Done"], []),
    ],
)
def test_each_status_on_the_way_is_recorded(client, queue, elements, passed):
    name = staged(client, rereco())
    queue.cut(name, *elements)
    let_the_controller_catch_up(client, queue)
    statuses = [move["Status"] for move in client.document(name)["RequestTransition"]]
    assert statuses[statuses.index("staged") + 1 :] == passed


def test_priority_and_sites_reach_waiting_elements_and_the_spec_that_agents_read(client, queue):
    name = staged(client, rereco())
    queue.cut(name, "Available", "Acquired", "Running")
    reach(client, name, "running-open")
    edit = {"RequestPriority": 500_000, "SiteWhitelist": ["T2_XX_Gamma"], "SiteBlacklist": ["T2_XX_Alpha"]}
    expected = dict.fromkeys(("SiteWhitelist", "SiteBlacklist"), "waiting-work-only")
    assert warned(client.update(name, edit)) == standing(client, name) == expected
    eventually(lambda: queue.values(name, "Priority") == [500_000, 500_000, 8000], 30)
    assert queue.values(name, "SiteWhitelist")[:2] == [["T2_XX_Gamma"]] * 2
    assert queue.values(name, "SiteBlacklist") == [["T2_XX_Alpha"], ["T2_XX_Alpha"], []]
    spec = queue.spec(name)
    assert spec["request.priority"] == 500_000
    assert spec["tasks.DataProcessing.constraints.sites.whitelist"] == ["T2_XX_Gamma"]

    let_the_controller_catch_up(client, queue)
    settled = queue.update_sequence()
    client.update(name, {"Comments": "nothing to push"})
    time.sleep(0.5)
    assert queue.update_sequence() == settled


def test_an_edit_reaches_work_that_the_queue_cuts_from_an_older_spec(client, queue):
    name = staged(client, rereco())
    client.update(name, {"RequestPriority": 9})
    queue.cut(name, "Available", is_open=True)
    eventually(lambda: queue.values(name, "Priority") == [9], 30)
    queue.save_spec(name, b"saved again with the next block")
    queue.add(name, "Available")
    eventually(lambda: queue.values(name, "Priority") == [9, 9], 30)
    eventually(lambda: queue.spec(name).get("request.priority") == 9, 30)


@pytest.mark.parametrize(("order", "end"), [("aborted", "aborted-completed"), ("force-complete", "completed")])
def test_a_request_that_is_told_to_stop_ends_once_its_elements_have(client, queue, order, end):
    name = staged(client, rereco())
    queue.cut(name, "Available", "Running", "Done", is_open=True)
    reach(client, name, "running-open")
    client.set_status(name, order)
    eventually(lambda: queue.values(name, "Status") == ["CancelRequested", "CancelRequested", "Done"], 30)
    let_the_controller_catch_up(client, queue)
    assert (status(client, name), queue.is_open(name)) == (order, False)
    queue.set_statuses(name, "Canceled", "Canceled", "Done")
    reach(client, name, end)


def test_an_abort_ends_when_its_elements_are_deleted(client, queue):
    name = staged(client, rereco())
    queue.cut(name, "Running")
    client.set_status(name, "aborted")
    eventually(lambda: queue.values(name, "Status") == ["CancelRequested"], 30)
    let_the_controller_catch_up(client, queue)
    queue.delete_elements(name)
    reach(client, name, "aborted-completed")


def test_elements_that_come_after_an_abort_has_ended_are_cancelled(client, queue):
    name = staged(client, rereco())
    client.set_status(name, "aborted")
    reach(client, name, "aborted-completed")
    queue.cut(name, "Available")
    eventually(lambda: queue.values(name, "Status") == ["CancelRequested"], 30)


def test_a_request_under_a_lease_is_left_to_its_agent(client, queue):
    name = assigned(client, rereco(), Team="leased")
    client.claim("leased", "a1")
    queue.cut(name, "Done")
    let_the_controller_catch_up(client, queue)
    assert status(client, name) == "acquired"
    assert client.update(name, {"Memory": 12000}).changes


def test_a_staged_request_is_the_queues_before_any_statistics_arrive(client):
    name = staged(client, task_chain())
    assert refusal(client.update, name, {"TimePerEvent": 6}) == (400, {"TimePerEvent": "immutable"})


def test_the_queues_databases_are_listed_so_that_wmcore_does_not_try_to_create_them(client):
    assert {"workqueue", "workqueue_inbox", "acdcserver"} <= set(client.send("GET", "/couchdb/_all_dbs").json())


def test_memory_for_a_merge_draws_a_warning(client):
    parent = assigned(client, rereco())
    assert warned(client.resubmit(parent, MERGE, {"Memory": 12000}))["Memory"] == "watchdog-only"
    assert "watchdog-only" not in warned(client.resubmit(parent, "DataProcessing", {"Memory": 12000})).values()


@pytest.mark.parametrize(
    ("stage", "elements", "outcome"),
    [
        ("running-closed", ["Done", "Done"], QueueOutcome(reached_an_agent=True, ran_to_its_end=True)),
        ("running-closed", ["Done", "Failed"], QueueOutcome(reached_an_agent=True, ran_to_its_end=False)),
        ("running-closed", ["Failed"], QueueOutcome(reached_an_agent=True, ran_to_its_end=False)),
        ("aborted", ["Canceled", "Done"], QueueOutcome(reached_an_agent=True, ran_to_its_end=False)),
        ("aborted", ["Canceled"], QueueOutcome(reached_an_agent=False, ran_to_its_end=False)),
    ],
)
def test_what_the_elements_showed_is_kept_when_a_request_ends(queue, tmp_path, stage, elements, outcome):
    with running_service(tmp_path, workqueue_url=queue.url) as service:
        plan = advanced(service, advanced(service, created(service, rereco()), "staged"), stage)
        transact(service, WRITE, lambda: Outcome([], [Plan(plan.after)]))
        queue.cut(plan.name, *elements)
        duty = FollowWorkQueue(service, queue.url)
        duty.attend(*duty.select([plan.name]))
        assert queue_outcome(service, service.load(plan.name).record) == outcome


def queue_is_up(server):
    metrics = requests.get(f"{server.url}/metrics", timeout=60).text
    return re.findall(r'^reqmgr_controller_up\{duty="workqueue"\} (\d)', metrics, re.MULTILINE) == ["1"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_pushes_outlast_an_outage_of_the_queue_and_a_kill_of_the_server(queue, both_stores, tmp_path, is_killed):
    with FaultyLink(queue.url) as link, server_beside(link.url, tmp_path, *both_stores()) as server:
        raised, aborted = (staged(server.client, rereco()) for _ in range(2))
        for name in (raised, aborted):
            queue.cut(name, "Available")
            reach(server.client, name, "acquired")
        eventually(lambda: queue_is_up(server), 30)
        link.is_down = True
        eventually(lambda: not queue_is_up(server), 30)
        server.client.update(raised, {"RequestPriority": 500_000})
        server.client.set_status(aborted, "aborted")
        if is_killed:
            server.kill()
        assert (queue.values(raised, "Priority"), queue.values(aborted, "Status")) == ([8000], ["Available"])

        link.is_down = False
        if is_killed:
            server.start()
        eventually(lambda: queue.values(raised, "Priority") == [500_000], 30)
        eventually(lambda: queue.values(aborted, "Status") == ["CancelRequested"], 30)
        eventually(lambda: queue_is_up(server), 30)
        log = server.log.read_text()
        assert "duty workqueue is held up" in log
        assert PASSWORD not in log
